"""The client's batches of variants."""

import json

import httpx
import pandas
import pytest

from tests.service.harness import SHOP
from wmdp import Client, ProblemError, ServiceError
from wmdp.documents import difference
from wmdp_engine.patches import merged


class Counting(httpx.HTTPTransport):
    uploads = 0

    def handle_request(self, request):
        self.uploads += request.url.path == "/v1/datasets"
        return super().handle_request(request)


def test_each_file_is_uploaded_once_wherever_it_is_named(server, tmp_path):
    (tmp_path / "north.csv").write_text("demand\n" + "1\n2\n" * 20)
    (tmp_path / "south.csv").write_text("demand\n" + "1\n2\n3\n" * 10)
    (tmp_path / "habit.csv").write_text("stock,order\n" + "".join(f"{n},0\n" for n in range(7)))
    data = {"file": "north.csv", "where": "demand > 1"}
    problem = SHOP | {"model": SHOP["model"] | {"data": data}, "sample_advice": False}
    (tmp_path / "shop.json").write_text(json.dumps(problem))
    habit = {"baseline": {"table": {"file": "habit.csv"}}}
    variants = [
        habit,
        habit | {"model": {"data": {"file": "south.csv", "where": None}}},
        {"model": {"data": "south.csv"}},
        {"model": {"data": pandas.DataFrame({"demand": [2, 3, 1] * 4})}},
        {"model": {"data": {"columns": {"demand": [2, 3, 4, 0, 2, 2]}}}},
    ]
    with Client(str(server.base_url), transport=(transport := Counting())) as client:
        batch = client.wait_batch(client.submit_variants(tmp_path / "shop.json", variants).id)
        jobs = [client.succeeded(client.job(id)) for id in batch.job_ids]
    assert [job.certificate.data[0].rows_used for job in jobs] == [20, 30, 20, 8, 5]
    assert transport.uploads == 4


def test_a_fault_names_its_variant(server):
    with Client(str(server.base_url)) as client:
        with pytest.raises(ProblemError, match=r"variants\[1\] \('rye'\): cannot read gone.csv"):
            client.submit_variants(SHOP, [{}, {"name": "rye", "model": {"data": "gone.csv"}}])
        with pytest.raises(ServiceError, match=r"variants\[1\] \('rye'\): looks"):
            client.submit_variants(SHOP, [{}, {"name": "rye", "looks": 0}])


def test_a_difference_is_the_least_patch():
    before = {"a": {"b": 1, "c": [1], "d": 2}, "e": 1, "f": {"g": 1}}
    after = {"a": {"b": 1, "c": [1, 2]}, "f": 3, "h": {"i": 1}}
    patch = difference(before, after)
    assert patch == {"a": {"c": [1, 2], "d": None}, "e": None, "f": 3, "h": {"i": 1}}
    assert merged(before, patch) == after
