"""What a certificate rests on, each as proved, declared or doubted."""

from collections.abc import Callable, Iterator

import numpy as np

from wmdp_engine.choosing.diagnostics import lipschitz_violation
from wmdp_engine.choosing.residuals import Residuals
from wmdp_engine.explain.noise_tests import noise_assumptions
from wmdp_engine.explain.statements import FALSE_ALARMS, declared, proved, tested
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.criteria import Total
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import NEXT, Samples
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.abstraction import Abstraction, Regularity
from wmdp_engine.trusted.models.build import fits_in
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.logs.build import logged_cost
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.noise.blocks import given_grid
from wmdp_engine.trusted.noise.known import KnownLaw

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
    model = problem.model
    if isinstance(model, Finite):
        found = [*_finite(model)]
    elif isinstance(model, Dynamics):
        found = [MARKOV, *_dynamics(problem, model, recipe, built, data)]
    else:
        assert data is not None and isinstance(built, Abstraction)
        found = [MARKOV, BLIND_CONTROLLER, *_log(problem, model, built, data)]
    if isinstance(problem.criterion.meaning, Total):
        found.append(ENDS)
    if problem.policy and problem.policy.rule and built.grid.continuous and built.actions.axes:
        found.append(declared("listed_rule", "The rule gives a listed action at every state."))
    return sorted(found, key=lambda each: each.status != "doubted")


def _finite(model: Finite) -> Iterator[Assumption]:
    if model.reference:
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
        samples = Samples(data.columns, data.repeats)
        for fit in fits.values():
            _require_explained(model, fit, data.place)
            if fit.equation.noise:
                residuals[fit.equation.noise.name] = Residuals(fit, samples, recipe)
    # Half of the false alarms go to the residuals' tests, of which each has three at most.
    level = FALSE_ALARMS / 6 / max(len(residuals), 1)
    for noise in model.noise:
        yield from _known_law(noise, residuals.get(noise.name), level)
        if noise.name in residuals:
            yield from _fitted_noise(noise, residuals[noise.name], level)
    if data is None:
        return
    outcomes = {noise.name for noise in model.noise} | {NEXT + state for state in fits}
    yield from _selection(data, outcomes)
    yield from noise_assumptions(problem, model, data, fits, FALSE_ALARMS / (2 if residuals else 1))
    if fits:
        yield BLIND_CONTROLLER
    for fit in fits.values():
        yield from _parameters(fit)


def _known_law(
    noise: NoiseVariable, residuals: Residuals | None, level: float
) -> Iterator[Assumption]:
    if noise.distribution is None:
        return
    near, law = f"within {noise.radius:g} of " if noise.radius else "", noise.distribution.name
    name = f"known_law[{noise.name}]"
    claim = f"Each step draws '{noise.name}' afresh, from a law that is {near}the declared '{law}'"
    if residuals:
        remedy = "Remove the `distribution`, and the noise is learned from the log."
        yield tested(name, claim, residuals.off_law(level), remedy)
    else:
        yield declared(name, f"{claim}.")
    if not (known := KnownLaw.of(noise)).accuracy.tested:
        yield declared(
            f"law_accuracy[{noise.name}]",
            f"scipy computes the distribution function of '{law}' to within {known.error:.2g}. At "
            "these parameters that has not been compared with exact values.",
        )


def _fitted_noise(noise: NoiseVariable, residuals: Residuals, level: float) -> Iterator[Assumption]:
    equation = residuals.fit.equation
    if noise.tail:
        yield tested(
            f"noise_tail[{noise.name}]",
            f"The declared `tail` of '{noise.name}' holds",
            residuals.beyond_tail(noise.tail, level),
            "Declare a heavier `tail`, or look for a term that the equation lacks.",
        )
    if equation.unknowns:
        each = f" at each value of '{noise.given}'" if noise.given else ""
        mean = "the mean of its `distribution`" if noise.distribution else f"mean 0{each}"
        scale = equation.noise_scale / abs(equation.gain)
        yield tested(
            f"zero_mean[{noise.name}]",
            f"'{noise.name}' has {mean}, and sub-Gaussian scale {scale:.3g}",
            residuals.off_centre(level),
            "Add an unknown offset to the equation, as in a * x + b * u + c + w.",
        )


def _require_explained(model: Dynamics, fit: Fit, place: Callable[[int], str]) -> None:
    noise, (low, high) = fit.equation.noise, fit.noise_values
    least, most = noise.span if noise else (0.0, 0.0)
    if (outside := (high < least) | (low > most)).any():
        row = int(outside.argmax())
        remedy = f"widen the range of '{noise.name}'" if noise else "add a noise variable"
        raise ProblemError(
            f"{place(row)}: the next '{fit.equation.state}' needs a noise of about "
            f"{(low[row] + high[row]) / 2:.6g}, which the model does not allow; {remedy}, or raise "
            "`model_error`"
        )


def _parameters(fit: Fit) -> Iterator[Assumption]:
    equation = fit.equation
    if not equation.unknowns:
        return
    outside = [
        f"the log puts '{unknown.name}' from {low:.4g} to {high:.4g}, outside its range"
        for unknown, (low, high) in zip(equation.unknowns, fit.intervals.values(), strict=True)
        if high < unknown.span[0] or low > unknown.span[1]
    ]
    yield tested(
        f"parameter_ranges[{equation.state}]",
        f"The unknowns of '{equation.state}' lie in their declared ranges",
        outside[0] if outside else None,
        "Widen the range, or look for a term that the equation lacks.",
    )


def _selection(data: Selection, outcomes: set[str]) -> Iterator[Assumption]:
    read = sorted(data.filter_reads & outcomes)
    yield tested(
        "no_selection_on_outcome",
        "Rows were not kept or dropped for their outcome",
        f"`where` reads '{read[0]}'" if read else None,
        "Filter only on what was known before each step, such as the date or the state.",
    )


def _log(
    problem: Problem, model: Transitions, built: Abstraction, data: Selection
) -> Iterator[Assumption]:
    column = logged_cost(model)
    outcomes = {NEXT + state.name for state in model.state}
    measured = {name: m.of for name, m in problem.measures.items() if not isinstance(m.of, str)}
    outcomes |= {each.column for each in (column, *measured.values()) if each}
    yield from _selection(data, outcomes)
    for name, each in measured.items():
        steep = f", and its mean has a Lipschitz constant of at most {each.lipschitz or 0:g}"
        yield declared(
            f"measure_range[{name}]",
            f"'{each.column}' stays from {each.min:g} to {each.max:g}"
            f"{steep if built.grid.continuous else ''}.",
        )
    yield declared("stationary_system", "The system that was logged is the one to be controlled.")
    if not model.lipschitz:
        return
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
    tests = {"kernel": (arrivals, widths, model.lipschitz.kernel)}
    if column:
        costs = samples.columns[column.column][:, None]
        tests["cost"] = costs, np.array([column.max - column.min]), model.lipschitz.cost
    for name, (values, ranges, constant) in tests.items():
        level = FALSE_ALARMS / len(tests)
        yield tested(
            f"lipschitz_{name}",
            f"The {name} has a Lipschitz constant of at most {constant:g} in the state",
            lipschitz_violation(places, classes, values, ranges, constant, samples.repeats, level),
            f"Raise `lipschitz.{name}`, or add the variable that the state lacks.",
        )
