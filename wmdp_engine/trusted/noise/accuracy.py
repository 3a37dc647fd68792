"""How far scipy's distribution functions can be believed, law by law.

A known law's band is its computed cdf, plus or minus an allowance: 4·10⁻⁷, or for a discrete law
4·10⁻¹⁰ (4·10⁻⁵ if it is wide). Unless `accuracy_of` refuses the law, it states that

- at any x, `cdf(points(x))` is within the allowance plus `extra_error` of the true cdf at x;
- if `far_tail`, then past the 10⁻⁷ quantiles `sf` and `cdf` understate a tail's area by at most
  1%, which an upper Riemann sum makes up, plus 10⁻⁹ of the law's spread. They may overstate it.
  A negative value must be read as 0, and a NaN as an infinite area;
- if `mean`, then a finite `mean()` is the law's mean.

None of this is proved. Where `tested`, the tests compare it with mpmath. Anywhere else it is an
assumption, which a certificate must declare: the tables hold the faults found in scipy 1.17, and
`contradiction` catches some that were not. A law with no known fault is left exactly as it is.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Range = tuple[float, float]
Rule = Callable[..., float]
"""Takes a law's shape parameters, by scipy's names."""

# Some of scipy's continuous laws integrate their density, to about 10⁻⁸, and its Poisson law is
# off by 10⁻⁶ at a mean of 10⁸.
CDF_ERROR = {"continuous": 4e-7, "narrow": 4e-10, "wide": 4e-5}
WIDEST_NARROW_LAW = 1024
EVERYWHERE = (-math.inf, math.inf)
NEGLIGIBLE = 8e-7
"""The estimates below are at least twice the error, so up to this it fits in the allowance."""
ROUNDING = 2.0**-51
"""Four roundings. x − loc is one of them, however large `loc` is, so `loc` and `scale` are free."""

TESTED: dict[str, dict[str, Range]] = {
    "bernoulli": {"p": (0, 1)},
    "beta": {"a": (0.01, 1e5), "b": (0.5, 1e5)},
    "betabinom": {"n": (1, 2000), "a": (0.01, 1e4), "b": (0.01, 1e4)},
    "binom": {"n": (1, 1e7), "p": (0, 1)},
    "cauchy": {},
    "chi": {"df": (0.1, 1e6)},
    "chi2": {"df": (0.1, 1e6)},
    "dlaplace": {"a": (0.01, 30)},
    "erlang": {"a": (1, 1e6)},
    "expon": {},
    "f": {"dfn": (0.1, 1e5), "dfd": (0.5, 1e5)},
    "gamma": {"a": (0.05, 1e6)},
    "genextreme": {"c": (-5, 2)},
    "gennorm": {"beta": (0.1, 30)},
    "genpareto": {"c": (-2, 5)},
    "geom": {"p": (1e-9, 1)},
    "gumbel_l": {},
    "gumbel_r": {},
    "halfcauchy": {},
    "halfnorm": {},
    "hypergeom": {"M": (1, 1e6), "n": (1, 2000), "N": (1, 1e6)},
    "invgamma": {"a": (0.2, 1e6)},
    "invgauss": {"mu": (1e-3, 1e3)},
    "laplace": {},
    "logistic": {},
    "lognorm": {"s": (1e-6, 5)},
    "loguniform": {"a": (1e-9, 1e9), "b": (1e-9, 1e9)},
    "lomax": {"c": (0.2, 1e3)},
    "maxwell": {},
    "nbinom": {"n": (0.01, 1e5), "p": (1e-4, 1)},
    "norm": {},
    "pareto": {"b": (0.2, 1e3)},
    "poisson": {"mu": (1e-6, 1e6)},
    "randint": {"low": (-1e12, 1e12), "high": (-1e12, 1e12)},
    "rayleigh": {},
    "skellam": {"mu1": (0.01, 300), "mu2": (0.01, 300)},
    "skewnorm": {"a": (-300, 300)},
    "t": {"df": (0.2, 1e6)},
    "triang": {"c": (0, 1)},
    "truncexpon": {"b": (1e-6, 1e6)},
    "truncnorm": {"a": (-1e3, 1e3), "b": (-1e3, 1e3)},
    "uniform": {},
    "weibull_min": {"c": (0.1, 1e3)},
}


def _gamma(shape: float) -> float:
    """Past 4.5 deviations, where 3.4·10⁻⁶ of the mass lies, scipy cuts a long series short."""
    return 1e-5 if shape > 1e7 else 0.0


def _steep(power: float, stretch: float = 1.0) -> float:
    """Rounding x can skip the mass next to an end where the cdf goes as (stretch·gap)^power."""
    return 4 * min(1.0, stretch * ROUNDING) ** power if 0 < power < 1 else 0.0


def _cancelled(size: float) -> float:
    """A mass is the exponential of a difference of log-gammas, each near size·log(size)."""
    return 3 * ROUNDING * size * math.log(size) if size > 1e5 else 0.0


def _von_mises(kappa: float) -> float:
    """From 50 on scipy uses a normal approximation, which errs by 0.0075/κ²."""
    return 0.02 / kappa / kappa if kappa >= 50 else 0.0


def _truncated_normal(a: float, b: float) -> float:
    """Two logarithms of normal tails are subtracted, each near −distance²/2."""
    distance = 1 + max(a, -b, 0.0)
    return 2 * ROUNDING * distance * (distance + 1 / (b - a))


# What to add to the allowance: at least twice the worst error measured.
ERRORS: dict[str, Rule] = {
    "beta": lambda a, b: _steep(b, max(1.0, a)),
    "betabinom": lambda n, a, b: _cancelled(n + a + b),
    "betanbinom": lambda n, a, b: _cancelled(n + a + b),
    "chi": lambda df: _gamma(df / 2),
    "chi2": lambda df: _gamma(df / 2),
    "dgamma": lambda a: _gamma(a),
    "erlang": lambda a: _gamma(a),
    "gamma": lambda a: _gamma(a),
    "genextreme": lambda c: _steep(1 / max(c, 1)),
    "gengamma": lambda a, c: _gamma(a),
    "genhalflogistic": lambda c: 2 * _steep(1 / c),
    "genlogistic": lambda c: 2 * math.exp(-700 * c),  # exp(−x) overflows
    "gennorm": lambda beta: 10 ** (-300 / beta),  # x^β underflows
    "genpareto": lambda c: _steep(1 / max(-c, 1)),
    "halfgennorm": lambda beta: 2 * 10 ** (-300 / beta),
    "hypergeom": lambda M, n, N: ROUNDING * M if M > 1.5e6 else 0.0,
    "invgamma": lambda a: _gamma(a),
    "jf_skew_t": lambda a, b: _steep(min(a, b), max(1.0, a, b)),
    # scipy holds the cdf flat around 0, rounds an α near 1, and drops the far tails: 2·10⁻³ each.
    "levy_stable": lambda alpha, beta: 5e-3,
    "loggamma": lambda c: _gamma(c),
    "nakagami": lambda nu: _gamma(nu),
    "nhypergeom": lambda M, n, r: _cancelled(M),
    "pearson3": lambda skew: _gamma(a := 4 / skew / skew) + _steep(a) if abs(skew) > 1e-6 else 0.0,
    "rdist": lambda c: _steep(c / 2),
    "skewnorm": lambda a: 2e-6 if a > 500 else 0.0,  # a cdf under 10⁻⁶ is integrated, and missed
    "truncnorm": _truncated_normal,
    "vonmises": _von_mises,
    "vonmises_line": _von_mises,
}

# These integrate their density, and miss its peak from this many deviations (left, right) away.
INTEGRATED: dict[str, Range] = {
    "genhyperbolic": (1000, 1000),
    "geninvgauss": (math.inf, 100),
    "norminvgauss": (math.inf, 30),
}

# These raise x to this power, and their cdf drops to 0 where that overflows.
POWERS: dict[str, Rule] = {"kappa3": lambda a: a, "mielke": lambda k, s: max(k, s)}

# Where a tail is lost: most compute it as 1 − cdf, which is harmless unless it is heavier than
# x^−1.5, or the cdf is noisy near 1 (`mielke`). `zipf` and `betanbinom` hold every term in memory,
# and `logser` and `yulesimon` are low between integers.
LOST_TAIL: dict[str, Rule] = {
    "alpha": lambda a: True,
    "betanbinom": lambda n, a, b: True,
    "burr": lambda c, d: c < 1.5,
    "fisk": lambda c: c < 1.5,
    "jf_skew_t": lambda a, b: min(a, b) < 1.5,
    "kappa4": lambda h, k: k < -1 / 1.5,
    "levy_stable": lambda alpha, beta: alpha < 2,
    "logser": lambda p: True,
    "mielke": lambda k, s: True,
    "skewcauchy": lambda a: True,
    "tukeylambda": lambda lam: lam < -0.5,
    "vonmises": lambda kappa: True,
    "yulesimon": lambda alpha: True,
    "zipf": lambda a: True,
}

# Where the law has no mean, and scipy gives a number.
FALSE_MEAN: dict[str, Rule] = {
    "gengamma": lambda a, c: a + 1 / c <= 0,
    "invweibull": lambda c: c <= 1,
    "tukeylambda": lambda lam: lam <= -1,
}

# Between two integers, their cdf is NaN or too high.
WHOLE_POINTS_ONLY = {"hypergeom", "yulesimon"}


@dataclass(frozen=True)
class Accuracy:
    tested: bool = False
    extra_error: float = 0.0
    refusal: str | None = None
    """Why the law cannot be used, and what to do instead. If set, the rest means nothing."""
    far_tail: bool = True
    mean: bool = True
    reach: Range = EVERYWHERE
    """Where the cdf may be asked. The errors allow for the mass outside."""
    whole_points: bool = False

    def points(self, x: ArrayLike) -> NDArray[np.float64]:
        """Where to ask scipy for the cdf at x. For a law with no known fault, x itself."""
        x = np.asarray(x, dtype=float)
        near = np.clip(np.floor(x) if self.whole_points else x, *self.reach)
        return np.where(np.isinf(x), x, near)


def accuracy_of(name: str, parameters: Mapping[str, float], span: Range = EVERYWHERE) -> Accuracy:
    """For a law of scipy.stats with valid parameters, on a variable whose range is `span`."""
    shapes = {key: value for key, value in parameters.items() if key not in ("loc", "scale")}
    loc, scale = parameters.get("loc", 0.0), parameters.get("scale", 1.0)
    if refusal := _refusal(name, shapes, loc, scale, span):
        return Accuracy(refusal=refusal)

    def ask(table: Mapping[str, Rule]) -> float:
        return table[name](**shapes) if name in table else 0.0

    (low, high), outside = _reach(name, shapes)
    if math.isnan(outside):
        return Accuracy(refusal=f"scipy cannot evaluate the tails of '{name}'; give samples")
    # `beta` itself is accurate, and dividing by a power of two rounds nothing.
    unrounded = name == "beta" and loc == 0 and math.frexp(scale)[0] == 0.5
    error = 3 * outside + (0.0 if unrounded else ask(ERRORS))
    # A discrete law's allowance is smaller, so its rule has its own threshold.
    discrete = name in ("betabinom", "betanbinom", "hypergeom", "nhypergeom")
    extra = min(error, 1.0) if discrete or error > NEGLIGIBLE else 0.0
    return Accuracy(
        tested=not extra
        and name in TESTED
        and all(least <= shapes[key] <= most for key, (least, most) in TESTED[name].items()),
        extra_error=extra,
        far_tail=not ask(LOST_TAIL),
        mean=not ask(FALSE_MEAN),
        reach=(loc + scale * low, loc + scale * high),
        whole_points=name in WHOLE_POINTS_ONLY and loc % 1 == 0,
    )


def contradiction(cdf: ArrayLike) -> float:
    """An error that a cdf, computed at rising points, is sure to have; infinite for a NaN.

    A true cdf rises within [0, 1], so of two values that fall by d, one errs by at least d/2.
    """
    values = np.asarray(cdf, dtype=float)
    if not np.isfinite(values).all():
        return math.inf
    falls = np.maximum.accumulate(values) - values
    return float(np.max([falls / 2, -values, values - 1], initial=0.0))


def _refusal(
    name: str, shapes: Mapping[str, float], loc: float, scale: float, span: Range
) -> str | None:
    # 3.15 lets a range round π up.
    if (
        name == "vonmises"
        and loc
        and not loc - 3.15 * scale <= span[0] <= span[1] <= loc + 3.15 * scale
    ):
        return "'vonmises' repeats along the line; use 'vonmises_line', which is one turn of it"
    if (
        name == "levy_stable"
        and 0.005 <= abs(shapes["alpha"] - 1) < 0.01
        and abs(shapes["beta"]) > 0.2
    ):
        return "scipy overflows on a skewed 'levy_stable' with `alpha` so near 1; give samples"
    if name == "yulesimon" and loc % 1:
        return "scipy's 'yulesimon' needs a whole `loc`; add the shift in the expressions"
    return None


def _reach(name: str, shapes: Mapping[str, float]) -> tuple[Range, float]:
    """Where the cdf holds, before `loc` and `scale`, and the larger mass that lies past an end."""
    if name == "vonmises":
        return (-math.pi, math.pi), 0.0
    if name not in (*INTEGRATED, *POWERS, "gausshyper"):
        return EVERYWHERE, 0.0
    from scipy import stats  # slow to import, and seldom needed

    law = getattr(stats, name)(**shapes)
    if name == "gausshyper":
        # Its integral steps over a pole at 1; a wrong normalising constant also shows as mass left.
        low, high = -math.inf, 1 - (1e-6 if shapes["b"] < 1 else 1e-12)
    elif name in POWERS:
        low, high = -math.inf, 10 ** (300 / max(POWERS[name](**shapes), 1))
    else:
        (left, right), mean, deviation = INTEGRATED[name], float(law.mean()), float(law.std())
        low, high = mean - left * deviation, mean + right * deviation
    return (low, high), float(np.abs([law.cdf(low), law.sf(high)]).max())
