"""`wmdp audit` against a database whose rows are edited and deleted."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from service.audit.keys import Signer
from service.audit.records import Activated, Deleted, KeyRetired, Revoked
from service.store import certificates, jobs, log, outcomes, tables
from service.store.log_tables import log_entries, log_head
from service.store.payloads import Request, Solved
from service.store.schema import METADATA
from tests.service.audit.bundles import wmdp
from tests.service.harness import MACHINE, PLAN, SHOP, new_site

TABLES = {name: table for metadata in METADATA for name, table in metadata.tables.items()}
# What the log does not vouch for. docs/auditing.md lists the same.
OUTSIDE = {
    "api_keys": None,
    "workers": None,
    "idempotency_keys": None,
    "jobs": {"request_id", "started_at", "attempts", "stage", "fraction"},
    "datasets": {"size", "info", "uploaded_at", "uploaded_by"},
    "batches": {"submitted_at"},
    "log_head": {"id"},
}
COVERED = [name for name in TABLES if OUTSIDE.get(name, ()) is not None]
COLUMNS = [
    f"{name}.{column.name}"
    for name in COVERED
    for column in TABLES[name].c
    if column.name not in OUTSIDE.get(name, ())
]


class Records:
    """A server with something of everything."""

    def __init__(self, site, database):
        self.site, self.database, self.server = site, database, site.serve()
        server, self.key = self.server, site.folder / "public.pem"
        self.key.write_text(server.read("/v1/keys")["keys"][0]["public_key_pem"])
        self.dataset = server.upload(b"demand\n1\n2\n2\n3\n")
        policy = {"columns": {"stock": list(range(7)), "order": [0] * 7}}
        model = SHOP["model"] | {"data": {"dataset": self.dataset}}
        shop = SHOP | {"model": model, "series": "..", "labels": {"a": "b"}, "sample_advice": False}
        server.run(shop | {"labels": {"script": "raise"}})
        server.run(PLAN)
        self._remove_some(shop)
        revoked = server.certify(SHOP | {"series": "..", "policy": {"table": policy}})["id"]
        batch = server.submit_batch([shop | {"policy": {"table": policy}}], wait=60)
        self.job = server.finish(batch["job_ids"][0])
        self.certificate = self.job["certificate"]["id"]
        for id in (revoked, self.certificate):
            server.post(f"/v1/certificates/{id}/activate").raise_for_status()
        server.post(f"/v1/certificates/{revoked}/revoke", json={"reason": "old"}).raise_for_status()

    def _remove_some(self, shop):
        server = self.server
        self.deleted = server.upload(b"demand\n4\n2\n5\n")
        mistaken = shop | {"model": shop["model"] | {"data": {"dataset": self.deleted}}}
        policy = {"table": {"columns": {"stock": list(range(7)), "order": [1] + [0] * 6}}}
        mistaken |= {"policy": policy}
        self.erased_failure = server.run(mistaken | {"labels": {"script": "raise"}})
        self.erased = server.finish(server.submit_batch([mistaken])["job_ids"][0])
        path = f"/v1/jobs/{self.erased['id']}/erase"
        server.post(path, json={"reason": "names"}).raise_for_status()

    def audit(self, *options):
        return wmdp("audit", "--server", self.server.base_url, "--key", self.key, *options)

    def rows(self, name):
        every = TABLES[name].select().order_by(*TABLES[name].primary_key)
        with self.database.read() as connection:
            return [row._asdict() for row in connection.execute(every)]

    def typical_row(self, name):
        """One that belongs to the last job."""
        marks = [self.job["id"], self.certificate, self.job["batch_id"]]
        rows = self.rows(name)
        if name == "blobs":
            return next(row for row in rows if row["digest"] == self.dataset)
        return next((row for row in rows if any(mark in str(row) for mark in marks)), rows[0])

    def execute(self, *statements):
        """As one who is not held back by foreign keys."""
        off, on = ("SET session_replication_role = replica", "RESET session_replication_role")
        if self.database.is_sqlite:
            off, on = "PRAGMA foreign_keys = OFF", "PRAGMA foreign_keys = ON"
        with self.database.engine.connect() as connection:
            connection.exec_driver_sql(off)
            for statement in statements:
                connection.execute(statement)
            connection.commit()
            connection.exec_driver_sql(on)
            connection.commit()

    @contextmanager
    def changed(self, *statements):
        before = {name: self.rows(name) for name in COVERED}
        try:
            self.execute(*statements)
            yield
            assert before != {name: self.rows(name) for name in COVERED}
        finally:
            self.execute(
                *(TABLES[name].delete() for name in COVERED),
                *(TABLES[name].insert().values(rows) for name, rows in before.items()),
            )

    def assert_caught(self, cause="", *options):
        code, printed = self.audit("--quick", *options)
        assert code == 1, printed
        assert "FAILED" in printed
        assert cause in printed


@pytest.fixture(scope="module")
def records(database_kind, tmp_path_factory):
    with (
        new_site(tmp_path_factory.mktemp("audited"), database_kind) as site,
        site.database() as database,
    ):
        yield Records(site, database)


def this(table, row):
    return sa.and_(*(column == row[column.name] for column in table.primary_key))


def edited(column, value):
    """Another value that the server can still read, where there is one."""
    plausible = {
        "status": "cancelled",
        "verdict": "doubted",
        "plan": {"kind": "guarantee", "current": 0, "recommended": 1, "target_loss": 1, "floor": 0},
        "error": {"title": "", "status": 422, "detail": "never happened"},
        "labels": {"a": "c"},
        "datasets": [],
        "inline_data": [],
    }
    if column in plausible:
        return plausible[column]
    if column == "document":
        return json.dumps(json.loads(value) | {"loss_bound": 0.001})
    if column == "files":
        return value | {"witness/lower.npy": value["witness/upper.npy"]}
    if isinstance(value, bytes):
        return value[:9] + bytes([value[9] ^ 1]) + value[10:]
    if isinstance(value, int | float):
        return value + 100 if isinstance(value, int) else 0.999
    return "1" + (value or "")[1:] + "x"


def test_an_honest_server_passes(records, tmp_path):
    saved = tmp_path / "checkpoint.json"
    code, printed = records.audit("--save", saved)
    assert code == 0, printed
    for fact in (
        "all 6 jobs",
        "all 3 certificates (1 revoked, 1 erased)",
        "every bound holds",
        "3 changes",
        f"certificate {records.erased['certificate']['id']}: its data were erased at",
        f"data set {records.deleted} was deleted at",
    ):
        assert fact in printed
    assert records.audit("--save", saved)[0] == 2
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=2), encoding="utf-16")
    code, printed = records.audit("--checkpoint", saved, "--save", saved, "--json")
    assert code == 0
    assert [check["name"] for check in json.loads(printed)["checks"]][:2] == ["log", "checkpoint"]


@pytest.mark.parametrize("place", COLUMNS)
def test_an_edited_row_is_caught(records, place):
    name, column = place.split(".")
    assert_edit_is_caught(records, name, column, records.typical_row(name))


def assert_edit_is_caught(records, name, column, row):
    table = TABLES[name]
    with records.changed(
        table.update().where(this(table, row)).values({column: edited(column, row[column])})
    ):
        records.assert_caught()


@pytest.mark.parametrize(
    "place",
    [
        *(f"certificates.{name}" for name in ("document", "envelope", "files", "verdict")),
        *(f"jobs.{name}" for name in ("problem_blob", "name", "series", "labels", "error")),
        *(f"log_entries.{name}" for name in ("leaf", "type", "job_id", "certificate_id")),
    ],
)
def test_an_edit_to_what_an_erasure_left_is_caught(records, place):
    name, column = place.split(".")
    job = records.erased_failure if name == "jobs" else records.erased
    row = [row for row in records.rows(name) if job["id"] in (row.get("job_id"), row.get("id"))][-1]
    assert_edit_is_caught(records, name, column, row)


def test_data_that_are_missing_without_a_signed_entry_are_caught(records):
    files = records.typical_row("certificates")["files"]
    for digest in (files["columns/0.npy"], records.typical_row("jobs")["problem_blob"]):
        with records.changed(tables.blobs.delete().where(tables.blobs.c.digest == digest)):
            records.assert_caught()


def test_a_deletion_does_not_excuse_the_loss_of_a_later_upload(records):
    database, signer = records.database, Signer.load(records.site.settings.signing_key_path)
    request = Request(b"{}", None, None, {}, {records.deleted: "model.data"}, [], {})
    with records.changed():
        with database.write() as connection:
            jobs.add(connection, {"later": request}, None, None)
        outcomes.cancel_job(database, signer, "later")
        records.assert_caught(f"data set {records.deleted}: /v1/datasets/")


@pytest.mark.parametrize("name", COVERED)
def test_a_deleted_row_is_caught(records, name):
    rows = records.rows(name) if name == "log_entries" else [records.typical_row(name)]
    for row in rows:
        with records.changed(TABLES[name].delete().where(this(TABLES[name], row))):
            records.assert_caught()


def test_an_edited_request_or_witness_is_caught(records):
    blobs, files = tables.blobs, records.typical_row("certificates")["files"]
    for digest, cause in (
        (records.typical_row("jobs")["problem_blob"], "its request is not the logged one"),
        (files["witness/upper.npy"], "has changed since it was signed"),
    ):
        with records.changed(blobs.update().where(blobs.c.digest == digest).values(content=b"{}")):
            records.assert_caught(cause)


def test_a_row_that_the_server_can_no_longer_read_is_caught(records):
    with records.changed(tables.certificates.update().values(document="{")):
        records.assert_caught("answers 500")


def test_a_hidden_try_is_caught(records):
    failed = sa.select(tables.jobs.c.rank).where(tables.jobs.c.status == "failed")
    tags = tables.job_tags
    hidden = tags.delete().where(tags.c.rank.in_(failed), tags.c.tag.startswith("dataset:"))
    with records.changed(hidden):
        records.assert_caught("it shows 1 of its 2 earlier tries")


def test_a_certificate_hidden_from_its_recommendation_is_caught(records):
    tags = tables.certificate_tags
    with records.changed(tags.delete().where(tags.c.tag.startswith("recommendation:"))):
        records.assert_caught("the search for recommendation=")


def test_an_added_job_or_certificate_is_caught(records):
    job = records.typical_row("jobs") | {"id": "added", "rank": "3000"}
    row = records.typical_row("certificates")
    document = json.dumps(json.loads(row["document"]) | {"id": "added"})
    row |= {"id": "added", "rank": "3000", "job_id": "added", "document": document}
    with records.changed(
        tables.jobs.insert().values(job), tables.certificates.insert().values(row)
    ):
        records.assert_caught("job added: it has ended, but is not in the log")
        records.assert_caught("certificate added: it is not in the log")


@pytest.mark.parametrize("place", ["certificates.document", "blobs.content", "log_entries.type"])
def test_the_verify_route_sees_an_edit_too(records, place):
    name, column = place.split(".")
    table, row = TABLES[name], records.typical_row(name)
    if name == "blobs":
        digest = records.typical_row("certificates")["files"]["recipe.json"]
        row = next(row for row in records.rows(name) if row["digest"] == digest)
    change = table.update().where(this(table, row)).values({column: edited(column, row[column])})
    with records.changed(change):
        reply = records.server.post(f"/v1/certificates/{records.certificate}/verify")
        assert reply.json()["valid"] is False


def test_only_a_saved_checkpoint_shows_a_log_that_was_rewound_or_forked(records, tmp_path):
    saved, signer = tmp_path / "saved.json", Signer.load(records.site.settings.signing_key_path)

    def revoke(reason):
        with records.database.write() as connection:
            event = Revoked(certificate_id=records.certificate, reason=reason, by=None)
            log.lock_head(connection, signer).append(event)

    with records.changed():
        revoke("unsafe")
        saved.write_bytes(records.server.get("/v1/log/checkpoint").content)
    assert records.audit("--quick")[0] == 0
    records.assert_caught("and has only", "--checkpoint", saved)
    with records.changed():
        revoke("harmless")
        assert records.audit("--quick")[0] == 0
        before = saved.read_bytes()
        records.assert_caught("are not those of", "--checkpoint", saved, "--save", saved)
        assert saved.read_bytes() == before


def test_a_signed_entry_that_breaks_the_rules_is_caught(records):
    signer = Signer.load(records.site.settings.signing_key_path)
    with records.database.read() as connection:
        revocation = log.latest(connection)[0].event
        erasure = log.latest(connection, log_entries.c.type == "erasure")[-1].event
    for event, cause in (
        (revocation, "was revoked, or never issued"),
        (Activated(certificate_id="none", series="s", by=None), "was revoked, or never issued"),
        (erasure.model_copy(update={"job_id": "none"}), "was erased before, or has not ended"),
        (erasure.model_copy(update={"job_id": records.job["id"]}), "names another certificate"),
        (Activated(certificate_id=erasure.certificate_id, series="s", by=None), "which was erased"),
        (Deleted(dataset=records.dataset, by=None), "which a certificate uses"),
        (KeyRetired(key_id=signer.public.id), "retires a key other than"),
    ):
        with records.changed():
            with records.database.write() as connection:
                log.lock_head(connection, signer).append(event)
            records.assert_caught(cause)


def test_a_log_signed_afresh_with_another_key_is_caught(records, tmp_path):
    emptied = log_head.update().values(size=0, peaks=b"", key_id=None)
    with records.changed(log_entries.delete(), emptied):
        with records.database.write() as connection:
            log.register_key(connection, Signer.create(tmp_path / "other.pem"))
        records.assert_caught("is not one of this log's")


def test_a_bound_that_does_not_hold_is_caught_though_it_is_signed(records):
    database, signer = records.database, Signer.load(records.site.settings.signing_key_path)
    with records.changed():
        with database.write() as connection:
            jobs.add(connection, {"forged": Request(b"{}", None, None, {}, {}, [], {})}, None, None)
            forged = certificates.get(connection, records.certificate)
            files = certificates.files(connection, records.certificate)
        forged.loss_bound /= 2
        assert outcomes.succeed(database, signer, "forged", Solved(forged, None, files))
        assert records.audit("--quick")[0] == 0
        code, printed = records.audit()
        assert code == 1
        assert "but the witness gives" in printed


def test_a_checkpoint_that_is_none_is_bad_input(records, tmp_path):
    (tmp_path / "other.json").write_text('{"size": 3}')
    for name, cause in (("other.json", "not a DSSE envelope"), ("none.json", "cannot read")):
        code, printed = records.audit("--checkpoint", tmp_path / name)
        assert code == 2
        assert cause in printed


def test_a_server_at_work_passes(records):
    server = records.server

    def work():
        for _ in range(5):
            path = "/v1/certificates/" + server.certify(MACHINE | {"series": "busy"})["id"]
            server.post(f"{path}/activate").raise_for_status()
            server.submit_batch([MACHINE] * 2)
            server.post(f"{path}/revoke", json={"reason": "next"}).raise_for_status()
            server.post(f"{path}/erase", json={"reason": "done"}).raise_for_status()
        server.certify(MACHINE)

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        audits = [records.audit("--quick")]
        while not working.done():
            audits.append(records.audit("--quick"))
        working.result()
    assert [printed for code, printed in audits if code] == []
