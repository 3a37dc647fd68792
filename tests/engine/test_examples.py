import json
from pathlib import Path

import pytest

from examples import make_data
from tests.engine.pipeline import verified
from tests.engine.truth import bound_of
from wmdp_engine import certify
from wmdp_engine.formats.sources import LocalSources

FOLDER = Path(make_data.__file__).parent
# What the docs say that each example shows: its method beats another by this factor.
GAINS = {
    "inventory": ("paired", "bracket", 20),
    "inventory_lead_time": ("paired", "bracket", 3),
    "thermostat": ("paired", "bracket", 20),
    "two_rooms": ("bracket", "trivial", 5),
}
# These take too long on their own grids.
CELLS = {
    "two_rooms": 20,
    "pendulum": 20,
    "own_controller": 24,
    "thermostat_known_noise": 100,
    "thermostat_unknowns": 100,
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_an_example_is_certified_and_verifies(path):
    problem = json.loads(path.read_text()) | {"sample_advice": False}
    if problem.get("task") == "plan":
        assert certify(problem).plan.recommended > 0
        return
    for state in problem["model"]["state"] if path.stem in CELLS else ():
        state["cells"] = CELLS[path.stem]
    if path.stem == "pendulum":  # so few cells cannot follow a whole swing
        problem["criterion"]["discount"] = 0.5
    result = verified(problem, LocalSources(FOLDER))
    # A bare log of a continuous state needs far more rows than an example can hold.
    assert result.certificate.verdict == (
        "uninformative" if path.stem == "tank_log" else "certified"
    )
    assert not [warning for warning in result.certificate.warnings if "outside" in warning]
    better, worse, factor = GAINS.get(path.stem, (result.certificate.method, "bracket", 1))
    assert factor * bound_of(result, better).loss_bound <= bound_of(result, worse).loss_bound


def test_the_data_are_what_the_seeded_script_writes(tmp_path):
    make_data.make(tmp_path)
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == {path.name: path.read_text() for path in (FOLDER / "data").iterdir()}
