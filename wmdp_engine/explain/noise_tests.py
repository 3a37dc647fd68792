"""What is assumed of sampled noise, and the tests of it."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import betainc

from wmdp_engine.choosing.residuals import Residuals, too_far_out, too_spread
from wmdp_engine.explain.examining import Examined, Kind, examine
from wmdp_engine.explain.findings import Findings
from wmdp_engine.explain.mending import Mending
from wmdp_engine.explain.record_tests import uncapped
from wmdp_engine.explain.remedies import Remedies
from wmdp_engine.explain.statements import declared, tested
from wmdp_engine.formats.selection import Selection
from wmdp_engine.patches import Patch
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable, Tail
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.models.dynamics.build import noise_draws
from wmdp_engine.trusted.noise.whole import has_fixed_sample, noise_groups

CLAIMS: dict[Kind, tuple[str, str]] = {
    "order": ("independent_samples", "Each step draws {} afresh"),
    "time": ("stationary_noise", "The law of {} does not change"),
    "state": ("independent_of_state", "The law of {} depends on no state but those it is `given`"),
}


def noise_assumptions(
    problem: Problem,
    model: Dynamics,
    recipe: Recipe,
    data: Selection,
    residuals: Mapping[str, Residuals],
    false_alarms: float,
    mending: Mending,
) -> Iterator[Assumption]:
    if not model.sampled_noise:
        return
    samples = Samples(data.columns, data.repeats)
    fits = {each.fit.equation.state: each.fit for each in residuals.values()}
    values = {name: (x.lo + x.hi) / 2 for name, x in noise_draws(model, samples, fits).items()}
    # What a model error leaves in a residual may follow any pattern.
    blurred = [fit.equation.noise for fit in fits.values() if fit.equation.error]
    testable = [noise for noise in model.sampled_noise if noise not in blurred]
    recorded = [noise for noise in testable if noise.name not in residuals]
    tailed = [noise for noise in recorded if noise.tail and not noise.censored]
    # Variables that drift, or that are capped, together may still be drawn independently.
    plain = [noise for noise in testable if not noise._given("given", "drift", "censored")]
    separate = {noise.name: values[noise.name] for noise in plain if model.independent_noise}
    level = false_alarms / (3.2 + bool(tailed) + (len(separate) > 1))

    for noise in recorded:
        yield from uncapped(model, noise, data, 0.2 * level / len(recorded), mending)
    examined = [
        examine(model, noise, data, residuals.get(noise.name), 3 * level / len(testable))
        for noise in (testable if data.repeats is None else ())
    ]
    yield from _in_time(model, data, examined, mending)
    yield from (_censoring(noise) for noise in model.sampled_noise if noise.censored)
    if tailed:
        findings = (
            f"in '{n.name}', {found}"
            for n in tailed
            if (found := _beyond_tail(values[n.name], samples.counts, n.tail, level / len(tailed)))
        )
        claim = "The declared `tail` holds"
        yield tested("noise_tail", claim, next(findings, None), "Declare a heavier `tail`.")
    if model.independent_noise and len(model.noise) > 1:
        yield tested(
            "independent_noise",
            "The noise variables are independent of each other",
            _going_together(separate, samples.counts, level),
            *_learned_together(model, mending),
        )
    yield from _fixed_sample(problem, model, recipe)


def _in_time(
    model: Dynamics, data: Selection, examined: list[Examined], mending: Mending
) -> Iterator[Assumption]:
    remedies = Remedies(model, data, examined, mending)
    why = "`model_error` hides it" if data.repeats is None else "counted rows have no order"

    def judged(name: str, claim: str, among: list[Examined], kind: Kind | None) -> Assumption:
        if not among:
            return declared(name, f"{claim}. This was not tested, as {why}.")
        for each in among:
            if found := each.found.get(kind) if kind else next(iter(each.found.values()), None):
                finding = Findings(model, each, data).of(found)
                return tested(name, claim, finding, remedies.of(each, found), remedies.patch)
        if kind and (aside := next((e.asides[kind] for e in among if kind in e.asides), None)):
            return declared(name, f"{claim}. {aside}")
        return tested(name, claim, None, "")

    steady = [noise for noise in model.sampled_noise if noise.drift is None]
    subject = "the noise"
    if len(steady) < len(model.sampled_noise):
        subject = " and ".join(f"'{noise.name}'" for noise in steady)
    for kind, (name, claim) in CLAIMS.items() if steady else ():
        among = [e for e in examined if e.noise.drift is None and (e.states or kind != "state")]
        if among or kind != "state":
            yield judged(name, claim.format(subject), among, kind)
    for noise in model.sampled_noise:
        if noise.drift is not None:
            own = [each for each in examined if each.noise == noise]
            yield judged(f"drift[{noise.name}]", _drift_claim(model, noise), own, None)


def _drift_claim(model: Dynamics, noise: NoiseVariable) -> str:
    subject = f"'{noise.name}'" + (" + Uniform(0, 1)" if noise.whole else "")
    each = f" for the same {' and '.join(map(repr, noise.givens))}" if noise.given else ""
    others = ", and the noise variables stay independent given the past" * (len(model.noise) > 1)
    return (
        f"The law of '{noise.name}' may depend on time, on earlier noise and on states that no "
        f"action moves, but no action affects it{others}. At every future step, whatever has "
        f"happened, each quantile of {subject} is within {noise.drift:g} of that of the data's "
        f"average law{each}"
    )


def _censoring(noise: NoiseVariable) -> Assumption:
    return declared(
        f"censoring[{noise.name}]",
        f"Where '{noise.censored}' is 1, the true '{noise.name}' is at least the recorded value, "
        "and within its range. Everywhere else it is the recorded value.",
    )


def _learned_together(model: Dynamics, mending: Mending) -> tuple[str, Patch | None]:
    for field in "distribution", "drift":
        if names := [noise.name for noise in model.noise if noise._given(field)]:
            remedy = "Write what they share into the equations, as a variable of its own."
            return f"{remedy} The `{field}` of '{names[0]}' needs `independent_noise`.", None
    return "Remove `independent_noise`.", mending.patch(independent_noise=None)


def _fixed_sample(problem: Problem, model: Dynamics, recipe: Recipe) -> Iterator[Assumption]:
    sampled = (group for group in noise_groups(model) if not group[0].distribution)
    if not (fixed := [n for group in sampled if has_fixed_sample(group, recipe) for n in group]):
        return
    looks = "one certificate" if problem.looks == 1 else f"{problem.looks} certificates"
    detail = (
        "The number of samples, and which rows were kept, did not depend on the noise: no alarm, "
        "control chart or failure ended the run, and its length was not chosen by looking at more "
        f"than {looks}."
    )
    if calendar := [name for name in recipe.calendar if any(name in n.givens for n in fixed)]:
        detail += f" The sequence of {' and '.join(map(repr, calendar))} was fixed in advance."
    yield declared("fixed_sample_size", detail)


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
