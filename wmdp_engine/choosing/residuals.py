"""Testing what a regression leaves over against what was declared of its noise.

Each test gives a finding, or None. Where the declarations hold it finds something with probability
at most its `level`, in closed loop too; `changed` does so in large samples.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wmdp_engine.choosing.changes import Change, find_changed_parameter, without_fit
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.parts import Tail, Variable
from wmdp_engine.trusted.documents.recipe import Budget, Recipe
from wmdp_engine.trusted.documents.samples import NEXT, Samples
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval, bind, enclose
from wmdp_engine.trusted.models.dynamics.regression import Equation, Fit, fit_equation
from wmdp_engine.trusted.noise.known import KnownLaw

MOST_CLASSES = 32
CUTS = 200


def too_spread(squares: float, n: float, scale: float, level: float) -> str | None:
    """Sub-Gaussian draws have P(Σw² ≥ t·n·s²) ≤ exp(−n·(t − 1 − ln t)/2), as normal ones do."""
    ratio = squares / (n * scale**2)
    if ratio > 1 and n * (ratio - 1 - math.log(ratio)) / 2 > -math.log(level):
        return f"the root mean square is {math.sqrt(squares / n):.3g}, above the scale {scale:.3g}"
    return None


def too_far_out(size: float, n: float, tail: Tail, level: float) -> str | None:
    """For the largest of n draws."""
    if tail.subgaussian:
        limit = tail.subgaussian * math.sqrt(2 * math.log(2 * n / level))
    else:
        limit = ((tail.bound or 0) * n / level) ** (1 / (tail.moment or 1))
    return f"a sample has the size {size:.4g}, which is too far out" if size > limit else None


@dataclass(frozen=True)
class Residuals:
    """Of an equation that has a noise variable."""

    fit: Fit
    samples: Samples
    recipe: Recipe

    @cached_property
    def values(self) -> Vector:
        """In the noise's unit, and by plain least squares: the ridge's pull follows the state."""
        middle = np.add(*self.fit.residuals) / 2
        left = without_fit(middle, self._features)
        # What is left of an exact fit is rounding, which may follow any pattern.
        rounding = 1e-11 * np.abs(self.samples.columns[NEXT + self.fit.equation.state]).max()
        return np.asarray(left * (np.abs(left).max() > rounding) / self.fit.equation.gain)

    def changed(self, level: float, rows: Indices | slice = slice(None)) -> Change | None:
        """Whether a stretch of these rows asks for another value of an unknown."""
        features = self._features[:, rows]
        left = without_fit(self.values[rows] * self.fit.equation.gain, features)
        return find_changed_parameter(left, features, level)

    @cached_property
    def _features(self) -> Vector:
        env = {name: Interval.point(column) for name, column in self.samples.columns.items()}
        features, rows = self.fit.equation.features, self.samples.rows
        columns = [np.broadcast_to(enclose(each, env).hi, rows) for each in features]
        return np.reshape(columns, (len(features), rows))

    def beyond_tail(self, tail: Tail, level: float) -> str | None:
        equation, n = self.fit.equation, self.samples.total
        gain, bias = (
            abs(equation.gain),
            equation.noise_bias(self.recipe.resolution) if equation.unknowns else 0.0,
        )
        if tail.subgaussian:
            # The fit leaves no more than the true parameters do, but for the ridge's pull.
            left = float(np.add(*self.fit.residuals) ** 2 @ self.samples.counts) / 4
            pull = self.recipe.ridge.get(equation.state, 0.0) * len(equation.unknowns)
            root = math.sqrt(max(left - pull, 0.0)) - (equation.error + bias) * math.sqrt(n)
            if found := too_spread((max(root, 0.0) / gain) ** 2, n, tail.subgaussian, level / 3):
                return found
        low, high = self._refitted(equation, level / 3).noise_values
        return too_far_out(float(np.maximum(low, -high).max()) - bias / gain, n, tail, level / 3)

    def off_centre(self, level: float) -> str | None:
        """Fit an offset too, one for each value that the noise is `given`: each should be 0."""
        equation, noise = self.fit.equation, self.fit.equation.noise
        assert noise is not None
        texts, where = ["1"], ""
        held = [self.samples.columns[name] for name in noise.givens]
        if held and len(seen := np.unique(held, axis=1).T.tolist()) <= MOST_CLASSES:
            texts = [
                " and ".join(f"`{n}` == {x!r}" for n, x in zip(noise.givens, row, strict=True))
                for row in seen
            ]
            where = f" at one value of {' and '.join(map(repr, noise.givens))}"
        # No user's name has a backtick.
        names = [f"`{index}" for index in range(len(texts))]
        scale = equation.noise_scale
        offsets = [Variable.model_construct(name=name, min=-scale, max=scale) for name in names]
        features = [bind(text, "", dict.fromkeys(noise.givens)) for text in texts]
        wider = replace(
            equation,
            unknowns=(*equation.unknowns, *offsets),
            features=(*equation.features, *features),
        )
        try:
            fit = self._refitted(wider, level)
        except ProblemError:  # an unknown already plays the offset's part
            return None
        for name in names:
            if fit.intervals[name][0] > 0 or fit.intervals[name][1] < 0:
                mean = fit.estimate[name] / equation.gain
                return f"the residuals have a mean of about {mean:.3g}{where}"
        return None

    def off_law(self, level: float) -> str | None:
        """By the Dvoretzky–Kiefer–Wolfowitz band, around each residual's interval."""
        equation, n, counts = self.fit.equation, self.samples.total, self.samples.counts
        assert equation.noise is not None
        law, margin = KnownLaw.of(equation.noise), math.sqrt(math.log(4 / level) / (2 * n))
        cuts = law.cuts(CUTS, self.recipe.resolution)
        _, least, most = law.cdf(cuts)

        def share_below(values: Vector) -> Vector:
            at = np.searchsorted(cuts, values)
            return np.asarray(np.bincount(at, counts, cuts.size + 1).cumsum()[:-1] / n)

        low, high = self._refitted(equation, level / 2).noise_values
        floor, ceiling = share_below(high) - margin, share_below(low) + margin
        if radius := equation.noise.radius:
            gaps = np.maximum(floor[:-1] - most[1:], least[:-1] - ceiling[1:]).clip(0)
            distance = float(gaps @ np.diff(cuts))
            return (
                f"the residuals are at least {distance:.3g} from it" if distance > radius else None
            )
        at = int((gaps := np.maximum(floor - most, least - ceiling)).argmax())
        if gaps[at] <= 0:
            return None
        return (
            f"{(floor[at] + ceiling[at]) / 2:.0%} of the residuals are at most {cuts[at]:.3g}, "
            f"where that law has {most[at]:.0%}"
        )

    def _refitted(self, equation: Equation, level: float) -> Fit:
        recipe = self.recipe.model_copy(update={"shares": {equation.statement: level}})
        return fit_equation(equation, self.samples, recipe, Budget(recipe, 1.0))
