"""What is assumed of a plant that is known only by its log."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wmdp_engine.choosing.bets import classes_of
from wmdp_engine.choosing.changes import Change, Outcome, find_change
from wmdp_engine.choosing.steepness import lipschitz_violation
from wmdp_engine.choosing.subsets import MOST_LEVELS
from wmdp_engine.explain.mending import Mending
from wmdp_engine.explain.places import Places, amount, label
from wmdp_engine.explain.record_tests import distinct_rows, in_order, no_selection
from wmdp_engine.explain.remedies import changed_plant, lasting_from
from wmdp_engine.explain.statements import FALSE_ALARMS, declared, tested
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.arrays import Indices
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.models import Lipschitz, Transitions
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import NEXT, Samples
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.logs.build import logged_cost
from wmdp_engine.trusted.noise.blocks import given_grid

SAME_SYSTEM = "The system that was logged is the one to be controlled"


def log_assumptions(
    problem: Problem, model: Transitions, built: Abstraction, data: Selection, mending: Mending
) -> Iterator[Assumption]:
    outcomes = {NEXT + state.name for state in model.state}
    measured = {name: m.of for name, m in problem.measures.items() if not isinstance(m.of, str)}
    outcomes |= {each.column for each in (logged_cost(model), *measured.values()) if each}
    yield from in_order(data, mending)
    yield no_selection(data, outcomes)
    yield from distinct_rows(model, data, outcomes, 0.1 * FALSE_ALARMS)
    for name, each in measured.items():
        steep = f", and its mean has a Lipschitz constant of at most {each.lipschitz or 0:g}"
        yield declared(
            f"measure_range[{name}]",
            f"'{each.column}' stays from {each.min:g} to {each.max:g}"
            f"{steep if built.grid.continuous else ''}.",
        )
    level = (0.45 if model.lipschitz else 0.9) * FALSE_ALARMS
    yield _same_system(model, data, level, mending)
    if model.lipschitz:
        yield from _lipschitz(model, model.lipschitz, built, data, level)


def _same_system(model: Transitions, data: Selection, level: float, mending: Mending) -> Assumption:
    if data.repeats is not None:
        why = "This was not tested, as counted rows have no order."
        return declared("stationary_system", f"{SAME_SYSTEM}. {why}")
    columns, outcomes = data.columns, _outcomes(model, data)
    actions = classes_of([columns[action.name] for action in model.action])
    held = [columns[state.name] for state in model.state if not state.continuous]
    discrete = classes_of([np.zeros(actions.size), *held])
    varying = [state.weight * columns[state.name] for state in model.state if state.continuous]
    places = np.reshape(varying, (len(varying), actions.size)).T

    def change_in(rows: Indices) -> Change | None:
        own = [replace(each, values=each.values[rows]) for each in outcomes.values()]
        return find_change(discrete[rows], places[rows], actions[rows], own, level)

    if (change := change_in(np.arange(actions.size))) is None:
        return tested("stationary_system", SAME_SYSTEM, None, "")
    among = "the same states and actions"
    if change.like is not None:
        taken = (f"'{a.name}' at {label(a, columns[a.name][change.like])}" for a in model.action)
        among = f"the same states with {' and '.join(taken)}"
    words = {"size": ("higher", "lower"), "spread": ("further from its mean", "nearer its mean")}
    finding = (
        f"{Places(data).during(change.period)}, {list(outcomes)[change.index]} was on average "
        f"{amount(abs(change.amount), 2)} {words[change.aspect][change.amount < 0]} than on the "
        f"other rows, for {among}"
    )
    start = lasting_from(change.period, actions.size, lambda rows: not change_in(rows))
    return tested("stationary_system", SAME_SYSTEM, finding, *changed_plant(data, start, mending))


def _outcomes(model: Transitions, data: Selection) -> dict[str, Outcome]:
    """By their names in a sentence."""
    constants, outcomes = model.lipschitz or Lipschitz(cost=0, kernel=0), {}
    for state in model.state:
        after, slope = data.columns[NEXT + state.name], constants.kernel / state.weight
        if not state.names:
            outcomes[f"the next '{state.name}'"] = Outcome(after, slope)
            continue
        kept = 1.0 * (after == data.columns[state.name])
        outcomes[f"the chance that '{state.name}' stays"] = Outcome(kept, slope)
        counts = np.bincount(after.astype(np.int64))
        for value in np.argsort(-counts, kind="stable")[:MOST_LEVELS]:
            name = f"the chance that the next '{state.name}' is {label(state, value)}"
            outcomes[name] = Outcome(1.0 * (after == value), slope)
    if cost := logged_cost(model):
        # Only its mean is Lipschitz, so on continuous states its spread may be anything.
        fixed = not any(state.continuous for state in model.state)
        outcomes[f"'{cost.column}'"] = Outcome(data.columns[cost.column], constants.cost, fixed)
    return outcomes


def _lipschitz(
    model: Transitions,
    constants: Lipschitz,
    built: Abstraction,
    data: Selection,
    false_alarms: float,
) -> Iterator[Assumption]:
    samples, axes = Samples(data.columns, data.repeats), built.grid.axes
    # Where some axis is continuous, the others are held fixed; else every ordered axis varies.
    varying = [a for a in axes if a.continuous or not (a.named or built.grid.continuous)]
    if not varying:
        yield declared("lipschitz_kernel", "The declared Lipschitz constants hold.")
        return
    held = given_grid(built.grid, [axis.name for axis in axes if axis not in varying])
    classes = held.locate(samples.columns) * built.actions.size + built.actions.locate(
        samples.columns
    )
    places, arrivals = (
        np.column_stack([axis.weight * samples.columns[prefix + axis.name] for axis in varying])
        for prefix in ("", NEXT)
    )
    widths = np.array([axis.weight * (axis.high[-1] - axis.low[0]) for axis in varying])
    tests = {"kernel": (arrivals, widths, constants.kernel)}
    if column := logged_cost(model):
        costs = samples.columns[column.column][:, None]
        tests["cost"] = costs, np.array([column.max - column.min]), constants.cost
    for name, (values, ranges, constant) in tests.items():
        level = false_alarms / len(tests)
        yield tested(
            f"lipschitz_{name}",
            f"The {name} has a Lipschitz constant of at most {constant:g} in the state",
            lipschitz_violation(places, classes, values, ranges, constant, samples.repeats, level),
            f"Raise `lipschitz.{name}`, or add the variable that the state lacks.",
        )
