"""Testing samples of the noise against what was declared of them."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from scipy.special import betainc

from wmdp_engine.choosing.diagnostics import drift, serial_dependence
from wmdp_engine.choosing.residuals import too_far_out, too_spread
from wmdp_engine.explain.statements import declared, tested
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable, Tail
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.models.dynamics.build import noise_draws
from wmdp_engine.trusted.models.dynamics.regression import Fit

Test = Callable[[NoiseVariable, float], str | None]


def noise_assumptions(
    problem: Problem, model: Dynamics, data: Selection, fits: Mapping[str, Fit], false_alarms: float
) -> Iterator[Assumption]:
    if not model.sampled_noise:
        return
    samples = Samples(data.columns, data.repeats)
    values = {name: (x.lo + x.hi) / 2 for name, x in noise_draws(model, samples, fits).items()}
    fitted = [fit.equation.noise for fit in fits.values()]
    # What a model error leaves in a residual may follow any pattern.
    blurred = [fit.equation.noise for fit in fits.values() if fit.equation.error]
    testable = [noise for noise in model.sampled_noise if noise not in blurred]
    tailed = [noise for noise in testable if noise.tail and noise not in fitted]
    separate = [noise for noise in testable if not noise.given] if model.independent_noise else []
    level = false_alarms / (2 + bool(tailed) + (len(separate) > 1))

    def first_finding(among: list[NoiseVariable], test: Test) -> str | None:
        findings = ((noise.name, test(noise, level / len(among))) for noise in among)
        return next((f"in '{name}', {finding}" for name, finding in findings if finding), None)

    def groups(noise: NoiseVariable) -> Vector | None:
        held = [data.columns[name] for name in noise.givens]
        return np.unique(held, axis=1, return_inverse=True)[1].ravel() if held else None

    fresh, steady = "Each step draws the noise afresh", "The law of the noise does not change"
    if testable and data.repeats is None:
        yield tested(
            "independent_samples",
            fresh,
            first_finding(
                testable,
                lambda n, p: serial_dependence(values[n.name], groups(n), data.episodes, p),
            ),
            "Add what carries over, such as the weekday or the last value, as a state variable, "
            "and declare the noise `given` it.",
        )
        yield tested(
            "stationary_noise",
            steady,
            first_finding(testable, lambda n, p: drift(values[n.name], groups(n), p)),
            "Keep the period that is like the future, with `where` on a date, or put the trend "
            "in the equations.",
        )
    else:
        why = "`model_error` hides it" if data.repeats is None else "counted rows have no order"
        yield declared("independent_samples", f"{fresh}. This was not tested, as {why}.")
        yield declared("stationary_noise", f"{steady}. This was not tested, as {why}.")
    if tailed:
        finding = first_finding(
            tailed, lambda n, p: _beyond_tail(values[n.name], samples.counts, n.tail, p)
        )
        yield tested(
            "noise_tail", "The declared `tail` holds", finding, "Declare a heavier `tail`."
        )
    if model.independent_noise and len(model.noise) > 1:
        yield tested(
            "independent_noise",
            "The noise variables are independent of each other",
            _going_together(
                {noise.name: values[noise.name] for noise in separate}, samples.counts, level
            ),
            "Remove `independent_noise`.",
        )
    if not all(noise.given for noise in model.sampled_noise):
        looks = "one certificate" if problem.looks == 1 else f"{problem.looks} certificates"
        yield declared(
            "fixed_sample_size",
            "The number of samples, and which rows were kept, did not depend on the noise: no "
            "alarm, control chart or failure ended the run, and its length was not chosen by "
            f"looking at more than {looks}.",
        )


def _beyond_tail(values: Vector, counts: Indices, tail: Tail | None, level: float) -> str | None:
    assert tail is not None
    n, scale = float(counts.sum()), tail.subgaussian
    if not scale:
        return too_far_out(float(np.abs(values).max()), n, tail, level)
    mean = float(values @ counts) / n
    if abs(mean) > scale * math.sqrt(2 * math.log(6 / level) / n):
        return f"the mean is {mean:.4g}, while `subgaussian` declares a mean of 0"
    spread = too_spread(float(values**2 @ counts), n, scale, level / 3)
    return spread or too_far_out(float(np.abs(values).max()), n, tail, level / 3)


def _going_together(columns: dict[str, Vector], counts: Indices, level: float) -> str | None:
    """Among the rows that are high in one variable, how many are high in another."""
    high = {name: values > np.median(values) for name, values in columns.items()}
    couples = list(itertools.combinations(high, 2))
    for first, second in couples:
        n, marked = float(counts.sum()), float(counts[high[second]].sum())
        drawn, both = (
            float(counts[high[first]].sum()),
            float(counts[high[first] & high[second]].sum()),
        )
        for hits, share in ((both, marked / n), (drawn - both, 1 - marked / n)):
            # A binomial tail, one count short, is above that of draws without replacement.
            if hits - 1 > drawn * share + 1 and betainc(
                hits - 1, drawn - hits + 2, share
            ) < level / (2 * len(couples)):
                return f"'{first}' and '{second}' rise and fall together, or against each other"
    return None
