"""Bodies that unpack to far more than was sent. `benchmarks/refusals.py` measures their cost."""

import gzip
import json

import pytest

from service.documents import Body
from service.jobs.intake import read_batch, read_job
from service.settings import MB
from tests.service.harness import MACHINE, SHOP, refusal
from wmdp_engine.trusted.errors import ProblemError

GZIP = {"content-encoding": "gzip"}
COLUMN = '{"model": {"data": {"columns": {"x": ['


def endless(start, item, megabytes=3):
    """Its gzip is cut short, which only a reader that goes on to the end can notice."""
    text = start + item * (megabytes * MB // len(item))
    return Body(gzip.compress(text.encode(), 6)[:-8], True, 256 * MB)


@pytest.mark.parametrize(
    ("read", "start", "item", "cause"),
    [
        (read_job, "[", "{},", "problem: Input should be a valid dictionary"),
        (read_job, '{"x": [', "0,", "x: unknown field"),
        (read_job, COLUMN, "[0],", r"model.data.columns.x\[0\]: "),
        (read_job, "", " ", "blanks"),
        (read_job, COLUMN, "0," + " " * 999, "blanks"),
        (read_job, '{"name": "', "a,", "over 250,000 characters"),
        (read_job, '{"confidence": 0.', "0", "over 250,000 characters"),
        (read_job, "", '{"a":', "nested"),
        (read_job, "[" * 300, "0,", "nested"),
        (read_job, "{}", "x,", "not JSON"),
        (read_batch, "[", "{},", "problems: give a list"),
        (read_batch, '{"problems": [', "{},", "takes 10,000"),
        (read_batch, '{"variants": [', "0,", "takes 10,000"),
        (read_batch, '{"problems": [{}, {"start": [', "0,", r"problems\[1\]: start\[0\]: "),
        (read_batch, '{"problem": {"start": [', "0,", r"problem: start\[0\]: "),
        (read_batch, '{"variants": [{}, {"start": [', "0,", r"variants\[1\]: start\[0\]: "),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_body_is_refused_by_its_beginning(read, start, item, cause):
    with pytest.raises(ProblemError, match=cause):
        read(endless(start, item))


def test_a_fault_after_a_right_beginning_is_found_before_the_end():
    right = COLUMN + "1234567890," * (2 * MB // 11)
    with pytest.raises(ProblemError, match=r"x\[190650\]: String should have at most 200"):
        read_job(endless(right, f'"{"a" * 300}",', 9))
    with pytest.raises(ProblemError, match="over 2,000,000 objects"):
        read_job(endless(right, "{},", 9))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_large_right_body_is_read_as_a_compact_one(encoding):
    data = {"columns": {"demand": [1, 2, 3] * 20_000}}
    problem = SHOP | {"model": SHOP["model"] | {"data": data}}
    spread = json.dumps({"$schema": "x"} | problem, indent=4, sort_keys=True).encode(encoding)
    assert len(spread) > MB
    expected = read_job(Body(json.dumps(problem).encode(), False, 256 * MB))
    assert read_job(Body(spread, False, 256 * MB)) == expected
    assert read_job(Body(gzip.compress(spread), True, 256 * MB)) == expected


def test_small_faults_in_a_large_batch_are_named_together():
    wrong = MACHINE | {"colour": "red"}
    body = json.dumps({"problems": [wrong, *[MACHINE] * 200, wrong]}, indent=32).encode()
    assert len(body) > MB
    assert read_batch(Body(body, False, 256 * MB)).faults.keys() == {0, 201}


def test_routes_refuse_what_unpacks_to_a_great_deal_and_take_the_most_states(server):
    path = f"/v1/certificates/{server.certify(MACHINE)['id']}/actions"

    def post(path, document):
        return server.post(path, content=gzip.compress(json.dumps(document).encode()), headers=GZIP)

    nulls = refusal(post(path, {"states": [dict.fromkeys("abcd")] * 100_000}), 422)
    assert nulls.startswith("states[0].a: ")
    assert "at most 100000" in refusal(post(path, {"states": [{}] * 10**6}), 422)
    assert "gzip" in refusal(post("/jobs", {"problem": "x"}), 415)
    most = post(path, {"states": [{"state": "worn"}] * 100_000})
    assert len(most.json()["decisions"]) == 100_000
