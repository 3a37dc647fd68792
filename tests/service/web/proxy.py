"""A reverse proxy that ends TLS on loopback, as an operator's does before the service."""

import datetime
import http.client
import ssl
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_NOT_PASSED = {"connection", "transfer-encoding", "content-length"}


def self_signed(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, file = serialization.Encoding.PEM, folder / "proxy.pem"
    file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + certificate.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


@contextmanager
def tls_proxy(port, context, keep_host):
    """Gives its own address, and passes all that comes there to this port of loopback."""

    class Relay(BaseHTTPRequestHandler):
        def handle(self):
            with suppress(OSError):  # a browser drops connections as it pleases
                super().handle()

        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            headers |= {
                "x-forwarded-proto": "https",
                "x-forwarded-host": headers["host"],
                "x-forwarded-for": "192.0.2.7",
                "host": headers["host"] if keep_host else f"127.0.0.1:{port}",
            }
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as service:
                service.request(self.command, self.path, body or None, headers)
                reply = service.getresponse()
                content = reply.read()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in _NOT_PASSED:
                    self.send_header(name, value)
            self.send_header("content-length", len(content))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.socket = context.wrap_socket(
            proxy.socket, server_side=True, do_handshake_on_connect=False
        )
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"https://localhost:{proxy.server_port}"
        finally:
            proxy.shutdown()
