import time
import uuid

import httpx
import numpy as np
import pandas
import pytest

from service.client import Client, ServiceError
from tests.engine.formats.forms import CLEAN, DAYS, FORMS, FRAME
from tests.service.harness import MACHINE, PLAN
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.errors import ProblemError


def shop(data):
    model = {
        "type": "dynamics",
        "state": [
            {"name": "stock", "min": 0, "max": 4, "integer": True},
            {"name": "day", "values": DAYS},
        ],
        "action": [{"name": "order", "values": np.arange(5)}],
        "noise": [
            {"name": "units sold", "min": 0, "max": 4, "integer": True, "given": "day"},
            {"name": "price", "values": [0.5, 1.25, 2]},
        ],
        "next": {"stock": "stock + order - `units sold`", "day": "if(day == 'Tue', 'Mön', 'Tue')"},
        "reward": "price * min(`units sold`, stock + order) - 0.4 * order",
        "data": data,
    }
    return {"model": model, "criterion": {"type": "average"}, "sample_advice": False}


def findings(certificate):
    identity = {"id", "issued_at", "problem_digest", "data"}
    return certificate.model_dump(exclude=identity), certificate.data[0].rows_used


@pytest.fixture
def client(server):
    with Client(str(server.base_url)) as client:
        yield client


def test_every_form_of_a_table_gives_the_clean_file_s_certificate(client, tmp_path):
    (tmp_path / "sales.csv").write_bytes(CLEAN)
    forms = FORMS | {
        "path": tmp_path / "sales.csv",
        "path as file": {"file": str(tmp_path / "sales.csv")},
        "data frame": FRAME,
        "data frame as columns": {"columns": FRAME},
        "arrays": {name: FRAME[name].to_numpy() for name in FRAME},
        "records": FRAME.to_records(index=False),
        "inline": {"columns": FRAME.to_dict("list")},
    }
    clean = findings(client.certify(shop(CLEAN)))
    assert clean[1] == len(FRAME)
    batch = client.submit_batch(shop(data) for data in forms.values())
    assert client.wait_batch(batch.id).counts["succeeded"] == len(forms)
    for form, id in zip(forms, batch.job_ids, strict=True):
        assert findings(client.job(id).certificate) == clean, form


def test_a_model_of_arrays_gives_its_closed_form_value(client):
    model = {
        "type": "finite",
        "layout": "state-action-next",
        "transitions": np.ones((1, 2, 1)),
        "costs": np.array([[3, 2]]),
    }
    stages = []
    problem = {"model": model, "criterion": {"type": "discounted", "discount": np.float32(0.5)}}
    certificate = client.certify(problem, progress=lambda _, fraction: stages.append(fraction))
    (decision,) = client.actions(certificate.id, [{"state": np.int64(0)}])
    assert (decision.action, decision.value.estimate) == ({"action": 1}, pytest.approx(4))
    assert stages[-1] == 1


def test_the_downloaded_policy_agrees_with_actions_on_every_cell_edge(client):
    model = {
        "type": "dynamics",
        "state": [
            {"name": "x", "min": -0.3, "max": 0.7, "cells": 7},
            {"name": "y", "min": 0, "max": 0.3, "cells": 3},
        ],
        "action": [{"name": "u", "min": -0.3, "max": 1, "points": 60}],
        "next": {"x": "x", "y": "y"},
        "cost": "(u - x - y / 3) ^ 2",
    }
    certificate = client.certify({"model": model, "criterion": MACHINE["criterion"]})
    policy = client.policy(certificate.id)
    xs, ys = (
        [*edges, *np.nextafter(edges[1:], -9), *np.nextafter(edges[:-1], 9)]
        for edges in (axis["edges"] for axis in policy.axes)
    )
    states = [{"x": x, "y": y} for x in xs for y in ys]
    served = [decision.action for decision in client.actions(certificate.id, states)]
    assert served == [policy.act(state) for state in states]
    assert len({action["u"] for action in served}) == 21


def test_a_plan_is_typed(client):
    assert client.plan(parse_problem(PLAN)).kind == "guarantee"


def test_lists_go_through_every_page(client):
    run = uuid.uuid4().hex
    batch = client.wait_batch(client.submit_batch([MACHINE | {"labels": {"run": run}}] * 5).id)
    assert {job.id for job in client.jobs(label=f"run={run}", limit=2)} == set(batch.job_ids)
    assert len(list(client.certificates(label=f"run={run}", limit=2))) == 5


def test_a_wait_times_out_and_the_job_can_be_cancelled(client, hold):
    job = client.submit(hold.problem)
    with pytest.raises(TimeoutError):
        client.wait(job.id, timeout=0.1)
    client.cancel(job.id)
    assert client.wait(job.id).status == "cancelled"


def test_a_failure_names_the_user_s_own_file(client, tmp_path):
    path = tmp_path / "gap.csv"
    FRAME.assign(price=FRAME.price.mask(FRAME.index == 3)).to_csv(path)
    with pytest.raises(ServiceError, match=r"gap\.csv\), row 5: column 'price' is empty"):
        client.certify(shop(path))


@pytest.mark.parametrize("table", [np.zeros(3), {"x": np.zeros(2), "y": np.zeros(3)}])
def test_what_is_no_table_is_refused_here(client, table):
    with pytest.raises(ProblemError, match="cannot make a table"):
        client.submit(shop(table))


def test_the_key_comes_from_the_environment(guarded, monkeypatch):
    monkeypatch.delenv("WMDP_API_KEY", raising=False)
    with Client(str(guarded.base_url)) as client, pytest.raises(ServiceError) as refusal:
        client.upload(CLEAN)
    assert refusal.value.status == 401
    monkeypatch.setenv("WMDP_API_KEY", guarded.keys["submit"])
    with Client(str(guarded.base_url)) as client:
        assert client.upload(pandas.DataFrame({"x": [1, 2]})).rows == 2


class LosingReplies(httpx.HTTPTransport):
    """Delivers every request, but loses the first replies."""

    def __init__(self, losses):
        super().__init__()
        self.losses, self.delivered = losses, 0

    def handle_request(self, request):
        reply = super().handle_request(request)
        self.delivered += 1
        if self.delivered <= self.losses:
            reply.close()
            raise httpx.ReadError("connection reset")
        return reply


def test_a_lost_reply_makes_no_second_job(client):
    run, network = uuid.uuid4().hex, LosingReplies(1)
    with Client(client.server, transport=network) as unlucky:
        job = unlucky.submit(MACHINE | {"labels": {"run": run}})
    assert network.delivered == 2
    assert [found.id for found in client.jobs(label=f"run={run}")] == [job.id]


def test_an_activation_whose_reply_is_lost_is_not_repeated(client):
    certificate = client.certify(MACHINE | {"series": uuid.uuid4().hex})
    network = LosingReplies(1)
    with Client(client.server, transport=network) as unlucky, pytest.raises(ServiceError):
        unlucky.activate(certificate.id)
    assert network.delivered == 1


def test_a_busy_server_is_given_the_time_that_it_asks_for(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    replies = [httpx.Response(429, headers={"Retry-After": "7"}), httpx.Response(200, text="a")]
    with Client(transport=httpx.MockTransport(lambda _: replies.pop(0))) as client:
        assert client.batch_results("id") == b"a"
    assert len(pauses) == 1
    assert 7 <= pauses[0] < 8


@pytest.mark.parametrize(
    ("reply", "message"),
    [(httpx.Response(200, text="<html>"), "check the address"), (httpx.Response(503), "503")],
)
def test_a_reply_from_something_else_is_explained(reply, message):
    transport = httpx.MockTransport(lambda _: reply)
    with (
        Client(patience=0, transport=transport) as client,
        pytest.raises(ServiceError, match=message),
    ):
        client.job("id")
