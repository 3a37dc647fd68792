"""The wheel and the last commit, each installed by pip in a new environment outside the checkout.

`make test` leaves these out, because they download every dependency. From the project's root:

    uv run pytest tests/documents/installed.py
"""

import json
import os
import subprocess
import sys

import pytest

from tests.documents.test_pages import ROOT, follow_readme, follow_tutorial
from tests.service.harness import new_site


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = folder / "venv/bin/pip"
    package = f"git+file://{ROOT}"
    if request.param == "wheel":
        subprocess.run([pip, "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
        (package,) = folder.glob("*.whl")
    subprocess.run([pip, "install", "-q", package], check=True, cwd=folder)
    return pip.parent


def test_it_serves_and_certifies_the_example(programs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (tmp_path / "service.py").write_text("raise SystemExit('the wrong module')")
    program = "import wmdp; from wmdp import *; print(wmdp)"
    where = subprocess.check_output([programs / "python", "-c", program])
    assert os.fsencode(programs.parent) in where
    with new_site(tmp_path / "site", "sqlite", [programs / "wmdp"]) as site:
        server = site.serve()
        command = [programs / "wmdp", "certify", ROOT / "examples/inventory.json", "--json"]
        printed = subprocess.check_output([*command, "--server", str(server.base_url)])
        certificate = json.loads(printed)
        assert certificate["verdict"] == "certified"
        for page in (
            "/",
            "/docs",
            "/examples/inventory/demand.csv",
            f"/v1/certificates/{certificate['id']}/report",
        ):
            assert server.get(page).status_code == 200


def test_the_readme(programs, tmp_path):
    follow_readme(tmp_path, programs)


def test_the_tutorial(programs, tmp_path):
    follow_tutorial(tmp_path, programs)
