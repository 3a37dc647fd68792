"""DBOS's rows go once their work is over, and no sooner."""

from contextlib import contextmanager

import sqlalchemy as sa

from service.jobs import backend, queue
from tests.service.harness import MACHINE, assert_each_ended_once, until

TABLES = ("workflow_status", "workflow_input", "workflow_output", "operation_outputs")


@contextmanager
def workflows(database):
    """A transaction in which DBOS's tables have the same names on both databases."""
    with database.write() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql("SET LOCAL search_path = dbos")
        yield connection


def stored(database, tables=TABLES, condition="TRUE"):
    query = " UNION ".join(f"SELECT workflow_uuid FROM {t} WHERE {condition}" for t in tables)
    with workflows(database) as connection:
        return set(connection.scalars(sa.text(query)))


def test_a_worker_prunes_what_has_ended_and_the_rest_is_recovered_and_cancelled(site, hold):
    server, key = site.serve(worker_timeout_seconds=1), {"idempotency-key": "first"}
    first = server.post("/v1/jobs?wait=60", json=MACHINE, headers=key).json()
    done = server.submit_batch([MACHINE] * 2, wait=60)["job_ids"]
    batch = server.submit_batch([hold.problem] * 4)
    hold.solvers(2)
    with site.database() as database:
        until(lambda: stored(database, TABLES[:1], "status <> 'SUCCESS'") == set(batch["job_ids"]))
        server.process.kill()
        server = site.serve(worker_timeout_seconds=1)
        until(lambda: stored(database) == {batch["id"], *batch["job_ids"]})
    assert server.post("/v1/jobs", json=MACHINE, headers=key).json() == first
    assert server.post(f"/v1/jobs/{first['id']}/cancel").json()["status"] == "succeeded"
    *kept, last = batch["job_ids"]
    assert server.post(f"/v1/jobs/{last}/cancel").json()["status"] == "cancelled"
    hold.release()
    assert {server.finish(id)["status"] for id in kept} == {"succeeded"}
    assert_each_ended_once(site, [first["id"], *done, *batch["job_ids"]])


def test_a_backlog_goes_in_steps_past_the_workflows_of_jobs_that_have_not_ended(site, monkeypatch):
    monkeypatch.setattr(queue, "_PRUNED_AT_ONCE", 3)
    server = site.serve(concurrency=0)
    ids = [server.submit(MACHINE)["id"] for _ in range(12)]
    unended = {*ids[:4], ids[7]}
    for id in set(ids) - unended:
        server.post(f"/v1/jobs/{id}/cancel").raise_for_status()
    with backend.opened(site.settings) as opened:
        with workflows(opened.database) as connection:
            connection.exec_driver_sql(
                "UPDATE workflow_status SET status = 'ERROR' WHERE status = 'ENQUEUED'"
            )
        sizes = [len(stored(opened.database)) for _ in opened.queue.prune()]
        assert sizes == [12, 10, 8, 5]
        assert stored(opened.database) == unended
