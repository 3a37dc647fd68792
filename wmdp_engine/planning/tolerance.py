"""What a drift would cost: the bound again, with each noise allowed to drift a little.

The drifts are picked from the data, and each bound has its own policy, so it is an estimate.
"""

from collections.abc import Callable

import numpy as np

from wmdp_engine.explain.stated import Stated
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.certificate import Tolerance
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.noise.draws import order_statistics, ranks_at
from wmdp_engine.trusted.noise.whole import noise_groups

# Real series shift by about a quarter of their interquartile range.
SHARES_OF_SPREAD = (0.1, 0.25, 0.6)


def tolerance_curve(
    problem: Problem, samples: Samples, claims: Stated, resolve: Callable[[Problem], Stated]
) -> list[Tolerance]:
    """For each noise that may be declared to drift, with the others as they are."""
    model = problem.model
    if not isinstance(model, Dynamics) or model.unknowns:
        return []
    alone = [group[0] for group in noise_groups(model) if len(group) == 1]
    noises = [each for each in alone if each.name in samples.columns and not each.names]
    # Each point is a whole solve, so several noises get one each.
    curve, shares = [], SHARES_OF_SPREAD[1:2] if len(noises) > 1 else SHARES_OF_SPREAD
    for noise in noises:
        spread = _spread(noise, samples.columns[noise.name], samples.counts)
        for drift in _drifts(noise, spread, shares):
            try:
                found = claims if drift == noise.drift else resolve(_with(problem, noise, drift))
            except ProblemError:  # with so wide a band, a run may never end
                break
            curve.append(Tolerance(noise=noise.name, drift=drift, loss_bound=found.loss))
    return curve


def _spread(noise: NoiseVariable, values: Vector, counts: Indices) -> float:
    ranks = ranks_at(np.array([0.25, 0.75]), int(counts.sum()))
    middle = float(np.ptp(order_statistics(values, counts, ranks)))
    return middle or (0.5 if noise.whole else float(np.ptp(values)) / 4)


def _drifts(noise: NoiseVariable, spread: float, shares: tuple[float, ...]) -> list[float]:
    """Around the declared drift, if there is one, or else round numbers."""
    if noise.drift:
        return [noise.drift * each for each in ((0.5, 1, 2) if len(shares) > 1 else (2,))]
    return sorted({float(f"{share * spread:.1g}") for share in shares} - {0.0})


def _with(problem: Problem, noise: NoiseVariable, drift: float) -> Problem:
    model = problem.model
    assert isinstance(model, Dynamics)
    drifting = noise.model_copy(update={"drift": drift})
    changed = model.model_copy(
        update={"noise": [drifting if n is noise else n for n in model.noise]}
    )
    return problem.model_copy(update={"model": changed})
