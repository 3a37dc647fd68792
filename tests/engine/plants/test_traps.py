"""Plants and forgeries that are built to slip through one gap each."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.engine.pipeline import verified
from tests.engine.plants.cases import FAMILIES, SEEDS, Case, U, X, drawn, plant, random_for
from tests.engine.plants.test_families import certificate_holds, points_in
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.trusted.bounds.plant_check import check_plant, supplied_choices
from wmdp_engine.trusted.bounds.slopes import SlopesWitness
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.models.build import build
from wmdp_engine.trusted.rounding import Side


def rebuilt(case, resolution=None, **changes):
    recipe = case.evidence.recipe
    update = {
        "resolution": recipe.resolution.model_copy(update=resolution),
        "plant": recipe.plant.model_copy(update=changes),
    }
    return build(*case.evidence[1:3], recipe.model_copy(update=update))


def test_no_resolution_gives_one_day_the_noise_of_another():
    data = {"columns": {"day": [0, 1, 2], "w": [0, 1, 0], "n": [9999] * 3}, "repeats": "n"}
    problem = plant(
        random_for("days", 0),
        state=[{"name": "day", "values": [0, 1, 2]}, X | {"cells": 2}],
        next={"day": "day", "x": "0.5 * x + u"},
        cost="w + u^2",
        noise=[{"name": "w", "values": [0, 1], "given": "day"}],
        data=data,
    )
    case = Case.of(problem)
    forged = rebuilt(case, {"difference_boxes": 1}, posts={})
    witness = case.evidence.witness
    flat = type(witness.shaped)(*(0 * each for each in witness.shaped))
    found = check_plant(forged, replace(witness, shaped=flat, slopes=None))
    assert found.upper.reshape(3, 2)[1].min() >= 1 / 0.2


def test_slopes_do_not_lead_from_one_entry_of_a_list_to_the_next():
    """Between its whole indices a list is undefined, and each half of [0, 1] sees one entry."""
    problem = plant(
        random_for("list", 0),
        state=[X | {"cells": 2}],
        action=[{"name": "u", "min": 0, "max": 1, "integer": True}],
        constants={"price": [0, 1]},
        next={"x": "0.5 * x + w"},
        cost="price[u]",
    )
    case = Case.of(problem)
    slopes = SlopesWitness(
        np.full((2, 1, 1), 0.5),
        np.zeros((1, 0)),
        np.zeros((0, 2, 1, 0, 1)),
        np.array([0]),
        np.zeros(2),
    )
    dear = replace(case.evidence.witness, policy=np.ones(2, np.int64), slopes=slopes, formulas=None)
    found = check_plant(rebuilt(case, relaxed=True, formulas=False), dear)
    assert found.loss.min() >= 1 / 0.2


def test_an_error_of_one_step_reaches_the_next_listed_value():
    """In floats, 0.8 − 0.7 is a little over 0.1."""
    problem = plant(
        random_for("step", 0),
        state=[{"name": "level", "values": [0.7, 0.8]}, X | {"cells": 2}],
        next={"level": "0.7", "x": "0.5 * x + u + w"},
        cost="(level > 0.75) + u^2",
        model_error={"level": 0.1},
    )
    decision = verified(problem).decisions.decide([{"level": 0.7, "x": 0.0}])[0]
    assert decision.value.upper >= 0.8 / 0.2


@pytest.mark.parametrize("bump", ["u * (1 - u)", "min(u, 1 - u)", "min(min(u, 0.5), 20 * (1 - u))"])
def test_a_rule_that_switches_is_not_judged_by_an_action_between_its_two(bump):
    """The posts cover what the listed actions do, and the action between them leaves that."""
    problem = plant(
        random_for("bump", 0),
        state=[X | {"cells": 1}],
        action=[{"name": "u", "values": [0, 1]}],
        next={"x": f"0.9 * x + 0.1 * {bump} + 0.01 * w"},
        cost="0 * x",
        policy={"rule": {"u": "x > 0.99"}},
    )
    case, rng = Case.of(problem), random_for("bump", 1)
    edges = {"x": [-1, 0.989, 0.991, 1]}
    recipe = case.evidence.recipe.model_copy(update={"edges": edges})
    case.evidence = case.evidence._replace(recipe=recipe)
    choices = supplied_choices(rebuilt(case, relaxed=False, posts={}))
    (rows, pairs), nodes = points_in(choices, rng), np.array(edges["x"], float)
    true = case.world(rng).residual({"x": nodes}, nodes, pairs)
    for side in Side:
        assert (side * (true - choices.residuals(nodes, side).costs[rows])).max() <= 1e-12


def test_a_wide_bin_is_charged_for_where_its_mass_may_lie():
    """With a straight shape and no saturation, no other term can make up for that one."""
    rng = random_for("bins", 0)
    samples = drawn(rng, 3, w=np.array([-0.1, 0.0, 0.1]))
    problem = plant(rng, state=[X | {"cells": 2}], next={"x": "0.1 * u + w"}, cost="u", **samples)
    built, nodes = Case.of(problem).plant, np.array([-1.0, 0.0, 1.0])
    (block,), posts = built.system.noise.blocks, built.post_axes[0].nodes
    band, bins = block.sets[0], block.bins["w"]
    for side, ends in ((Side.LOWER, bins.lo[band.first]), (Side.UPPER, bins.hi[band.last])):
        true = 0.8 * (0.1 * posts + band.weights @ ends)
        assert (side * true <= built.majorant(nodes, side) + 1e-12).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_an_earlier_policy_is_certified_on_other_cells(tmp_path, seed):
    rng = random_for("earlier", seed)
    earlier = verified(plant(rng, state=[X | {"cells": 17}])).policy
    (tmp_path / "old.json").write_text(json.dumps(earlier.to_dict()))
    case = Case.of(plant(rng, policy={"certificate": "old.json"}), LocalSources(tmp_path))
    truth = case.solved(rng)
    deployed = np.array([earlier.act({"x": x})["u"] for x in truth.states["x"].tolist()])
    certificate_holds(case, truth, {"u": deployed})


def test_a_witness_of_the_wrong_form_is_refused():
    rng = random_for("form", 0)
    case = Case.of(
        plant(rng, state=[X | {"cells": 6}], cost="x^2 + u^2", policy={"rule": {"u": "0"}})
    )
    witness = case.evidence.witness
    for name in ("segments", "shaped", "supplied", "slopes"):
        part = getattr(witness, name)
        for field, array in part._asdict().items():
            for wrong in (array[None], array[..., None], array.astype(np.float32)):
                with pytest.raises(WitnessError):
                    check_plant(
                        case.plant, replace(witness, **{name: part._replace(**{field: wrong})})
                    )
    centres, offsets = witness.segments
    for wrong in (
        {"policy": witness.policy + 1},
        {"policy": witness.policy - 1},
        {"supplied": None},
        {"segments": witness.segments._replace(centres=centres + 2 * U["max"] + 0.1)},
        {"segments": witness.segments._replace(offsets=-offsets)},
        {"slopes": witness.slopes._replace(offsets=witness.slopes.offsets[:, ::-1])},
    ):
        with pytest.raises(WitnessError):
            check_plant(case.plant, replace(witness, **wrong))


def test_a_shape_must_not_jump_where_its_state_wraps():
    case = Case.of(FAMILIES["wrapping"](random_for("wrap", 0)))
    witness = case.evidence.witness
    torn = witness.shaped._replace(shape=np.arange(float(witness.shaped.shape.size)))
    with pytest.raises(WitnessError, match="both ends"):
        check_plant(case.plant, replace(witness, shaped=torn))
