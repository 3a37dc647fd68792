import json

import pytest

from wmdp_engine.formats.problem_file import load_problem
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.errors import ProblemError

DOCUMENT = {
    "name": "2024-01-01",
    "labels": {"site": "Köln", "country": "NO", "shift": "12:30"},
    "criterion": {"type": "average"},
    "target_loss": 0.001,
    "looks": 10,
    "sample_advice": False,
    "model": {
        "type": "dynamics",
        "state": [{"name": "y", "min": 0, "max": 1}],
        "action": [{"name": "heat", "values": ["on", "off"]}],
        "next": {"y": "y / 2"},
        "cost": "1",
    },
}
JSON = json.dumps(DOCUMENT, indent=1, ensure_ascii=False)
YAML = """\
name: 2024-01-01  # stays text
labels: {site: Köln, country: NO, shift: 12:30}
criterion: {type: average}
target_loss: 1e-3
looks: 010
sample_advice: false
model:
  type: dynamics
  state:
    - {name: y, min: 0, max: 1}
  action:
    - {name: heat, values: [on, off]}
  next:
    y: y / 2
  cost: 1
"""
ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", JSON),
        ("p.JSON", '{"$schema": "problem.json",' + JSON[1:]),
        ("p.yaml", YAML),
        ("p.yml", YAML.replace("\n", "\r\n")),
        ("p.txt", JSON),
    ],
    ids=lambda value: value[:6],
)
def test_every_form_gives_the_same_problem(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding))
    assert load_problem(tmp_path / name) == parse_problem(DOCUMENT)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.json", '{\n"a": 1,\n}', "line 3, column 1.* trailing commas"),
        ("p.json", '{"a": 1, "a": 2}', "'a' is given twice"),
        ("p.yaml", YAML + "looks: 2\n", "'looks' is given twice"),
        ("p.yaml", "a:\n\tb: 1\n", "line 2, column 1.* spaces"),
        ("p.yaml", "a: !!python/object/apply:os.getcwd []", "line 1.* constructor"),
        ("p.yaml", ALIASES, "aliases expand"),
        ("p.yaml", "a: &a [*a]", "nested too deeply"),
        ("p.json", "[" * 100_000, "nested too deeply"),
        ("p.yaml", "", "holds no problem"),
        ("p.csv", "a,b\n1,2\n", "holds no problem"),
        ("p.yaml", "a: \x01", "not YAML or JSON"),
        ("p.yaml", YAML.replace("1e-3", ".nan"), "target_loss"),
        ("p.yaml", YAML.replace("looks", "lookz"), "lookz: unknown field"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_file_names_itself_and_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(ProblemError, match=f"{name}.*{message}"):
        load_problem(tmp_path / name)
