"""Saying when more of the same data cannot help, because of censoring or a declared drift."""

from collections.abc import Callable

import numpy as np

from wmdp_engine.planning.resampling import MOST_SAMPLES
from wmdp_engine.trusted.documents.certificate import SampleSize
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.errors import ProblemError

# A floor below this share of the target is not worth a word.
NOTABLE = 0.25


def explain_floor(
    advice: SampleSize, model: Dynamics, samples: Samples, bound: Callable[[Samples], float]
) -> None:
    """`bound` certifies other data, on the scale of the advice."""
    censored = [each for each in model.noise if each.censored and _hidden(each, samples)]
    drifting = [each for each in model.noise if each.drift]
    if not (censored or drifting) or advice.floor <= NOTABLE * advice.target_loss:
        return
    uncensored = _floor_uncensored(censored, samples, bound) if censored else advice.floor
    causes = []
    if uncensored < 0.8 * advice.floor:
        causes += [_of_censoring(each, samples) for each in censored]
    if uncensored > 0.2 * advice.floor:
        causes += [
            f"'{each.name}' may drift by {each.drift:g}, which only a better forecast, or a state "
            "that explains the drift, can lessen"
            for each in drifting
        ]
    if not causes:
        return
    told = f"more of the same data cannot take the bound below about {advice.floor:.3g}"
    told += f": {'; and '.join(causes)}"
    if advice.target_loss <= advice.floor and advice.recommended is None:
        advice.reason = told
    else:
        advice.detail = f"{advice.detail or ''} But {told}.".strip()


def _hidden(noise: NoiseVariable, samples: Samples) -> int:
    return int(samples.counts[samples.columns[noise.censored or ""] != 0].sum())


def _floor_uncensored(
    censored: list[NoiseVariable], samples: Samples, bound: Callable[[Samples], float]
) -> float:
    """What would be left if every record were the true value."""
    columns = samples.columns | {each.censored or "": np.zeros(samples.rows) for each in censored}
    try:
        return bound(Samples(columns, samples.counts * max(MOST_SAMPLES // samples.total, 1)))
    except ProblemError:
        return 0.0


def _of_censoring(noise: NoiseVariable, samples: Samples) -> str:
    records = samples.columns[noise.name][samples.columns[noise.censored or ""] != 0]
    share = _hidden(noise, samples) / samples.total
    narrower = f", or lower its `max` from {noise.max:g}" if noise.max is not None else ""
    return (
        f"'{noise.name}' is censored in {round(100 * share, 1):g}% of the rows, typically at "
        f"{np.median(records):.3g}, and nothing shows what lies beyond; raise the cap that "
        f"censors it (stock more) on the days that you record{narrower}"
    )
