"""Start a server on a scratch folder, and certify the inventory example over HTTP."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from wmdp import Client, ServiceError

WMDP = shutil.which("wmdp", path=sysconfig.get_path("scripts")) or "wmdp"
EXAMPLE = Path(__file__).with_name("inventory.json")
# The demo must not reach a database that the environment names.
DEFAULTS = {name: value for name, value in os.environ.items() if not name.startswith("WMDP_")}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_ready(client: Client) -> bool:
    with suppress(ServiceError):
        client.get("/readyz")
        return True
    return False


def main(folder: Path) -> int:
    port, log = free_port(), folder / "serve.log"
    url, options = f"http://127.0.0.1:{port}", ["--port", str(port), "--data-dir", str(folder)]
    print("Starting a server. The first time, it also compiles its solver.", flush=True)
    with log.open("w") as output:
        command = [WMDP, "serve", *options]
        server = subprocess.Popen(command, env=DEFAULTS, stdout=output, stderr=output)
    try:
        # While the server starts on one core, this compiles what the example needs on another.
        subprocess.run([WMDP, "certify", EXAMPLE], env=DEFAULTS, capture_output=True)
        with Client(url, patience=0) as client:
            while not is_ready(client):
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.2)
        print(f"\n$ wmdp certify examples/{EXAMPLE.name} --server {url}", flush=True)
        status = subprocess.call([WMDP, "certify", EXAMPLE, "--server", url], env=DEFAULTS)
        if not status and sys.stdout.isatty():
            print(f"\nThe report is at {url}, and the API at {url}/docs. Ctrl-C stops the server.")
            with suppress(KeyboardInterrupt):
                server.wait()
        return status
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="wmdp-demo-") as scratch:
        sys.exit(main(Path(scratch)))
