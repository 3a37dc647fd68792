"""Deleting data sets, and erasing the data of certificates and jobs."""

import csv
import io
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import pytest
import sqlalchemy as sa

from service.jobs.restoring import restore_backup
from service.store import (
    backups,
    blobs,
    certificates,
    datasets,
    jobs,
    outcomes,
    removal,
    scrubbing,
    tables,
)
from service.store.database import NotFoundError
from service.store.payloads import Request, Solved
from service.store.series import ConflictError
from tests.service.audit.bundles import download, wmdp
from tests.service.harness import MACHINE, SHOP, new_site, refusal, until
from wmdp import Client, verify_bundle
from wmdp.audit.keys import Signer

STATES = {"states": [{"stock": 0}]}


@pytest.fixture(scope="module")
def server(database_kind, tmp_path_factory):
    """Of its own, since other tests count on what they have stored."""
    with new_site(tmp_path_factory.mktemp("removal"), database_kind) as site:
        yield site.serve()


@pytest.fixture(scope="module")
def database(server):
    with server.site.database() as database:
        yield database


@pytest.fixture
def signer(server):
    return Signer.load(server.site.settings.signing_key_path)


class Table:
    """Demands that no other test has, beside a column that marks every copy of the file."""

    def __init__(self, seed):
        draws = random.Random(seed)
        self.marker, self.demand = draws.randbytes(8).hex(), draws.choices(range(7), k=60)
        rows = "".join(f"{demand},{self.marker}\n" for demand in self.demand)
        self.file = f"demand,customer\n{rows}".encode()
        self.id = blobs.digest_of(self.file)
        self.uploaded = shop({"dataset": self.id})
        names = [self.marker] * len(self.demand)
        self.inline = shop({"columns": {"demand": self.demand, "customer": names}})
        # As a bundle holds the column.
        self.traces = [self.marker.encode(), bytes(self.demand)]


@pytest.fixture
def table(request):
    return Table(request.node.name)


def shop(data):
    return SHOP | {"model": SHOP["model"] | {"data": data}, "sample_advice": False}


def failing(problem):
    return problem | {"labels": {"script": "raise"}}


def erase(server, id, reason="a mistake", kind="certificates"):
    return server.post(f"/v1/{kind}/{id}/erase", json={"reason": reason})


def kept(reply):
    return "\n".join(f"{e['what']}: {e['why']}" for e in reply.raise_for_status().json()["kept"])


def stored(database):
    """SQLite's files, or every row of every table of PostgreSQL's, DBOS's too."""
    if database.is_sqlite:
        # By another process: closing the file here would drop this one's locks on it.
        files = sorted(Path(database.url.database).parent.iterdir())
        return subprocess.run(["cat", *files], capture_output=True, check=True).stdout
    with database.read() as connection:
        names = connection.scalars(
            sa.text("SELECT relid::regclass::text FROM pg_stat_user_tables")
        ).all()
        rows = [row for name in names for row in connection.execute(sa.text(f"TABLE {name}"))]
    return b" ".join(c if isinstance(c, bytes) else str(c).encode() for row in rows for c in row)


def traces(database, table):
    everything = stored(database)
    return [trace in everything for trace in table.traces]


def public_key(server):
    file = server.site.folder / "public.pem"
    file.write_text(server.read("/v1/keys")["keys"][0]["public_key_pem"])
    return file


def audited(server, *options):
    key = public_key(server)
    code, printed = wmdp("audit", "--server", server.base_url, "--key", key, *options)
    assert code == 0, printed
    return printed


def test_an_unused_data_set_leaves_no_trace_and_can_be_uploaded_again(server, database, table):
    path, size = f"/v1/datasets/{server.upload(table.file)}", server.read("/v1/log/entries")["size"]
    assert traces(database, table)[0]
    reply = server.delete(path)
    assert (reply.status_code, reply.content) == (204, b"")
    assert table.id.encode() not in stored(database)
    assert not any(traces(database, table))
    assert server.read("/v1/log/entries")["size"] == size
    for again in (server.get(path), server.get(f"{path}/content"), server.delete(path)):
        assert "no data set" in refusal(again, 404)
    assert "no data set" in refusal(server.post("/v1/jobs", json=table.uploaded), 422)
    server.upload(table.file)
    assert server.get(f"{path}/content").content == table.file


def test_a_data_set_is_kept_for_a_job_only_until_it_ends(server, database, table, hold):
    path = f"/v1/datasets/{server.upload(table.file)}"
    assert server.run(failing(table.uploaded))["status"] == "failed"
    job = server.submit(table.uploaded | {"labels": hold.problem["labels"]})
    hold.solvers()
    assert f"used by job {job['id']} (running);" in refusal(server.delete(path), 409)
    assert "cancel it" in refusal(erase(server, job["id"], kind="jobs"), 409)
    server.post(f"/v1/jobs/{job['id']}/cancel").raise_for_status()
    assert server.delete(path).status_code == 204
    assert not any(traces(database, table))
    assert f"data set {table.id} was deleted at" in audited(server, "--quick")


def test_a_shared_data_set_goes_with_its_last_certificate(server, database, table):
    path = f"/v1/datasets/{server.upload(table.file)}"
    first, second = (server.certify(table.uploaded)["id"] for _ in range(2))
    assert f"certificate {first}, certificate {second}" in refusal(server.delete(path), 409)
    stays = kept(erase(server, first))
    assert f"data set {table.id}: it is used by certificate {second}" in stays
    assert "the request, " in stays and "columns/0.npy" in stays
    assert first not in refusal(server.delete(path), 409)
    assert server.post(f"/v1/certificates/{second}/verify").json()["valid"]
    assert all(traces(database, table))
    assert table.id not in kept(erase(server, second))
    assert server.get(path).status_code == 404
    assert not any(traces(database, table))


def test_inline_data_leave_with_the_tries_that_failed_on_them(server, database, table):
    body, key = {"problem": table.inline, "variants": [failing({}), {}]}, {"Idempotency-Key": "k"}
    batch = server.post("/v1/batches?wait=60", json=body, headers=key).json()
    failed, done = map(server.finish, batch["job_ids"])
    assert all(traces(database, table))
    erasure = erase(server, done["certificate"]["id"]).json()["erasure"]
    assert server.finish(failed["id"]) == failed | {"erasure": erasure}
    assert server.post("/v1/batches", json=body, headers=key).json()["id"] == batch["id"]
    assert not any(traces(database, table))
    results = server.get(f"/v1/batches/{batch['id']}/results.csv").text
    rows = list(csv.DictReader(io.StringIO(results)))
    assert [row["erased_at"] for row in rows] == [erasure["erased_at"]] * 2
    assert float(rows[1]["loss_bound"]) == done["certificate"]["loss_bound"]
    assert server.get(f"/batches/{batch['id']}").text.count(">erased<") == 2


def test_a_failed_job_is_erased_alone_and_a_request_with_other_data_stays(server, database, table):
    policy = {"table": {"columns": {"stock": list(range(7)), "order": [0] * 7}}}
    plain = server.run(failing(table.inline))["id"]
    fuller = server.run(failing(table.inline | {"policy": policy}))["id"]
    assert f"it is also in job {fuller} (failed)" in kept(erase(server, plain, kind="jobs"))
    assert server.get(f"/v1/jobs/{fuller}/problem").status_code == 200
    assert "a mistake" in refusal(server.get(f"/v1/jobs/{plain}/problem"), 410)
    assert "erased" in refusal(server.post(f"/jobs/{plain}/draft"), 410)
    assert "Its data were erased" in server.get(f"/jobs/{plain}").text
    erase(server, fuller, kind="jobs").raise_for_status()
    assert not any(traces(database, table))
    assert f"job {plain}: its request was erased at" in audited(server, "--quick")


def test_what_an_erased_certificate_still_does(server, table):
    server.upload(table.file)
    job = server.run(table.uploaded | {"series": "erased"})
    id, reason = job["certificate"]["id"], "<b>names</b>"
    path, bundle = f"/v1/certificates/{id}", download(server, id)
    digests = server.read(f"{path}/digests")
    assert server.post(f"{path}/actions", json=STATES).status_code == 200
    first = erase(server, id, reason).json()
    assert erase(server, id, reason).json() == erase(server, job["id"], reason, "jobs").json()
    assert "cannot be changed" in refusal(erase(server, id, "another"), 409)
    assert len(server.read("/v1/log/entries", certificate=id)["items"]) == 2

    assert server.read(path) == job["certificate"] | {"erasure": first["erasure"]}
    assert server.read(f"{path}/digests") == digests
    for gone in (
        server.post(f"{path}/actions", json=STATES),
        server.post(f"{path}/actions", json=STATES),
        server.post(f"{path}/verify"),
        server.get(f"{path}/policy"),
        server.get(f"{path}/bundle"),
        server.get(f"/v1/jobs/{job['id']}/problem"),
    ):
        assert reason in refusal(gone, 410)
    assert "erased" in refusal(server.post(f"{path}/activate"), 409)
    reused = server.post("/v1/jobs", json=SHOP | {"baseline": {"certificate": id}})
    assert "baseline.certificate: the policy of" in refusal(reused, 422)
    report = server.get(f"{path}/report").raise_for_status().text
    assert "Its data were erased" in report and "&lt;b&gt;names" in report
    assert server.get("/?series=erased").text.count(">erased</span>") == 2
    assert verify_bundle(bundle, public_key(server)).valid

    # An erased job is still a try, and a repeated erasure leaves a new upload alone.
    server.upload(table.file)
    assert "nothing uses it now" in kept(erase(server, id, reason))
    later = server.certify(table.uploaded)["id"]
    assert "1 before this one" in server.get(f"/v1/certificates/{later}/report").text
    server.post(f"{path}/revoke", json={"reason": "wrong"}).raise_for_status()
    assert "Revoked: do not rely" in server.get(f"{path}/report").text
    printed = audited(server)
    assert f"certificate {id}: its data were erased at {first['erasure']['erased_at']}" in printed
    assert f"({reason}), so its bounds could not be recomputed" in printed


def test_the_certificate_in_force_is_not_erased(server):
    old, new = (server.certify(MACHINE | {"series": "line"})["id"] for _ in range(2))
    at = server.post(f"/v1/certificates/{old}/activate").json()["at"]
    assert "in force for 'line'" in refusal(erase(server, old), 409)
    server.post(f"/v1/certificates/{old}/revoke", json={"reason": "old"}).raise_for_status()
    erase(server, old).raise_for_status()
    warnings = server.post(f"/v1/certificates/{new}/activate?strict=true").json()["warnings"]
    assert warnings == [f"It was not compared with {old}, whose data are erased."]
    assert server.read("/v1/series/line", at=at)["certificate"]["id"] == old


def test_a_job_whose_policy_is_erased_under_it_fails_and_says_why(server, hold):
    id = server.certify(MACHINE)["id"]
    job = server.submit(hold.problem | {"policy": {"certificate": id}})
    hold.solvers()
    erase(server, id).raise_for_status()
    hold.release()
    error = server.finish(job["id"])["error"]
    assert error["status"] == 422 and f"certificate {id} were erased" in error["detail"]


def test_bad_requests_remove_nothing(server):
    id = server.certify(MACHINE)["id"]
    assert "reason" in refusal(erase(server, id, " "), 422)
    assert "no job" in refusal(erase(server, id, kind="jobs"), 404)
    assert "no certificate" in refusal(erase(server, "none"), 404)
    assert server.read(f"/v1/certificates/{id}")["erasure"] is None


def test_only_an_admin_removes_or_lists(guarded, table):
    guarded.upload(table.file)
    id, submitter = guarded.certify(table.uploaded)["id"], f"Bearer {guarded.keys['submit']}"
    for method, path in (
        ("GET", "datasets"),
        ("DELETE", f"datasets/{table.id}"),
        ("POST", f"certificates/{id}/erase"),
        ("POST", f"jobs/{id}/erase"),
    ):
        reply = guarded.request(method, f"/v1/{path}", headers={"authorization": submitter})
        assert "'admin'" in refusal(reply, 403)
    assert erase(guarded, id).json()["erasure"]["erased_by"] == "admin"


def test_a_file_that_is_also_a_request_is_kept_for_the_job(server, database):
    job = server.run(MACHINE | {"name": "uploaded too"})
    request = server.get(f"/v1/jobs/{job['id']}/problem").content
    with database.write() as connection:
        row = {"id": blobs.digest_of(request), "size": len(request), "uploaded_at": "2026"}
        info = {"rows": 1, "columns": [], "read_as": {}}
        connection.execute(tables.datasets.insert(), row | {"info": info})
    assert server.delete(f"/v1/datasets/{row['id']}").status_code == 204
    assert server.get(f"/v1/jobs/{job['id']}/problem").content == request


def meanwhile(database, action):
    """The action's future. It has ended, or is waiting for a lock."""
    waiting = sa.text(
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE wait_event_type = 'Lock' AND datname = current_database()"
    )

    def is_stuck():
        with database.read() as connection:
            return connection.scalar(waiting)

    future = ThreadPoolExecutor(1).submit(action)
    if database.is_sqlite:  # whose one writer gives no sign of who waits
        wait([future], 0.2)
    else:
        until(lambda: future.done() or is_stuck())
    return future


def test_a_deletion_waits_for_a_submission_that_has_seen_the_data_set(
    server, database, signer, table
):
    server.upload(table.file)
    request = Request(b"{}", None, None, {}, {table.id: "model.data"}, [], {})
    with database.write() as connection:
        assert not datasets.missing(connection, [table.id])
        deleting = partial(removal.delete_dataset, database, signer, table.id, None)
        deletion = meanwhile(database, deleting)
        jobs.add(connection, {"racing": request}, None, None)
    with pytest.raises(ConflictError, match="job racing"):
        deletion.result()
    outcomes.cancel_job(database, signer, "racing")


def test_an_erasure_spares_the_files_of_a_certificate_that_is_being_issued(
    server, database, signer, table, monkeypatch
):
    id, put, erasures = server.certify(table.inline)["id"], blobs.put, []
    with database.write() as connection:
        files = certificates.files(connection, id)
        solved = Solved(certificates.get(connection, id), None, files)
        request = Request(b"{}", None, None, {}, {}, [], {})
        jobs.add(connection, {"twin": request}, None, None)

    def put_and_erase(connection, contents):
        put(connection, contents)
        erasing = partial(removal.erase_certificate, database, signer, id, "a race", None)
        erasures.append(meanwhile(database, erasing))

    monkeypatch.setattr(blobs, "put", put_and_erase)
    outcomes.succeed(database, signer, "twin", solved)
    erasures[0].result()
    with database.read() as connection:
        assert certificates.files(connection, jobs.get(connection, "twin").certificate.id) == files


def test_an_upload_or_a_download_that_a_deletion_overtakes_is_never_cut_short(
    server, database, signer, table, tmp_path, monkeypatch
):
    (file := tmp_path / "table.csv").write_bytes(table.file)
    put = blobs.put_gradually
    server.upload(table.file)

    def put_and_delete(*arguments):
        put(*arguments)
        monkeypatch.undo()
        removal.delete_dataset(database, signer, table.id, None)

    monkeypatch.setattr(blobs, "put_gradually", put_and_delete)
    datasets.add(database, table.id, file, {"rows": 1, "columns": [], "read_as": {}}, None)
    assert server.get(f"/v1/datasets/{table.id}/content").content == table.file
    with database.read() as connection:
        parts = datasets.content(database, datasets.get(connection, table.id))
    removal.delete_dataset(database, signer, table.id, None)
    with pytest.raises(NotFoundError):
        list(parts)


def test_the_reply_says_what_the_database_may_still_hold(
    server, database, signer, table, monkeypatch
):
    id = server.certify(table.inline)["id"]

    def stays():
        return str(removal.erase_certificate(database, signer, id, "a mistake", None).kept)

    if not database.is_sqlite:
        assert "next vacuum" in stays()
        return
    monkeypatch.setattr(scrubbing, "WAIT_SECONDS", 0.1)
    with database.snapshot() as backup:
        certificates.get(backup, id)
        assert "a long read" in stays()
    monkeypatch.setattr(scrubbing, "MOST_REBUILT_MB", 0)
    assert "run VACUUM" in stays()
    monkeypatch.undo()
    assert "SQLite" not in stays()
    assert not any(traces(database, table))


def test_the_client_and_the_commands(server, table, tmp_path):
    (file := tmp_path / "table.csv").write_bytes(table.file)
    address = "--server", server.base_url
    with Client(str(server.base_url)) as client:
        first = client.certify(shop(file)).id
        assert table.id in wmdp("datasets", "list", "--limit", 1, *address)[1]
        listed = [each["id"] for each in server.pages("/v1/datasets", limit=1)]
        assert [each.id for each in client.datasets()] == listed and listed[0] == table.id
        code, printed = wmdp("datasets", "delete", table.id, *address)
        assert code == 2 and first in printed
        code, printed = wmdp("certificates", "erase", first, "--reason", "[b]names", *address)
        assert code == 0 and "earlier backups" in printed
        assert ": [b]names" in wmdp("certificates", "show", first, *address)[1]
        for kind in ("certificates", "jobs"):
            assert ", erased" in wmdp(kind, "list", "--limit", 1, *address)[1]
        # The client had uploaded this file, and must notice that it is gone.
        failed = client.wait(client.submit(failing(shop(file))).id)
    assert wmdp("datasets", "delete", table.id, *address)[0] == 0
    assert wmdp("jobs", "erase", failed.id, "--reason", "names", *address)[0] == 0
    assert "ERASED" in wmdp("jobs", "show", failed.id, *address)[1]


def test_a_backup_carries_the_erasure_and_not_the_data(site, database_kind, table, tmp_path):
    server, backup = site.serve(), tmp_path / "backup"
    server.upload(table.file)
    id = server.certify(table.uploaded)["id"]
    erasure = erase(server, id).json()["erasure"]
    backups.write(site.settings, backup)
    assert not any(trace in backup.read_bytes() for trace in table.traces)
    with new_site(tmp_path / "restored", database_kind) as other:
        restore_backup(other.settings, backup)
        shutil.copy(site.settings.signing_key_path, other.settings.signing_key_path)
        restored = other.serve()
        assert restored.read(f"/v1/certificates/{id}")["erasure"] == erasure
        assert "1 erased" in audited(restored)
