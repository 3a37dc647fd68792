"""`wmdp certify --mend`: which patch to apply next, and what it changes."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wmdp_engine.trusted.documents.certificate import Certificate

MOST_ROUNDS = 4


def next_patch(certificate: "Certificate") -> tuple[dict[str, Any], list[str]] | None:
    """The first, with the doubts that it answers. The others were written for the old problem."""
    doubts = [each for each in certificate.assumptions if each.patch]
    if not doubts or not (patch := doubts[0].patch):
        return None
    return patch, [each.name for each in doubts if each.patch == patch]


def changes(before: Any, after: Any, place: str = "") -> Iterator[str]:
    """A line for each field that differs. Variables are matched by their names."""
    if before == after:
        return
    old, new = _fields(before), _fields(after)
    if old is not None and new is not None:
        for field in old | new:
            yield from changes(old.get(field), new.get(field), f"{place}.{field}".lstrip("."))
    elif after is None:
        yield f"{place} is removed"
    elif before is None:
        yield f"{place} is set to {_shown(after)}"
    else:
        yield f"{place} goes from {_shown(before)} to {_shown(after)}"


def _fields(part: Any) -> dict[str, Any] | None:
    if isinstance(part, list) and part and all(isinstance(e, dict) and "name" in e for e in part):
        return {each["name"]: each for each in part}
    return part if isinstance(part, dict) else None


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
