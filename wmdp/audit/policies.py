"""The policy that a bundle holds. Reading it checks no signature: `verify_bundle` does that."""

import json

from wmdp.audit import bundle
from wmdp.audit.envelopes import peek
from wmdp.audit.records import AuditError, Entry, Revoked, Statement, decode
from wmdp_engine.trusted.documents import archive
from wmdp_engine.trusted.documents.policy import Policy


def policy_in(source: bundle.Source) -> Policy:
    """As the server exported it when the bundle was downloaded, with any revocation."""
    with bundle.opened(source) as opened:
        certificate = peek(Statement, opened.read(bundle.ENVELOPE))[0].certificate
        stored = opened.read(archive.POLICY) if archive.POLICY in opened.sizes else b""
        if archive.digest(stored) != certificate.get("policy_digest"):
            raise AuditError("its policy is not the certificate's; download it again")
        origin = {"certificate_id": certificate.get("id"), "verdict": certificate.get("verdict")}
        if opened.revoked:
            entry = decode(Entry, opened.receipt(bundle.REVOCATION).entry, "the revocation")
            if not isinstance(event := entry.event, Revoked):
                raise AuditError("its revocation is damaged; download it again")
            origin["revocation"] = {
                "reason": event.reason,
                "revoked_at": entry.time,
                "revoked_by": event.by,
            }
    policy = Policy.from_dict(json.loads(stored) | origin)
    policy.warn_if_revoked()
    return policy
