"""How a download says that its certificate is revoked, whatever the file's format."""

from urllib.parse import quote

from wmdp_engine.trusted.documents.certificate import Revocation

# Proxies refuse a reply whose headers pass 4 kB, and a byte may take three characters.
_REASON_BYTES = 500

DECLARED_HEADERS = {
    name: {
        "description": f"Only if the certificate is revoked: {what}.",
        "schema": {"type": "string"},
    }
    for name, what in {
        "Wmdp-Revoked": "when",
        "Wmdp-Revoked-Reason": f"the first {_REASON_BYTES} bytes of why, in percent-encoded UTF-8",
    }.items()
}


def download_headers(
    stem: str, suffix: str, revocation: Revocation | None, disposition: str = "inline"
) -> dict[str, str]:
    name = f"{stem}{'-revoked' if revocation else ''}.{suffix}"
    headers = {"Content-Disposition": f'{disposition}; filename="{name}"'}
    if revocation:
        reason = revocation.reason.encode()[:_REASON_BYTES].decode(errors="ignore").strip()
        headers["Wmdp-Revoked"] = revocation.revoked_at
        headers["Wmdp-Revoked-Reason"] = quote(reason, safe=" ,.:;'()/")
    return headers
