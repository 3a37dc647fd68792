"""Finite models whose table gives each probability as an interval."""

import itertools
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog

from tests.engine.pipeline import abstraction, changed, refusal, status_of, verified
from tests.engine.truth import assert_holds, best_cost, cost_of, criterion
from wmdp_engine.trusted.rounding import Side

NAMES = "state", "action", "next_state", "lower", "upper", "cost"


def problem_of(rows, aim=None, names=NAMES, **model):
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    model = {"type": "finite", "table": {"columns": columns}} | model
    return {"criterion": aim or criterion(0.9), "model": model}


def corners(low, high):
    """Each fills the outcomes in some order."""
    for order in itertools.permutations(range(len(low))):
        law = list(low)
        for at in order:
            law[at] += min(high[at] - low[at], 1 - sum(law))
        yield law


@dataclass
class Loose:
    low: np.ndarray
    high: np.ndarray
    costs: np.ndarray

    @classmethod
    def drawn(cls, rng, states=4, sure_of=None):
        """Some ends are 0 and some meet. The state `sure_of` can follow any step."""
        shape = states, 2, states
        laws = rng.dirichlet(np.ones(states), shape[:2]) * (rng.random(shape) < 0.7)
        laws[..., rng.integers(states) if sure_of is None else sure_of] += 0.2
        laws /= laws.sum(axis=2, keepdims=True)
        shrunk = rng.choice([0, 0.5, 0.9, 1], shape)
        if sure_of is not None:
            shrunk[..., sure_of] = 0.5
        high = np.minimum(laws + rng.choice([0, 0, 0.02, 0.3], shape), 1)
        return cls(laws * shrunk, high, rng.random(shape) + rng.random((*shape[:2], 1)))

    def problem(self, aim, **model):
        ends = self.low, self.high, self.costs
        rows = [(*at, *(x[at].item() for x in ends)) for at in np.ndindex(self.low.shape)]
        return problem_of(rows, aim, **model)

    @property
    def laws(self):
        """State × action × corner × next state."""
        pairs = zip(self.low, self.high, strict=True)
        return np.array([[list(corners(*e)) for e in zip(*each, strict=True)] for each in pairs])

    def iterated(self, nature, steps, discount=1.0, ends=None, paid=1):
        """The least cost, by value iteration over the corners."""
        laws, ends, v = self.laws, ends or {}, np.zeros(len(self.low))
        v[list(ends)] = list(ends.values())
        for _ in range(steps):
            q = np.einsum("sakt,sat->sak", laws, paid * self.costs + discount * v)
            v = nature(q, axis=2).min(axis=1)
            v[list(ends)] = list(ends.values())
        return v


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("aim", "model", "recursion"),
    [
        (criterion(0.9), {}, {"steps": 400, "discount": 0.9}),
        (criterion(0.9), {"terminal": [3]}, {"steps": 400, "discount": 0.9, "ends": {3: 0}}),
        ({"type": "horizon", "steps": 5}, {}, {"steps": 5}),
        ({"type": "total"}, {"terminal": [3]}, {"steps": 800, "ends": {3: 0}}),
    ],
)
def test_the_ends_are_the_best_and_the_worst_case(aim, model, recursion, seed):
    loose = Loose.drawn(np.random.default_rng(seed), sure_of=3)
    found = verified(loose.problem(aim, **model)).decisions
    best, worst = (loose.iterated(nature, **recursion) for nature in (np.min, np.max))
    assert (found.lower[:4] <= best + 1e-12).all() and (found.upper[:4] >= worst - 1e-12).all()
    assert found.lower[:4] == pytest.approx(best, abs=1e-4)
    assert found.upper[:4] == pytest.approx(worst, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("steps", [3, None])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_probability_lies_between_the_best_and_the_worst_case(sign, steps, seed):
    loose = Loose.drawn(np.random.default_rng([seed, 1]), states=5)
    aim = {"type": "probability", "reach": [3], "avoid": [4], "minimize": sign > 0, "steps": steps}
    found = verified(loose.problem(aim)).decisions
    recursion = {"steps": steps or 2000, "ends": {3: sign, 4: 0}, "paid": 0}
    least, most = np.sort([sign * loose.iterated(n, **recursion) for n in (np.min, np.max)], 0)
    assert (found.lower[:5] <= least + 1e-12).all() and (found.upper[:5] >= most - 1e-12).all()
    assert found.lower[:5] == pytest.approx(least, abs=1e-4)
    assert found.upper[:5] == pytest.approx(most, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("discount", [0.8, None])
@pytest.mark.parametrize("policy", [None, {"rule": {"action": "1"}}])
def test_no_law_within_the_intervals_breaks_a_claim(policy, discount, seed):
    rng = np.random.default_rng([seed, 2])
    loose = Loose.drawn(rng, states=3)
    result, laws = verified(loose.problem(criterion(discount)) | {"policy": policy}), loose.laws
    for _ in range(15):
        kernel = np.take_along_axis(laws, rng.integers(6, size=(3, 2, 1, 1)), 2)[:, :, 0]
        costs = (kernel * loose.costs).sum(axis=2)
        achieved = cost_of(kernel, costs, result.policy.table, discount)
        assert_holds(result, best_cost(kernel, costs, discount), achieved)


def test_a_backup_of_a_long_row_with_ties_is_that_of_the_linear_program():
    rng = np.random.default_rng(0)
    law, v = rng.dirichlet(np.ones(60)), rng.integers(-5, 5, 60) * 1.0
    low, high, costs = law * rng.random(60), law + rng.random(60) / 30, rng.integers(3, size=60)
    rows = [(0, 0, y, low[y], high[y], int(costs[y])) for y in range(60)]
    backups = abstraction(problem_of(rows, criterion(0.5), terminal=[*range(1, 60)])).backups
    for side in Side:
        best = linprog(-side * (costs + v / 2), A_eq=[[1] * 60], b_eq=[1], bounds=np.c_[low, high])
        assert backups.q(v, side)[0] == pytest.approx(-side * best.fun, abs=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_rounding_keeps_the_decimals_as_they_were_written(seed):
    rng = np.random.default_rng(seed)
    law = [Fraction(int(n), 1000) for n in rng.multinomial(1000, [0.25] * 4)]
    high = [p + Fraction(int(rng.integers(2)), 10) for p in law]
    low = [p * int(rng.integers(2)) for p in law] if seed % 2 else law
    high[0] += Fraction(1, 100)
    v, costs = rng.normal(size=(2, 4)) * 10.0 ** rng.integers(-8, 9, (2, 4))
    rows = [(0, 0, y, float(low[y]), float(high[y]), costs[y]) for y in range(4)]
    backups = abstraction(problem_of(rows, terminal=[1, 2, 3])).backups
    g = [Fraction(c) + Fraction(0.9) * Fraction(x) for c, x in zip(costs, v, strict=True)]
    means = [sum(p * x for p, x in zip(each, g, strict=True)) for each in corners(low, high)]
    assert backups.q(v, Side.LOWER)[0] <= min(means) <= max(means) <= backups.q(v, Side.UPPER)[0]


@pytest.mark.parametrize("cost", [0.1, 1e-20, 1e20])
def test_a_sure_step_is_rounded_outward(cost):
    rows = [(0, 0, 1, 1, 1, cost), (1, 0, 0, 0.5, 1, 0), (1, 0, 1, 0, 0.5, 0)]
    backups, v = abstraction(problem_of(rows)).backups, np.array([0, 0.7])
    exact = Fraction(cost) + Fraction(0.9) * Fraction(0.7)
    assert backups.q(v, Side.LOWER)[0] < exact < backups.q(v, Side.UPPER)[0]


def test_costs_that_underflow_stay_within_the_backup():
    least = 5e-324
    rows = [(0, 0, 0, 0.3, 0.4, least), (0, 0, 1, 0.6, 0.7, 0)]
    backups = abstraction(problem_of(rows, terminal=[1])).backups
    low, high = (Fraction(backups.q(np.zeros(2), side)[0]) for side in Side)
    assert low <= Fraction(3, 10) * Fraction(least) < Fraction(4, 10) * Fraction(least) <= high


def test_a_step_s_least_cost_is_that_of_the_kindest_law_and_exact_if_free():
    rows = [
        (0, 0, 0, 0.2, 0.5, 1),
        (0, 0, 1, 0.5, 0.8, 3),
        (0, 1, 0, 0.5, 1, 0),
        (0, 1, 1, 0, 1, 0),
    ]
    paid, free = abstraction(problem_of(rows, terminal=[1])).motion().least_costs[:2]
    assert 2 - 1e-12 < paid <= 2 and free == 0


RETRY = [(0, "try", 1, 0.25, 0.5, 1), (0, "try", 0, 0.4, 0.9, 1)]


def test_the_policy_is_the_one_with_the_best_worst_case():
    """Trying takes 2 to 4 steps, and 3 at the centre."""
    rows = [*RETRY, (0, "pay", 1, 1, 1, 3.9)]
    for aim in ({"type": "total"}, criterion(0.9999), {"type": "horizon", "steps": 60}):
        result = verified(problem_of(rows, aim, terminal=[1]) | {"start": [{"state": 0}]})
        value = result.certificate.value
        assert (value.lower, value.upper) == pytest.approx((2, 3.9), abs=1e-3)
    assert status_of(result, "within_intervals") == "declared"
    assert "`lower` and `upper`" in result.certificate.recommendation.next_step


def test_rewards_measures_and_a_baseline_hold_at_the_corners():
    rows = [(0, 0, 0, 0.5, 0.7, 1), (0, 0, 1, 0.3, 0.5, 1), (0, 1, 1, 1, 1, 0), (1, 0, 0, 1, 1, 0)]
    problem = problem_of(rows, criterion(None), (*NAMES[:-1], "reward"))
    extras = {"measures": {"away": {"of": "state"}}, "baseline": {"rule": {"action": "1 - state"}}}
    found = verified(problem | extras).certificate
    assert (found.value.lower, found.value.upper) == pytest.approx((1 / 1.5, 1 / 1.3))
    (away,) = found.measures
    assert (away.lower, away.upper) == pytest.approx((0.3 / 1.3, 0.5 / 1.5), abs=1e-4)
    assert 0.666 < found.improvement.lower <= 1 / 1.5


def test_a_given_probability_is_the_estimate():
    rows = [(*row, p) for row, p in zip(RETRY, (0.4, 0.6), strict=True)]
    problem = problem_of(rows, {"type": "total"}, (*NAMES, "probability"), terminal=[1])
    value = verified(problem | {"start": [{"state": 0}]}).certificate.value
    assert (value.lower, value.estimate, value.upper) == pytest.approx((2, 2.5, 4), abs=1e-4)


def test_ends_that_meet_are_an_exact_model():
    rows = [(0, 0, 0, 0.5, 0.5, 1), (0, 0, 1, 0.5, 0.5, 1)]
    assert status_of(verified(problem_of(rows, terminal=[1])), "exact_model") == "declared"


def test_columns_of_those_names_that_hold_something_else_are_ignored_aloud():
    rows = [(0, 0, 0, 10, "none", 15, 1.0)]
    found = verified(problem_of(rows, names=(*NAMES, "probability"))).certificate
    assert found.optimal and "'lower' and 'upper' are ignored" in found.warnings[0]


@pytest.mark.parametrize("third", [0.33333, 0.33334])
def test_ends_that_nearly_sum_to_one_stand_for_their_proportions(third):
    low, high = (third, 0.5) if 3 * third > 1 else (0.1, third)
    rows = [(0, 0, y, low, high, 1) for y in range(3)]
    problem = problem_of(rows, {"type": "total"}, terminal=[1, 2]) | {"start": [{"state": 0}]}
    found = verified(problem).certificate
    assert found.value.lower <= 1.5 <= found.value.upper < found.value.lower + 1e-6
    assert f"state 0, action 0 sum to {3 * third:.5f}" in found.warnings[0]


def test_lower_ends_that_sum_to_one_rule_out_the_other_transitions():
    rows = [(0, 0, 0, 0.7, 1, 1), (0, 0, 1, 0.3, 1, 1), (0, 0, 2, 0, 0.3, 1), (2, 0, 2, 1, 1, 1)]
    problem = problem_of(rows, {"type": "total"}, terminal=[1]) | {"start": [{"state": 0}]}
    value = verified(problem).certificate.value
    assert value.lower <= 10 / 3 <= value.upper < value.lower + 1e-6


@pytest.mark.parametrize(
    ("stay", "leave", "most"), [(1, 0.3, 0), (1 - 1e-16, 0.3, 1), (1 - 1e-20, 1e-20, 1)]
)
def test_the_least_room_for_a_transition_lets_it_happen_in_the_end(stay, leave, most):
    rows = [(0, 0, 0, stay, 1, 0), (0, 0, 1, 0, leave, 0)]
    found = verified(problem_of(rows, {"type": "probability", "reach": [1]})).decisions
    assert (found.lower[0], found.upper[0]) == pytest.approx((0, most), abs=1e-9)


def test_ends_may_cross_by_their_rounding():
    rows = [(0, 0, 0, 1 - 0.7, 0.3, 1), (0, 0, 1, 0.6, 0.8, 1)]
    found = verified(problem_of(rows, {"type": "total"}, terminal=[1])).decisions
    assert found.lower[0] <= 1 / 0.7 <= found.upper[0] < found.lower[0] + 1e-6


def test_ends_beside_a_probability_are_not_lost_to_a_slip():
    rows, names = [(0, 0, y, 0.6, 0.4, 1, 0.5) for y in range(2)], (*NAMES, "probability")
    assert "from 0.6 to 0.4" in refusal(problem_of(rows, names=names, terminal=[1]))
    names = *NAMES[:3], "upper", "lowr", "cost", "probability"
    (warning,) = verified(problem_of(rows, names=names, terminal=[1])).certificate.warnings
    assert "'upper' is ignored, as there is no column 'lower'" in warning


@pytest.mark.parametrize(
    ("ends", "words"),
    [
        (
            [(0.6, 0.5), (0.4, 0.5)],
            "state 0, action 0 leads to state 0 with a probability from 0.6",
        ),
        ([(-0.1, 0.5), (0.4, 0.9)], "0 ≤ `lower` ≤ `upper` ≤ 1"),
        ([(10, 50), (40, 90)], "from 10 to 50"),
        ([(0.6, 0.7), (0.5, 0.6)], "`lower` probabilities of state 0, action 0 sum to 1.1"),
        ([(0.1, 0.3), (0.5, 0.6)], "`upper` probabilities of state 0, action 0 sum to 0.9"),
        ([(0.5, 1.0), (0.0, 0.5)], "can loop for ever in a model within `lower` and `upper`"),
    ],
)
def test_refusals_name_the_cause(ends, words):
    rows = [(0, 0, y, *each, 1) for y, each in enumerate(ends)]
    assert words in refusal(problem_of(rows, {"type": "total"}, terminal=[1]))


def test_an_end_that_is_missing_is_named():
    assert "'upper' is empty" in refusal(problem_of([RETRY[0], (0, "try", 0, 0.4, None, 1)]))
    names = *NAMES[:4], "most", "cost"
    assert "'probability'" in refusal(problem_of(RETRY, names=names, terminal=[1]))


def test_intervals_stand_alone():
    problem = problem_of(RETRY, terminal=[1])
    assert "remove `uncertainty`" in refusal(changed(problem, uncertainty={"cost_error": 1}))
    table = {"table": problem["model"]["table"]}
    assert "the reference is the true model" in refusal(changed(problem, reference=table))


def test_a_state_gets_its_best_worst_case_though_another_sets_the_headline():
    rows = [(0, 0, 0, 0, 1, cost) for cost in (0, 10)] + [(1, 0, 1, 0, 1, cost) for cost in (0, 2)]
    result = verified(problem_of([*rows, (1, 1, 1, 1, 1, 1.2)]))
    assert result.policy.table[1] == 1 and result.decisions.upper[1] == pytest.approx(12)


def test_a_slow_exit_is_followed_to_its_end():
    rows = [(0, 0, 0, 0.9, 1, 0), (0, 0, 1, 1e-6, 2e-6, 0), (0, 0, 2, 1e-6, 2e-6, 0)]
    aim = {"type": "probability", "reach": [1], "avoid": [2]}
    found = verified(problem_of(rows, aim)).decisions
    assert 0.332 < found.lower[0] <= 1 / 3 and 2 / 3 <= found.upper[0] < 0.668


def test_gains_that_differ_between_states_keep_a_tight_bracket():
    rows = [(0, 0, 0, 1, 1, 1), (1, 0, 1, 0.85, 1, 4), (1, 1, 1, 1, 1, 1)]
    rows += [(0, 1, 0, 0.45, 0.55, 2), (0, 1, 1, 0.35, 0.75, 2), (0, 1, 2, 0, 0.2, 2)]
    value = verified(problem_of(rows, criterion(None), terminal=[2])).certificate.value
    assert (value.lower, value.upper) == pytest.approx((0, 1), abs=1e-5)
