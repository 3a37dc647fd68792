"""What the held-out rows say happened, whichever policy had been in charge."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.arrays import Columns, Indices
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import NEXT
from wmdp_engine.trusted.expressions import evaluate
from wmdp_engine.trusted.models.by_step import dynamics_at
from wmdp_engine.trusted.models.dynamics.influence import reached_through
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.pairs import next_expressions
from wmdp_engine.trusted.models.staged import model_varies


@dataclass(frozen=True)
class History:
    """Each column has an entry for every row."""

    rows: int
    episodes: Indices
    noise: Columns
    unexplained: Columns
    """By state: what a fitted equation that has no noise leaves over."""
    states: Columns
    """Those that the data hold, with NaN where a cell cannot be read."""
    moved: frozenset[str]
    """The states that an action can reach. The data hold them only as today's policy left them."""
    warnings: list[str]

    @classmethod
    def of(cls, problem: Problem, held: Selection, fits: Mapping[str, Fit]) -> Self:
        model, columns = dynamics_at(problem, 0), held.seen | held.columns
        rows, equations = len(next(iter(held.columns.values()))), next_expressions(model)
        noise, unexplained = {}, {}
        for name, fit in fits.items():
            variable = fit.equation.noise
            quiet = columns | fit.estimate | ({variable.name: 0.0} if variable else {})
            residuals = columns[NEXT + name] - evaluate(equations[name], quiet)
            if variable:
                noise[variable.name] = residuals / fit.equation.gain
            else:
                unexplained[name] = residuals
        drawn = [each for each in model.noise if each.distribution and each.name not in noise]
        noise = {
            v.name: columns[v.name] for v in model.sampled_noise if v.name not in noise
        } | noise
        rng = np.random.default_rng(0)
        for variable in drawn:
            assert variable.distribution is not None
            law = getattr(scipy.stats, variable.distribution.name)(
                **variable.distribution.parameters
            )
            noise[variable.name] = np.clip(law.rvs(rows, random_state=rng), *variable.span) + 0.0
        states = {each.name: columns[each.name] for each in model.state if each.name in columns}
        moved, episodes = _moved(problem), held.episodes
        warnings = [
            f"the data do not hold '{each.name}', so the backtest draws it from its law"
            for each in drawn
        ]
        warnings += _distortions(model, columns, moved)
        if problem.criterion.steps != 1:
            warnings += [
                f"the actions move '{name}', so the backtest reads its column only where a run "
                "starts, and then follows `next`; the later entries show what today's policy did"
                for name in sorted(moved & states.keys() - fits.keys())
            ]
        episodes = np.zeros(rows, np.int64) if episodes is None else episodes
        return cls(rows, episodes, noise, unexplained, states, moved, warnings)


def _moved(problem: Problem) -> frozenset[str]:
    steps = range((problem.criterion.steps or 1) if model_varies(problem) else 1)
    equations = (next_expressions(dynamics_at(problem, step)) for step in steps)
    actions = {action.name for action in dynamics_at(problem, 0).action if action.count > 1}
    return frozenset(reached_through(equations, actions) - actions)


def _distortions(model: Dynamics, columns: Columns, moved: frozenset[str]) -> Iterator[str]:
    for noise in model.noise:
        if noise.censored and (flags := columns[noise.censored]).any():
            yield (
                f"in {np.count_nonzero(flags):,} of the backtest's {flags.size:,} rows, "
                f"'{noise.name}' is only a lower end, and is replayed as if it were the whole. "
                "That hides what a higher value would have cost or earned, and so flatters the "
                "policy that provides for less, and the one that was in charge"
            )
        for name in sorted(moved.intersection(noise.givens)):
            yield (
                f"'{noise.name}' is `given` '{name}', which the actions move, but the backtest "
                "can only replay the values that were drawn under today's policy"
            )
