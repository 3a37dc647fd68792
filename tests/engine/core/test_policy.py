import json
import math
import subprocess
import sys

import numpy as np
import pytest

from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError

AXES = [{"name": "x", "edges": [0, 0.1, 0.2]}, {"name": "day", "values": ["MON", "TUE"]}]
POLICY = Policy(AXES, [{"u": u} for u in range(4)], [0, 1, 2, 3], "id", "certified")


@pytest.mark.parametrize(
    ("x", "cell"),
    [(0, 0), (math.nextafter(0.1, 0), 0), (0.1, 1), (0.2, 1), (np.float32(0.1), 1)],
)
def test_a_cell_owns_its_lower_edge_and_the_last_one_both(x, cell):
    assert POLICY.act({"x": x, "day": " tue"}) == {"u": 2 * cell + 1}


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"x": 0.3, "day": "MON"}, "outside the model"),
        ({"x": math.nan, "day": "MON"}, "give a number"),
        ({"x": "0", "day": "MON"}, "give a number"),
        ({"x": 0, "day": "SUN"}, "one of MON, TUE"),
        ({"x": 0, "dai": "MON"}, "lacks 'day' and has an unknown variable 'dai'"),
    ],
)
def test_a_state_outside_the_model_is_refused(state, message):
    with pytest.raises(ProblemError, match=message):
        POLICY.act(state)


def test_clipping_takes_the_nearest_state_and_says_so():
    assert POLICY.locate({"x": 9, "day": "MON"}, clip=True) == (2, True)
    stock = Policy([{"name": "stock", "values": [0, 5, 10]}], [{"u": 0}], [0, 0, 0])
    assert stock.locate({"stock": 6}, clip=True) == (1, True)


def test_a_saved_policy_runs_on_numpy_alone(tmp_path):
    path = tmp_path / "policy.json"
    path.write_text(json.dumps(POLICY.to_dict()))
    script = f"""
import sys
before = set(sys.modules)
from wmdp_engine import Policy
print(Policy.load({str(path)!r}).act({{"x": 0.1, "day": "MON"}}))
loaded = {{name.split(".")[0] for name in set(sys.modules) - before}}
print(sorted(name for name in loaded - sys.stdlib_module_names if name[0] != "_"))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines() == ["{'u': 2}", "['numpy', 'wmdp_engine']"]


@pytest.mark.parametrize(
    "change",
    [
        {"format": 2},
        {"table": [0, 1, 2]},
        {"table": [0, 1, 2, 4]},
        {"table": [0, 1, 2, [3]]},
        {"axes": [{"name": "x", "edges": [4, 3, 2, 1, 0]}]},
        {"axes": [{"name": "x"}]},
        {"axes": [AXES[0], AXES[1] | {"name": None}]},
        {"axes": [], "table": [0]},
        {"actions": None},
        {"actions": [{"u": 0}, {"v": 1}, {"u": 2}, {"u": 3}]},
        {"actions": [{"u": None}] * 4},
    ],
    ids=str,
)
def test_a_damaged_file_is_refused(tmp_path, change):
    path = tmp_path / "policy.json"
    path.write_text(json.dumps(POLICY.to_dict() | change))
    with pytest.raises(ProblemError, match=r"policy\.json"):
        Policy.load(path)
