import json
import re
from pathlib import Path

import jsonschema_rs
import pytest

from service.api.app import create_app
from tests.service.harness import MACHINE, SHOP

DOCUMENT = create_app().openapi()


def examples(path):
    content = DOCUMENT["paths"][path]["post"]["requestBody"]["content"]["application/json"]
    return [example["value"] for example in content["examples"].values()]


def test_the_committed_document_is_current():
    committed = Path(__file__).parents[3] / "openapi" / "openapi.json"
    assert json.loads(committed.read_text()) == DOCUMENT, "run: python openapi/update.py"


def test_the_reference_loads_nothing_from_elsewhere(server):
    page = server.get("/docs").text
    addresses = re.findall(r"""(?:src=|href=|url: )["'](.*?)["']""", page)
    assert len(addresses) == 6
    assert "//" not in " ".join(addresses)
    for address in addresses:
        assert server.get(address).raise_for_status().content


def test_every_example_runs(server):
    problems = examples("/v1/jobs")
    assert {each["model"]["type"] for each in problems} == {"finite", "dynamics", "transitions"}
    upload = DOCUMENT["paths"]["/v1/datasets"]["post"]["requestBody"]["content"]["text/csv"]
    assert server.upload(upload["example"]) in json.dumps(problems)
    for problem in problems:
        job = server.run(problem)
        assert job["status"] == "succeeded", job["error"]
        assert job["plan"] or job["certificate"]["verdict"] == "certified"
    for batch in examples("/v1/batches"):
        reply = server.post("/v1/batches", json=batch, params={"wait": 60})
        assert reply.raise_for_status().json()["counts"]["succeeded"] == 2
    week = next(each for each in problems if each["criterion"]["type"] == "horizon")
    states = examples("/v1/certificates/{id}/actions")
    for problem, body in zip((MACHINE, SHOP, week), states, strict=True):
        path = f"/v1/certificates/{server.certify(problem)['id']}/actions"
        assert server.post(path, json=body).status_code == 200


@pytest.mark.parametrize("path", DOCUMENT["paths"])
def test_every_route_declares_its_errors_as_problems(path):
    for operation in DOCUMENT["paths"][path].values():
        errors = {s: reply for s, reply in operation["responses"].items() if int(s) >= 400}
        assert {"401", "422", "429", "503", *(["404"] if "{" in path else [])} <= errors.keys()
        assert all(
            list(each["content"]) == ["application/problem+json"] for each in errors.values()
        )


def test_the_served_schema_accepts_the_examples_and_catches_a_slip(server):
    validator = jsonschema_rs.validator_for(server.read("/v1/schema/problem.json"))
    assert all(map(validator.is_valid, examples("/v1/jobs")))
    assert not validator.is_valid(MACHINE | {"confidense": 0.9})


def test_a_problem_may_name_its_schema(server):
    problem = {"$schema": "problem.schema.json"} | MACHINE
    assert jsonschema_rs.validator_for(server.read("/v1/schema/problem.json")).is_valid(problem)
    assert server.run(problem)["status"] == "succeeded"
