"""Real `wmdp` processes on loopback, for the tests and the benchmarks."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import sqlalchemy as sa

from service.api.examples import PROBLEMS
from service.settings import Settings
from service.store import log, schema
from service.store.tables import certificates
from tests.service.template import Fork

POSTGRES_URL = os.environ.get("WMDP_TEST_POSTGRES_URL")
# What starts `wmdp`: a quick fork with the scripted engine, or the command itself.
SCRIPTED = ["a fork of the template"]
PLAIN = [sys.executable, "-m", "service.cli"]

MACHINE, SHOP, LOG, *_, PLAN = PROBLEMS.values()


def until(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} seconds"
        time.sleep(0.02)
    return value


def free_port():
    """It is left in TIME_WAIT: a server may bind it, but for a minute nobody else is given it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as probe,
        socket.create_connection(probe.getsockname()),
    ):
        probe.accept()[0].close()
        return probe.getsockname()[1]


class Process:
    """A command in a process group of its own."""

    def __init__(self, command, environment, log):
        self.log = log
        if command[:1] == SCRIPTED:
            self.popen = Fork(command[1:], environment, log, log)
            return
        with log.open("ab") as out:
            self.popen = subprocess.Popen(
                command, env=environment, stdout=out, stderr=out, start_new_session=True
            )

    def wait_for(self, text):
        # The first start compiles the engine.
        until(lambda: text in self.log.read_text() or self.popen.poll() is not None, 600)
        assert self.popen.poll() is None, self.log.read_text()
        return self

    def kill(self):
        """With its children, and with no warning."""
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Server(httpx.Client):
    """A client of one `wmdp serve`. A reply's JSON comes from `read`, `run` and `certify`."""

    def __init__(self, site, process, port):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False)
        self.site, self.process, self.port = site, process, port

    def read(self, path, **params):
        return self.get(path, params=params).raise_for_status().json()

    def pages(self, path, **params):
        """Every item of a list."""
        page = self.read(path, **params)
        yield from page["items"]
        while page["next_cursor"]:
            page = self.read(path, **params, cursor=page["next_cursor"])
            yield from page["items"]

    def upload(self, content):
        return self.post("/v1/datasets", content=content).raise_for_status().json()["id"]

    def submit(self, problem, wait=0):
        reply = self.post("/v1/jobs", json=problem, params={"wait": wait})
        assert reply.status_code == 201, reply.text
        return reply.json()

    def submit_batch(self, problems, wait=0):
        reply = self.post("/v1/batches", json={"problems": problems}, params={"wait": wait})
        assert reply.status_code == 201, reply.text
        return reply.json()

    def run(self, problem):
        return self.submit(problem, wait=60)

    def finish(self, job_id):
        return self.read(f"/v1/jobs/{job_id}", wait=60)

    def certify(self, problem):
        job = self.run(problem)
        assert job["status"] == "succeeded", job
        return job["certificate"]


class Site:
    """A new database and signing key, and the processes that use them."""

    def __init__(self, folder, database_url, command, cleanup):
        self.folder, self._command, self._cleanup = folder, command, cleanup
        self.options = {"data_dir": folder / "data"}
        if database_url:
            self.options |= {"database_url": database_url, "signing_key_file": folder / "key.pem"}
        self.settings = Settings(**self.options)

    def environment(self, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("WMDP_")}
        options = {"concurrency": 2} | self.options | options
        return inherited | {f"WMDP_{name.upper()}": str(value) for name, value in options.items()}

    def start(self, *arguments, **options):
        """Options are settings, such as `job_seconds=1`."""
        log = self.folder / f"{secrets.token_hex(4)}.log"
        process = Process([*self._command, *arguments], self.environment(**options), log)
        self._cleanup.callback(process.kill)
        return process

    def serve(self, port=None, **options):
        port = port or free_port()
        process = self.start("serve", port=port, **options).wait_for('"ready"')
        server = Server(self, process, port)
        self._cleanup.callback(server.close)
        return server

    def work(self, **options):
        return self.start("worker", **options).wait_for('"taking jobs"')

    def command(self, *arguments, **options):
        """Run `wmdp` with these arguments to its end."""
        return subprocess.run(
            [*PLAIN, *map(str, arguments)],
            env=self.environment(**options),
            capture_output=True,
            text=True,
            timeout=120,
        )

    def forked_command(self, *arguments, **options):
        """The same, seconds sooner, but with every module already imported."""
        out, err = (self.folder / f"{secrets.token_hex(4)}.log" for _ in range(2))
        fork = Fork([*map(str, arguments)], self.environment(**options), out, err)
        self._cleanup.callback(fork.kill)
        done = subprocess.CompletedProcess(
            arguments, fork.wait(120), out.read_text(), err.read_text()
        )
        out.unlink()  # it may hold a key, which no file of the site may
        err.unlink()
        return done

    def database(self):
        """A context manager that gives the Database."""
        return schema.opened(self.settings)


@contextmanager
def new_site(folder, kind, command=SCRIPTED, postgres_url=POSTGRES_URL):
    """`kind` is "sqlite" or "postgres"."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        url = None
        if kind == "postgres":
            url = cleanup.enter_context(_postgres_database(postgres_url))
        yield Site(folder, url, command, cleanup)


@contextmanager
def _postgres_database(server_url):
    name = f"wmdp_test_{secrets.token_hex(6)}"
    _administer(server_url, f"CREATE DATABASE {name}")
    try:
        yield sa.make_url(server_url).set(database=name).render_as_string(hide_password=False)
    finally:
        _administer(server_url, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def database_away(site):
    """The site's PostgreSQL database drops its connections, and takes none meanwhile."""
    name = sa.make_url(site.settings.database_url).database
    _administer(
        POSTGRES_URL,
        f"ALTER DATABASE {name} ALLOW_CONNECTIONS false",
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'",
    )
    try:
        yield
    finally:
        _administer(POSTGRES_URL, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def _administer(server_url, *statements):
    url = sa.make_url(server_url).set(drivername="postgresql+psycopg")
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


class Hold:
    """Problems whose solvers wait until `release`. They need the scripted command."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.problem = MACHINE | {"labels": {"script": "hold", "folder": str(folder)}}

    def solvers(self, count=1):
        """The process ids of those that have begun, once there are this many."""

        def begun():
            found = [int(file.name) for file in self.folder.iterdir() if file.name.isdigit()]
            return len(found) >= count and found

        return until(begun)

    def release(self):
        (self.folder / "go").touch()


def refusal(reply, status):
    """The detail of what must be an RFC 9457 problem with this status."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem["status"] == status
    assert problem["request_id"] == reply.headers["x-request-id"]
    return problem["detail"]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_each_ended_once(site, job_ids):
    """One outcome in the log for each job, and one certificate for each that names one."""
    with site.database() as database, database.read() as connection:
        events = [entry.event for entry in log.latest(connection)]
        stored = connection.execute(sa.select(certificates.c.job_id, certificates.c.id)).all()
    outcomes = [event for event in events if event.type == "outcome"]
    assert sorted(outcome.job_id for outcome in outcomes) == sorted(job_ids)
    issued = [(each.job_id, each.certificate_id) for each in outcomes if each.certificate_id]
    assert sorted(map(tuple, stored)) == sorted(issued)
