"""Measures and limits in finite models, logs and equations on discrete states."""

import numpy as np
import pytest

from tests.engine.measures.limited import CRITERIA, Tiny, Truth, coin, tiny
from tests.engine.pipeline import changed, refusal, verified
from tests.engine.truth import Heater, criterion, integer, shop

KINDS = "finite", "uncertain", "reference", "dynamics", "log", "columns"


@pytest.mark.parametrize("aim", CRITERIA)
@pytest.mark.parametrize("kind", KINDS)
def test_no_claim_is_beaten_by_the_linear_program(kind, aim):
    seed = [KINDS.index(kind), list(CRITERIA).index(aim)]
    case = tiny(np.random.default_rng(seed), kind, CRITERIA[aim], (1, 2, 1, 0)[sum(seed) % 4])
    assert not case.broken(verified(case.problem))


@pytest.mark.parametrize("aim", CRITERIA)
@pytest.mark.parametrize("limits", [1, 2])
def test_an_exact_model_gets_the_best_deterministic_policy_and_its_true_loss(aim, limits):
    rng = np.random.default_rng([limits, len(aim)])
    truth = Truth(rng.dirichlet(np.ones(3), (3, 2)), CRITERIA[aim])
    costs, (x, u) = rng.random((3, 2)) + np.array([0, 1]), np.indices((3, 2))
    payoffs = {"idle": 1.0 - u, "late": (1.0 - u) * x}
    measures = {
        "idle": {"of": "action == 0", "at_most": 0.55},
        "late": {"of": "(1 - action) * state", "at_most": 0.3 if limits > 1 else None},
    }
    measures["late"] = {key: each for key, each in measures["late"].items() if each}
    model = {"type": "finite", "layout": "state-action-next", "costs": costs.tolist()}
    model["transitions"] = truth.kernel.tolist()
    starts = {"start": [{"state": 0}, {"state": 2}], "start_weights": [0.25, 0.75]}
    problem = {"criterion": CRITERIA[aim], "model": model, "measures": measures} | starts
    case, result = Tiny(problem, truth, costs, payoffs), verified(problem)
    (law,), assessed = case.laws, result.certificate
    own = law @ truth.value(costs, result.policy.table)
    assert not case.broken(result) and assessed.limits.status == "met"
    assert own == pytest.approx(
        min(law @ truth.value(costs, t) for t in truth.tables() if case.meets(t))
    )
    assert assessed.loss_bound == pytest.approx(own - truth.best(costs, case.limits, law), abs=1e-6)
    assert "among the policies that meet the limit" in assessed.summary


def test_switching_states_beats_both_policies_of_the_multiplier():
    """Eight alike states: any price makes all of them work, or none."""
    model = {"type": "finite", "layout": "state-action-next", "costs": [[0, 1]] * 8}
    model["transitions"] = np.full((8, 2, 8), 1 / 8).tolist()
    measures = {"work": {"of": "action", "at_least": 0.3}}
    found = verified({"criterion": criterion(None), "model": model, "measures": measures})
    assert found.policy.table.sum() == 3
    assert found.certificate.loss_bound == pytest.approx(3 / 8 - 0.3, abs=1e-6)
    assert found.certificate.limits.prices == {"work": pytest.approx(1)}


def test_a_limit_that_does_not_bind_changes_nothing():
    problem = shop(3).problem([300] * 4)
    free, slack = (
        verified(problem | extra) for extra in ({}, {"measures": {"m": {"of": "u", "at_most": 9}}})
    )
    assert slack.policy.to_dict() == free.policy.to_dict()
    assert slack.certificate.loss_bound == free.certificate.loss_bound
    assert (slack.certificate.verdict, slack.certificate.limits.status) == ("certified", "met")


def test_a_limit_of_never_can_be_met():
    never = {"short": {"of": "w > x + u", "at_most": 0}}
    found = verified(shop(3, setup=9).problem([30] * 4, measures=never)).certificate
    assert (found.limits.status, found.measures[0].upper) == ("met", 0)


def test_too_few_samples_are_no_approval_and_the_advice_is_enough():
    found = verified(coin(200, 0.13) | {"target_loss": 100, "sample_advice": True}).certificate
    assert (found.verdict, found.target) == ("uninformative", "undecided")
    assert found.summary.startswith("No policy could be shown to meet the limit.")
    needed = found.limits.samples_needed
    assert found.sample_size.recommended == needed and f"{needed:,}" in found.summary
    assert verified(coin(needed, 0.13)).certificate.limits.status == "met"
    assert verified(coin(needed // 5, 0.13)).certificate.limits.status == "undecided"


def test_a_log_is_told_how_many_rows_a_limit_needs():
    def log(n):
        columns = {"x": [0] * 4, "next_x": [0] * 4, "u": [0, 0, 1, 1], "late": [0, 1, 0, 1]}
        columns["n"] = [n // 4, n // 4, 9 * n // 20, n // 20]
        model = {"type": "transitions", "state": [integer("x", 0)], "action": [integer("u", 1)]}
        model |= {"cost": "u", "data": {"columns": columns, "repeats": "n"}}
        late = {"of": {"column": "late", "min": 0, "max": 1}, "at_most": 0.15}
        return {"criterion": criterion(None), "model": model, "measures": {"late": late}}

    found = verified(log(200)).certificate
    assert found.limits.status == "undecided" and len(found.alpha_shares) == 2
    assert verified(log(found.limits.samples_needed)).certificate.limits.status == "met"


def test_an_estimate_beyond_the_limit_gets_no_sample_size():
    limits = verified(coin(200, 0.09)).certificate.limits
    assert (limits.status, limits.samples_needed) == ("undecided", None)
    assert "Even its estimate" in limits.detail


def test_a_limit_that_no_policy_meets_is_proved_so():
    found = verified(coin(2000, 0.02)).certificate
    assert (found.verdict, found.limits.status) == ("uninformative", "infeasible")
    assert found.summary.startswith("No policy can meet the limit")


def test_a_supplied_policy_is_judged_against_the_limit():
    cheap, dear = (
        verified(coin(20000, 0.4) | {"policy": {"rule": {"u": rule}}}).certificate for rule in "02"
    )
    assert (cheap.verdict, cheap.limits.status) == ("uninformative", "missed")
    assert cheap.loss_lower_bound == 0 and "A learned policy meets" in cheap.summary
    # The best mixture takes u = 1 half of the time, and the best policy that meets it always.
    assert dear.limits.status == "met" and 1.5 <= dear.loss_bound < 1.6
    assert dear.loss_lower_bound == pytest.approx(1, abs=1e-6)


def test_advice_under_a_limit_knows_what_no_data_remove():
    advice = verified(coin(2000, 0.4) | {"sample_advice": True, "target_loss": 0.1}).certificate
    assert advice.sample_size.recommended is None
    assert advice.sample_size.floor == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("aim", [criterion(0.5), {"type": "horizon", "steps": 4}])
@pytest.mark.parametrize("ending", [{"terminal": "x == 2"}, {"outside": "stop"}, {"finite": 1}])
def test_a_stopped_run_counts_as_nothing(aim, ending):
    """Two steps are taken, out of four or out of a discounted weight of 2."""
    state = integer("x", 1) | ending if "outside" in ending else integer("x", 2)
    model = {"type": "dynamics", "state": [state], "next": {"x": "x + 1"}, "cost": "1"}
    model |= ending if "terminal" in ending else {}
    if "finite" in ending:
        model = {"type": "finite", "layout": "action-state-next", "terminal": [2]}
        model |= {"transitions": [np.eye(3)[[1, 2, 2]].tolist()], "costs": [[1]] * 3}
    start = [{"state" if "finite" in ending else "x": 0}]
    problem = {"criterion": aim, "model": model, "start": start, "measures": {"on": {"of": "1"}}}
    (found,), share = verified(problem).certificate.measures, 0.5 if "steps" in aim else 0.75
    assert share - 1e-6 < found.lower <= share <= found.upper < share + 1e-6


def test_a_log_of_continuous_states_holds_a_formula_and_a_column():
    heater, rng = Heater(), np.random.default_rng(0)
    problem = heater.logged(rng, 20_000) | {"start": [{"x": 0}]}
    columns = problem["model"]["data"]["columns"]
    columns["draw"] = (np.abs(columns["x"]) + rng.uniform(-1, 1, 20_000)).tolist()
    drawn = {"column": "draw", "min": -1, "max": 3}
    problem["measures"] = {"size": {"of": "abs(x)"}, "draw": {"of": drawn}}
    assert "needs `lipschitz`" in refusal(problem)
    drawn["lipschitz"] = 1
    result, kernel = verified(problem), heater.solved[0]
    table = result.policy.table[heater.truth(result.policy)[2]]
    mean = Truth(kernel, criterion(0.8)).mean(np.abs(heater.points)[:, None] + np.zeros(3), table)
    for found in result.certificate.measures:
        assert found.lower <= mean[200] <= found.upper < 1.6


SHOP = shop(2).problem([3] * 3, measures={"m": {"of": "u", "at_most": 1}})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"criterion": {"type": "probability", "steps": 2}}, "the probability criterion"),
        (
            changed(SHOP, terminal="x == 0") | {"criterion": {"type": "total"}},
            "the total criterion",
        ),
        ({"task": "plan", "target_loss": 1}, "a plan cannot take a limit"),
        ({"measures": {"m": {"of": "u) + (x"}}}, "measures.m.of: unexpected"),
        ({"measures": {"m": {"of": "step"}}}, "measures.m.of: unknown name 'step'"),
        ({"measures": {"m": {"of": "1 / x"}}}, "measures.m.of"),
        ({"measures": {"m": {"of": {"column": "w", "min": 0, "max": 2}}}}, "only a `transitions`"),
        (
            {
                "criterion": CRITERIA["horizon"],
                "start": [{"x": 0}, {"x": 0, "step": 1}],
                "start_weights": [0.5, 0.5],
            },
            "the same `step`",
        ),
    ],
)
def test_what_is_not_supported_is_refused_by_name(changes, words):
    assert words in refusal(SHOP | changes)


def test_a_run_that_can_stop_only_at_a_later_step_counts_as_nothing_from_then():
    model = {"type": "dynamics", "state": [integer("x", 0)], "cost": "1", "terminal": "step >= 1"}
    problem = {"criterion": {"type": "horizon", "steps": 4}, "model": model}
    (found,) = verified(problem | {"measures": {"on": {"of": "1"}}}).certificate.measures
    assert found.lower <= 0.25 <= found.upper < 0.2501
