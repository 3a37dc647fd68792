"""Full disks, stood in for by limits that need no privilege."""

import sqlite3
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

from service.api.examples import DEMAND_CSV
from service.jobs import children
from service.jobs.restoring import restore_backup
from service.scopes import Scope
from service.settings import MB, Settings
from service.store import api_keys, backups, blobs, room, schema
from tests.service.harness import MACHINE, assert_each_ended_once, refusal, until
from wmdp_engine.trusted.errors import ProblemError

REFUSE_WRITES = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend file'; END $$;
CREATE TRIGGER refuse BEFORE INSERT ON blobs EXECUTE FUNCTION refuse();
"""


@contextmanager
def files_limited(size, pid=None):
    """The process can write no file past this size."""
    process = psutil.Process(pid)
    before = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, before)


@contextmanager
def database_full(server):
    with server.site.database() as database:
        if database.is_sqlite:
            with files_limited(100_000, server.process.popen.pid):
                yield
            return
        with database.write() as connection:
            connection.exec_driver_sql(REFUSE_WRITES)
        yield
        with database.write() as connection:
            connection.exec_driver_sql("DROP TRIGGER refuse ON blobs")


def test_a_full_database_is_named_and_still_read_and_loses_no_job(site, hold):
    server = site.serve()
    earlier, waiting = server.run(MACHINE), server.submit(hold.problem)
    hold.solvers()
    with database_full(server):
        hold.release()
        server.process.wait_for("trying again in a second: the database's")
        for reply, status in (
            (server.get("/readyz"), 503),
            (server.post("/v1/jobs", json=MACHINE), 507),
            (server.post("/v1/datasets", content=DEMAND_CSV), 507),
        ):
            detail = refusal(reply, status)
            assert detail.startswith("the database's") and "is full" in detail
        assert server.get("/healthz").status_code == 200
        assert server.finish(earlier["id"]) == earlier
        assert server.read(f"/v1/jobs/{waiting['id']}")["status"] == "running"
    later = server.run(MACHINE)
    assert server.finish(waiting["id"])["status"] == later["status"] == "succeeded"
    assert len(hold.solvers()) == 1
    until(lambda: server.get("/readyz").status_code == 200)
    assert_each_ended_once(site, [earlier["id"], waiting["id"], later["id"]])


def test_a_full_temporary_folder_is_named_until_it_has_room(site, database_kind):
    if database_kind == "sqlite":
        pytest.skip("the limit would bind SQLite's files too")
    server, table = site.serve(concurrency=0), "demand\n" + "1\n" * 100_000
    with files_limited(100_000, server.process.popen.pid):
        assert room.TEMPORARY_FULL in refusal(server.post("/v1/datasets", content=table), 507)
        assert room.TEMPORARY_FULL in refusal(server.get("/readyz"), 503)
    server.upload(table)
    until(lambda: server.get("/readyz").status_code == 200)


def test_a_full_disk_in_a_child_is_told_from_its_other_errors(tmp_path):
    for file, lack in ((Path("/dev/full"), room.TEMPORARY_FULL), (tmp_path, None)):
        _, error = children._outcome(file.write_text, ("a draft",))
        assert room.shortage(error) == lack


def test_a_database_at_its_own_limit_lacks_room_until_that_is_raised(tmp_path, monkeypatch):
    monkeypatch.setattr(room, "_REMEMBERED_SECONDS", 0)
    with schema.opened(Settings(data_dir=tmp_path)) as database:
        watch = room.Room(database)
        assert watch.lacking() is None
        with pytest.raises(sa.exc.OperationalError), database.write() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")
            blobs.put(connection, {"large": bytes(MB)})
        assert watch.lacking() == room.DATABASE_FULL
        database.engine.dispose()  # the limit was that connection's
        assert watch.lacking() is None
        with database.read() as connection:
            assert blobs.get(connection, "") == b""


def test_a_commands_transaction_names_a_full_database(tmp_path):
    with (
        pytest.raises(ProblemError, match=r"wmdp\.sqlite: the database's disk is full.*make room"),
        schema.opened(Settings(data_dir=tmp_path)) as database,
        database.write() as connection,
    ):
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
        for number in range(100):
            api_keys.create(connection, f"line-{number}", Scope.READ)


def test_a_backup_and_a_restore_name_the_disk_that_is_full(site, tmp_path):
    file, new = tmp_path / "out" / "backup", Settings(data_dir=tmp_path / "new")
    file.parent.mkdir()
    with site.database() as database, database.write() as connection:
        blobs.put(connection, {"large": bytes(3 * MB)})
    with pytest.raises(ProblemError, match="backup: its disk is full"), files_limited(2 * MB):
        backups.write(site.settings, file)
    assert not any(file.parent.iterdir())

    backups.write(site.settings, file)
    # Or a full disk could leave part of the backup in the log, with no error.
    assert sqlite3.connect(file).execute("PRAGMA journal_mode").fetchone() == ("delete",)
    with pytest.raises(ProblemError, match=r"temporary folder.*TMPDIR"), files_limited(2 * MB):
        restore_backup(new, file)
    restore_backup(new, file)
