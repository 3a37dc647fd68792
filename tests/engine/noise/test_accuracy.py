"""scipy's laws against formulas in mpmath. `python -m benchmarks.laws` draws many more."""

import functools
import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy import stats

from wmdp_engine.trusted.noise import accuracy
from wmdp_engine.trusted.noise.accuracy import TESTED, Accuracy, accuracy_of, contradiction

pytestmark = pytest.mark.filterwarnings("ignore")

# 1 − cdf must still show a tail's area at the 10²⁶ spreads where the engine stops summing.
mp = mpmath.mp.clone()
mp.dps = 45
HALF = mp.mpf(0.5)


def fraction(first, terms):
    """first + a₁/(b₁ + a₂/(b₂ + …)), by Lentz's method."""
    value, c, d = first, first, 0
    for a, b in terms:
        c, d = b + a / c, 1 / (b + a * d)
        value *= c * d
        if abs(c * d - 1) < 1e-18:
            return value


def gamma(z, a):
    """The incomplete gamma function: continued fractions in the tails, and a series between."""
    front = mp.exp(a * mp.log(z) - z - mp.loggamma(a))
    if z < a - 3 * mp.sqrt(a):
        return front / fraction(a - z, ((n * z, a - z + n) for n in itertools.count(1)))
    if z < a + 3 * mp.sqrt(a) + 30:
        return front / a * mp.hyp1f1(1, a + 1, z, maxterms=10**7)
    terms = ((n * (a - n), z + 2 * n + 1 - a) for n in itertools.count(1))
    return 1 - front / fraction(z + 1 - a, terms)


def beta(z, rest, a, b):
    """`rest` is 1 − z, which may be too small to find by subtraction."""
    if z * (b + 1) > rest * (a + 1):
        return 1 - beta(rest, z, b, a)

    def terms():
        for n in itertools.count():
            yield -(a + n) * (a + b + n) * z / ((a + 2 * n) * (a + 2 * n + 1)), 1
            yield (n + 1) * (b - n - 1) * z / ((a + 2 * n + 1) * (a + 2 * n + 2)), 1

    return z**a * rest**b / (a * mp.beta(a, b)) / fraction(mp.one, terms())


def odds_beta(odds, a, b):
    return beta(odds / (1 + odds), 1 / (1 + odds), a, b)


def normal(z):
    return mp.ncdf(max(-1e6, min(z, 1e6)))


def decay(z):
    return mp.exp(-max(-1e6, min(z, 1e6)))


def power(z, c):
    return (1 + c * z) ** (-1 / c) if c else decay(z)


def truncnorm(z, a, b):
    if a > 0:
        return 1 - truncnorm(-z, -b, -a)
    return (normal(z) - normal(a)) / (normal(b) - normal(a))


def owen(h, a):
    """Owen's T: a series for |a| ≤ 1, and his reflection beyond."""
    if abs(h) > 10:
        return 0
    if abs(a) > 1:
        p, q = normal(h), normal(abs(a) * h)
        return mp.sign(a) * ((p + q) / 2 - p * q) - owen(a * h, 1 / a)
    total, mass, left = mp.atan(a), decay(h * h / 2), mp.one
    for j in range(int(h * h) + 8 * int(abs(h)) + 25):
        left, mass = left - mass, mass * h * h / (2 * j + 2)
        total -= (-1) ** j * left * a ** (2 * j + 1) / (2 * j + 1)
    return total / (2 * mp.pi)


@functools.cache
def masses(name, *shapes):
    """Of 0, 1, 2 and so on, each from the one before."""
    if name == "poisson":
        (mu,) = shapes
        start, stop, first = 0, mu + 16 * mp.sqrt(mu) + 50, decay(mu)
        ratios = (mu / (k + 1) for k in range(int(stop)))
    elif name == "betabinom":
        n, a, b = shapes
        start, first = 0, mp.beta(a, n + b) / mp.beta(a, b)
        ratios = ((n - k) * (a + k) / ((k + 1) * (n - k - 1 + b)) for k in range(int(n)))
    else:
        size, n, drawn = shapes
        start, stop = int(max(0, drawn + n - size)), int(min(n, drawn))
        first = mp.binomial(n, start) * mp.binomial(size - n, drawn - start)
        first /= mp.binomial(size, drawn)
        ratios = (
            (n - k) * (drawn - k) / ((k + 1) * (size - n - drawn + k + 1))
            for k in range(start, stop)
        )
    return [0] * start + list(itertools.accumulate(ratios, lambda p, r: p * r, initial=first))


@functools.cache
def sums(name, *shapes):
    return list(itertools.accumulate(masses(name, *shapes)))


def skellam(k, mu1, mu2):
    first, k = sums("poisson", mu1), int(k)
    pairs = enumerate(masses("poisson", mu2), start=k)
    return mp.fdot((mass, first[min(j, len(first) - 1)]) for j, mass in pairs if j >= 0)


REFERENCES = {
    "bernoulli": lambda k, p: 1 - p,
    "beta": lambda z, a, b: beta(z, 1 - z, a, b),
    "betabinom": lambda k, n, a, b: sums("betabinom", n, a, b)[int(k)],
    "binom": lambda k, n, p: beta(1 - p, p, n - k, k + 1),
    "cauchy": lambda z: HALF + mp.atan(z) / mp.pi,
    "chi": lambda z, df: gamma(z * z / 2, df / 2),
    "chi2": lambda z, df: gamma(z / 2, df / 2),
    "dlaplace": lambda k, a: (
        (k >= 0) - mp.sign(k + HALF) * decay(a * abs(k + HALF)) / (2 * mp.cosh(a / 2))
    ),
    "erlang": gamma,
    "expon": lambda z: 1 - decay(z),
    "f": lambda z, dfn, dfd: odds_beta(dfn * z / dfd, dfn / 2, dfd / 2),
    "gamma": gamma,
    "genextreme": lambda z, c: decay(power(z, -c)),
    "gennorm": lambda z, beta: (1 + mp.sign(z) * gamma(abs(z) ** beta, 1 / beta)) / 2,
    "genpareto": lambda z, c: 1 - power(z, c),
    "geom": lambda k, p: 1 - (1 - p) ** k,
    "gumbel_l": lambda z: 1 - decay(decay(-z)),
    "gumbel_r": lambda z: decay(decay(z)),
    "halfcauchy": lambda z: 2 * mp.atan(z) / mp.pi,
    "halfnorm": lambda z: 2 * normal(z) - 1,
    "hypergeom": lambda k, M, n, N: sums("hypergeom", M, n, N)[int(k)],
    "invgamma": lambda z, a: 1 - gamma(1 / z, a),
    "invgauss": lambda z, mu: (
        normal((z / mu - 1) / mp.sqrt(z)) + mp.exp(2 / mu) * normal(-(z / mu + 1) / mp.sqrt(z))
    ),
    "laplace": lambda z: decay(-z) / 2 if z < 0 else 1 - decay(z) / 2,
    "logistic": lambda z: 1 / (1 + decay(z)),
    "lognorm": lambda z, s: normal(mp.log(z) / s),
    "loguniform": lambda z, a, b: mp.log(z / a) / mp.log(b / a),
    "lomax": lambda z, c: 1 - (1 + z) ** -c,
    "maxwell": lambda z: gamma(z * z / 2, 3 * HALF),
    "nbinom": lambda k, n, p: beta(p, 1 - p, n, k + 1),
    "norm": normal,
    "pareto": lambda z, b: 1 - z**-b,
    "poisson": lambda k, mu: 1 - gamma(mu, k + 1),
    "randint": lambda k, low, high: (k + 1 - low) / (high - low),
    "rayleigh": lambda z: 1 - decay(z * z / 2),
    "skellam": skellam,
    "skewnorm": lambda z, a: normal(z) - 2 * owen(z, a),
    "t": lambda z, df: (1 + mp.sign(z) * odds_beta(z * z / df, HALF, df / 2)) / 2,
    "triang": lambda z, c: z * z / c if z < c else 1 - (1 - z) ** 2 / (1 - c),
    "truncexpon": lambda z, b: mp.expm1(-z) / mp.expm1(-b),
    "truncnorm": truncnorm,
    "uniform": lambda z: z,
    "weibull_min": lambda z, c: 1 - decay(z**c),
}


def integral(density, *knots):
    with mp.workdps(11):
        return mp.quad(density, knots)


def von_mises(z, kappa):
    area = integral(lambda t: mp.exp(kappa * (mp.cos(t) - 1)), 0, max(-mp.pi, min(z, mp.pi)))
    return HALF + area * mp.exp(kappa) / (2 * mp.pi * mp.besseli(0, kappa))


def stable(z, alpha, beta):
    """Gil-Pelaez's inversion of the characteristic function."""
    skew = beta * mp.tan(mp.pi * alpha / 2)
    area = integral(lambda t: decay(t**alpha) * mp.sin(skew * t**alpha - t * z) / t, 0, 1, 30)
    return HALF - area / mp.pi


def norminvgauss(z, a, b):
    """A normal law whose variance v is inverse Gaussian, and whose mean is b·v."""
    root = mp.sqrt(a * a - b * b)

    def density(v):
        mixing = decay((root * v - 1) ** 2 / (2 * v)) / mp.sqrt(2 * mp.pi * v**3)
        return mixing * normal((z - b * v) / mp.sqrt(v))

    return integral(density, 0, 1 / root, mp.inf)


def gausshyper(x, a, b, c, z):
    total = mp.beta(a, b) * mp.hyp2f1(c, a, a + b, -z)
    return integral(lambda t: t ** (a - 1) * (1 - t) ** (b - 1) / (1 + z * t) ** c / total, 0, x)


def nhypergeom(k, M, n, r):
    """At most k successes before the r-th failure: at most k among the first k + r draws."""
    return sums("hypergeom", M, n, k + r)[int(k)]


def betanbinom(k, n, a, b):
    """At most k failures before the n-th success: at least n successes in k + n trials."""
    return 1 - sums("betabinom", k + n, a, b)[int(n) - 1]


def pearson3(z, skew):
    return gamma(max(mp.zero, 4 / skew**2 + 2 * z / skew), 4 / skew**2)


def jf_skew_t(z, a, b):
    return odds_beta((z + mp.sqrt(a + b + z * z)) ** 2 / (a + b), a, b)


FAULTY_REFERENCES = {
    "alpha": lambda z, a: normal(a - 1 / z) / normal(a),
    "betanbinom": betanbinom,
    "burr": lambda z, c, d: (1 + z**-c) ** -d,
    "dgamma": lambda z, a: (1 + mp.sign(z) * gamma(abs(z), a)) / 2,
    "fisk": lambda z, c: 1 / (1 + z**-c),
    "gausshyper": gausshyper,
    "gengamma": lambda z, a, c: gamma(z**c, a),
    "genhalflogistic": lambda z, c: 2 / (1 + power(z, -c)) - 1,
    "genlogistic": lambda z, c: (1 + decay(z)) ** -c,
    "halfgennorm": lambda z, beta: gamma(z**beta, 1 / beta),
    "jf_skew_t": jf_skew_t,
    "kappa3": lambda z, a: z * (a + z**a) ** (-1 / a),
    "kappa4": lambda z, h, k: (1 - h * power(z, -k)) ** (1 / h),
    "levy_stable": stable,
    "loggamma": lambda z, c: gamma(mp.exp(z), c),
    "mielke": lambda z, k, s: (1 + z**-s) ** (-k / s),
    "nakagami": lambda z, nu: gamma(nu * z * z, nu),
    "nhypergeom": nhypergeom,
    "norminvgauss": norminvgauss,
    "pearson3": pearson3,
    "rdist": lambda z, c: beta((1 + z) / 2, (1 - z) / 2, c / 2, c / 2),
    "skewcauchy": lambda z, a: (1 - a) / 2 + (w := 1 + mp.sign(z) * a) * mp.atan(z / w) / mp.pi,
    "vonmises": von_mises,
    "vonmises_line": von_mises,
    "yulesimon": lambda k, alpha: 1 - k * mp.beta(k, alpha + 1),
    # Two of their special cases.
    "genhyperbolic": lambda z, p, a, b: norminvgauss(z, a, b) if p == -0.5 else None,
    "geninvgauss": lambda z, p, b: REFERENCES["invgauss"](z / b, 1 / b) if p == -0.5 else None,
}
WHOLE = {
    "betabinom": ["n"],
    "binom": ["n"],
    "hypergeom": ["M", "n", "N"],
    "randint": ["low", "high"],
}


class Law:
    def __init__(self, name, **parameters):
        self.name, self.parameters = name, {key: float(v) for key, v in parameters.items()}
        self.family, self.shapes = getattr(stats, name), dict(self.parameters)
        self.loc, self.scale = self.shapes.pop("loc", 0.0), self.shapes.pop("scale", 1.0)
        self.discrete = isinstance(self.family, stats.rv_discrete)
        self.ends = self.family.support(**self.shapes)

    def __repr__(self):
        return f"{self.name}{self.parameters}"

    def scipy(self, function, *x):
        return getattr(self.family, function)(*x, **self.parameters)

    def quantiles(self, levels):
        if self.name != "skellam":
            return self.scipy("ppf", levels)
        points = self.loc + np.arange(-500, 500)  # scipy's own search can fail
        return points[np.searchsorted(self.scipy("cdf", points), levels)]

    @functools.cached_property
    def accuracy(self):
        return accuracy_of(self.name, self.parameters)

    @functools.cached_property
    def spread(self):
        return float(np.ptp(self.quantiles([0.01, 0.99]))) or 1.0

    @property
    def allowance(self):
        return (4e-5 if self.spread > 1024 else 4e-10) if self.discrete else 4e-7

    def truth(self, x):
        z = (mp.mpf(x) - self.loc) / self.scale
        z = mp.floor(z) if self.discrete else z
        if z >= self.ends[1] or z + self.discrete <= self.ends[0]:
            return mp.mpf(z >= self.ends[1])
        shapes = {key: mp.mpf(value) for key, value in self.shapes.items()}
        names = (self.family.shapes or "").replace(",", "").split()
        return (REFERENCES | FAULTY_REFERENCES)[self.name](z, *map(shapes.get, names))

    def errors(self, points):
        """The worst error of the cdf: asked as `accuracy` says, and asked plainly."""
        truth = np.array([float(self.truth(x)) for x in points])
        asked = (self.accuracy.points(points), points)
        return [np.abs(self.scipy("cdf", x) - truth).max() for x in asked]

    def lost_area(self, start, sign):
        """How much more of a tail's area scipy loses than `far_tail` allows, in spreads."""
        offsets = self.spread * np.expm1(np.arange(0, 60, 2.5))
        points, lost = start + sign * offsets, -1e-9
        computed = self.scipy("sf" if sign > 0 else "cdf", points)
        for x, offset, value in zip(points, offsets, computed, strict=True):
            truth = 1 - self.truth(x) if sign > 0 else self.truth(x)
            if truth < 1e-38:
                break
            shortfall = np.nan_to_num(float(0.99 * truth - value))  # a NaN counts as infinite area
            lost += max(0.0, shortfall) * 2.5 * (1 + offset / self.spread)
        return lost


def draw(name, rng, corner=None):
    """A law of the tested region, at a corner or else spread over the orders of magnitude."""

    def pick(low, high):
        if corner is not None or rng.random() < 0.2:
            return (low, high)[rng.integers(2) if corner is None else corner]
        if low > 0:
            return math.exp(rng.uniform(math.log(low), math.log(high)))
        end = rng.choice([low, high]) or high
        value = math.copysign(math.exp(rng.uniform(-9, math.log(abs(end)))), end)
        return high - value if low == 0 and rng.random() < 0.5 else value

    shapes = {key: pick(*ends) for key, ends in TESTED[name].items()}
    shapes |= {key: round(shapes[key]) for key in WHOLE.get(name, [])}
    loc, scale = rng.choice([-1, 0, 1]) * 10 ** rng.uniform(-2, 12), 10 ** rng.uniform(-9, 9)
    if isinstance(getattr(stats, name), stats.rv_discrete):
        law = Law(name, **shapes, loc=round(loc))
    else:
        law = Law(name, **shapes, loc=loc * scale, scale=scale)
    return law if not math.isnan(law.ends[0]) and law.accuracy.tested else draw(name, rng)


def check(law, rng):
    """Asserts what `accuracy_of` says of the cdf and the tails, and returns the worst error."""
    assert law.accuracy.far_tail and law.accuracy.mean and not law.accuracy.extra_error
    # scipy changes its method for the gamma laws near the level 3·10⁻⁶.
    cuts = law.quantiles(np.sort([1e-7, 3e-6, *rng.random(2), 1 - 3e-6, 1 - 1e-7]))
    points = np.append(cuts, cuts[2] + 0.5) if law.discrete else cuts
    error = np.abs(
        law.scipy("cdf", law.accuracy.points(points)) - [float(law.truth(x)) for x in points]
    ).max()
    assert error <= law.allowance, law
    far = law.spread * np.expm1(np.arange(0, 14, 0.5))
    wide = np.sort(np.concatenate([cuts[0] - far, points, cuts[-1] + far]))
    assert contradiction(law.scipy("cdf", law.accuracy.points(wide))) <= law.allowance / 10, law
    for end, start, sign in zip(law.ends, cuts[[0, -1]], (-1, 1), strict=True):
        assert math.isfinite(end) or law.lost_area(start, sign) <= 0, law
    return error


def check_mean(name, shapes):
    """The mean is the median, plus the area of the right tail, less that of the left."""
    law = Law(name, **shapes)
    mean, median = float(law.scipy("mean")), float(law.quantiles(0.5))
    if not math.isfinite(mean):
        return
    offsets = np.concatenate([np.linspace(0, 1.5, 150), np.geomspace(1.6, 1e26, 150)]) * law.spread
    offsets = np.unique(np.floor(offsets)) if law.discrete else offsets
    tails = []
    for function, points in (("sf", median + offsets), ("cdf", median - law.discrete - offsets)):
        tails.append(np.nan_to_num(law.scipy(function, law.accuracy.points(points))))
    most, least = ([tail[at] @ np.diff(offsets) for tail in tails] for at in np.s_[:-1, 1:])
    endless = [math.inf if tail[-1] * 1e26 > 1e-6 else 0 for tail in tails]
    slack = 1e-8 * law.spread + 1e-12 * abs(median)
    assert least[0] - most[1] - endless[1] - slack <= mean - median, law
    assert mean - median <= most[0] + endless[0] - least[1] + slack, law
    assert max(tail[-1] for tail in tails) < 1e-26, law


def test_the_tested_laws_are_those_with_a_reference():
    assert TESTED.keys() == REFERENCES.keys()


@pytest.mark.parametrize("name", TESTED)
def test_a_tested_law_meets_its_allowance(name):
    rng = np.random.default_rng(list(name.encode()))
    for corner in (0, 1, None) if TESTED[name] else (None,):
        check(law := draw(name, rng, corner), rng)
    check_mean(name, law.shapes)


BELOW = 1e8 - 4.501e4  # 4.5 deviations under the mean of a gamma law of shape 10⁸
NEXT_TO_ONE = 1 - np.arange(1, 9) * 2.0**-53
FAULTS = [
    (Law("beta", a=2, b=0.2, scale=3), 3 * NEXT_TO_ONE),
    (Law("betabinom", n=20, a=1e8, b=3e8), [3, 5, 12]),
    (Law("betanbinom", n=5, a=1e8, b=3e8), [5, 15, 40]),
    (Law("chi", df=2e8), [math.sqrt(2 * BELOW)]),
    (Law("chi2", df=2e8), [2 * BELOW]),
    (Law("dgamma", a=1e8), [BELOW]),
    (Law("erlang", a=1e8), [BELOW]),
    (Law("gamma", a=1e8), [BELOW]),
    (Law("gausshyper", a=2, b=0.3, c=1, z=1), [1 - 1e-7]),
    (Law("gausshyper", a=13.8, b=25, c=2.51, z=5.18), [0.6]),
    (Law("genextreme", c=5), NEXT_TO_ONE / 5),
    (Law("gengamma", a=1e8, c=2), [math.sqrt(BELOW)]),
    (Law("genhalflogistic", c=5), NEXT_TO_ONE / 5),
    (Law("genhyperbolic", p=-0.5, a=1.5, b=-0.5), [-1e6, 1e6]),
    (Law("geninvgauss", p=-0.5, b=1.5), [3, 1e6]),
    (Law("genlogistic", c=0.01), [-710]),
    (Law("gennorm", beta=200), [0.024]),
    (Law("genpareto", c=-5), NEXT_TO_ONE / 5),
    (Law("halfgennorm", beta=200), [0.024]),
    (Law("hypergeom", M=1e8, n=100, N=1e7), [5, 9, 10, 14]),
    (Law("hypergeom", M=30, n=12, N=6), [2.5]),
    (Law("invgamma", a=1e8), [1 / BELOW]),
    (Law("jf_skew_t", a=8, b=0.12), [1e8, 3e8, 1e9]),
    (Law("kappa3", a=100), [1, 2e3]),
    (Law("levy_stable", alpha=1.7, beta=0.3), [-0.00673, 2]),
    (Law("levy_stable", alpha=2, beta=0), [0.007]),
    (Law("loggamma", c=1e8), [math.log(BELOW)]),
    (Law("mielke", k=10, s=460), [1, 10]),
    (Law("nakagami", nu=1e8), [math.sqrt(BELOW / 1e8)]),
    (Law("nhypergeom", M=3e6, n=20, r=1e6), [3, 5, 12]),
    (Law("norminvgauss", a=1.25, b=0.5, loc=5, scale=2), [400]),
    (Law("norminvgauss", a=0.01, b=0), [1e4]),
    (Law("pearson3", skew=2e-4), [-4.501]),
    (Law("pearson3", skew=5), -0.4 * NEXT_TO_ONE),
    (Law("rdist", c=0.4), NEXT_TO_ONE),
    (Law("skewnorm", a=1e4), np.linspace(-2e-4, -1e-4, 11)),
    (Law("truncnorm", a=0, b=1e-12), [1e-13, 3e-13, 8e-13]),
    (Law("truncnorm", a=5e5, b=1e6), 5e5 + np.array([1e-7, 5e-7, 1e-6])),
    (Law("vonmises", kappa=4), [-4, 1, 4]),
    (Law("vonmises", kappa=50), [0.2, 0.3]),
    (Law("vonmises_line", kappa=50), [0.1, 0.2, 0.3]),
    (Law("vonmises_line", kappa=100), [0.1, 0.15, 0.2]),
    (Law("yulesimon", alpha=3), [1.9, 2]),
]


@pytest.mark.parametrize(("law", "points"), FAULTS, ids=[law.name for law, _ in FAULTS])
def test_a_known_fault_is_covered_with_a_margin(law, points):
    error, plain = law.errors(np.array(points, dtype=float))
    assert error <= law.allowance + law.accuracy.extra_error / 2
    if plain <= law.allowance:
        pytest.skip(f"this scipy errs by only {plain:.1g}")


def test_each_entry_for_the_cdf_has_its_fault():
    tables = accuracy.ERRORS | accuracy.INTEGRATED | accuracy.POWERS
    names = {*tables, *accuracy.WHOLE_POINTS_ONLY, "gausshyper"}
    assert {law.name for law, _ in FAULTS} == names


def test_a_wide_poisson_law_meets_its_wider_allowance():
    law = Law("poisson", mu=1e8)
    assert law.accuracy.extra_error == 0
    assert law.errors([1e8 + 45100])[0] <= law.allowance


@pytest.mark.parametrize(
    ("name", "heavy", "lighter"),
    [
        ("alpha", {"a": 1}, None),
        ("burr", {"c": 1, "d": 2}, {"c": 1.5, "d": 2}),
        ("fisk", {"c": 1}, {"c": 1.5}),
        ("jf_skew_t", {"a": 8, "b": 0.5}, {"a": 8, "b": 1.5}),
        ("kappa4", {"h": 0.5, "k": -1}, {"h": 0.5, "k": -0.66}),
        ("mielke", {"k": 2, "s": 1.5}, None),
        ("skewcauchy", {"a": 0.5}, None),
    ],
)
def test_a_lost_tail_is_not_trusted(name, heavy, lighter):
    if lighter:
        law = Law(name, **lighter)
        start = float(law.scipy("isf", 1e-7))
        area = 1e-7 * start / 2 / law.spread  # at least, for a tail no lighter than x⁻³
        assert law.accuracy.far_tail and law.lost_area(start, 1) <= area / 100
    law = Law(name, **heavy)
    assert not law.accuracy.far_tail
    if law.lost_area(1e7, 1) <= 1e-3:
        pytest.skip("this scipy keeps the tail")


@pytest.mark.parametrize(
    ("name", "without", "with_mean"),
    [
        ("gengamma", {"a": 0.8, "c": -1}, {"a": 1.2, "c": -1}),
        ("invweibull", {"c": 0.3}, {"c": 3}),
        ("tukeylambda", {"lam": -3}, {"lam": 0.1}),
    ],
)
def test_a_mean_that_does_not_exist_is_not_trusted(name, without, with_mean):
    assert not accuracy_of(name, without).mean
    assert accuracy_of(name, with_mean).mean
    check_mean(name, with_mean)


def test_a_shifted_circular_law_needs_one_turn_as_its_range():
    parameters = {"kappa": 2.0, "loc": math.pi}
    assert stats.vonmises.cdf(7, **parameters) > 1
    assert "vonmises_line" in accuracy_of("vonmises", parameters).refusal
    assert "vonmises_line" in accuracy_of("vonmises", parameters, (-math.pi, math.pi)).refusal
    assert accuracy_of("vonmises", parameters, (0, 6.2832)).refusal is None


@pytest.mark.parametrize(
    ("law", "x", "truth"),
    [
        # Below 1, the same overflow can crash the interpreter.
        (Law("levy_stable", alpha=1.006, beta=1), -136, 0.0),
        (Law("yulesimon", alpha=1, loc=0.5), 2, 0.5),
    ],
    ids=repr,
)
def test_a_refused_law_is_wrong(law, x, truth):
    assert law.name in law.accuracy.refusal
    if abs(law.scipy("cdf", x) - truth) <= 5e-3:
        pytest.skip("this scipy has mended it")


def test_any_other_law_is_untested_and_untouched():
    for name, parameters in [("rice", {"b": 1.0}), ("gamma", {"a": 2e6}), ("t", {"df": 0.1})]:
        assert accuracy_of(name, parameters) == Accuracy(tested=False)
    assert accuracy_of("beta", {"a": 2.0, "b": 0.2}) == Accuracy(tested=False)
    assert accuracy_of("norm", {"loc": 1e15, "scale": 0.3}) == Accuracy(tested=True)
    points = [-math.inf, -1e300, 0.1, math.inf]
    assert Accuracy().points(points).tolist() == points


@pytest.mark.parametrize(
    ("cdf", "error"),
    [
        ([], 0),
        ([0, 0.5, 0.5, 1], 0),
        ([0.25, 1, 0.75, 0.5], 0.25),
        ([-0.125, 0.5], 0.125),
        ([0.5, 1.25], 0.25),
        ([0.5, math.nan, 1], math.inf),
    ],
)
def test_a_cdf_that_contradicts_itself(cdf, error):
    assert contradiction(cdf) == error
