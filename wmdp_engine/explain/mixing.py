"""Why a long-run average says little of a model that does not mix, and which criterion fits.

It reads the learned model under the certified policy, so it is advice and no claim.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from wmdp_engine.choosing.acting import actor
from wmdp_engine.choosing.simulation import landed, moves
from wmdp_engine.explain.solved import Solved
from wmdp_engine.search.nominal.invariant import closed_classes
from wmdp_engine.trusted.arrays import Indices, Mask
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.criteria import Average
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.models.abstraction import Abstraction, Frame
from wmdp_engine.trusted.models.build import fits_in
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.models.plants.build import Plant

# A log with fewer visits to a pair may only have missed the way out.
FEWEST_VISITS = 20
SLOW_FROM = 1e4
SIMULATED_STEPS, STILL_STEPS = 200, 50

FOR_A_TRAP = (
    "For the cost until then, make such states `terminal` and use the `total` criterion. For the "
    "chance of getting there, use `probability`; to weigh the near future, use `discounted`."
)
FOR_CLASSES = (
    "Use the `discounted` criterion, which bounds each state apart, or certify each group as a "
    "problem of its own. For the chance of ending in one of them, use `probability`."
)
FOR_SLOWNESS = (
    "Use the `discounted` criterion, or a `horizon` of the steps that matter. For the chance of a "
    "rare event, use `probability`."
)


class Unmixed(NamedTuple):
    cause: str
    remedy: str
    spread: float | None = None
    """Between the gains of groups of states, if they differ."""

    @property
    def warning(self) -> str:
        return f"{self.cause}. {self.remedy.removesuffix('.')}"


def why_unmixed(solved: Solved) -> Unmixed | None:
    claims, model = solved.claims, solved.claims.model
    if not isinstance(model.criterion, Average) or model.grid.size == 1:
        return None
    uninformative = claims.verdict(doubted=False) == "uninformative"
    if isinstance(model, Plant):
        return _in_runs(model, claims.found.policy) if uninformative else None
    assert isinstance(model, Abstraction) and isinstance(solved.witness, Witness)
    known, table = _well_known(model), model.certified(solved.witness.policy).table
    classes = closed_classes(model.nominal.transitions[np.flatnonzero(model.chosen(table))])
    classes[np.isin(classes, classes[~known])] = -1
    members = np.flatnonzero(classes >= 0)
    gains, spread = solved.estimate[members], None
    if members.size and np.ptp(gains) > 1e-7 * np.abs(gains).max():
        spread = float(np.ptp(gains))
    if (traps := _trapped(model, classes)).size:
        return _trap(_place(model, traps[0]), spread)
    if spread:
        cheap, dear = (_place(model, at) for at in members[np.argsort(gains)[[0, -1]]])
        cause = (
            f"in the learned model, runs under this policy never pass between {cheap} and "
            f"{dear}, whose long-run averages differ by {spread:.3g}"
        )
        return Unmixed(cause, FOR_CLASSES, spread)
    if uninformative and known.all() and solved.witness.formulas:
        return _slow(float(np.ptp(solved.witness.formulas.values)), float(np.ptp(model.cost_range)))
    return None


def _place(model: Frame, cell: int) -> str:
    return f"({model.grid.describe(int(cell))})"


def _well_known(model: Abstraction) -> Mask:
    if not isinstance(model, LogAbstraction):
        return np.ones(model.grid.size, bool)
    enough = (model.visits >= FEWEST_VISITS) | ~model.needed
    return np.asarray(enough.reshape(model.grid.size, -1).all(axis=1))


def _trapped(model: Abstraction, classes: Indices) -> Indices:
    """The ways into classes that no action leaves, and that have one state or one cost."""
    rows = np.flatnonzero(model.allowed_everywhere)
    cells = rows // model.actions.size
    sources, targets = (model.nominal.transitions[rows] > 0).nonzero()
    before, after = classes[cells[sources]], classes[targets]
    crossing = before != after
    costs, own = model.nominal.costs.ravel()[rows], classes[cells]
    # The last entry is for the states in no class.
    some_cost = np.zeros(classes.max() + 2)
    some_cost[own] = costs
    varied = np.intersect1d(own[costs != some_cost[own]], _repeated(classes))
    lively = np.concatenate([[-1], before[crossing], varied])
    return np.asarray(targets[crossing & ~np.isin(after, lively)])


def _repeated(labels: Indices) -> Indices:
    found, counts = np.unique(labels, return_counts=True)
    return np.asarray(found[counts > 1])


def _trap(place: str, spread: float | None = None) -> Unmixed:
    cause = (
        f"in the learned model, a run that reaches {place} is stuck for ever, and a long-run "
        "average ignores all that it paid before"
    )
    return Unmixed(cause, FOR_A_TRAP, spread)


def _slow(bias_spread: float, cost_spread: float) -> Unmixed | None:
    """A start changes the total by at most the costs' spread in each step until it is forgotten."""
    if not bias_spread > SLOW_FROM * cost_spread > 0:
        return None
    steps = 10 ** min(int(np.log10(bias_spread / cost_spread)), 9)
    cause = (
        f"the learned model takes over {steps:,} steps to forget where it started, so a long-run "
        "average says little of any real run"
    )
    return Unmixed(cause, FOR_SLOWNESS)


def _in_runs(plant: Plant, policy: Policy) -> Unmixed | None:
    """A plant has no matrix, so look for runs that come to rest while the noise moves others."""
    model, axes = plant.system.model, plant.grid.axes
    runs = moves(
        plant, model, plant.system.noise, fits_in(plant), actor(model, policy), SIMULATED_STEPS
    )
    last = deque(runs, STILL_STEPS)
    resting = np.all(
        [landed(a, move.ahead[a.name]) == move.visited[a.name] for move in last for a in axes],
        axis=0,
    )
    if resting.all() or not resting.any():
        return None
    cell = plant.grid.locate({a.name: last[-1].visited[a.name][resting][:1] for a in axes})
    return _trap(_place(plant, cell[0]))
