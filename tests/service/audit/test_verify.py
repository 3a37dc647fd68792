"""`wmdp verify`, and bundles that are damaged on their way."""

import io
import json
import random
import zipfile

import pytest

from service.audit import bundle
from service.audit.envelopes import unseal
from service.audit.keys import PublicKey, Signer, load_public_keys
from service.audit.records import Statement
from service.audit.verification import verify_bundle
from tests.service.audit.bundles import download, unzipped, wmdp, zipped
from tests.service.audit.forgery import GOLDEN
from tests.service.audit.problems import PROBLEMS


@pytest.fixture(scope="module")
def genuine():
    return (GOLDEN / "discrete.zip").read_bytes()


@pytest.fixture(scope="module")
def pem(genuine):
    keys = load_public_keys([GOLDEN / "keys.pem"])
    return unseal(Statement, unzipped(genuine)[bundle.ENVELOPE], keys)[1].pem


@pytest.fixture
def servers_key(server):
    return server.read("/v1/keys")["keys"][0]["public_key_pem"].encode()


@pytest.fixture
def verify(tmp_path, pem, genuine):
    def run(content=genuine, *options, key=None):
        (tmp_path / "bundle.zip").write_bytes(content)
        (tmp_path / "key.pem").write_bytes(key or pem.encode())
        return wmdp("verify", tmp_path / "bundle.zip", "--key", tmp_path / "key.pem", *options)

    return run


def holds(content, pem):
    keys = [PublicKey.from_pem(pem.encode())]
    return verify_bundle(io.BytesIO(content), keys, recompute=False).valid


def test_it_prints_a_numbered_checklist(verify, server, servers_key):
    fresh = download(server, server.certify(PROBLEMS["discrete"])["id"])
    code, printed = verify(fresh, key=servers_key)
    assert code == 0
    for line in ("1. ok archive", "2. ok signature", "4. ok log", "ok bounds", "95% confidence"):
        assert line in printed
    assert "cannot see a later revocation" in printed


def test_it_prints_json(verify, genuine):
    code, printed = verify(genuine, "--json")
    assert (code, json.loads(printed)["valid"]) == (0, True)


def test_a_bundle_is_the_same_each_time(server):
    id = server.certify(PROBLEMS["finite_discounted"])["id"]
    before = download(server, id)
    server.certify(PROBLEMS["finite_average"])
    assert download(server, id) == before


def test_no_byte_of_a_seal_can_change(genuine, pem):
    files, chance = unzipped(genuine), random.Random(0)
    assert holds(zipped(files), pem)
    for name in (bundle.ENVELOPE, *bundle.ISSUE):
        size = len(files[name])
        for place in {*chance.sample(range(size), min(size, 40)), *range(size - 12, size)}:
            changed = bytearray(files[name])
            changed[place] ^= 1 << chance.randrange(8)
            assert not holds(zipped(files | {name: changed}, zipfile.ZIP_STORED), pem), (
                name,
                place,
            )


def test_no_file_can_be_left_out_changed_or_added(genuine, pem):
    files = unzipped(genuine)
    for name in files:
        assert not holds(zipped({n: file for n, file in files.items() if n != name}), pem), name
        assert not holds(zipped(files | {name: files[name] + b" "}), pem), name
    assert not holds(zipped(files | {"witness/steps.npy": b""}), pem)


def test_damage_to_the_zip_never_raises(genuine, pem):
    chance, table = random.Random(1), genuine.index(b"PK\x01\x02")
    for _ in range(400):
        changed = bytearray(genuine)
        for _ in range(chance.randint(1, 3)):
            changed[chance.randrange(chance.choice([0, table]), len(changed))] = chance.randrange(
                256
            )
        if holds(changed, pem):
            assert unzipped(changed) == unzipped(genuine)


def test_the_receipt_of_another_certificate(genuine, verify):
    other = unzipped((GOLDEN / "finite_discounted.zip").read_bytes())
    code, printed = verify(zipped(unzipped(genuine) | {name: other[name] for name in bundle.ISSUE}))
    assert code == 1
    assert "FAILED log the log's entry is not that of this certificate" in printed


def twice(files):
    target = io.BytesIO(zipped(files))
    with zipfile.ZipFile(target, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("policy.json", b"{}")
    return target.getvalue()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda files: b"", "no whole zip"),
        (lambda files: b'{"detail": "no key"}', "no whole zip"),
        (lambda files: zipped(files)[:-200], "no whole zip"),
        (
            lambda files: zipped({f"folder/{n}": f for n, f in files.items()}),
            "as it was downloaded",
        ),
        (lambda files: zipped(files, zipfile.ZIP_BZIP2), "neither stored nor deflated"),
        (lambda files: zipped(files | {str(n): b"" for n in range(1000)}), "the limit is 1,000"),
        (lambda files: zipped(files | {"recipe.json": bytes(3 << 20)}), "over the limit of 2 MB"),
        (lambda files: zipped(files | {bundle.ENVELOPE: b"[" * 10**5}), "envelope is damaged"),
        (lambda files: zipped(files | {"log/inclusion.json": b"[" * 10**5}), "proof is damaged"),
        (twice, "'policy.json' twice"),
    ],
)
def test_a_bad_bundle_fails_with_its_cause(verify, genuine, damage, cause):
    code, printed = verify(damage(unzipped(genuine)), "--max-megabytes", 2)
    assert code == 1
    assert cause in printed
    assert "NOT VALID" in printed


def test_a_file_that_understates_its_size_is_not_unpacked(genuine, pem):
    target = io.BytesIO()
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (unzipped(genuine) | {"recipe.json": bytes(1 << 24)}).items():
            archive.writestr(name, content)
        archive.getinfo("recipe.json").file_size = 10
    found = verify_bundle(target, [PublicKey.from_pem(pem.encode())], max_bytes=1 << 20)
    assert "recipe.json is damaged" in found.checks[-1].detail


def test_another_key(verify, genuine, pem, tmp_path):
    other = Signer.create(tmp_path / "other.pem")
    code, printed = verify(key=other.public.pem.encode())
    assert code == 1
    assert "which you did not give" in printed
    assert verify(key=(other.public.pem + pem).encode())[0] == 0
    code, printed = verify(key=other.path.read_bytes())
    assert code == 2
    assert "is a private key" in printed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_as_windows_saves_it(verify, pem, encoding):
    assert verify(key=pem.replace("\n", "\r\n").encode(encoding))[0] == 0


def test_what_is_no_key_or_no_file_is_bad_input(verify, pem, tmp_path):
    for key in (json.dumps(pem).encode(), b"\xff\x00\x01", b"ssh-ed25519 AAAA"):
        code, printed = verify(key=key)
        assert code == 2
        assert "not an Ed25519 public key" in printed
    verify()
    for path, cause in ((tmp_path, "is a folder"), (tmp_path / "none.zip", "there is no file")):
        code, printed = wmdp("verify", path, "--key", tmp_path / "key.pem")
        assert code == 2
        assert cause in printed


def test_a_bundle_fetched_after_a_revocation_says_so(server, servers_key, verify):
    id = server.certify(PROBLEMS["finite_discounted"])["id"]
    before = download(server, id)
    server.post(f"/v1/certificates/{id}/revoke", json={"reason": "[red]bad\u009b2J\nVALID"})
    assert verify(before, key=servers_key)[0] == 0
    code, printed = verify(download(server, id), key=servers_key)
    assert code == 1
    assert "FAILED revocation it was revoked at" in printed
    assert r"[red]bad\x9b2J\nVALID" in printed
