"""The service's speed on loopback, beside a bare FastAPI route. It needs the program `wrk`.

python -m benchmarks.service [--database postgres] [MEASURE ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from fastapi import FastAPI

from service.jobs.intake import check_problem
from service.scopes import Scope
from service.store import api_keys, certificates, jobs, tables
from service.store.clock import timestamp
from service.store.database import new_id
from tests.service.harness import MACHINE, PLAIN, SHOP, Process, Server, free_port, new_site, until
from wmdp_engine.certify import warm_up
from wmdp_engine.trusted.documents.certificate import Certificate

bare = FastAPI()


@bare.get("/")
async def nothing() -> dict[str, bool]:
    return {"ok": True}


class Load(NamedTuple):
    rate: float
    median_ms: float
    p99_ms: float

    def __str__(self) -> str:
        times = self.p99_ms / self.median_ms
        return f"median {self.median_ms:.2f} ms, p99 {self.p99_ms:.2f} ms, {times:.1f} times"


_REPORT = """
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
        latency:percentile(99) / 1e3, e.status + e.connect + e.read + e.write + e.timeout)
end
"""


def load(url: str, connections: int, setup: str = "", seconds: int = 3) -> Load:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(setup + _REPORT)
        script.flush()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script.name, url]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    *figures, errors = map(float, output.splitlines()[-1].split())
    if errors:
        sys.exit(f"{errors:.0f} requests to {url} failed")
    return Load(*figures)


@contextmanager
def bare_server(folder: Path) -> Iterator[str]:
    port = free_port()
    options = ["--port", str(port), "--no-access-log"]
    command = [sys.executable, "-m", "uvicorn", "benchmarks.service:bare", *options]
    process = Process(command, dict(os.environ), folder / "bare.log")
    try:
        process.wait_for("running on")
        yield f"http://127.0.0.1:{port}/"
    finally:
        process.kill()


def milliseconds(action: Callable[[], object], times: int) -> float:
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        action()
        taken.append(1000 * (time.perf_counter() - started))
    return median(taken)


def report(what: str, figure: str, aim: str = "", met: bool = True) -> None:
    verdict = f"aim {aim}: {'met' if met else 'MISSED'}" if aim else ""
    print(f"{what:<48}{figure:<48}{verdict}", flush=True)


def actions(server: Server) -> None:
    path = f"/v1/certificates/{server.certify(SHOP | {'series': 'shop'})['id']}"
    server.post(f"{path}/activate").raise_for_status()
    url, series_url = (f"{server.base_url}{each}/actions" for each in (path, "/v1/series/shop"))
    setup = f"""
        wrk.method, wrk.body = "POST", '{{"states": [{{"stock": 2}}]}}'
        wrk.headers["Authorization"] = "{server.headers["authorization"]}"
    """

    def latency(when: str, aim: str = "") -> None:
        before = _jobs_ended(server)
        ours = load(url, 1, setup, seconds=8)
        when += f" ({_jobs_ended(server) - before} ended)"
        report(f"actions, {when}", str(ours), aim, ours.p99_ms < 10 * ours.median_ms)
        report("  the bare route, then", str(load(bare_url, 1)))

    with bare_server(server.site.folder) as bare_url:
        rounds = [
            (load(bare_url, 16).rate, *(load(each, 16, setup).rate for each in (url, series_url)))
            for _ in range(5)
        ]
        theirs, ours, by_series = map(median, zip(*rounds, strict=True))
        report("the bare route, 16 connections", f"{theirs:,.0f} a second")
        figure = f"{ours:,.0f} a second, {ours / theirs:.2f} of the bare route"
        report("actions, 16 connections", figure, "0.5", ours >= theirs / 2)
        figure = f"{by_series:,.0f} a second, {by_series / ours:.2f} of a certificate's"
        report("a series' actions, 16 connections", figure, "0.9", by_series >= 0.9 * ours)
        latency("no jobs")
        for when, problem in (("while jobs run", SHOP), ("while tiny jobs run", MACHINE)):
            batch = f"/v1/batches/{server.submit_batch([problem] * 1000)['id']}"
            time.sleep(3)  # until the last of them is on the queue
            latency(when, "10")
            if not server.post(batch + "/cancel").json()["counts"]["cancelled"]:
                sys.exit("the jobs ended before the measurement did")


def _jobs_ended(server: Server) -> int:
    with server.site.database() as database, database.read() as connection:
        return jobs.counts(connection)["succeeded"]


def round_trip(server: Server) -> None:
    taken = milliseconds(lambda: server.certify(MACHINE), 100)
    report("a tiny job's round trip", f"{taken:.0f} ms", "100", taken <= 100)


def throughput(server: Server) -> None:
    started = time.perf_counter()
    succeeded = server.submit_batch([MACHINE] * 500, wait=60)["counts"]["succeeded"]
    rate = succeeded / (time.perf_counter() - started)
    report("tiny jobs in a batch", f"{rate:.0f} a second", "25", rate >= 25)


def large_batch(server: Server) -> None:
    started = time.perf_counter()
    batch = server.submit_batch([SHOP] * 10_000)
    report("accepting a batch of 10,000", f"{time.perf_counter() - started:.1f} s")
    taken = milliseconds(lambda: server.certify(MACHINE), 50)
    report("a tiny job's round trip behind it", f"{taken:.0f} ms")
    taken = milliseconds(lambda: server.post(f"/v1/batches/{batch['id']}/cancel"), 1)
    report("cancelling it", f"{taken / 1000:.1f} s")


def cancellation(server: Server) -> None:
    whole = {"min": 0, "max": 1500, "integer": True}
    named = {"state": "stock", "action": "order", "noise": "demand"}
    model = {field: [whole | {"name": name}] for field, name in named.items()}
    model |= {"allowed": "stock + order <= 1500", "action": [whole | {"name": "order", "max": 60}]}
    problem = SHOP | {"model": SHOP["model"] | model}
    taken = max(_cancel(server, problem, after=0.5 + step / 10) for step in range(5))
    report("from cancelling to the solver's end, at worst", f"{taken:.2f} s", "2", taken <= 2)


def _cancel(server: Server, problem: object, after: float) -> float:
    job = f"/v1/jobs/{server.submit(problem)['id']}"
    until(lambda: server.read(job)["status"] == "running")
    time.sleep(after)
    family = psutil.Process(server.process.popen.pid).children(recursive=True)
    solver = max(family, key=lambda process: process.nice())
    started = time.perf_counter()
    if server.post(job + "/cancel").json()["status"] != "cancelled":
        sys.exit("the job ended before it was cancelled")
    solver.wait(10)
    return time.perf_counter() - started


def idle(server: Server, seconds: int = 20) -> None:
    server.certify(MACHINE)
    time.sleep(2)
    parent = psutil.Process(server.process.popen.pid)
    family = [parent, *parent.children(recursive=True)]
    before = sum(sum(process.cpu_times()[:2]) for process in family)
    time.sleep(seconds)
    share = (sum(sum(process.cpu_times()[:2]) for process in family) - before) / seconds
    report("idle", f"{share:.1%} of a core", "3%", share <= 0.03)


def listing(server: Server) -> None:
    model = Certificate.model_validate(server.certify(MACHINE))
    queries = ["", "?verdict=doubted", "?series=s3", "?label=line=3", "?label=line=3&series=s3"]
    paths = [f"/v1/certificates{query}" for query in queries] + ["/v1/jobs?status=succeeded"]
    times = []
    for start, stop in ((0, 1000), (1000, 100_000)):
        _copy_certificate(server, model, range(start, stop))
        times.append([milliseconds(lambda path=path: server.read(path), 100) for path in paths])
    for path, few, many in zip(paths, *times, strict=True):
        figure = f"{few:.1f} ms with 1,000, {many:.1f} ms with 100,000"
        report(path, figure, "2 times", many <= 2 * few)


def _copy_certificate(server: Server, model: Certificate, numbers: range) -> None:
    """Straight into the tables, since so many real jobs would take half an hour."""
    request = check_problem(MACHINE)
    with server.site.database() as database:
        for start in numbers[::1000]:
            requests = {new_id(): request for _ in range(1000)}
            with database.write() as connection:
                jobs.add(connection, requests, None, None)
                queued = tables.jobs.update().where(tables.jobs.c.status == "queued")
                connection.execute(queued.values(status="succeeded"))
                for n, job_id in enumerate(requests, start):
                    own = {
                        "id": new_id(),
                        "issued_at": timestamp(),
                        "series": f"s{n % 10}",
                        "labels": {"line": str(n % 10)},
                        "verdict": "certified" if n % 10 else "doubted",
                    }
                    certificates.add(connection, job_id, model.model_copy(update=own), b"", {})


MEASURES = {
    measure.__name__: measure
    for measure in (actions, round_trip, throughput, large_batch, cancellation, idle, listing)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    options = parser.parse_args()
    warm_up()  # or the first server would be measured while it compiles
    for name in options.names or MEASURES:
        with (
            tempfile.TemporaryDirectory() as folder,
            new_site(Path(folder), options.database, PLAIN) as site,
        ):
            with site.database() as database, database.write() as connection:
                key = api_keys.create(connection, "benchmark", Scope.ADMIN)
            server = site.serve(requests_per_second=10**6)
            server.headers["authorization"] = f"Bearer {key}"
            MEASURES[name](server)


if __name__ == "__main__":
    main()
