import csv
import io
import json
import uuid
import zipfile
from pathlib import Path

import pytest

from tests.service.harness import MACHINE


@pytest.fixture
def run(remote):
    """The label and series of machine.json, which no other test uses."""
    run = uuid.uuid4().hex
    Path("machine.json").write_text(json.dumps(MACHINE | {"labels": {"run": run}, "series": run}))
    return run


def test_a_job_is_submitted_awaited_and_found(remote, run):
    id = remote("jobs submit machine.json").out.strip()
    assert "status succeeded" in remote(f"jobs wait {id}").words
    assert json.loads(remote(f"jobs show {id} --json").out)["id"] == id
    listed = remote(f"jobs list --label run={run} --since 2020-01-01").out.splitlines()
    assert [line.split()[0] for line in listed] == ["id", id]
    assert json.loads(remote(f"jobs list --series {run} --status failed --json").out) == []


def test_jobs_and_batches_are_cancelled(remote, hold):
    Path("held.json").write_text(json.dumps(hold.problem))
    for group, shown in (("jobs", "status cancelled"), ("batches", "1 cancelled")):
        id = remote(f"{group} submit held.json").out.strip()
        remote(f"{group} cancel {id}")
        assert shown in remote(f"{group} wait {id}", exits=1).words


def test_a_batch_gives_a_row_for_each_problem(remote, run):
    remote("init --kind finite")
    id = remote("batches submit machine.json problem.yaml").out.strip()
    assert "2 succeeded" in remote(f"batches wait {id}").words
    assert json.loads(remote(f"batches show {id} --json").out)["done"]
    rows = csv.DictReader(io.StringIO(remote(f"batches results {id}").out))
    assert [row["name"] for row in rows] == ["machine", "starter maintenance model"]


def test_a_batch_with_a_bad_file_names_it_and_runs_nothing(remote, run):
    Path("bad.json").write_text(json.dumps(MACHINE | {"confidence": 2}))
    assert "bad.json: confidence" in remote("batches submit machine.json bad.json", exits=2).err
    assert json.loads(remote(f"jobs list --series {run} --json").out) == []


def test_a_certificate_is_exported_activated_and_revoked(remote, server, run):
    id = json.loads(remote("certify machine.json --json").out)["id"]
    assert "state worn: action = repair" in remote(f"certificates show {id}").words
    assert "state worn: action = repair" in remote(f"certificates show ' {id} '").words
    for name in ("policy.json", "policy.csv", "policy.h"):
        remote(f"certificates policy {id} -o {name}")
    remote("policy export policy.json -o again.h")
    assert Path("again.h").read_text() == Path("policy.h").read_text()
    assert Path("policy.csv").read_text() == "state,action\ngood,run\nworn,repair\n"
    assert json.loads(remote("policy act policy.json state=Worn").out) == {"action": "repair"}
    remote(f"certificates report {id} -o report.html")
    assert id in Path("report.html").read_text(encoding="utf-8")
    remote(f"certificates bundle {id} -o bundle.zip")
    assert zipfile.is_zipfile("bundle.zip")
    remote(f"certificates activate {id}")
    assert id in server.get(f"/v1/series/{run}").raise_for_status().text
    remote(f"certificates revoke {id} --reason 'new press'")
    assert "new press" in remote(f"certificates show {id}").words
    assert " revoked " in remote(f"certificates list --series {run}").out


@pytest.mark.parametrize(
    "line",
    ["jobs show nothing", "certificates show a/b", "batches show ''", "jobs list --status x"],
)
def test_a_wrong_id_or_filter_exits_with_2(remote, line):
    assert remote(line, exits=2).err.startswith("error: ")
