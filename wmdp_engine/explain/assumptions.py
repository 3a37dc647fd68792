"""What a certificate rests on, each as proved, declared or doubted."""

from collections.abc import Iterator

from wmdp_engine.choosing.residuals import Residuals
from wmdp_engine.explain import fit_tests
from wmdp_engine.explain.log_tests import log_assumptions
from wmdp_engine.explain.mending import Mending
from wmdp_engine.explain.noise_tests import noise_assumptions
from wmdp_engine.explain.record_tests import distinct_rows, in_order, no_selection
from wmdp_engine.explain.statements import FALSE_ALARMS, declared, proved
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.criteria import Total
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.models import Dynamics, Finite
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import NEXT, Samples
from wmdp_engine.trusted.models.abstraction import Abstraction, Regularity
from wmdp_engine.trusted.models.build import fits_in
from wmdp_engine.trusted.models.finite.build import IntervalAbstraction
from wmdp_engine.trusted.models.plants.build import Plant

MARKOV = declared("markov_state", "The state holds all of the past that bears on the future.")
BLIND_CONTROLLER = declared(
    "blind_controller", "The logging controller did not see the coming noise when it acted."
)
ENDS = proved(
    "termination",
    "From each start state this policy ends with probability 1. It is compared with the policies "
    "that do, so one that can go on for ever does not count as better.",
)


def assumptions_of(
    problem: Problem,
    recipe: Recipe,
    built: Abstraction | Plant,
    data: Selection | None,
    stated: Problem | None = None,
) -> list[Assumption]:
    """Doubts come first. Data that disprove the model raise a ProblemError.

    A patch is for the problem as it was `stated`.
    """
    model, mending = problem.model, Mending(stated or problem)
    if isinstance(model, Finite):
        found = [*_finite(model, built)]
    elif isinstance(model, Dynamics):
        found = [MARKOV, *_dynamics(problem, model, recipe, built, data, mending)]
    else:
        assert data is not None and isinstance(built, Abstraction)
        found = [MARKOV, BLIND_CONTROLLER, *log_assumptions(problem, model, built, data, mending)]
    if isinstance(problem.criterion.meaning, Total):
        found.append(ENDS)
    if problem.policy and problem.policy.rule and built.grid.continuous and built.actions.axes:
        found.append(declared("listed_rule", "The rule gives a listed action at every state."))
    return sorted(found, key=lambda each: each.status != "doubted")


def _finite(model: Finite, built: Abstraction | Plant) -> Iterator[Assumption]:
    if isinstance(built, IntervalAbstraction):
        yield declared(
            "within_intervals", "Each true probability lies between its `lower` and `upper`."
        )
    elif model.reference:
        yield declared("reference_is_true", "The `reference` model is the true system.")
    elif model.uncertainty:
        yield declared(
            "within_uncertainty", "The true system lies within the declared `uncertainty`."
        )
    else:
        yield declared("exact_model", "The model is the true system.")


def _dynamics(
    problem: Problem,
    model: Dynamics,
    recipe: Recipe,
    built: Abstraction | Plant,
    data: Selection | None,
    mending: Mending,
) -> Iterator[Assumption]:
    fits = fits_in(built)
    within = " within `model_error`" if any(model.model_errors.values()) else ""
    yield declared("equations", f"The equations hold{within}, and the noise stays in its range.")
    if isinstance(built.regularity, Regularity):
        yield proved(
            "lipschitz_constants", "The constants of the formulas follow from the equations."
        )
    residuals = {}
    if data is not None:
        # The order of the rows comes first, as every other test reads it.
        yield from in_order(data, mending)
        samples = Samples(data.columns, data.repeats)
        for fit in fits.values():
            fit_tests.require_explained(model, fit, data.place)
            if fit.equation.noise:
                residuals[fit.equation.noise.name] = Residuals(fit, samples, recipe)
    # Half of the false alarms go to the residuals' tests, of which each has four at most.
    level = FALSE_ALARMS / 8 / max(len(residuals), 1)
    for noise in model.noise:
        yield from fit_tests.known_law(noise, residuals.get(noise.name), level, mending)
        if noise.name in residuals:
            yield from fit_tests.fitted_noise(noise, residuals[noise.name], level, mending)
    if data is None:
        return
    outcomes = {noise.name for noise in model.noise} | {NEXT + state for state in fits}
    yield no_selection(data, outcomes | {n.censored for n in model.noise if n.censored})
    left = FALSE_ALARMS / (2 if residuals else 1)
    if model.noise:
        yield from distinct_rows(model, data, outcomes, 0.05 * left)
    of_noise = [*noise_assumptions(problem, model, recipe, data, residuals, 0.95 * left, mending)]
    yield from of_noise
    if fits:
        yield BLIND_CONTROLLER
    for fit in fits.values():
        yield from fit_tests.parameter_ranges(fit, mending)
    echoing = any(a.name == "independent_samples" and a.status == "doubted" for a in of_noise)
    for each in residuals.values():
        yield from fit_tests.steady_parameters(each, data, level, mending, echoing)
