import numpy as np
import pytest
from scipy.optimize import linprog

from tests.engine.pipeline import changed, refusal, verified
from tests.engine.truth import assert_holds, best_cost, bound_of, cost_of, criterion

TOTAL = {"type": "total"}


def arrays(kernel, costs):
    listed = np.where(np.isfinite(costs), costs, None).tolist()
    return {
        "layout": "state-action-next",
        "transitions": np.asarray(kernel).tolist(),
        "costs": listed,
    }


def finite(kernel, costs, discount=0.9, **model):
    return {
        "criterion": criterion(discount),
        "model": {"type": "finite"} | arrays(kernel, costs) | model,
    }


def table(*rows, column="cost"):
    names = "state", "action", "next_state", "probability", column
    return {"columns": dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))}


def distance(first, second, lengths):
    size = first.size
    margins = np.vstack([np.repeat(np.eye(size), size, axis=1), np.tile(np.eye(size), size)])
    return linprog(lengths.ravel(), A_eq=margins, b_eq=np.r_[first, second]).fun


@pytest.mark.parametrize("seed", range(30))
def test_an_exact_model_gets_its_optimal_values(seed):
    """Sparse rows make periodic and multichain models common."""
    rng, discount = np.random.default_rng(seed), (0.0, 0.99, None)[seed % 3]
    kernel = np.eye(4)[rng.integers(4, size=(4, 3, 2 - seed % 2))].mean(axis=2)
    costs = np.where(rng.random((4, 3)) < [0, 0.3, 0.3], np.inf, rng.normal(size=(4, 3)))
    result, optimum = verified(finite(kernel, costs, discount)), best_cost(kernel, costs, discount)
    assert result.decisions.estimate == pytest.approx(optimum, abs=1e-7)
    assert_holds(result, optimum, cost_of(kernel, costs, result.policy.table, discount))
    assert result.certificate.confidence == 1 and result.certificate.sample_size is None
    if discount is not None or np.ptp(optimum) < 1e-9:
        assert result.certificate.loss_bound < 1e-6
    else:
        assert "differs between states" in result.certificate.warnings[-1]


def geometry(rng, kind):
    points = rng.normal(size=(4, 2))
    if kind == "none":
        return {}, 1 - np.eye(4)
    if kind == "line":
        return {"coordinates": points[:, 0].tolist()}, np.abs(points[:, :1] - points[:, 0])
    lengths = np.linalg.norm(
        points[:, None] - points, {"l1": 1, "linf": np.inf}.get(kind, 2), axis=2
    )
    if kind == "matrix":
        return {"distances": lengths.tolist()}, lengths
    return {"coordinates": points.tolist(), "metric": kind}, lengths


@pytest.mark.parametrize("discount", [0.7, None])
@pytest.mark.parametrize("kind", ["none", "line", "l1", "l2", "linf", "matrix"])
def test_a_reference_gives_exact_figures_and_the_same_radius_holds_it(kind, discount):
    rng = np.random.default_rng(len(kind))
    metric, lengths = geometry(rng, kind)
    true, other = rng.dirichlet(np.ones(4), (2, 4, 2))
    true = 0.1 * true + 0.9 * true[0]
    kernel, true_costs = 0.6 * true + 0.4 * other, rng.random((4, 2))
    costs = true_costs + rng.uniform(-0.3, 0.3, (4, 2))
    radii = np.array(
        [[distance(kernel[s, a], true[s, a], lengths) for a in range(2)] for s in range(4)]
    )
    declared = {"kernel_radius": (radii + 1e-9).tolist(), "cost_error": 0.3}
    optimum = best_cost(true, true_costs, discount)
    for knowledge in ({"uncertainty": declared}, {"reference": arrays(true, true_costs)}):
        result = verified(finite(kernel, costs, discount, **metric, **knowledge))
        achieved = cost_of(true, true_costs, result.policy.table, discount)
        assert_holds(result, optimum, achieved)
    comparison, chosen = result.certificate.comparison, (np.arange(4), result.policy.table)
    assert comparison.kernel_distance == pytest.approx(radii.max(), abs=1e-8)
    assert comparison.worst_pair.state == {"state": radii.argmax() // 2}
    assert comparison.exact_loss == pytest.approx((achieved - optimum).max(), abs=1e-7)
    laws = [np.linalg.matrix_power(each[chosen], 999)[0] for each in (kernel, true)]
    assert comparison.invariant_distance == pytest.approx(distance(*laws, lengths), abs=1e-7)
    contraction = min(
        max(
            distance(chain[i], chain[j], lengths) / lengths[i, j]
            for i in range(4)
            for j in range(i)
        )
        for chain in (kernel[chosen], true[chosen])
    )
    if contraction < 1:
        bound = radii[chosen].max() / (1 - contraction)
        assert comparison.invariant_distance <= comparison.invariant_distance_bound
        assert comparison.invariant_distance_bound == pytest.approx(bound, rel=1e-6)
    else:
        assert comparison.invariant_distance_bound is None and "contract" in comparison.reason


def test_the_ball_moves_a_cost_that_depends_on_the_next_state():
    kernel, costs = [[[1, 0]], [[0, 1]]], np.array([[[0.0, 10]], [[0, 0]]])
    result = verified(finite(kernel, costs, 0.5, uncertainty={"kernel_radius": 0.1}))
    worst = cost_of(np.array([[[0.9, 0.1]], [[0.1, 0.9]]]), np.array([[1.0], [0]]), [0, 0], 0.5)
    assert result.decisions.upper == pytest.approx(worst, rel=1e-3)
    assert bound_of(result, "measured").terms["cost_error"] == pytest.approx(1)


def test_such_a_cost_is_needed_for_every_successor():
    rows = (0, 0, 0, 0.5, 1), (0, 0, 1, 0.5, 2), (1, 0, 1, 1, 0)
    model = {"type": "finite", "table": table(*rows), "uncertainty": {"kernel_radius": 0.1}}
    assert "state 1, action 0 has none" in refusal({"criterion": criterion(0.5), "model": model})


def test_a_terminal_state_costs_nothing_whatever_is_listed():
    rows = ("a", "go", "end", 1, 5), ("end", "go", "a", 0.3, 1000)
    model = {"type": "finite", "table": table(*rows, column="reward"), "terminal": ["end"]}
    result = verified(
        {"criterion": criterion(0.9), "model": model | {"uncertainty": {"cost_error": 1}}}
    )
    assert result.decisions.lower == pytest.approx([4, 0], abs=1e-2)
    assert result.decisions.upper == pytest.approx([6, 0], abs=1e-2)
    assert bound_of(result, "trivial").loss_bound <= 71


@pytest.mark.parametrize("radius", [0, 0.05])
def test_total_cost_is_bracketed(radius):
    model = {"terminal": [1], "uncertainty": {"kernel_radius": radius}}
    result = verified(
        finite([[[0.8, 0.2]], [[0, 1]]], np.ones((2, 1)), **model) | {"criterion": TOTAL}
    )
    ends = 1 / (0.2 + radius), 1 / (0.2 - radius)
    assert result.decisions.lower[0] <= ends[0] and ends[1] <= result.decisions.upper[0]
    assert result.certificate.loss_bound == pytest.approx(ends[1] - ends[0], rel=0.01, abs=1e-8)
    assert bound_of(result, "trivial").loss_bound is None


def test_total_cost_names_a_state_that_can_loop():
    rows = ("a", "go", "b", 1, 1), ("b", "go", "end", 1, 1), ("b", "wait", "b", 1, 1)
    model = {"type": "finite", "table": table(*rows), "terminal": ["end"]}
    assert verified({"criterion": TOTAL, "model": model}).decisions.upper == pytest.approx(
        [2, 1, 0]
    )
    stuck = model | {"table": table(rows[0], rows[2], ("c", "go", "end", 1, 1))}
    assert "state 'a' can loop for ever" in refusal({"criterion": TOTAL, "model": stuck})
    model |= {"table": table(("a", "go", "a", 0.9, 1), ("a", "go", "end", 0.1, 1))}
    loose = model | {"uncertainty": {"kernel_radius": 0.2}}
    assert "'a' can loop for ever in a model within" in refusal(
        {"criterion": TOTAL, "model": loose}
    )
    true = {"table": table(("a", "go", "a", 0.5, 1), ("a", "go", "end", 0.5, 1))}
    result = verified({"criterion": TOTAL, "model": model | {"reference": true}})
    assert result.certificate.value.upper == pytest.approx(2)


def test_repeated_successors_add_up_and_rough_rows_are_rescaled():
    rows = (0, 0, 0, 0.33333, 3), (0, 0, 0, 0.66666, 0)
    result = verified(
        {"criterion": criterion(0.5), "model": {"type": "finite", "table": table(*rows)}}
    )
    assert result.certificate.value.estimate == pytest.approx(2)
    assert ["rescaled" in w or "added up" in w for w in result.certificate.warnings] == [True, True]


def test_both_layouts_and_both_signs_agree():
    rng = np.random.default_rng(0)
    kernel, costs = rng.dirichlet(np.ones(3), (3, 3)), rng.random((3, 3, 3))
    plain = verified(finite(kernel, costs)).decisions
    model = arrays(kernel.swapaxes(0, 1), -costs.swapaxes(0, 1)) | {"layout": "action-state-next"}
    model["rewards"] = model.pop("costs")
    turned = verified({"criterion": criterion(0.9), "model": model | {"type": "finite"}}).decisions
    assert turned.lower == pytest.approx(-plain.upper)
    assert plain.estimate == pytest.approx(best_cost(kernel, (kernel * costs).sum(axis=2), 0.9))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"transitions": [[[1, 0]], [[0.9, 0.9]]]}, "state 'busy', action 0 sum to 1.8"),
        ({"transitions": [[[1, 0]], [[1.5, -0.5]]]}, "probability -0.5"),
        ({"transitions": [[[1, 0]], [[1]]]}, "transitions[1][0] has 1 entries"),
        ({"transitions": [[[1, 0], [0, 1]]]}, "check `layout`"),
        ({"costs": [[1], [None]]}, "'busy' has no available action"),
        ({"costs": [[1], [float("nan")]]}, "model.costs[1][0]"),
        ({"costs": [[1, 2], [1, 2]]}, "must be [state][action]"),
        ({"costs": [[[1, 1]], [[1, None]]]}, "null for a next state"),
        ({"states": ["idle"]}, "has 1 names"),
        ({"terminal": ["gone"]}, "no state 'gone'"),
        ({"coordinates": [1, 1]}, "same point"),
        ({"distances": [[0, 1], [2, 0]]}, "symmetric"),
        ({"uncertainty": {"cost_error": [[1], [None]]}}, "null for state 'busy'"),
    ],
)
def test_a_bad_model_is_refused_by_name(model, words):
    problem = finite([[[1, 0]], [[0, 1]]], np.ones((2, 1)), states=["idle", "busy"])
    assert words in refusal(changed(problem, **model))


@pytest.mark.parametrize("labels", [(0, 1, 2), (0, 2, 3), (1, 2, 3), (-1, 0, 0.5)])
def test_a_table_keeps_its_own_numbers_for_states(labels):
    moves = {"state": labels, "next_state": (*labels[1:], labels[2]), "cost": (4, 2, 0)}
    columns = {name: list(cells) for name, cells in moves.items()}
    columns |= {"action": [0] * 3, "probability": [1] * 3}
    model = {"type": "finite", "table": {"columns": columns}}
    problem = {"criterion": criterion(0.5), "model": model, "start": [{"state": labels[1]}]}
    assert verified(problem).certificate.value.estimate == pytest.approx(2)
