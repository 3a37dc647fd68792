import numpy as np
import pytest

from tests.engine.pipeline import changed
from tests.engine.truth import Heater, criterion, integer, shop
from wmdp_engine import ProblemError, advising, certify, gather_pairs, gather_trajectory

LAW = np.array([1, 3, 5, 6, 4, 2, 1]) / 22
ADVISED = {"sample_advice": True}


def test_the_recommended_size_meets_the_target_and_a_tenth_of_it_does_not():
    rng, plant = np.random.default_rng(0), shop(6, setup=2)

    def met(n):
        return sum(
            certify(plant.problem(rng.multinomial(n, LAW))).certificate.loss_bound <= 0.5
            for _ in range(5)
        )

    pilots = (
        plant.problem(rng.multinomial(200, LAW), target_loss=0.5, **ADVISED) for _ in range(5)
    )
    sizes = [certify(pilot).certificate.sample_size.recommended for pilot in pilots]
    assert sum(map(met, sizes)) >= 18
    assert sum(met(n // 10) for n in sizes) <= 8


@pytest.mark.parametrize(("kind", "pilot"), [("sampled", 200), ("fitted", 300), ("logged", 4000)])
def test_advice_on_continuous_states_comes_true(kind, pilot):
    rng, make = np.random.default_rng(0), getattr(Heater(), kind)
    certificate = certify(make(rng, pilot) | ADVISED).certificate
    advice = certificate.sample_size
    assert advice.current == pilot and advice.target_loss == certificate.loss_bound / 2
    assert np.all(np.diff([point.loss_bound for point in advice.curve]) <= 0)
    reached = certify(make(rng, advice.recommended)).certificate.loss_bound
    assert 0.6 * advice.target_loss < reached < 1.05 * advice.target_loss


def test_a_target_below_the_floor_is_out_of_reach():
    problem = Heater().sampled(np.random.default_rng(0), 500, cells=10) | ADVISED
    advice = certify(problem | {"target_loss": 0.1}).certificate.sample_size
    assert advice.recommended is None and advice.floor > 1 and "no amount of data" in advice.reason


def test_a_target_that_is_met_needs_no_more():
    certificate = certify(shop(6).problem([30] * 7, target_relative_loss=5, **ADVISED)).certificate
    assert certificate.target == "met" and certificate.sample_size.recommended == 210


@pytest.mark.parametrize(
    ("problem", "runs"),
    [
        (shop(6).problem([3] * 7) | {"criterion": criterion(None)}, 8),
        (Heater().sampled(np.random.default_rng(0), 50), 4),
    ],
)
def test_advice_runs_eight_more_certifications_and_four_for_a_plant(problem, runs):
    stages = []
    certify(problem | ADVISED, progress=lambda *s: stages.append(s))
    assert sum("sample size" in stage for stage, _ in stages) == runs
    assert [done for _, done in stages] == sorted(done for _, done in stages)


def queue(state, action, rng):
    return {"x": int(np.clip(state["x"] + rng.integers(2) - action["u"], 0, 3))}


QUEUE = {
    "criterion": criterion(0.8),
    "model": {
        "type": "transitions",
        "state": [integer("x", 3)],
        "action": [integer("u", 1)],
        "allowed": "u <= x",
        "cost": "x + 2 * u",
    },
}


def test_following_the_allocation_meets_the_target_even_for_pairs_never_seen():
    log = gather_trajectory(QUEUE, queue, {"x": 0}, 400, seed=0)["columns"]
    assert log["x"][1:] == log["next_x"][:-1] and all(np.less_equal(log["u"], log["x"]))
    kept = (np.array(log["x"]) != 1) | (np.array(log["u"]) != 1)
    log = {name: np.array(column)[kept].tolist() for name, column in log.items()}
    advice = certify(
        changed(QUEUE, data={"columns": log}) | {"target_loss": 1.5}
    ).certificate.sample_size
    assert ({"x": 1}, {"u": 1}, 0) in [(a.state, a.action, a.visits) for a in advice.allocation]
    more = gather_pairs(QUEUE, queue, advice, seed=1)["columns"]
    both = {"columns": {name: log[name] + more[name] for name in log}}
    assert len(both["columns"]["x"]) == pytest.approx(advice.recommended, abs=8)
    assert certify(changed(QUEUE, data=both)).certificate.loss_bound <= 1.5


def test_a_plans_draws_fill_every_cell():
    plant = Heater()
    problem = plant.problem(
        type="transitions",
        lipschitz={"cost": 1, "kernel": 0.7},
        cost={"column": "c", "min": 0, "max": 2},
    )
    plan = certify(problem | {"task": "plan", "target_loss": 400}).plan

    def simulator(state, action, rng):
        return {"x": plant.step(state["x"], action["u"], plant.noise(rng, None))}, abs(state["x"])

    log = gather_pairs(problem, simulator, plan, seed=0)["columns"]
    counts = np.histogram(log["x"], plan.cells["x"], (-2, 2))[0]
    assert (counts == 3 * plan.draws_per_pair).all() and log["c"] == np.abs(log["x"]).tolist()
    with pytest.raises(ProblemError, match="return the next state and the cost"):
        gather_pairs(problem, lambda *_: None, plan)


def test_the_advice_is_the_same_on_one_thread_as_on_two(monkeypatch):
    problem = shop(6, setup=2).problem(np.random.default_rng(0).multinomial(200, LAW), **ADVISED)
    found = []
    for threads in (1, 2):
        monkeypatch.setattr(advising, "THREADS", threads)
        certificate = certify(problem).certificate
        found.append((certificate.sample_size, certificate.tolerance))
    assert found[0] == found[1] and all(found[0])
