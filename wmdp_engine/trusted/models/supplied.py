"""A user's own policy, as the set of actions that it may choose in each cell."""

from collections.abc import Callable

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.certificate import Scalar
from wmdp_engine.trusted.documents.models import Finite
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import POLICY_TABLE, Samples, Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, bind, enclose, evaluate
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Supplied
from wmdp_engine.trusted.models.by_step import earlier_policy as earlier_policy
from wmdp_engine.trusted.models.by_step import first_tables
from wmdp_engine.trusted.models.finite.kernel import positions
from wmdp_engine.trusted.models.pairs import Model, bound, pair_env
from wmdp_engine.trusted.models.ranges import covered, has_ranges, own_grid
from wmdp_engine.trusted.space.boxes import Windows
from wmdp_engine.trusted.space.grid import Axis, Grid


def supplied_policy(problem: Problem, tables: Tables, model: Bracketed, step: int = 0) -> Supplied:
    assert problem.policy is not None
    tables, ended = first_tables(problem, tables), _ended(model)
    if problem.policy.rule is not None:
        mask, table = _from_rule(problem, problem.policy.rule, model, step)
    elif POLICY_TABLE in tables and has_ranges(tables[POLICY_TABLE], model.grid):
        mask, table, ended = _from_ranges(tables[POLICY_TABLE], model)
    elif POLICY_TABLE in tables:
        table = _from_table(tables[POLICY_TABLE], model, isinstance(problem.model, Finite))
        mask = model.chosen(table)
    else:
        mask, table = _from_earlier(earlier_policy(tables), model.grid, model.actions)
    table = np.where(ended, model.allowed_everywhere.argmax(axis=1), table)
    mask = np.where(ended[:, None], model.chosen(table), mask)
    if (barred := mask & ~model.allowed_everywhere).any():
        edges = ", or set `cells` to put an edge at the limit" if model.grid.continuous else ""
        raise ProblemError(
            f"policy: it may choose {model.describe(int(barred.argmax()))}, which is not allowed; "
            f"change the policy there{edges}"
        )
    return Supplied(mask, table)


def rule_expressions(model: Model, rule: dict[str, str]) -> list[Expression]:
    _require_each(rule, [action.name for action in model.action])
    return [
        bound(model, rule[action.name], f"policy.rule.{action.name}", model.state, result=action)
        for action in model.action
    ]


def _require_each(rule: dict[str, str], actions: list[str]) -> None:
    if odd := set(rule) ^ set(actions):
        raise ProblemError(
            f"policy.rule needs one entry for each action variable; see '{min(odd)}'"
        )


def _from_rule(
    problem: Problem, rule: dict[str, str], model: Bracketed, step: int
) -> tuple[Mask, Indices]:
    """In a cell, the rule may choose any listed action between the ends of its enclosure."""
    grid, actions = model.grid, model.actions
    if isinstance(problem.model, Finite):
        _require_each(rule, actions.names)
        time = {STEP: step} if problem.criterion.steps else {}
        table = _finite_rule(rule["action"], grid.axes[0], actions.axes[0], time)
        return table[:, None] == np.arange(actions.size), table
    mask, table = np.ones((grid.size, actions.size), bool), np.zeros(grid.size, np.int64)
    boxes = pair_env(grid, Grid(()), "owned_high")
    expressions = rule_expressions(problem.model, rule)
    for expression, axis, at in zip(expressions, actions.axes, actions.positions, strict=True):
        centre = np.where(_ended(model), axis.low[0], evaluate(expression, grid.centres()))
        require_listed(expression, centre, axis, grid)
        chosen = first = last = axis.locate(centre)
        if grid.continuous:
            ends = [
                np.where(_ended(model)[:, None], axis.low[0], end)
                for end in enclose(expression, boxes)
            ]
            for values in ends:
                require_listed(expression, values, axis, grid)
            first, last = (axis.locate(end[:, 0]) for end in ends)
        mask &= (np.minimum(first, chosen)[:, None] <= at) & (
            at <= np.maximum(last, chosen)[:, None]
        )
        table = table * axis.size + chosen
    return mask, table


def require_listed(expression: Expression, values: Vector, axis: Axis, grid: Grid) -> None:
    if (unlisted := ~axis.lists(values)).any():
        place = np.unravel_index(unlisted.argmax(), values.shape)
        raise ProblemError(
            f"{expression.place} can give {values[place]:.6g} at {grid.describe(int(place[0]))}, "
            "which is not a listed action; list it, or use round() and clip() in the rule"
        )


def _finite_rule(text: str, states: Axis, actions: Axis, constants: dict[str, int]) -> Indices:
    """In a finite model the variable is `state`: its labels if they are numbers, else names."""
    assert states.labels is not None and actions.labels is not None
    state_names, action_names = (
        tuple(map(str, labels)) if any(isinstance(each, str) for each in labels) else None
        for labels in (states.labels, actions.labels)
    )
    expression = bind(text, "policy.rule.action", {"state": state_names}, constants, action_names)
    at = states.low if state_names else np.array(states.labels, dtype=float)
    values = np.broadcast_to(evaluate(expression, {"state": at}), states.size)
    labels = range(actions.size) if action_names else actions.labels
    return positions(values, labels, expression.place, "action")


def _from_table(samples: Samples, model: Bracketed, finite: bool) -> Indices:
    grid, actions = model.grid, model.actions
    if finite:
        cells, chosen = (
            positions(samples.columns[axis.name], axis.labels or (), "policy.table", axis.name)
            for axis in (grid.axes[0], actions.axes[0])
        )
    else:
        cells, chosen = grid.locate(samples.columns), actions.locate(samples.columns)
    return table_by_cell(grid, cells, chosen, _ended(model))


def _from_ranges(samples: Samples, model: Bracketed) -> tuple[Mask, Indices, Mask]:
    chosen, listed = model.actions.locate(samples.columns), np.arange(model.actions.size)
    mask, table, gaps = ranges_over(
        samples, model.grid, chosen, _ended(model), lambda x: x == listed
    )
    return mask > 0, table, gaps


def ranges_over(
    samples: Samples, grid: Grid, chosen: Vector, spared: Mask, marks: Callable[[Vector], Vector]
) -> tuple[Vector, Vector, Mask]:
    """Lay a table of ranges, with a value in each row, over this grid.

    Each cell gets the largest `marks` of the values that it meets, and the value at its centre.
    Last come the cells that it does not cover, which must be among the `spared`.
    """
    own = own_grid(samples, grid)
    cells, rows = covered(samples, own)
    table = table_by_cell(own, cells, chosen[rows], np.True_)
    missing = np.bincount(cells, minlength=own.size) == 0
    shape = Policy([axis.exported() for axis in own.axes], [{"any": 0}], np.zeros(own.size, int))
    met, centre = laid_over(shape, grid, np.c_[marks(table[:, None]), missing].astype(float))
    gaps = met[:, -1] > 0
    if (gap := gaps & ~spared).any():
        raise ProblemError(
            f"policy.table does not cover the cell around {grid.describe(int(gap.argmax()))}; "
            "add rows, so that every state of the model has one"
        )
    return met[:, :-1], table[centre], gaps


def _ended(model: Bracketed) -> Mask:
    """The cells in which a policy need not act."""
    stopping = model.stopping() if isinstance(model, Abstraction) else None
    ended = stopping.terminal if stopping else np.zeros(model.grid.size, bool)
    return ended | model.stops.surely if model.stops else ended


def table_by_cell(
    grid: Grid, cells: Indices, chosen: Vector, spared: Mask | np.bool_ = np.False_
) -> Vector:
    table = np.zeros(grid.size, chosen.dtype)
    table[cells] = chosen
    if (clash := table[cells] != chosen).any():
        raise ProblemError(
            f"policy.table gives two actions for {grid.describe(cells[clash.argmax()])}; keep one"
        )
    if (missing := (np.bincount(cells, minlength=grid.size) == 0) & ~spared).any():
        raise ProblemError(
            f"policy.table has no row for {grid.describe(int(missing.argmax()))}; add one for "
            "each state or cell" + ", and fix the grid with `cells`" * grid.continuous
        )
    return table


def _from_earlier(policy: Policy, grid: Grid, actions: Grid) -> tuple[Mask, Indices]:
    used = np.unique(policy.table)
    listed = np.zeros(len(policy.actions), np.int64)
    listed[used] = [_action_number(policy.actions[each], actions) for each in used]
    table = listed[policy.table]
    mask, centre = laid_over(
        policy, grid, (table[:, None] == np.arange(actions.size)).astype(float)
    )
    return mask > 0, table[centre]


def laid_over(policy: Policy, grid: Grid, values: Vector) -> tuple[Vector, Indices]:
    """Lay an earlier certificate's cells, each with a row of values, over this grid.

    Each cell gets the largest values of those that it meets, and the one at its centre.
    """
    earlier = [axis["name"] for axis in policy.axes]
    if sorted(earlier) != sorted(grid.names):
        raise ProblemError(
            f"policy.certificate: its state variables are {earlier}, and this model's "
            f"{grid.names}; name a certificate of the same plant"
        )
    order = [earlier.index(name) for name in grid.names]
    cells = np.arange(policy.table.size).reshape(policy.shape).transpose(order)
    values = values[cells]
    for index, axis in enumerate(grid.axes):
        own = {key: each for key, each in policy.axes[order[index]].items() if key != "wrap"}
        line = Policy([own], policy.actions, np.zeros(cells.shape[index], int))
        ends = [axis.labels] * 3 if axis.labels else [axis.owned_low, axis.centres, axis.owned_high]
        try:
            if axis.continuous and "edges" not in own:
                raise ProblemError(f"'{axis.name}' is discrete there; keep its kind")
            first, centre, last = (
                np.array([line.locate({axis.name: value})[0] for value in each]) for each in ends
            )
        except ProblemError as error:
            raise ProblemError(f"policy.certificate does not cover this model: {error}") from None
        values = np.moveaxis(Windows(first, last).maxima(np.moveaxis(values, index, 0)), 0, index)
        cells = cells.take(centre, axis=index)
    return values.reshape(grid.size, -1), cells.ravel()


def _action_number(action: dict[str, Scalar], actions: Grid) -> int:
    if sorted(action) != sorted(actions.names):
        raise ProblemError(
            f"policy.certificate: its action variables are {list(action)}, and this model's "
            f"{actions.names}; name a certificate of the same plant"
        )
    places = [
        positions([action[axis.name]], axis.labels or (), "policy.certificate", axis.name)[0]
        for axis in actions.axes
    ]
    return int(np.ravel_multi_index(places, actions.shape))
