import doctest
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from wmdp_engine.search.nominal import arguments, rows, solve
from wmdp_engine.trusted.errors import ProblemError

TRANSITIONS = np.array([[1, 0], [0.25, 0.75], [0, 1], [0.5, 0.5]])
COSTS = np.array([[2.0, 3], [1, 5]])


def changed(array, place, value):
    copy = array.copy()
    copy[place] = value
    return copy


def test_the_example_in_the_docstring():
    assert doctest.testmod(arguments) == (0, 2)


@pytest.mark.parametrize(
    "transitions",
    [
        TRANSITIONS.tolist(),
        TRANSITIONS.reshape(2, 2, 2),
        np.asfortranarray(TRANSITIONS, np.float32),
        TRANSITIONS * 0.99999,
        changed(TRANSITIONS, (0, 1), -0.0),
        sparse.coo_matrix(TRANSITIONS),
        sparse.csc_array(TRANSITIONS * 1.00001),
    ],
)
def test_every_form_gives_the_same_values(transitions):
    solution = solve(transitions, COSTS, 0.9, 1e-10)
    assert solution.values == pytest.approx([9.75 / 0.775, 10], abs=1e-10)


def test_an_unavailable_action_needs_no_row():
    solution = solve(changed(TRANSITIONS, 1, 0), changed(COSTS, (0, 1), np.inf), 0.9)
    assert solution.values == pytest.approx([20, 10])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("row", "said"),
    [
        ([0.9, 0.9], "sums to 1.8"),
        ([0, 0], "sums to 0"),
        ([1.5, -0.5], "negative"),
        ([np.nan, 1], "NaN"),
        ([np.inf, 0], "give probabilities"),
    ],
)
def test_a_bad_row_is_named(form, row, said):
    with pytest.raises(ProblemError, match=f"state 1, action 0 .*{said}"):
        solve(form(changed(TRANSITIONS, 2, row)), COSTS, 0.9)


@pytest.mark.parametrize("entries_per_thread", [1, 10**9])
@pytest.mark.parametrize("bad", [-1e-300, np.nan, np.inf, -np.inf, 0.5])
def test_a_bad_entry_is_found_anywhere_in_a_dense_model(bad, entries_per_thread, monkeypatch):
    monkeypatch.setattr(rows, "_ENTRIES_PER_THREAD", entries_per_thread)
    even = np.full((37, 37), 1 / 37)
    for state in range(37):
        with pytest.raises(ProblemError, match=f"state {state}, action 0 "):
            solve(changed(even, (state, 5 * state % 37), bad), np.ones((37, 1)), 0.9)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"discount": 1}, "None for average cost"),
        ({"tolerance": np.nan}, "`tolerance` is nan"),
        ({"costs": changed(COSTS, (1, 0), np.nan)}, "state 1, action 0 is nan"),
        ({"costs": changed(COSTS, 1, np.inf)}, "state 1 has no available action"),
        ({"costs": [[1, None], [1, 2]]}, "unavailable action costs inf"),
        ({"costs": [[1], [1, 2]]}, "differ in length"),
        ({"transitions": TRANSITIONS.T}, r"give it shape \(4, 2\)"),
        ({"transitions": sparse.csr_array((4, 2))}, "sums to 0"),
        (
            {"transitions": sparse.csr_array(([1.0] * 4, [0, 1, 2, 0], range(5)), (4, 2))},
            "outside the matrix",
        ),
    ],
)
def test_other_bad_arguments_are_named(change, said):
    with pytest.raises(ProblemError, match=said):
        solve(**{"transitions": TRANSITIONS, "costs": COSTS, "discount": 0.9} | change)


def test_after_a_warm_up_nothing_is_compiled():
    script = """
import gc
import numpy as np
from numba.core.dispatcher import Dispatcher
from tests.engine.search.nominal.test_large_models import MODELS
from wmdp_engine.search.nominal import solve, warm_up

def compiled():
    return sum(len(x.signatures) for x in gc.get_objects() if isinstance(x, Dispatcher))

warm_up()
before = compiled()
for make in MODELS.values():
    transitions, costs = make(np.random.default_rng(1))
    solve(transitions, costs, 0.9999), solve(transitions.toarray(), costs, None, 0)
assert 0 < before == compiled()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
