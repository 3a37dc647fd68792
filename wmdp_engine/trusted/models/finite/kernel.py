"""Reading a finite model's arrays or table, with refusals that name the state and action."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.conventions import RESCALE_WITHIN
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.certificate import Scalar
from wmdp_engine.trusted.documents.models import Finite, FiniteKernel
from wmdp_engine.trusted.documents.objective import Criterion, StateSet
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import bind, evaluate
from wmdp_engine.trusted.models.context import Limits
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import well_up


class RaggedError(ProblemError):
    def __init__(self, nested: Any, place: str) -> None:
        super().__init__(f"{place} has rows of different lengths")
        self.nested, self.place = nested, place


@dataclass(frozen=True)
class Names:
    states: Sequence[Scalar]
    actions: Sequence[Scalar]
    terminal: Mask
    """The states that are never left: under a probability, `reach` and `avoid` too."""
    payoff: Vector | None = None
    """Under a probability, what each of them pays. Steps then cost nothing."""

    def pair(self, row: int) -> str:
        state, action = divmod(int(row), len(self.actions))
        return f"state {self.states[state]!r}, action {self.actions[action]!r}"


@dataclass(frozen=True)
class Kernel:
    model: FiniteModel
    successor_costs: sparse.csr_array | None
    """The listed cost of each transition, if costs depend on the next state."""
    cost_size: Vector
    """The largest size of a cost in each row."""
    entries: Indices
    """How many transitions each row listed."""
    maximise: bool
    sums: Vector
    """What each row's probabilities summed to as listed; 1 where they do not count."""
    repeated: int
    """How many successors were listed again, and added up."""
    averaged: Mask
    """The rows whose cost is a rounded mean. That of any other is exact."""


@dataclass(frozen=True)
class Entries:
    """Transitions as they were listed."""

    row: Indices
    target: Indices
    chance: Vector
    cost: Vector
    available: Mask


def names_of(
    model: Finite, table: Samples | None, limits: Limits, objective: Criterion | None = None
) -> Names:
    if table is None:
        counts = _transitions(model, "model").shape[:2]
        found = [range(count) for count in counts]
        for field, labels, count in zip(
            ("states", "actions"), (model.states, model.actions), counts, strict=True
        ):
            if labels is not None and len(labels) != count:
                raise ProblemError(
                    f"model.{field} has {len(labels)} names, but `transitions` has {count}; "
                    "make them agree, and check `layout`"
                )
    states = model.states or (found[0] if table is None else _seen(table, "state", "next_state"))
    actions = model.actions or (found[1] if table is None else _seen(table, "action"))
    limits.finite_pairs(len(states), len(actions))
    terminal = _members(model.terminal, states, "model.terminal")
    if objective is None or not isinstance(criterion := objective.meaning, Probability):
        return Names(states, actions, terminal)
    reach = _members(objective.reach, states, "criterion.reach")
    avoid = _members(objective.avoid, states, "criterion.avoid")
    payoff = np.select([avoid, reach], [0.0, criterion.success], criterion.undecided)
    return Names(states, actions, terminal | reach | avoid, payoff)


def _members(given: StateSet | None, states: Sequence[Scalar], place: str) -> Mask:
    """In an expression, `state` is the label if all are numbers, and otherwise a name."""
    if not isinstance(given, str):
        return np.bincount(positions(given or [], states, place, "state"), None, len(states)) > 0
    named = tuple(map(str, states)) if any(isinstance(each, str) for each in states) else None
    at = np.array(range(len(states)) if named else states, dtype=float)
    truth = np.broadcast_to(evaluate(bind(given, place, {"state": named}), {"state": at}), at.size)
    if (undefined := np.isnan(truth)).any():
        raise ProblemError(
            f"{place} is undefined at state {states[int(undefined.argmax())]!r}; correct the "
            "expression, or list the states"
        )
    return np.asarray(truth != 0)


def positions(values: Any, labels: Sequence[Scalar], place: str, what: str) -> Indices:
    """Where each value stands among the labels."""
    if not len(values):
        return np.zeros(0, np.int64)
    counted = isinstance(values, np.ndarray) and isinstance(labels, range) and not labels.start
    if counted and (whole := _whole_below(values, len(labels))) is not None:
        return whole
    index: dict[Scalar, int] = {str(label): at for at, label in enumerate(labels)}
    index |= {label: at for at, label in enumerate(labels)}
    inverse = np.arange(len(values))
    if isinstance(values, np.ndarray):
        found, inverse = np.unique(values, return_inverse=True)
        values = [_plain(value) for value in found.tolist()]
    at = np.array([index.get(value, index.get(str(value), -1)) for value in values])
    if at.min() < 0:
        raise ProblemError(
            f"{place}: the model has no {what} {values[int(at.argmin())]!r}; correct it, or add it "
            "to the model"
        )
    return np.asarray(at[inverse])


def _whole_below(values: Vector, limit: int) -> Indices | None:
    """The values as indices, if they all are, and below the limit."""
    if values.dtype.kind == "U" or not (values.min() >= 0 and values.max() < limit):
        return None
    whole = values.astype(np.int64)
    return whole if np.array_equal(whole, values) else None


def read_kernel(given: FiniteKernel, table: Samples | None, names: Names, place: str) -> Kernel:
    if table is None:
        return kernel_of(_from_arrays(given, names, place), given.costs is None, names, place)
    chance = table.columns["probability"]
    chance = chance if table.repeats is None else chance * table.repeats
    entries = listed_in(table, names, f"{place}.table", chance)
    return kernel_of(entries, "reward" in table.columns, names, place)


def kernel_of(entries: Entries, maximise: bool, names: Names, place: str) -> Kernel:
    if names.payoff is not None:
        entries = replace(entries, cost=np.zeros(entries.row.size))
    states, actions = len(names.states), len(names.actions)
    stopped = np.repeat(names.terminal, actions)
    active = entries.available & ~stopped
    live = slice(None) if active.all() else active[entries.row]
    row, target, chance = entries.row[live], entries.target[live], entries.chance[live]
    cost = -entries.cost[live] if maximise else entries.cost[live]
    sums = _row_sums(row, chance, active, names, place)
    if (stuck := ~(active.reshape(states, actions).any(axis=1) | names.terminal)).any():
        raise ProblemError(
            f"{place}: state {names.states[int(stuck.argmax())]!r} has no available action; "
            "give it one, or list it in `terminal`"
        )
    divisors = sums[row]
    chance = np.divide(chance, divisors, out=divisors)
    shape, loops = (stopped.size, states), np.flatnonzero(stopped)
    matrix = _matrix((row, target, chance), (loops, loops // actions, np.ones(loops.size)), shape)
    repeated = row.size + loops.size - matrix.nnz
    least, most = np.full(stopped.size, np.inf), np.full(stopped.size, -np.inf)
    np.minimum.at(least, row, cost)
    np.maximum.at(most, row, cost)
    varies, successor_costs = least < most, None
    costs = least
    if varies.any():
        costs = np.where(varies, np.bincount(row, chance * cost, stopped.size), least)
        successor_costs = _successor_costs(row, target, chance, cost, shape)
    matrix.eliminate_zeros()
    # A terminal state takes whatever the other states take, so that it does not look different.
    usual = active.reshape(states, actions).any(axis=0) | ~active.any()
    costs = np.where(names.terminal[:, None] & usual, 0.0, costs.reshape(states, actions))
    size = np.where(active, np.maximum(-least, most), 0.0)
    listed = np.bincount(row, minlength=stopped.size)
    model = FiniteModel(matrix, costs)
    return Kernel(model, successor_costs, size, listed, maximise, sums, repeated, varies)


def _matrix(
    listed: tuple[Indices, Indices, Vector],
    added: tuple[Indices, Indices, Vector],
    shape: tuple[int, int],
) -> sparse.csr_array:
    """Repeated entries add up. Narrow indices halve what each sweep has to read."""
    index = np.int32 if max(*shape, listed[0].size + added[0].size) < 2**31 else np.int64
    row, target, chance = (
        np.concatenate(parts, dtype=kind, casting="same_kind")
        for *parts, kind in zip(listed, added, (index, index, float), strict=True)
    )
    return sparse.csr_array((chance, (row, target)), shape=shape)


def as_array(nested: Any, place: str, ranks: tuple[int, ...]) -> Vector:
    """Null becomes NaN."""
    try:
        array = np.array(nested, dtype=float)
    except ValueError:
        raise RaggedError(nested, place) from None
    if array.ndim not in ranks or not array.size:
        raise ProblemError(f"{place} must be a full array of {' or '.join(map(str, ranks))} levels")
    return array


def _transitions(given: FiniteKernel, place: str) -> Vector:
    array = as_array(given.transitions, f"{place}.transitions", (3,))
    ordered = array if given.layout == "state-action-next" else array.swapaxes(0, 1)
    if ordered.shape[0] != ordered.shape[2]:
        raise ProblemError(
            f"{place}.transitions has shape {array.shape}, so under `layout` '{given.layout}' "
            f"{ordered.shape[0]} states lead to {ordered.shape[2]}; check `layout` and the rows"
        )
    return ordered


def _from_arrays(given: FiniteKernel, names: Names, place: str) -> Entries:
    chances = _transitions(given, place)
    shape = len(names.states), len(names.actions), len(names.states)
    if chances.shape != shape:
        raise ProblemError(f"{place}.transitions must have the model's states and actions, {shape}")
    field = "rewards" if given.costs is None else "costs"
    # With no costs, a row of zeros marks an unavailable action.
    nested = getattr(given, field)
    if nested is None:
        nested = np.where(chances.any(axis=2), 0.0, np.nan).tolist()
    if any(isinstance(entry, list) for line in nested for entry in line):
        nested = [[[None] * shape[0] if e is None else e for e in line] for line in nested]
    costs = as_array(nested, f"{place}.{field}", (2, 3))
    if costs.ndim == 3 and given.layout == "action-state-next":
        costs = costs.swapaxes(0, 1)
    if costs.shape != shape[: costs.ndim]:
        raise ProblemError(
            f"{place}.{field} must be [state][action], which is {shape[0]} × {shape[1]}, or have "
            "the shape of `transitions`"
        )
    chances, costs = chances.reshape(-1, shape[0]), costs.reshape(shape[0] * shape[1], -1)
    listed = ~np.isnan(costs)
    available = np.asarray(listed.any(axis=1))
    missing = (~listed & (chances != 0)).any(axis=1) & available
    if (missing := missing & ~np.repeat(names.terminal, shape[1])).any():
        raise ProblemError(
            f"{place}.{field}: {names.pair(int(missing.argmax()))} has a null for a next state "
            "that it can reach; give a number, or make the whole pair null"
        )
    row, target = np.nonzero(listed if costs.shape == chances.shape else listed & (chances != 0))
    cost = np.broadcast_to(costs, chances.shape)[row, target]
    return Entries(row, target, chances[row, target], cost, available)


def listed_in(table: Samples, names: Names, place: str, chance: Vector) -> Entries:
    columns = table.columns
    state, target = (
        positions(columns[c], names.states, place, "state") for c in ("state", "next_state")
    )
    row = np.multiply(state, len(names.actions), out=state)
    row += positions(columns["action"], names.actions, place, "action")
    available = np.zeros(len(names.states) * len(names.actions), bool)
    available[row] = True
    field = "reward" if "reward" in columns else "cost"
    cost = columns[field] if names.payoff is None else np.zeros(row.size)
    return Entries(row, target, chance, cost, available)


def _row_sums(row: Indices, chance: Vector, active: Mask, names: Names, place: str) -> Vector:
    if (chance < 0).any():
        raise ProblemError(
            f"{place}: {names.pair(row[chance.argmin()])} has the probability {chance.min():.10g}; "
            "make it 0 or more"
        )
    sums = np.where(active, np.bincount(row, chance, active.size), 1.0)
    worst = int(np.abs(sums - 1).argmax())
    if not abs(sums[worst] - 1) <= well_up(RESCALE_WITHIN):
        raise ProblemError(
            f"{place}: the probabilities of {names.pair(worst)} sum to {sums[worst]:.10g}; make "
            "them sum to 1, or remove the pair"
        )
    return sums


def _successor_costs(
    row: Indices, target: Indices, chance: Vector, cost: Vector, shape: tuple[int, int]
) -> sparse.csr_array:
    """Zeros stay listed. A repeated successor costs its weighted mean."""
    weight = np.maximum(chance, 1e-150)
    total = sparse.csr_array((weight * cost, (row, target)), shape=shape)
    total.data /= sparse.csr_array((weight, (row, target)), shape=shape).data
    return total


def _seen(table: Samples, *columns: str) -> Sequence[Scalar]:
    met = np.zeros(len(columns) * table.rows, bool)
    for name in columns:
        if (whole := _whole_below(table.columns[name], met.size)) is None:
            break
        met[whole] = True
    else:
        if met[: (count := np.count_nonzero(met))].all():
            return range(count)
    found = np.unique(np.concatenate([np.unique(table.columns[name]) for name in columns]))
    return [_plain(value) for value in found.tolist()]


def _plain(value: Scalar) -> Scalar:
    return (
        int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 2**53 else value
    )
