import gzip
import socket
import time

import pytest

from service.scopes import Scope
from service.store import api_keys
from tests.service.harness import MACHINE, refusal

TOO_MUCH = b"x\n" + b"1\n" * 2**19


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/jobs", "/v1/batches"])
def test_a_body_past_the_limit_is_refused_however_it_comes(guarded, path):
    assert "1 MB" in refusal(guarded.post(path, content=TOO_MUCH), 413)
    assert "1 MB" in refusal(guarded.post(path, content=iter([TOO_MUCH])), 413)
    packed = guarded.post(
        path, content=gzip.compress(TOO_MUCH), headers={"content-encoding": "gzip"}
    )
    assert "1 MB" in refusal(packed, 413)


def test_a_declared_length_past_the_limit_is_refused_before_any_of_the_body(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000000\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_full_queue_refuses_batches_and_single_jobs_apart(guarded, hold):
    running = guarded.submit_batch([hold.problem]), guarded.submit(hold.problem)
    hold.solvers(2)
    assert "split" in refusal(guarded.post("/v1/batches", json={"problems": [MACHINE] * 5}), 413)
    batch = guarded.submit_batch([MACHINE] * 4)
    assert "4 jobs" in refusal(guarded.post("/v1/batches", json={"problems": [MACHINE]}), 429)

    jobs = [guarded.submit(MACHINE) for _ in range(3)]
    keyed = {"json": MACHINE, "headers": {"Idempotency-Key": "the last place"}}
    jobs.append(guarded.post("/v1/jobs", **keyed).json())
    full = guarded.post("/v1/jobs", json=MACHINE)
    assert "4 jobs" in refusal(full, 429)
    assert int(full.headers["retry-after"]) > 0
    assert guarded.post("/v1/jobs", **keyed).json()["id"] == jobs[-1]["id"]

    hold.release()
    assert {guarded.finish(job["id"])["status"] for job in (running[1], *jobs)} == {"succeeded"}
    assert guarded.read(f"/v1/batches/{batch['id']}", wait=60)["counts"]["succeeded"] == 4


def test_a_key_past_its_rate_is_refused_alone_and_recovers(site):
    with site.database() as database, database.write() as connection:
        hasty, other = (api_keys.create(connection, name, Scope("read")) for name in "ab")
    # So low a rate that even a busy machine passes it.
    server = site.serve(concurrency=0, requests_per_second=3)

    def ask(path="/v2", key=hasty):
        return server.get(path, headers={"authorization": f"Bearer {key}"})

    limited = next(reply for reply in (ask() for _ in range(5000)) if reply.status_code != 404)
    assert "3 requests a second" in refusal(limited, 429)
    assert limited.headers["retry-after"] == "1"
    assert ask("/v1/jobs", other).status_code == 200
    time.sleep(1)
    assert [ask().status_code for _ in range(2)] == [404, 404]
