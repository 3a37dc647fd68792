"""The commands' lists, and a refused batch."""

import json
from pathlib import Path
from uuid import uuid4

import pytest

from tests.service.harness import MACHINE, SHOP


@pytest.mark.parametrize("group", ["jobs", "certificates"])
def test_a_list_leads_with_the_recommendation_and_is_searched(remote, server, group):
    mark = uuid4().hex
    server.certify(MACHINE | {"name": f"Öfen {mark}"})
    few = server.certify(SHOP | {"name": f"shop {mark}", "sample_advice": False})
    gone = server.certify(MACHINE | {"name": f"gone {mark}"})
    server.post(f"/v1/certificates/{gone['id']}/revoke", json={"reason": "Old."})

    def listed(flags):
        lines = remote(f"{group} list {flags}").out.splitlines()[1:]
        return [" ".join(line.split()[1:]) for line in lines]

    revoked, wanting, used = listed(f"--search {mark}")
    assert revoked.startswith("revoked ")
    assert wanting.startswith("gather data ")
    assert "%)" in wanting
    assert used.startswith("use ")
    assert " optimal " in used
    assert listed(f"--search 'öFEN {mark}'") == [used]
    assert listed(f"--search {few['id'][:13]}") == [wanting]
    assert listed(f"--search {mark} --revoked") == [revoked]
    assert listed(f"--search {mark} --not-revoked") == [wanting, used]
    assert listed(f"--search {mark} --recommendation 'gather data'") == [wanting]
    assert "gather_data" in remote(f"{group} list --recommendation keep", exits=2).err


FILES = {
    "good.json": MACHINE,
    "start.json": MACHINE | {"start": [{"state": "unheard of"}]},
    "absent.json": MACHINE | {"baseline": {"table": {"dataset": "absent"}}},
    "looks.json": MACHINE | {"looks": 0},
    "lost.json": MACHINE | {"policy": {"table": {"file": "lost.csv"}}},
    "empty.json": MACHINE | {"policy": {"table": {"file": "empty.csv"}}},
    "earlier.json": MACHINE | {"policy": {"certificate": "absent"}},
}


@pytest.mark.parametrize("count", [3, len(FILES)], ids=["by the server", "before sending"])
def test_a_refused_batch_names_each_faulty_file(remote, server, count):
    Path("empty.csv").touch()
    for name, problem in FILES.items():
        Path(name).write_text(json.dumps(problem))
    names, before = list(FILES)[:count], server.read("/v1/jobs", limit=1)["items"]
    said = remote(f"batches submit {' '.join(names)}", exits=2).err.removeprefix("error: ")
    assert [line.split(": ")[0] for line in said.splitlines()] == names[1:]
    assert "absent.json: baseline.table.dataset: there is no data set 'absent'" in said
    after = server.read("/v1/jobs", limit=1)["items"]
    assert [job["id"] for job in after] == [job["id"] for job in before]
