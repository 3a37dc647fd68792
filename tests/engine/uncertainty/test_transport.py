from fractions import Fraction
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from wmdp_engine.distances import largest_distance
from wmdp_engine.trusted.errors import TooLargeError
from wmdp_engine.trusted.uncertainty import transport, transport_plans
from wmdp_engine.trusted.uncertainty.transport import row_distances


def geometry_of(matrix, line=None, uniform=False):
    return SimpleNamespace(line=line, uniform=uniform, between=lambda i, j: matrix[i, j])


def make_geometry(kind, rng, states):
    if kind == "uniform":
        return geometry_of(1 - np.eye(states), uniform=True)
    if kind == "line":
        line = rng.integers(-9, 9, states) * 0.3
        return geometry_of(np.abs(line[:, None] - line), line)
    points = rng.integers(0, 4, (states, 2)) if kind == "cityblock" else rng.random((states, 3))
    return geometry_of(cdist(points, points, kind))


def random_rows(rng, rows, states, most, equal_masses=False):
    kernel = np.zeros((rows, states))
    for row in kernel:
        targets = rng.choice(states, rng.integers(1, most + 1), replace=False)
        row[targets] = 1 / targets.size if equal_masses else rng.dirichlet(np.ones(targets.size))
    return sparse.csr_array(kernel)


def by_linear_program(first, second, geometry):
    distances = []
    for p, q in zip(first.toarray(), second.toarray(), strict=True):
        i, j = np.flatnonzero(p), np.flatnonzero(q)
        sent = sparse.kron(sparse.eye(i.size), np.ones((1, j.size)))
        received = sparse.kron(np.ones((1, i.size)), sparse.eye(j.size))
        program = linprog(
            geometry.between(i[:, None], j).ravel(),
            A_eq=sparse.vstack([sent, received]),
            b_eq=np.r_[p[i], q[j]],
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        distances.append(program.fun)
    return np.array(distances)


@pytest.mark.parametrize("kind", ["uniform", "line", "cityblock", "euclidean", "chebyshev"])
@pytest.mark.parametrize("equal_masses", [False, True])
def test_distances_match_a_linear_program(kind, equal_masses, monkeypatch):
    monkeypatch.setattr(transport, "_ROUTES_AT_A_TIME", 200)
    rng = np.random.default_rng(1)
    geometry = make_geometry(kind, rng, 30)
    first, second = (random_rows(rng, 40, 30, 25, equal_masses) for _ in range(2))
    truth = by_linear_program(first, second, geometry)
    assert row_distances(first, second, geometry) == pytest.approx(truth, abs=1e-10)
    value, row = largest_distance(first, second, geometry)
    assert value == pytest.approx(truth.max(), abs=1e-10) == truth[row]


@pytest.fixture
def long_rows():
    rng = np.random.default_rng(2)
    kernels = np.zeros((2, 1, 140))
    kernels[0, 0, :70], kernels[1, 0, 70:] = rng.dirichlet(np.ones(70), 2)
    return *map(sparse.csr_array, kernels), make_geometry("euclidean", rng, 140)


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_long_rows_are_exact_at_any_scale(long_rows, scale):
    first, second, geometry = long_rows
    scaled = geometry_of(scale * geometry.between(*np.ogrid[:140, :140]))
    found = row_distances(first, second, scaled) / scale
    assert found == pytest.approx(by_linear_program(*long_rows), abs=1e-10)


@pytest.mark.filterwarnings("ignore:numItermax")
def test_an_unfinished_simplex_is_an_error(long_rows, monkeypatch):
    monkeypatch.setattr(transport_plans, "_PIVOTS_FOR_EACH_ROUTE", 0.01)
    with pytest.raises(ArithmeticError, match="did not finish"):
        row_distances(*long_rows)


@pytest.mark.parametrize("spoil", [0.0, 0.9, 1.5, -1.0, np.nan])
def test_a_wrong_plan_never_lowers_the_bound(spoil, monkeypatch):
    rng = np.random.default_rng(3)
    geometry = make_geometry("euclidean", rng, 12)
    first, second = random_rows(rng, 20, 12, 8), random_rows(rng, 20, 12, 8)
    solver = transport.cheapest_plans
    monkeypatch.setattr(transport, "cheapest_plans", lambda shipments: spoil * solver(shipments))
    truth = by_linear_program(first, second, geometry)
    assert (row_distances(first, second, geometry) >= truth).all()


@pytest.mark.parametrize("known_line", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_bound_holds_in_exact_arithmetic(known_line, dtype):
    rng = np.random.default_rng(4)
    line = np.cumsum(rng.random(10) * 1e3)
    geometry = geometry_of(np.abs(line[:, None] - line), line if known_line else None)
    first = random_rows(rng, 200, 10, 10)
    share = 10.0 ** rng.integers(-17, 1, (200, 1))
    second = sparse.csr_array(first * (1 - share) + random_rows(rng, 200, 10, 10) * share)
    first = first.astype(dtype)
    gaps = np.diff([Fraction(x) for x in line])

    def cumulative(row):
        sums = np.array(list(accumulate(Fraction(float(p)) for p in row)))
        return (sums / sums[-1])[:-1]

    bounds = row_distances(first, second, geometry)
    for bound, p, q in zip(bounds, first.toarray(), second.toarray(), strict=True):
        truth = np.abs(cumulative(p) - cumulative(q)) @ gaps
        assert truth <= bound <= truth + 1e6 * np.finfo(dtype).eps * 4


@pytest.mark.parametrize("kind", ["uniform", "line", "euclidean"])
def test_equal_empty_and_broken_rows(kind):
    geometry = make_geometry(kind, np.random.default_rng(5), 3)
    first = sparse.csr_array([[0.1, 0.2, 0.7], [0, 0, 0], [0, 0, 0], [np.nan, 1, 0]])
    second = sparse.csr_array([[0.1, 0.2, 0.7], [0, 0, 0], [0, 1, 0], [0, 0, 1]])
    assert row_distances(first, second, geometry).tolist() == [0, 0, np.inf, np.inf]


def test_repeated_and_unsorted_successors_add_up():
    first = sparse.csr_array(([0.25, 0.5, 0.25], [2, 0, 2], [0, 3]), shape=(1, 3))
    geometry = geometry_of(None, np.array([0, 1, 5]))
    assert row_distances(first, sparse.csr_array([[0, 1, 0]]), geometry) == pytest.approx([2.5])
    assert first.indices.tolist() == [2, 0, 2]


def test_a_row_with_too_many_routes_is_refused():
    halves = np.kron(np.eye(2), np.full(6000, 1 / 6000))
    geometry = SimpleNamespace(line=None, uniform=False, between=lambda i, j: np.abs(i - j))
    with pytest.raises(TooLargeError, match="36,000,000"):
        row_distances(sparse.csr_array(halves[:1]), sparse.csr_array(halves[1:]), geometry)
