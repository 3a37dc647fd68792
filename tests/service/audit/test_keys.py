"""The signing key: where it is kept, and its rotation."""

import json
import stat

import pytest

from service.audit.keys import Signer, successor_path
from service.store import log
from tests.service.audit.bundles import download, wmdp
from tests.service.harness import MACHINE
from wmdp_engine.trusted.errors import ProblemError


@pytest.fixture
def rotate(site, monkeypatch):
    for name, value in site.environment().items():
        monkeypatch.setenv(name, value)
    return lambda *options: wmdp("signing", "rotate", *options)


def test_the_private_key_is_its_owners_alone(server):
    server.certify(MACHINE)
    path = server.site.settings.signing_key_path
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    secret = path.read_bytes().splitlines()[1]
    others = [file for file in server.site.folder.rglob("*") if file.is_file() and file != path]
    assert others
    assert not [file for file in others if secret in file.read_bytes()]


def test_a_key_that_others_can_read_is_refused(tmp_path):
    path = Signer.create(tmp_path / "key.pem").path
    path.chmod(0o644)
    with pytest.raises(ProblemError, match="chmod 600"):
        Signer.load(path)


def test_rotation_under_a_running_server(site, rotate, tmp_path):
    server, pems, bundles = site.serve(concurrency=1), [], []

    def issue():
        pems.append(tmp_path / f"{len(pems)}.pem")
        pems[-1].write_text(server.read("/v1/keys")["keys"][0]["public_key_pem"])
        bundles.append(server.certify(MACHINE)["id"])

    def verify(id, key):
        (tmp_path / "bundle.zip").write_bytes(download(server, id))
        return wmdp("verify", tmp_path / "bundle.zip", "--key", key)[0]

    def audit(key):
        saved = ["--checkpoint", tmp_path / "saved.json"]
        return wmdp("audit", "--server", server.base_url, "--key", key, *saved)

    issue()
    (tmp_path / "saved.json").write_bytes(server.get("/v1/log/checkpoint").content)
    assert rotate()[0] == 0
    issue()
    assert [key["active"] for key in server.read("/v1/keys")["keys"]] == [True, False]
    assert [[verify(id, pem) for pem in pems] for id in bundles] == [[0, 1], [1, 0]]
    assert [audit(pem)[0] for pem in pems] == [0, 0]

    assert "it is not lost" in rotate("--lost")[1]
    site.settings.signing_key_path.unlink()
    assert "pass --lost" in rotate()[1]
    assert rotate("--lost")[0] == 0
    issue()
    assert "no key that you gave vouches" in audit(pems[1])[1]
    assert audit(pems[2])[0] == 0

    every = tmp_path / "every.pem"
    every.write_text(site.command("signing", "public", "--server", server.base_url).stdout)
    assert [verify(id, every) for id in bundles] == [0, 0, 0]
    types = [
        json.loads(e["leaf"])["event"]["type"] for e in server.read("/v1/log/entries")["items"]
    ]
    assert types == ["key_added"] + ["outcome", "key_added", "key_retired"] * 2 + ["outcome"]


def test_a_rotation_that_was_cut_short_is_finished_by_the_next(site, rotate):
    path = site.settings.signing_key_path
    assert "no wmdp database" in rotate()[1]
    with site.database() as database:
        old, new = Signer.create(path), Signer.create(successor_path(path))
        retired = path.read_bytes()
        with database.write() as connection:
            log.rotate_key(connection, old, new)
        assert new.public.id in rotate()[1]
        assert Signer.load(path).public.id == new.public.id
        assert not new.path.exists()

        new.path.touch(0o600)
        new.path.write_bytes(retired)
        assert "a retired key" in rotate()[1]
        with database.read() as connection:
            assert [key.id for key in log.keys(connection)] == [new.public.id, old.public.id]
