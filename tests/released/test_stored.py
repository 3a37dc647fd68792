"""The data folder, backup and policies that the release stored open whole."""

import io
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

from service.audit.keys import load_public_keys
from service.audit.verification import verify_bundle
from tests.released.make_site import DEMAND_CSV, GOLDEN, POLICIES
from tests.service.harness import POSTGRES_URL, new_site
from wmdp_engine import Policy

with zipfile.ZipFile(GOLDEN / "facts.zip") as archive:
    FACTS = json.loads(archive.read("facts.json"))
KEYS = FACTS["api_keys"]


def unpack(name, folder):
    shutil.unpack_archive(GOLDEN / name, folder)
    (folder / "signing-key.pem").chmod(0o600)
    return folder


def as_released(now, then):
    """Today's reply, without the fields that it has gained."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_released(now[name], then[name]) for name in now.keys() & then.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_released, now, then))
    return now


def bearer(name):
    return {"authorization": f"Bearer {KEYS[name]}"}


def assert_serves_what_was_stored(server):
    for path, then in FACTS["replies"].items():
        moment = {"at": then["at"]} if path.startswith("/v1/series") else {}
        assert as_released(server.read(path, **moment), then) == then, path
    assert server.read("/v1/series/shop")["certificate"]["id"] == FACTS["in_force"]
    assert server.get(f"/v1/datasets/{FACTS['datasets'][0]}/content").text == DEMAND_CSV
    states = {"states": [{"stock": 0}]}
    for certificate, status in (("in_force", 200), ("revoked", 410)):
        reply = server.post(f"/v1/certificates/{FACTS[certificate]}/actions", json=states)
        assert reply.status_code == status
    assert server.get(f"/v1/certificates/{FACTS['in_force']}/report").status_code == 200
    found = server.pages("/v1/certificates", label="site=north", dataset=FACTS["datasets"][0])
    assert {FACTS["in_force"], FACTS["revoked"]} <= {each["id"] for each in found}
    repeated = FACTS["repeated"]
    assert server.post("/v1/jobs", **repeated["request"]).json()["id"] == repeated["job"]
    reordered = json.dumps(repeated["request"]["json"], sort_keys=True)
    retry = server.post("/v1/jobs", content=reordered, headers=repeated["request"]["headers"])
    assert retry.json()["id"] == repeated["job"]


def assert_api_keys_keep_their_rights(server):
    assert server.get("/v1/jobs", headers=bearer("read")).status_code == 200
    assert server.post("/v1/datasets", content="a\n1\n", headers=bearer("read")).status_code == 403
    assert server.get("/v1/jobs", headers=bearer("submit")).status_code == 401, "it was revoked"


def assert_queued_jobs_succeed(server):
    """They pose the problem of the certificate in force, so they must find its policy."""
    then = FACTS["replies"][f"/v1/certificates/{FACTS['in_force']}/policy"]
    for id in FACTS["queued"]:
        job = server.finish(id)
        assert job["status"] == "succeeded", job
        policy = server.read(f"/v1/certificates/{job['certificate']['id']}/policy")
        assert (policy["verdict"], policy["table"]) == ("certified", then["table"])


def assert_audit_passes(server, *options):
    """With the key and the checkpoint that an auditor saved from the release."""
    key, checkpoint = server.site.folder / "public.pem", server.site.folder / "checkpoint.json"
    key.write_text(FACTS["replies"]["/v1/keys"]["keys"][0]["public_key_pem"])
    checkpoint.write_text(FACTS["checkpoint"])
    arguments = "--server", server.base_url, "--key", key, "--checkpoint", checkpoint
    done = server.site.forked_command("audit", *arguments, *options, api_key=KEYS["read"])
    assert done.returncode == 0, done.stdout + done.stderr
    bundle = server.get(f"/v1/certificates/{FACTS['in_force']}/bundle").content
    assert verify_bundle(io.BytesIO(bundle), load_public_keys([key])).valid


def assert_stored_data_can_be_erased(server):
    path = f"/v1/certificates/{FACTS['revoked']}"
    server.post(f"{path}/erase", json={"reason": "names"}).raise_for_status()
    assert server.get(f"{path}/bundle").status_code == 410


def assert_whole(site):
    server = site.serve()
    server.headers.update(bearer("admin"))
    assert_queued_jobs_succeed(server)
    assert_serves_what_was_stored(server)
    assert_api_keys_keep_their_rights(server)
    assert_audit_passes(server)
    assert_stored_data_can_be_erased(server)
    assert_audit_passes(server, "--quick")


@pytest.mark.parametrize(
    ("name", "file"), [("data_folder.zip", "wmdp.sqlite"), ("backup.zip", "backup.wmdp")]
)
def test_it_is_at_the_first_revision_with_jobs_queued(name, file, tmp_path):
    with closing(sqlite3.connect(unpack(name, tmp_path) / file)) as database:
        assert database.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]
        queued = database.execute("SELECT id FROM jobs WHERE status = 'queued'").fetchall()
    assert sorted(id for (id,) in queued) == sorted(FACTS["queued"])


def test_the_data_folder_opens(tmp_path):
    with new_site(tmp_path, "sqlite") as site:
        unpack("data_folder.zip", site.settings.data_dir)
        assert_whole(site)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"] if POSTGRES_URL else ["sqlite"])
def test_the_backup_restores(kind, tmp_path):
    kept = unpack("backup.zip", tmp_path / "kept")
    with new_site(tmp_path / "site", kind) as site:
        done = site.command("restore", kept / "backup.wmdp")
        assert done.returncode == 0, done.stderr
        shutil.copy(kept / "signing-key.pem", site.settings.signing_key_path)
        assert_whole(site)


@pytest.mark.parametrize("name", POLICIES)
def test_an_exported_policy_acts_as_it_did(name):
    path = GOLDEN / "policies" / f"{name}.json"
    policy, then = Policy.load(path), json.loads(path.read_bytes())
    assert as_released(policy.to_dict(), then) == then
    for state, action in json.loads((GOLDEN / "actions.json").read_bytes())[name]:
        assert policy.act(state) == action
