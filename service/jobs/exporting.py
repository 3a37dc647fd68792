"""In a child: a stored policy in the form that a user asked for."""

import json

from wmdp_engine.formats.export import policy_csv, policy_header
from wmdp_engine.trusted.documents.policy import Policy


def export_policy(stored: bytes, certificate_id: str, verdict: str, format: str) -> bytes:
    origin = {"certificate_id": certificate_id, "verdict": verdict}
    policy = Policy.from_dict(json.loads(stored) | origin)
    if format == "json":
        return json.dumps(policy.to_dict(), separators=(",", ":")).encode()
    return (policy_csv if format == "csv" else policy_header)(policy).encode()
