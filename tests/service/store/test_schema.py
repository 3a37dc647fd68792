import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from service.settings import Settings, load_settings
from service.store import backups, log, schema
from wmdp_engine.trusted.errors import ProblemError


def test_the_migrations_make_the_tables_that_the_code_declares(site):
    with site.database() as database, database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.METADATA) == []


def test_processes_may_migrate_at_once(site):
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda _: site.forked_command("keys", "list"), range(3)))
    assert [each.returncode for each in done] == [0, 0, 0], done
    with site.database() as database, database.read() as connection:
        assert log.size(connection) == 0


def test_a_database_from_a_newer_release_is_refused(site):
    with site.database() as database, database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ProblemError, match="newer wmdp"), site.database():
        pass


@pytest.mark.parametrize("url", ["mysql://host/name", "sqlite://", "nonsense"])
def test_an_unusable_url_is_refused(url):
    with pytest.raises(ProblemError, match="WMDP_DATABASE_URL"):
        schema.opened(Settings(database_url=url)).__enter__()


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("WMDP_JOB_SECONDS", "an hour")
    with pytest.raises(ProblemError, match="WMDP_JOB_SECONDS"):
        load_settings()


def test_an_old_sqlite_is_refused_only_as_the_services_database(site, database_kind, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    if database_kind == "sqlite":
        with pytest.raises(ProblemError, match=r"needs 3\.35 or later; install"), site.database():
            pass
    else:
        with site.database():
            assert backups.write(site.settings, site.folder / "backup") == 0
