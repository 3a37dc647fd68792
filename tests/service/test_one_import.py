"""The package `wmdp`, the names that it replaces, and users' files that shadow a module."""

import ast
import importlib
import io
import json
import os
import pickle
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import wmdp
from tests.service.harness import MACHINE, new_site
from wmdp import ProblemError, PublicKey, verify_bundle

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "tests/service/audit/golden"
BUNDLE, KEYS = GOLDEN / "finite_discounted.zip", GOLDEN / "keys.pem"
WRONG_MODULE = "import os; os.write(2, b'a shadowing file was run'); os._exit(9)"

# What each module of the first release defined.
RELEASED = {
    "client": (
        "POLL_SECONDS LONG_POLL_SECONDS FIRST_CONTACT_SECONDS ProblemLike OnProgress Reply "
        "ServiceError Client"
    ),
    "schemas": (
        "Status STATUSES UNENDED MAX_BATCH_SIZE ErrorBody Dataset Progress Job JobPage "
        "CertificatePage Tries Batch Axis PolicyTable Decisions"
    ),
    "audit_schemas": (
        "MAX_ENTRIES EventType SigningKey SigningKeys Signature SignedCheckpoint StoredEntry "
        "EntryPage Filing Verification Activation Series"
    ),
    "audit.bundle": (
        "Receipt ENVELOPE ISSUE REVOCATION SEALS MAX_BYTES MAX_FILES MAX_SEAL_BYTES seals write "
        "Bundle opened"
    ),
    "audit.envelopes": ("PAYLOAD_TYPES seal sign unseal peek respelled"),
    "audit.inspection": ("Fetch Inspection"),
    "audit.keys": ("PublicKey load_public_keys Signer successor_path"),
    "audit.merkle": (
        "HASH_BYTES Node Span leaf_hash parent_hash Frontier last_leaf nodes_of span_hash "
        "inclusion_spans consistency_spans includes extends"
    ),
    "audit.records": (
        "Hex Digest Count AuditError Record Statement Checkpoint InclusionProof "
        "ConsistencyProof Outcome Activated Revoked KeyAdded KeyRetired Event Entry digest "
        "encode decode"
    ),
    "audit.replay": ("Replay"),
    "audit.verification": ("Checklist verify_bundle verify_served require_as_signed"),
}


@pytest.fixture(autouse=True)
def this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def loaded_by(program, folder):
    """The packages that a program imports, when it is run beside a user's own service.py."""
    (folder / "service.py").write_text(WRONG_MODULE)
    script = f"import sys\nbefore = set(sys.modules)\n{program}\nprint(*set(sys.modules) - before)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    packages = {name.split(".")[0] for name in printed.split()} - sys.stdlib_module_names
    return {name for name in packages if not name.startswith("_")}


def test_every_name_loads_without_the_service(tmp_path):
    loaded = loaded_by("from wmdp import *", tmp_path)
    assert "numba" in loaded
    assert not loaded & {"service", "fastapi", "sqlalchemy"}


def test_a_controller_imports_numpy_alone(tmp_path):
    assert loaded_by("from wmdp import Policy", tmp_path) == {"numpy", "wmdp", "wmdp_engine"}


def test_the_client_loads_no_solver(tmp_path):
    loaded = loaded_by("from wmdp import Client, Job, ProblemError, ServiceError", tmp_path)
    assert "httpx" in loaded
    assert not loaded & {"numba", "scipy"}


def test_type_checkers_see_the_names_that_programs_get():
    tree = ast.parse(Path(wmdp.__file__).read_text(encoding="utf-8"))
    typed = {}
    for line in next(node for node in tree.body if isinstance(node, ast.If)).body:
        module = importlib.import_module(line.module)
        typed |= {alias.name: getattr(module, alias.name) for alias in line.names}
    assert typed == {name: getattr(wmdp, name) for name in wmdp.__all__}
    assert set(wmdp.__all__) <= set(dir(wmdp))
    assert not hasattr(wmdp, "certfy")


@pytest.mark.parametrize("module", RELEASED)
def test_a_released_module_is_the_moved_one(module):
    old, new = (importlib.import_module(f"{package}.{module}") for package in ("service", "wmdp"))
    assert old is new
    assert [name for name in RELEASED[module].split() if not hasattr(old, name)] == []


def test_other_released_names_and_pickles():
    import service.audit.keys
    import wmdp_engine

    assert service.audit.keys.PublicKey is PublicKey
    assert service.LOCAL_SERVER == "http://127.0.0.1:8000"
    assert all(getattr(wmdp, name) is getattr(wmdp_engine, name) for name in wmdp_engine.__all__)
    error = pickle.loads(b"cservice.client\nServiceError\n(Vbusy\nI429\ntR.")
    assert (type(error), error.status) == (wmdp.ServiceError, 429)


def test_the_commands_run_no_file_of_the_working_folder(tmp_path, monkeypatch):
    for name in ("service", "wmdp", "wmdp_engine", "random", "signal", "numpy", "multiprocessing"):
        (tmp_path / f"{name}.py").write_text(WRONG_MODULE)
    monkeypatch.chdir(tmp_path)
    program = Path(sysconfig.get_path("scripts"), "wmdp")
    with new_site(tmp_path / "site", "sqlite", [program]) as site:
        worker, server = site.start("worker"), site.serve(concurrency=0)
        worker.wait_for('"taking jobs"')
        path = "/v1/certificates/" + server.certify(MACHINE)["id"]
        assert server.post(f"{path}/verify").json()["valid"]
        assert "shadowing" not in worker.log.read_text() + server.process.log.read_text()
    checked = subprocess.check_output([program, "verify", BUNDLE, "--key", KEYS, "--json"])
    assert json.loads(checked)["valid"]


def test_a_bundle_and_its_keys_come_in_any_form():
    key, content = PublicKey.from_pem(KEYS.read_bytes()), BUNDLE.read_bytes()
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    with BUNDLE.open("rb") as file, os.fdopen(reading, "rb") as pipe:
        for source in (BUNDLE, str(BUNDLE), content, io.BytesIO(content), file, pipe):
            assert verify_bundle(source, [key], recompute=False).valid
    for keys in (key, KEYS, str(KEYS), [str(KEYS)], (key, KEYS), iter([KEYS])):
        assert verify_bundle(content, keys, recompute=False).valid


def test_a_checklist_is_true_only_if_it_is_valid():
    assert verify_bundle(BUNDLE, KEYS, recompute=False)
    assert not verify_bundle(BUNDLE, [], recompute=False)
    assert not verify_bundle(b"no zip", KEYS)


@pytest.mark.parametrize(
    ("source", "keys", "cause"),
    [
        ("missing.zip", KEYS, "cannot read missing.zip"),
        (GOLDEN, KEYS, "Is a directory"),
        (io.StringIO(), KEYS, "mode 'rb'"),
        (None, KEYS, "NoneType is no bundle"),
        (BUNDLE, "missing.pem", "cannot read missing.pem"),
        (BUNDLE, BUNDLE, "not an Ed25519 public key"),
        (BUNDLE, KEYS.read_text(), "from_pem"),
        (BUNDLE, KEYS.read_bytes(), "from_pem"),
    ],
)
def test_what_cannot_be_read_gets_no_verdict(source, keys, cause):
    with pytest.raises(ProblemError, match=cause):
        verify_bundle(source, keys)
