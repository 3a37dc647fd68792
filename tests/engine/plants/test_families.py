"""Every bound on every family of plants, against brute force.

One test does all the checks of one plant, as they share its certificate and its truth.
"""

from contextlib import suppress
from dataclasses import fields, replace

import numpy as np
import pytest

from tests.engine.plants.brute_force import interpolated
from tests.engine.plants.cases import FAMILIES, SEEDS, Case, random_for
from wmdp_engine.trusted.bounds.plant_check import check_plant, needs_gaps, supplied_choices
from wmdp_engine.trusted.bounds.slopes import Slopes, slope_segments
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Interval, evaluate
from wmdp_engine.trusted.models.build import build
from wmdp_engine.trusted.models.plants.choices import Choices
from wmdp_engine.trusted.models.plants.segments import Segments
from wmdp_engine.trusted.rounding import Side

# What the fine grid itself may be off by: a share of the bracket's width, and a little more.
SHARE, SLACK = 0.02, 3e-4


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", FAMILIES)
def test_every_claim_is_true(name, seed):
    rng = random_for(name, seed)
    case = Case.of(FAMILIES[name](rng))
    residuals_hold(case, rng)
    truth = case.solved(rng)
    certificate_holds(case, truth)
    slopes_hold(case, truth, rng)
    tampered_witnesses_prove_nothing_false(case, truth, rng)


def certificate_holds(case, truth, deployed=None):
    table, certificate, sign = case.result.decisions, case.result.certificate, truth.world.sign
    lower, upper = (table.lower, table.upper) if sign > 0 else (-table.upper, -table.lower)
    policies = [truth.actions_of(table.policy), *([deployed] if deployed else [])]
    if rule := case.problem.get("policy", {}).get("rule"):
        policies.append(truth.actions_by(rule))
    for actions in policies:
        loss = claims_hold(truth, actions, lower, upper, table.loss_bound).max()
        slack = SHARE * (upper - lower).max() + SLACK
        assert certificate.loss_lower_bound <= loss + slack
        assert all(b.loss_bound is None or loss <= b.loss_bound + slack for b in certificate.bounds)


def claims_hold(truth, actions, lower, upper, loss):
    optimum, achieved = truth.values(actions)
    lower, upper, loss = (each[truth.cells] for each in (lower, upper, loss))
    slack = SHARE * (upper - lower) + SLACK
    assert (lower - slack - optimum).max() <= 0
    assert (achieved - slack - upper).max() <= 0
    assert (achieved - optimum - (1 + SHARE) * loss - SLACK).max() <= 0
    return np.maximum(achieved - optimum, 0)


def residuals_hold(case, rng):
    """On grids that no search chose, for a rough shape and a smooth one. The truth is exact."""
    plant = build(*case.evidence[1:3], other_recipe(case, rng))
    lines = {axis.name: axis.nodes for axis in plant.grid.axes}
    ranged = [action for action in plant.system.model.action if action.ranged]
    segments = random_segments(plant, plant.actions, ranged, rng)
    choices = [Choices(plant, segments.boxes())] + (
        [supplied_choices(plant)] if plant.supplied else []
    )
    world = case.world(rng, atoms=200)
    # A continuous law is integrated by quadrature.
    slack = 2e-4 if "distribution" in world.model["noise"][0] else 1e-12
    for nodes in shapes(plant, rng):
        for each in choices:
            rows, pairs = points_in(each, rng)
            true, allowed = world.residual(lines, nodes, pairs), world.allows(pairs)
            assert each.allowed[1].ravel()[rows][allowed].all()
            assert allowed[each.allowed[0].ravel()[rows]].all()
            for side in Side:
                bound = each.residuals(nodes, side).costs[rows]
                assert (side * (true - bound))[allowed].max() <= slack
        majorant_holds(plant, world, nodes, points_in(choices[0], rng)[1], slack)


def majorant_holds(plant, world, nodes, pairs, slack):
    lines, layout = {a.name: a.nodes for a in plant.grid.axes}, plant.system.layout
    posts, places = {}, {}
    for at, (post, axis) in enumerate(zip(layout.posts, plant.post_axes, strict=True)):
        places[at] = axis.nodes
        value = evaluate(
            post.expression, pairs | {n: np.array(x) for n, x in world.unknowns.items()}
        )
        posts[at] = np.clip(value, axis.nodes[0], axis.nodes[-1])
    true = world.residual(lines, nodes, pairs) + interpolated(lines, nodes, pairs)
    true -= world.sign * evaluate(layout.steady_cost, pairs)
    for side in Side:
        bound = interpolated(places, plant.majorant(nodes, side), posts)
        assert (side * true - bound)[world.allows(pairs)].max() <= slack + 1e-9


def other_recipe(case, rng):
    recipe, plant = case.evidence.recipe, case.plant

    def cuts(axis, count):
        return np.unique([*axis.nodes[[0, -1]], *rng.uniform(*axis.nodes[[0, -1]], count)]).tolist()

    edges = {a.name: cuts(a, rng.integers(3, 25)) for a in plant.grid.axes if a.continuous}
    posts = {str(at): cuts(a, rng.integers(2, 30)) for at, a in enumerate(plant.post_axes)}
    changes = {
        "posts": posts,
        "relaxed": bool(rng.integers(2)),
        "mean_steps": int(rng.integers(1, 30)),
    }
    return recipe.model_copy(
        update={
            "edges": recipe.edges if "table" in case.problem.get("policy", {}) else edges,
            "cuts": {name: each[:: rng.integers(1, 60)] for name, each in recipe.cuts.items()},
            "plant": recipe.plant.model_copy(update=changes),
        }
    )


def shapes(plant, rng):
    sizes = [axis.nodes.size for axis in plant.grid.axes]
    points = np.meshgrid(*(axis.nodes for axis in plant.grid.axes), indexing="ij")
    smooth = sum(rng.normal(0, 2) * x + rng.normal(0, 0.5) * x * points[0] for x in points)
    for nodes in (rng.normal(size=sizes), smooth):
        for index, axis in enumerate(plant.grid.axes):
            if axis.wraps:
                np.moveaxis(nodes, index, 0)[-1] = nodes.take(0, index)
        yield nodes


def random_segments(plant, modes, ranged, rng):
    low, high = np.array([action.span for action in ranged]).reshape(-1, 2).T
    centres = rng.uniform(low, high, (plant.grid.size, modes.size, len(ranged)))
    offsets = np.sort(rng.random((len(ranged), 4)) ** 2) * (high - low)[:, None]
    return Segments(modes, ranged, centres, offsets)


def points_in(choices, rng, count=1000):
    """Rows, and a state and an action in each. Many lie at a corner."""
    grid, listed = choices.plant.grid, {axis.name: axis for axis in choices.plant.actions.axes}
    rows = rng.integers(np.prod(choices.shape), size=count)
    cells, pairs = rows // choices.shape[1], {}

    def between(low, high):
        return np.clip(low + (high - low) * rng.uniform(-0.5, 1.5, count), low, high)

    for axis, at in zip(grid.axes, grid.positions, strict=True):
        pairs[axis.name] = between(axis.low[at[cells]], axis.owned_high[at[cells]])
    for name, box in choices.boxes.items():
        values = between(*(np.broadcast_to(end, choices.shape).ravel()[rows] for end in box))
        pairs[name] = listed[name].low[listed[name].locate(values)] if name in listed else values
    return rows, pairs


def slopes_hold(case, truth, rng):
    """With the witness's own segments and feedbacks, if it has any, and with random feedbacks."""
    plant, witness, ranged = case.plant, case.evidence.witness, case.plant.system.layout.ranged
    if not ranged or not all(action.ranged for action in ranged):
        return  # the brackets of relaxed actions are for another optimum
    centres, offsets = witness.slopes[:2] if witness.slopes else witness.segments
    segments = slope_segments(plant, centres, offsets)
    slopes = Slopes.start(plant, segments, np.ones(centres.shape[:2], bool))
    if isinstance(slopes, Unavailable):
        return
    feedbacks = rng.normal(0, 0.7, (3, *centres.shape[:2], len(slopes.moved), len(ranged)))
    if witness.slopes:
        feedbacks = np.concatenate([feedbacks, witness.slopes.feedbacks])
    for _ in range(12):
        slopes.narrow(feedbacks)
    shape = [line.size for line in truth.lines.values()]
    optimum, cells = truth.optimum.reshape(shape), truth.cells.reshape(shape)
    for axis, (low, high) in zip(slopes.moved, slopes.brackets, strict=True):
        along, line = plant.grid.axes.index(axis), truth.lines[axis.name]
        # Over half a cell, where the fine grid's own error is small.
        stride = (line.size - 1) // axis.size // 2
        values, own = (np.moveaxis(each, along, -1)[..., ::stride] for each in (optimum, cells))
        quotients, own = np.diff(values) / np.diff(line[::stride]), own[..., :-1]
        slack = SHARE * np.abs(quotients).max()
        assert (low[own] - quotients).max() <= slack and (quotients - high[own]).max() <= slack
    if not needs_gaps(plant):
        policy = {a.name: rng.uniform(*a.span, plant.grid.size) for a in ranged}
        bound = slopes.disadvantages({n: Interval.point(x) for n, x in policy.items()})[:, 0]
        true = truth.disadvantage({n: x[truth.cells] for n, x in policy.items()})
        assert (true - (1 + SHARE) * bound[truth.cells]).max() <= SLACK


def tampered_witnesses_prove_nothing_false(case, truth, rng):
    for witness in tampered(case, rng):
        with suppress(WitnessError), np.errstate(all="ignore"):
            found = check_plant(case.plant, witness)
            claims_hold(truth, truth.actions_of(found.policy), found.lower, found.upper, found.loss)


def tampered(case, rng):
    """A worse policy, with the vectors that were found for the good one; then noise on all."""
    witness, plant = case.evidence.witness, case.plant
    ranged = [action for action in plant.system.model.action if action.ranged]
    spans = np.array([action.span for action in ranged]).reshape(-1, 2).T
    centres = np.clip(witness.segments.centres + rng.normal(0, 0.15), *spans)
    modes = (witness.policy + (rng.random(plant.grid.size) < 0.5)) % plant.actions.size
    worse = replace(witness, policy=modes, segments=witness.segments._replace(centres=centres))
    yield worse

    def shaken(name, array):
        if name == "rounds":
            return np.array([rng.integers(8)])
        if name == "offsets":
            return array[:, :: rng.integers(1, 9)] * rng.uniform(0.3, 3)
        if name == "centres" or (name == "shape" and plant.grid.axes[0].wraps):
            return np.roll(array, 1, axis=0) if name == "centres" else 0.9 * array
        return array * rng.uniform(0, 1.2) + rng.normal(0, 0.003, array.shape)

    parts = {each.name: getattr(worse, each.name) for each in fields(worse)[1:]}
    yield replace(
        worse,
        **{
            name: type(part)(*(shaken(*each) for each in part._asdict().items()))
            for name, part in parts.items()
            if part
        },
    )
