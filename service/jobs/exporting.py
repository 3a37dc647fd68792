"""In a child: a stored policy in the form that a user asked for."""

import io
import json

from wmdp_engine.formats.export import policy_csv_pieces, policy_header
from wmdp_engine.trusted.documents.certificate import Certificate
from wmdp_engine.trusted.documents.policy import Policy


def export_policy(stored: bytes, certificate: Certificate, format: str, prefix: str) -> bytes:
    origin = {"certificate_id": certificate.id}
    origin |= certificate.model_dump(include={"verdict", "revocation"})
    policy = Policy.from_dict(json.loads(stored) | origin)
    if format == "json":
        return json.dumps(policy.to_dict(), separators=(",", ":")).encode()
    if format == "c":
        return policy_header(policy, prefix).encode()
    table = io.BytesIO()
    table.writelines(map(str.encode, policy_csv_pieces(policy)))
    return table.getvalue()
