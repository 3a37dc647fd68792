"""Bundles of earlier releases still verify, with no search, server or database."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from service.audit.keys import load_public_keys
from service.audit.verification import verify_bundle
from tests.service.audit.bundles import payload, unzipped, zipped
from tests.service.audit.make_golden import ALL_NAMES, GOLDEN, NAMES, REFUTED_NAMES, REVOKED
from wmdp_engine.trusted.documents.certificate import Method
from wmdp_engine.trusted.verify import STEPS

ROOT = Path(__file__).parents[3]
KEYS = load_public_keys([GOLDEN / "keys.pem"])
VERIFY_ALONE = """
import sys
from pathlib import Path

untrusted = "wmdp_engine.search", "wmdp_engine.choosing"
for name in (*untrusted, "sqlalchemy", "httpx", "fastapi"):
    sys.modules[name] = None  # importing it now raises

from service.audit.keys import load_public_keys
from service.audit.verification import verify_bundle

golden = Path(sys.argv[1])
keys = load_public_keys([golden / "keys.pem"])
for name in sys.argv[2:]:
    found = verify_bundle(golden / f"{name}.zip", keys)
    assert found.valid, (name, found.checks)
"""


def files_of(name):
    return unzipped((GOLDEN / f"{name}.zip").read_bytes())


@pytest.mark.parametrize("name", ALL_NAMES)
def test_it_verifies(name):
    checks = verify_bundle(GOLDEN / f"{name}.zip", KEYS).checks
    failed = [check for check in checks if not check.passed]
    assert [check.name for check in failed] == ["revocation"] * (name == REVOKED), failed
    assert set(STEPS) <= {check.name for check in checks}


def test_they_verify_with_no_search_server_or_database():
    names = [name for name in NAMES if name != REVOKED]
    done = subprocess.run(
        [sys.executable, "-c", VERIFY_ALONE, GOLDEN, *names],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_every_bundle_is_listed_and_is_of_format_1():
    found = [path.relative_to(GOLDEN).with_suffix("") for path in GOLDEN.rglob("*.zip")]
    assert sorted(path.as_posix() for path in found) == sorted(ALL_NAMES + REFUTED_NAMES)
    for files in map(files_of, found):
        assert payload(files["certificate.dsse.json"])["certificate"]["format"] == 1


def test_they_cover_every_model_criterion_method_and_form_of_policy():
    methods, models, criteria, policies = set(), set(), set(), set()
    for files in map(files_of, NAMES):
        bounds = payload(files["certificate.dsse.json"])["certificate"]["bounds"]
        methods |= {bound["method"] for bound in bounds if bound["loss_bound"] is not None}
        problem = json.loads(files["problem.json"])
        models.add(problem["model"]["type"])
        criteria.add(problem["criterion"]["type"])
        policies |= {form for form, given in (problem["policy"] or {}).items() if given}
    assert methods == set(get_args(Method))
    assert models == {"finite", "dynamics", "transitions"}
    assert criteria == {"discounted", "average", "total"}
    assert policies == {"rule", "table", "certificate"}


def test_the_checker_in_the_docs_agrees(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/bundle.md").read_text("utf-8"), re.S)
    assert "service" not in code
    (tmp_path / "check.py").write_text(code, encoding="utf-8")

    def accepts(files):
        (tmp_path / "bundle.zip").write_bytes(zipped(files))
        command = [sys.executable, "check.py", "bundle.zip", GOLDEN / "keys.pem"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    files, other = files_of("log_discrete"), files_of("discrete")
    assert accepts(files)
    for name in ("recipe.json", "log/entry.json", "log/checkpoint.dsse.json"):
        assert not accepts(files | {name: other[name]})
