"""How many connections a process opens, and that they pass through PgBouncer."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa
import yaml

from service.store import connections
from service.store.database import Database
from tests.service.harness import (
    MACHINE,
    POSTGRES_URL,
    Process,
    assert_each_ended_once,
    free_port,
    new_site,
    until,
)

ROOT = Path(__file__).parents[3]
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
PGBOUNCERS_POOL, SUPERUSERS_RESERVE = 20, 3
STALL_TIMEOUT = "SHOW idle_in_transaction_session_timeout"


@pytest.fixture
def postgres(tmp_path):
    if not POSTGRES_URL:
        pytest.skip("needs WMDP_TEST_POSTGRES_URL")
    with new_site(tmp_path / "site", "postgres") as site:
        yield site


@pytest.fixture
def pooled_url(postgres, tmp_path):
    """The site's database, through a PgBouncer that is told only where and whom to serve."""
    if not PGBOUNCER:
        pytest.skip("needs pgbouncer")
    url, port = sa.make_url(postgres.settings.database_url), free_port()
    (tmp_path / "users").write_text(f'"{url.username}" "{url.password or ""}"\n')
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n{url.database} = host={url.host} port={url.port or 5432}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_file = {tmp_path / 'users'}\n"
    )
    # It refuses to run as root, and reads its files before it becomes another user.
    user = [] if os.geteuid() else ["--user", "nobody"]
    process = Process([PGBOUNCER, *user, tmp_path / "pgbouncer.ini"], None, tmp_path / "pool.log")
    try:
        process.wait_for("process up")
        yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
    finally:
        process.kill()


def shown(settings, url):
    with closing(Database(settings.model_copy(update={"database_url": url}))) as database:
        database.read().close()  # the setting must outlast a return to the pool
        with database.read() as connection:
            return connection.exec_driver_sql(STALL_TIMEOUT).scalar()


def test_the_service_works_through_a_default_pgbouncer(postgres, pooled_url):
    server = postgres.serve(database_url=pooled_url)
    batch = server.submit_batch([MACHINE] * 4)
    with ThreadPoolExecutor(16) as pool:
        ids = [job["id"] for job in pool.map(server.run, [MACHINE] * 16)] + batch["job_ids"]
    assert {server.finish(id)["status"] for id in ids} == {"succeeded"}
    assert server.get("/readyz").status_code == 200
    server.process.kill()
    assert_each_ended_once(postgres, ids)
    assert shown(postgres.settings, pooled_url) == "1min"


def test_a_stall_timeout_in_the_url_is_kept(postgres):
    url = postgres.settings.database_url + "?options=-c idle_in_transaction_session_timeout%3D5s"
    assert shown(postgres.settings, url) == "5s"


@pytest.mark.parametrize(
    ("concurrency", "most"), [(0, connections.WITHOUT_JOBS), (2, connections.WITH_JOBS)]
)
def test_a_server_under_load_keeps_to_its_count(postgres, concurrency, most):
    server, port = postgres.serve(concurrency=concurrency), sa.make_url(POSTGRES_URL).port or 5432
    process = psutil.Process(server.process.popen.pid)

    def count():
        return sum(each.raddr[1:] == (port,) for each in process.net_connections("tcp"))

    with postgres.database() as database, ThreadPoolExecutor(30) as pool:
        with database.write() as connection:
            connection.exec_driver_sql("LOCK jobs, dbos.workflow_status")
            replies = pool.map(server.get, ["/v1/jobs"] * 30)
            until(lambda: count() >= connections.WITHOUT_JOBS)
            counts = [count() for _ in range(100)]
        assert {reply.status_code for reply in replies} == {200}
    assert max(counts) <= most <= PGBOUNCERS_POOL


def test_composes_database_takes_all_its_processes_and_a_command():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    allowed = int(services.pop("database")["command"][-1].removeprefix("max_connections="))
    needed = connections.WITH_JOBS + SUPERUSERS_RESERVE
    for service in services.values():
        runs_jobs = service["environment"].get("WMDP_CONCURRENCY") != "0"
        each = connections.WITH_JOBS if runs_jobs else connections.WITHOUT_JOBS
        needed += each * service.get("deploy", {}).get("replicas", 1)
    assert needed <= allowed
    stated = f"up to {connections.WITH_JOBS} connections, or {connections.WITHOUT_JOBS} if"
    assert stated in (ROOT / "docs/operations.md").read_text(encoding="utf-8")
