"""A revoked policy says so, however it is fetched or saved."""

import json
import uuid
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.service.api.test_series import HEATER
from tests.service.harness import MACHINE
from wmdp import Client, Policy, RevokedWarning

REASON = 'größe */ "50%" ??/\r\nSet-Cookie: a=b\\\n' + "温" * 1900


@pytest.fixture(scope="module")
def revoked(server):
    """Its id, and its JSON from before the revocation."""
    id = server.certify(MACHINE)["id"]
    before = server.get(f"/v1/certificates/{id}/policy")
    assert "revoked" not in str(before.headers).lower()
    server.post(f"/v1/certificates/{id}/revoke", json={"reason": REASON}).raise_for_status()
    return id, before.json()


@pytest.mark.parametrize(
    ("part", "suffix"),
    [
        ("policy", "json"),
        ("policy?format=csv", "csv"),
        ("policy?format=c", "h"),
        ("bundle", "zip"),
        ("report", "html"),
    ],
)
def test_the_headers_and_the_name_say_so(server, revoked, part, suffix):
    path = f"/v1/certificates/{revoked[0]}"
    headers = server.get(f"{path}/{part}").raise_for_status().headers
    assert headers["content-disposition"].endswith(f'{revoked[0]}-revoked.{suffix}"')
    assert headers["wmdp-revoked"] == server.read(path)["revocation"]["revoked_at"]
    reason = unquote(headers["wmdp-revoked-reason"])
    assert REASON.startswith(reason) and len(reason) > 100
    assert "set-cookie" not in headers and len(str(headers.raw)) < 4000


def test_the_json_gains_the_revocation_alone_and_warns(server, revoked, tmp_path):
    id, before = revoked
    exported = server.read(f"/v1/certificates/{id}/policy")
    assert exported == before | {"revocation": server.read(f"/v1/certificates/{id}")["revocation"]}
    (tmp_path / "policy.json").write_text(json.dumps(exported))
    with (
        pytest.warns(RevokedWarning, match="größe") as caught,
        Client(str(server.base_url)) as client,
    ):
        policies = Policy.load(tmp_path / "policy.json"), client.policy(id)
    assert [each.filename for each in caught] == [__file__] * 2
    assert [policy.to_dict() for policy in policies] == [exported] * 2
    checks = server.post(f"/v1/certificates/{id}/verify").json()["checks"]
    assert [check["name"] for check in checks if not check["passed"]] == ["revocation"]


def test_the_commands_warn_and_their_files_say_so(remote, server, revoked):
    id = revoked[0]
    for line in (
        f"certificates policy {id} -o policy.json",
        f"certificates policy {id} -o policy.csv",
        f"certificates policy {id} -o served.h",
        f"certificates report {id} -o report.html",
        f"certificates bundle {id} -o bundle.zip",
        "policy export policy.json -o saved.h",
        "policy export bundle.zip -o bundled.h",
        "policy export bundle.zip -o bundled.json",
        "policy act bundle.zip state=worn",
    ):
        (told,) = remote(line).err.splitlines()
        assert told.startswith("warning: ") and f"{id} was revoked at" in told
    header = server.get(f"/v1/certificates/{id}/policy?format=c").content
    assert b"\n#warning " in header and b"certified" not in header
    assert {Path(f"{name}.h").read_bytes() for name in ("served", "saved", "bundled")} == {header}
    assert Path("bundled.json").read_text() == Path("policy.json").read_text()
    Path("cut.zip").write_bytes(Path("bundle.zip").read_bytes()[:-50])
    assert "no whole zip" in remote("policy export cut.zip -o cut.h", exits=2).err


def test_the_commands_guard_a_series_and_act_by_it(remote, server):
    name = f"hall/{uuid.uuid4().hex}"
    ours, other = (server.certify(each | {"series": name})["id"] for each in (HEATER, MACHINE))
    assert "activate one" in remote(f"certificates act {name} heat=0", exits=2).err
    assert remote(f"certificates activate {ours} --strict").err == ""
    assert "'heat'" in remote(f"certificates activate {other} --strict", exits=2).err
    acted = json.loads(remote(f"certificates act {name} heat=-.5 --clip").out)
    assert (acted["certificate_id"], acted["action"], acted["clipped"]) == (
        ours,
        {"power": 1},
        True,
    )
    assert remote(f"certificates activate {other}").err.count("warning: ") == 2
    assert '"repair"' in remote(f"certificates act {name} state=worn").out
    header = server.get(f"/v1/certificates/{ours}/policy?format=c&prefix=hall").text
    assert f'#define HALL_CERTIFICATE_ID "{ours}"' in header
