"""What is assumed of known laws, and of equations that are fitted from a log."""

from collections.abc import Callable, Iterator

from wmdp_engine.choosing.residuals import Residuals
from wmdp_engine.explain.mending import Mending
from wmdp_engine.explain.places import Places
from wmdp_engine.explain.remedies import changed_plant, lasting_from
from wmdp_engine.explain.statements import declared, tested
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.noise.known import KnownLaw


def known_law(
    noise: NoiseVariable, residuals: Residuals | None, level: float, mending: Mending
) -> Iterator[Assumption]:
    if noise.distribution is None:
        return
    near, law = f"within {noise.radius:g} of " if noise.radius else "", noise.distribution.name
    name = f"known_law[{noise.name}]"
    claim = f"Each step draws '{noise.name}' afresh, from a law that is {near}the declared '{law}'"
    if residuals:
        remedy = "Remove the `distribution`, and the noise is learned from the log."
        yield tested(name, claim, residuals.off_law(level), remedy, mending.learned_law(noise))
    else:
        yield declared(name, f"{claim}.")
    if not (known := KnownLaw.of(noise)).accuracy.tested:
        yield declared(
            f"law_accuracy[{noise.name}]",
            f"scipy computes the distribution function of '{law}' to within {known.error:.2g}. At "
            "these parameters that has not been compared with exact values.",
        )


def fitted_noise(
    noise: NoiseVariable, residuals: Residuals, level: float, mending: Mending
) -> Iterator[Assumption]:
    equation = residuals.fit.equation
    if noise.tail:
        yield tested(
            f"noise_tail[{noise.name}]",
            f"The declared `tail` of '{noise.name}' holds",
            residuals.beyond_tail(noise.tail, level),
            "Declare a heavier `tail`, or look for a term that the equation lacks.",
        )
    if equation.unknowns:
        each = f" at each value of {' and '.join(map(repr, noise.givens))}" if noise.given else ""
        mean = "the mean of its `distribution`" if noise.distribution else f"mean 0{each}"
        scale = equation.noise_scale / abs(equation.gain)
        yield tested(
            f"zero_mean[{noise.name}]",
            f"'{noise.name}' has {mean}, and sub-Gaussian scale {scale:.3g}",
            residuals.off_centre(level),
            f"Add an unknown offset{each} to the equation, as in a * x + b * u + c + w.",
            None if noise.given else mending.offset(equation),
        )


def require_explained(model: Dynamics, fit: Fit, place: Callable[[int], str]) -> None:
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


def parameter_ranges(fit: Fit, mending: Mending) -> Iterator[Assumption]:
    equation = fit.equation
    if not equation.unknowns:
        return
    outside = {
        unknown.name: (low, high)
        for unknown, (low, high) in zip(equation.unknowns, fit.intervals.values(), strict=True)
        if high < unknown.span[0] or low > unknown.span[1]
    }
    findings = (
        f"the log puts '{name}' from {low:.4g} to {high:.4g}, outside its range"
        for name, (low, high) in outside.items()
    )
    yield tested(
        f"parameter_ranges[{equation.state}]",
        f"The unknowns of '{equation.state}' lie in their declared ranges",
        next(findings, None),
        "Widen the range, or look for a term that the equation lacks.",
        mending.wider_unknowns(outside),
    )


def steady_parameters(
    residuals: Residuals, data: Selection, level: float, mending: Mending, unexplained: bool
) -> Iterator[Assumption]:
    """`unexplained` is whether the residuals follow each other, which looks like a change too."""
    equation = residuals.fit.equation
    if not equation.unknowns or equation.error or data.repeats is not None or unexplained:
        return
    name = f"stationary_system[{equation.state}]"
    claim = f"The unknowns of '{equation.state}' are the same throughout the log"
    if (change := residuals.changed(level)) is None:
        yield tested(name, claim, None, "")
        return
    finding = (
        f"{Places(data).during(change.period)}, '{equation.unknowns[change.index].name}' fits "
        f"about {abs(change.amount):.2g} {'higher' if change.amount > 0 else 'lower'} than on the "
        "other rows"
    )
    start = lasting_from(
        change.period, residuals.samples.rows, lambda rows: not residuals.changed(level, rows)
    )
    yield tested(name, claim, finding, *changed_plant(data, start, mending))
