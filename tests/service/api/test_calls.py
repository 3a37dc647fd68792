"""Requests whose work in a child is slow, or whose clients leave."""

import json
import socket
from contextlib import ExitStack

from service.api.calls import LONG_SLOTS, QUICK_SLOTS
from service.settings import MB
from tests.service.harness import MACHINE, is_gone, until


def slow_job(server, hold, padding=0):
    """An open connection, on which a job has been sent whose check waits for `hold`."""
    labels = hold.problem["labels"] | {"script": "hold the check"}
    body = json.dumps(MACHINE | {"labels": labels, "series": "slow"}).encode().ljust(padding)
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def test_clients_that_leave_free_their_children_and_their_places(site, hold):
    server = site.serve(concurrency=0)
    with ExitStack() as clients:
        for _ in range(LONG_SLOTS + 2):
            clients.enter_context(slow_job(server, hold, padding=MB))
        children = hold.solvers(LONG_SLOTS)
    until(lambda: all(map(is_gone, children)))
    large = json.dumps(MACHINE).encode().ljust(MB)
    assert server.post("/v1/jobs", content=large).status_code == 201
    until(lambda: all(map(is_gone, hold.solvers())))
    hold.release()
    assert server.read("/v1/jobs", series="slow")["items"] == []


def test_slow_calls_give_way_to_quick_ones_and_are_still_answered_once(site, hold):
    server, count = site.serve(concurrency=0), QUICK_SLOTS + LONG_SLOTS + 1
    with ExitStack() as clients:
        connections = [clients.enter_context(slow_job(server, hold)) for _ in range(count)]
        hold.solvers(count)
        server.submit(MACHINE)
        assert sum(not is_gone(pid) for pid in hold.solvers()) <= QUICK_SLOTS + LONG_SLOTS
        hold.release()
        assert {each.recv(12) for each in connections} == {b"HTTP/1.1 201"}
    assert len(server.read("/v1/jobs", series="slow")["items"]) == count
