"""Unknown parameters and noise, learned together from a log that never saturated.

Each equation x′ = known part + θ·φ + w is fitted on its own by ridge regression. Except with the
probability that it is handed, |(θ̂ − θ)·φ| ≤ radius·√(φᵀV⁻¹φ) for every φ, in closed loop too
(Abbasi-Yadkori, Pál and Szepesvári, 2011). θ is measured in units of its declared box, so that
the box's radius is √p.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable, Variable
from wmdp_engine.trusted.documents.recipe import Budget, Recipe, Resolution
from wmdp_engine.trusted.documents.samples import NEXT, Samples
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, Interval, enclose, linear_form
from wmdp_engine.trusted.expressions.enclosure import Env
from wmdp_engine.trusted.models.pairs import next_expressions
from wmdp_engine.trusted.noise.known import KnownLaw
from wmdp_engine.trusted.rounding import EPSILON, sum_error, well_up


@dataclass(frozen=True)
class Equation:
    """next = rest + Σ unknown·feature + gain·noise, give or take `error`."""

    state: str
    rest: Expression
    unknowns: tuple[Variable, ...]
    features: tuple[Expression, ...]
    noise: NoiseVariable | None
    gain: float
    error: float

    @classmethod
    def of(cls, model: Dynamics, state: str, expression: Expression) -> Self:
        unknowns = tuple(v for v in model.unknowns if v.name in expression.names)
        noises = [v for v in model.noise if v.name in expression.names]
        form = linear_form(expression, [variable.name for variable in (*unknowns, *noises)])
        if form is None or len(noises) > 1 or any(form[1][v.name].names for v in noises):
            raise ProblemError(
                f"{expression.place}: to be learned from a log, it must be linear in the unknowns "
                "and add at most one noise variable, as in a * x + b * u + w"
            )
        rest, factors = form
        gain = enclose(factors[noises[0].name], {}) if noises else Interval.point(1.0)
        if not (gain.lo > 0 or gain.hi < 0):
            raise ProblemError(f"{expression.place}: the noise is multiplied by 0; remove it")
        features = tuple(factors[variable.name] for variable in unknowns)
        noise, error = noises[0] if noises else None, model.model_errors[state]
        return cls(state, rest, unknowns, features, noise, float(gain.hi), error)

    @property
    def reads(self) -> frozenset[str]:
        return self.rest.names.union(*(feature.names for feature in self.features))

    @property
    def statement(self) -> str:
        return f"the parameters of {self.state}"

    @property
    def noise_scale(self) -> float:
        """The sub-Gaussian scale of gain·noise. Half its range is one, by Hoeffding's lemma."""
        if self.noise is None:
            return 0.0
        low, high = self.noise.span
        declared = self.noise.tail and self.noise.tail.subgaussian
        return min((high - low) / 2, declared or math.inf) * abs(self.gain)

    def noise_bias(self, resolution: Resolution) -> float:
        """How far from 0 the mean of gain·noise can be. Sampled noise is declared to be centred."""
        if self.noise is None:
            return 0.0
        bias = 0.0 if self.noise.span[0] < 0 < self.noise.span[1] else math.inf
        if self.noise.distribution:
            bias = KnownLaw.of(self.noise).largest_mean(resolution) * abs(self.gain)
        if not math.isfinite(self.noise_scale + bias):
            raise ProblemError(
                f"noise '{self.noise.name}' must have mean 0 for the unknowns to be fitted: give "
                'a `min` below 0 and a `max` above it, or `tail`: {"subgaussian": s}'
            )
        return bias


def logged_equations(model: Dynamics) -> list[Equation]:
    """The equations from which a log learns something."""
    learned = {variable.name for variable in (*model.unknowns, *model.sampled_noise)}
    equations = [
        Equation.of(model, state, expression)
        for state, expression in next_expressions(model).items()
        if expression.names & learned
    ]
    noises = [equation.noise.name for equation in equations if equation.noise]
    if twice := [name for name in noises if noises.count(name) > 1]:
        raise ProblemError(
            f"noise '{twice[0]}' enters two equations; to learn from a log, give each its own"
        )
    return equations


@dataclass(frozen=True)
class Fit:
    equation: Equation
    estimate: dict[str, float]
    whitening: Vector
    """|(θ̂ − θ)·φ| ≤ ‖whitening·φ‖."""
    residuals: Interval
    """Each row's gain·noise lies in here."""

    def spread(self, env: Env) -> Vector:
        """Over each box, how far the equation at the true θ may be from the fitted one."""
        return _spread(self.whitening, [enclose(each, env) for each in self.equation.features])

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        reach = well_up(np.linalg.norm(self.whitening, axis=0))
        return {
            name: (math.nextafter(value - each, -math.inf), math.nextafter(value + each, math.inf))
            for (name, value), each in zip(self.estimate.items(), reach, strict=True)
        }

    @property
    def noise_values(self) -> Interval:
        """The gain is a rounded constant, so the quotients get a few units in the last place."""
        low, high = (end / self.equation.gain for end in self.residuals)
        low, high = np.minimum(low, high), np.maximum(low, high)
        return Interval(low - 4 * EPSILON * np.abs(low), high + 4 * EPSILON * np.abs(high))


def fit_log(model: Dynamics, samples: Samples, recipe: Recipe, budget: Budget) -> dict[str, Fit]:
    return {
        each.state: fit_equation(each, samples, recipe, budget) for each in logged_equations(model)
    }


def fit_equation(equation: Equation, samples: Samples, recipe: Recipe, budget: Budget) -> Fit:
    env = {name: Interval.point(column) for name, column in samples.columns.items()}
    rest, *features = (
        Interval(*(np.broadcast_to(end, samples.rows) for end in enclose(expression, env)))
        for expression in (equation.rest, *equation.features)
    )
    if not all(np.isfinite(each.hi - each.lo).all() for each in (rest, *features)):
        raise ProblemError(
            f"{equation.rest.place} is undefined on a row of the log; correct one or the other"
        )
    centre = np.array([sum(variable.span) / 2 for variable in equation.unknowns])
    half = np.array([well_up((v.span[1] - v.span[0]) / 2) for v in equation.unknowns])
    phi = np.array([each.hi for each in features]).reshape(len(features), samples.rows)
    observed = samples.columns[NEXT + equation.state]
    # What the floats lose in each row is one more error of the model.
    sizes = np.abs(centre) + half
    lost = float((rest.hi - rest.lo).max()) + sum(
        float((each.hi - each.lo).max()) * size for each, size in zip(features, sizes, strict=True)
    )
    scale = np.abs(observed) + np.abs(rest.hi) + sizes @ np.abs(phi)
    lost += 2 * sum_error(len(features)) * float(scale.max())
    theta, whitening = centre, np.zeros((0, 0))
    if features:
        target, risk = observed - rest.hi - centre @ phi, budget.spend(equation.statement)
        ridge = recipe.ridge[equation.state]
        error = equation.error + equation.noise_bias(recipe.resolution) + lost
        offset, whitening = _ridge(
            equation, phi * half[:, None], target, samples, ridge, risk, error
        )
        theta, whitening = centre + half * offset, whitening * half
        lost += 2 * sum_error(len(features)) * float((np.abs(theta) @ np.abs(phi)).max())
    middle = observed - rest.hi - theta @ phi
    reach = _spread(whitening, features) + equation.error + lost
    if not (np.isfinite(middle + reach).all() and np.isfinite(whitening).all()):
        raise ProblemError(f"the fit of '{equation.state}' overflows; rescale its variables")
    estimate = {v.name: float(value) for v, value in zip(equation.unknowns, theta, strict=True)}
    return Fit(equation, estimate, whitening, Interval(middle - reach, middle + reach))


def _ridge(
    equation: Equation,
    phi: Vector,
    target: Vector,
    samples: Samples,
    ridge: float,
    risk: float,
    error: float,
) -> tuple[Vector, Vector]:
    """θ̂ for features in units of the box, and the matrix whose norm bounds its error.

    The radius has the noise's part, the ridge's pull on a θ in the box, and `error` in every row.
    `doubt` bounds how far rounding moves an eigenvalue of V, by Weyl's inequality.
    """
    count, weighted = len(phi), phi * samples.counts
    gram = weighted @ phi.T + ridge * np.eye(count)
    lost = (samples.rows + 8 * count**2 + 8) * EPSILON
    eigenvalues, directions = np.linalg.eigh(gram)
    doubt = lost * float(np.trace(gram))
    if not eigenvalues[0] > 2 * doubt:
        raise ProblemError(
            f"the log cannot tell the unknowns of '{equation.state}' apart; log more varied "
            "states and actions, or declare narrower ranges for the unknowns"
        )
    theta = directions @ (directions.T @ (weighted @ target) / eigenvalues)
    whitening = directions.T / np.sqrt(eigenvalues - doubt)[:, None]
    log_volume = float(np.log((eigenvalues + doubt) / ridge).sum())
    radius = equation.noise_scale * math.sqrt(log_volume - 2 * math.log(risk))
    radius += math.sqrt(ridge * count) + error * math.sqrt(samples.total)
    # The computed θ̂ solves the normal equations only up to this residual.
    gradient = np.abs(weighted @ (target - theta @ phi) - ridge * theta)
    gradient += lost * (np.abs(weighted) @ (np.abs(target) + np.abs(theta) @ np.abs(phi)))
    radius += float(np.linalg.norm(gradient)) / math.sqrt(eigenvalues[0] - doubt)
    return theta, well_up(whitening * radius)


def _spread(whitening: Vector, features: list[Interval]) -> Vector:
    """The largest ‖whitening·φ‖ over each box of features."""
    squares = np.zeros(())
    for weights in whitening:
        middle, reach = np.zeros(()), np.zeros(())
        for weight, (low, high) in zip(weights, features, strict=True):
            middle = middle + weight * (low + high) / 2
            reach = reach + abs(weight) * (
                (high - low) / 2 + sum_error(28) * np.maximum(-low, high)
            )
        squares = squares + (np.abs(middle) + reach) ** 2
    return np.asarray(well_up(np.sqrt(np.where(np.isnan(squares), np.inf, squares))))
