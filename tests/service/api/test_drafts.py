"""What the form sends: a problem's text and its attached tables."""

import json
from pathlib import Path

import pytest
import yaml

from service.web.gallery import examples
from tests.service.harness import MACHINE, SHOP, refusal

EXAMPLES = Path(__file__).parents[3] / "examples"
DEMAND = b"demand\n1\n2\n5\n"
RULE = b"stock,order\n" + b"".join(b"%d,%d\n" % (stock, 6 - stock) for stock in range(7))


def shop(data, **fields):
    model = {field: part for field, part in SHOP["model"].items() if field != "data"}
    return SHOP | {"model": model | ({"data": data} if data else {})} | fields


def send(server, problem, tables=None):
    text = problem if isinstance(problem, str) else json.dumps(problem, indent="\t")
    attached = [{"name": n, "dataset": server.upload(t)} for n, t in (tables or {}).items()]
    return server.post("/jobs", json={"problem": text, "tables": attached})


def accepted(server, problem, tables=None):
    """The problem as the service stored it."""
    reply = send(server, problem, tables)
    assert reply.status_code == 201, reply.text
    server.post(f"/v1/jobs/{reply.json()['id']}/cancel")
    return server.read(f"/v1/jobs/{reply.json()['id']}/problem")


def faults(server, problem, tables=None):
    reply = send(server, problem, tables)
    assert reply.status_code == 422, reply.text
    return [(each["field"], each["line"], each["text"]) for each in reply.json()["faults"]]


def test_every_example_is_offered_with_its_tables_and_accepted(site):
    server = site.serve(concurrency=0)
    assert examples().keys() == {file.stem for file in EXAMPLES.glob("*.json")}
    for name in examples():
        example = server.read(f"/examples/{name}")
        tables = {each["name"]: server.get(each["url"]).content for each in example["tables"]}
        assert tables == {file: (EXAMPLES / "data" / file).read_bytes() for file in tables}
        stored = accepted(server, example["problem"], tables)
        assert stored["name"] == json.loads(example["problem"])["name"]
    refusal(server.get("/examples/inventory/make_data.py"), 404)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\r\n" + json.dumps({"$schema": "x"} | MACHINE, indent=2).replace("\n", "\r\n"),
        "# a comment\n" + yaml.safe_dump(MACHINE),
        yaml.safe_dump(MACHINE, default_flow_style=True),
        f"```json\n{json.dumps(MACHINE)}\n```\n",
    ],
    ids=["from Windows", "YAML", "YAML in braces", "from Markdown"],
)
def test_json_and_yaml_give_the_same_problem(server, text):
    assert accepted(server, text) == accepted(server, MACHINE)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (" \n", None, "Paste a problem"),
        ("demand\n1\n2", None, "This text holds no problem"),
        ('{\n"name": "a"\n"model": 1}', 3, "Line 3, column 1"),
        ("{\n“name”: 1}", 2, "straight double quotes"),
        ("```\n// ours\n{}\n```", 2, "allows no comments"),
        ("name: a\nmodel:\n\t- b", 3, "indent with spaces"),
        (yaml.safe_dump(MACHINE, sort_keys=False).replace("discount:", "discont:"), 4, "discont"),
        (json.dumps({"confidense": 1} | MACHINE, indent="\t"), 2, "confidense: unknown field"),
        ("[" * 100_000, None, "nested too deeply"),
    ],
    ids=range(9),
)
def test_a_fault_in_the_text_names_its_line(server, text, line, words):
    ((field, found, said),) = faults(server, text)
    assert (field, found) == ("problem", line)
    assert words in said
    assert "wmdp-draft" not in said


@pytest.mark.parametrize(
    "data", [{"file": "C:\\data\\Sales.csv"}, {"file": "other.csv"}, {"dataset": "old"}, None]
)
def test_one_table_is_the_models_whatever_its_name(server, data):
    stored = accepted(server, shop(data), {"sales.csv": DEMAND})
    assert stored["model"]["data"] == {"dataset": server.upload(DEMAND)}


def test_several_tables_go_by_their_names(server):
    problem = shop({"file": "a/sales.csv"}, policy={"table": {"file": "b/rule.csv"}})
    for name in ("rule.csv", "rule (1).csv"):
        stored = accepted(server, problem, {name: RULE, "sales.csv": DEMAND})
        assert stored["model"]["data"]["dataset"] == server.upload(DEMAND)
        assert stored["policy"]["table"]["dataset"] == server.upload(RULE)
    ((field, _, said),) = faults(server, problem, {"sales.csv": DEMAND})
    assert (field, said) == (
        "table",
        "Attach 'rule.csv', which the problem reads as `policy.table`.",
    )
    assert len(faults(server, problem, {"x.csv": RULE, "y.csv": DEMAND})) == 4
    problem["policy"]["table"]["file"] = "b/sales.csv"
    assert "Rename one" in faults(server, problem, {"sales.csv": DEMAND})[0][2]


@pytest.mark.parametrize("problem", [SHOP, MACHINE])
def test_a_table_that_nothing_reads_is_not_ignored(server, problem):
    assert "does not read 'sales.csv'" in faults(server, problem, {"sales.csv": DEMAND})[0][2]


def test_let_reads_the_attached_table_and_never_the_servers_disk(server, tmp_path):
    (file := tmp_path / "sales.csv").write_text("demand\n3\n")
    let = {"path": str(file), "most": {"max": "demand"}}
    problem = shop({"file": "$path"}, let=let, name="up to $most")
    assert "Attach 'sales.csv'" in faults(server, problem)[0][2]
    assert accepted(server, problem, {"sales.csv": DEMAND})["name"] == "up to 5"
    ((field, _, said),) = faults(server, problem, {"sales.csv": b"demand\n1\nmany\n"})
    assert (field, said.partition(":")[0]) == ("table", "sales.csv, row 3")


def test_the_form_has_the_apis_scopes_and_limits(guarded):
    reader = {"authorization": f"Bearer {guarded.keys['read']}"}
    for path in ("/jobs", "/jobs/x/draft", "/jobs/x/cancel"):
        assert "scope" in refusal(guarded.post(path, headers=reader), 403)
    assert "1 MB" in refusal(send(guarded, "#" * 2**20), 413)
    outside = {"problem": "a: 1", "tables": [{"name": "a", "dataset": "../a"}]}
    assert "dataset" in guarded.post("/jobs", json=outside).json()["detail"]


def test_a_broken_row_in_the_text_names_its_own_line(server):
    text = json.dumps(shop({"columns": {"other": [0] * 3, "demand": [1, "many", 2]}}), indent=1)
    id = server.finish(send(server, text).json()["id"])["id"]
    (fault,) = server.post(f"/jobs/{id}/draft", json={"problem": text}).json()["faults"]
    assert text.splitlines()[fault["line"] - 1].strip() == '"many",'
