"""JSON merge patches (RFC 7396): a doubt's `patch`, and a batch's `variants`."""

from typing import Any

Patch = dict[str, Any]


def merged(document: Any, patch: Any) -> Any:
    """Objects merge, null removes a field, and all else, lists too, replaces what was there."""
    if not isinstance(patch, dict):
        return patch
    result = dict(document) if isinstance(document, dict) else {}
    for field, change in patch.items():
        if change is None:
            result.pop(field, None)
        else:
            result[field] = merged(result.get(field), change)
    return result
