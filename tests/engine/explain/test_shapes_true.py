"""Whoever follows the words gets the table back, to within what the words say."""

import json
import math
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.engine.explain.reader import admits, follow, holds, instruction, states_of
from tests.engine.explain.tables import cells, whole, written
from wmdp_engine.explain.shapes import ended_cells, policy_in_words
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem

SEEDS = range(10)
GOLDEN = Path(__file__).parents[2] / "service" / "audit" / "golden"


def checked(problem, policy, by_headline=True, largest=lambda state: math.inf):
    """The words, once the headline and the first row that fits have been tried in each state."""
    words, ended = policy_in_words(problem, policy), ended_cells(problem, policy)
    assert len(words.headline) <= 200 and len(words.cases) <= 14
    said = instruction(words.headline)
    for state in states_of(policy):
        if ended[policy.locate(state)[0]]:
            continue
        (action,), most = policy.act(state).values(), largest(state)
        if by_headline:
            assert admits(follow(said, state, most), action), (words, state, action)
        row = next((do for when, do in words.cases if holds(when, state)), None)
        assert row or not words.cases or "unnamed" in words.note, (words, state)
        if row and not re.match(".* one of ", row):
            assert admits(follow(row, state, most), action), (words, state, action)
    return words


def ordering(rng):
    level, pack = int(rng.integers(20, 38)), int(rng.choice([1, 1, 4]))
    cap, point = pack * int(rng.choice([10 // pack + 2, 60 // pack])), rng.choice([level - 6, 99])
    return level, lambda x: min(-(-max(level - x, 0) // pack) * pack, cap) * int(x <= point), pack


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["order", "fill"])
def test_a_level_is_exact_with_any_cap_pack_and_reorder_point(seed, name):
    rng = np.random.default_rng(seed)
    level, rule, pack = ordering(rng)
    stocks = [whole("stock", 40, -3)] if seed % 2 else [whole("stock", 36), whole("due", 3)]
    words = checked(*written(stocks, lambda *x: rule(sum(x)), name, range(0, 61, pack)))
    assert not re.search("within|between|exception", words.headline)
    assert ("rder up to" in words.headline) == (name == "order")
    assert pack > 1 or re.search(rf"(up to|fill is) {level}\b", words.headline)


@pytest.mark.parametrize("seed", range(40))
def test_a_table_that_differs_in_one_cell_is_not_given_the_same_words(seed):
    rng = np.random.default_rng(seed)
    (_, rule, pack), odd = ordering(rng), int(rng.integers(41))
    options, stock = range(0, 61, pack), [whole("stock", 40)]
    other = int(rng.choice([each for each in options if each != rule(odd)]))
    words = checked(*written(stock, lambda x: other if x == odd else rule(x), options=options))
    assert words.headline != policy_in_words(*written(stock, rule, options=options)).headline


def test_one_odd_cell_in_a_million_is_found():
    axes = [whole("stock", 999), whole("due", 999)]
    problem, _ = written([whole("stock", 1), whole("due", 1)], lambda *_: 0, options=range(901))
    table = np.maximum(900 - np.add.outer(np.arange(1000), np.arange(1000)), 0)
    table[123, 456] = 7
    words = policy_in_words(problem, Policy(axes, [{"order": x} for x in range(901)], table))
    assert words.headline == (
        "Order up to 900, counting stock + due. "
        "As an exception, when stock is 123 and due is 456, order 7."
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_level_over_cells_is_within_its_stated_distance(seed):
    rng = np.random.default_rng(seed)
    level, cap, count = rng.uniform(30, 70), rng.choice([20, 100]), int(rng.integers(70, 200))
    point, decimals = rng.choice([level - 12, 100]), int(rng.choice([0, 3]))

    def rule(x):
        return round(float(np.clip(level - x, 0, cap) * (x < point)), decimals)

    options = None if decimals else range(101)
    words = checked(*written([cells("stock", 0, 100, count)], rule, options=options))
    found = re.search(r"rder up to about ([\d.]+).* to within ([\d.]+?)\.(?!\d)", words.headline)
    assert abs(float(found[1]) - level) < 1 and float(found[2]) < 100 / count + 1


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gain_is_found_and_its_deviation_holds_across_each_cell(seed):
    rng = np.random.default_rng(seed)
    size, centre, limit = 1 + seed % 2, rng.choice([0, 20]), rng.choice([1.5, 99])
    gains, ripple = rng.uniform(0.5, 1, size) * rng.choice([-1, 1], size), rng.choice([0, 0.03])
    axes = [cells(name, centre - 3, centre + 3, (120, 14)[size - 1]) for name in "xy"[:size]]

    def rule(*state):
        line = gains @ (np.array(state) - centre) + rng.uniform(-ripple, ripple)
        return float(np.clip(line, -limit, limit))

    problem, policy = written(axes, rule, "u")
    words = checked(problem, policy)
    found = re.findall(r"([\d.]+) × ", words.headline)
    assert list(map(float, found)) == pytest.approx(abs(gains), abs=0.03)
    assert ("kept between -1.5 and 1.5" in words.headline) == (limit == 1.5)
    for state in states_of(policy, (1e-9, 1 - 1e-9)):
        assert admits(follow(instruction(words.headline), state), policy.act(state)["u"])


@pytest.mark.parametrize("seed", SEEDS)
def test_thresholds_are_exact(seed):
    rng = np.random.default_rng(seed)
    cuts, names = np.sort(rng.choice(np.arange(1, 20), 1 + seed % 3, False)), ["run", "fix", "buy"]
    axis = cells("wear", 0, 20, int(rng.integers(40, 90))) if seed % 2 else whole("wear", 20)
    table = written([axis], lambda x: names[(x >= cuts).sum() % 3], "work", names)
    assert len(checked(*table).cases) == cuts.size + 1


@pytest.mark.parametrize("seed", SEEDS)
def test_each_day_or_step_has_its_own_row(seed):
    rng = np.random.default_rng(seed)
    rules = [ordering(rng)[1] for _ in range(3)] + [lambda _: 0]
    days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"] if seed % 2 else list(range(10))
    by_day = {day: rules[rng.integers(4) if at else 0] for at, day in enumerate(days)}
    by_day[days[-1]] = rules[-1]
    axes = [{"name": "day" if seed % 2 else "step", "values": days}, whole("stock", 40)]
    words = checked(*written(axes, lambda day, x: by_day[day](x), options=range(61)), False)
    assert not any(re.search("between|within", do) for _, do in words.cases)


@pytest.mark.parametrize("seed", range(8))
def test_a_level_that_allowed_cuts_short_is_exact(seed):
    level = 15 + seed

    def largest(state):
        return min(12 - state["stock"] // 3, 30 - state["stock"])

    def rule(stock):
        return min(max(level - stock, 0), largest({"stock": stock}))

    allowed = "order <= 12 - floor(stock / 3) and stock + order <= 30"
    table = written([whole("stock", 30)], rule, options=range(31), allowed=allowed)
    words = checked(*table, largest=largest)
    assert words.headline.startswith(f"Order up to {level}, but no more than is allowed.")


@pytest.mark.parametrize("seed", range(60))
def test_what_is_said_of_a_table_with_no_shape_is_true(seed):
    rng = np.random.default_rng(seed)
    kinds = [
        lambda name: whole(name, int(rng.choice([0, 1, 4, 20]))),
        lambda name: cells(name, -rng.random(), 3 * rng.random(), int(rng.choice([1, 3, 16]))),
        lambda name: {"name": name, "values": list("abcdefghi"[: rng.choice([2, 9])])},
    ]
    axes = [kinds[rng.integers(3)](name) for name in "xy"[: rng.integers(1, 3)]]
    options = [["on", "off", "eco"], [0, 1], [-2, 0, 0.5, 3, 4, 9]][rng.integers(3)]
    stay, last = rng.choice([0, 0.7, 0.97]), [options[0]]

    def rule(*_):
        last[0] = last[0] if rng.random() < stay else options[rng.integers(len(options))]
        return last[0]

    ends = {"terminal": "x > 2"} if seed % 3 == 0 and "a" not in axes[0].get("values", ()) else {}
    checked(*written(axes, rule, "u", options, **ends), by_headline=len(axes) == 1)


@pytest.mark.parametrize(
    ("rule", "trend"),
    [
        (lambda x, y: x**5 - y**5, "It rises as x rises, and falls as y rises."),
        (lambda x, y: x * y, ""),
        (lambda x, y: x**5 + 99 * (x == 0), "It mostly rises as x rises."),
    ],
)
def test_a_trend_is_claimed_only_as_far_as_it_holds(rule, trend):
    words = checked(*written([whole("x", 12, -12), whole("y", 12, -12)], rule, "u"))
    assert words.headline.partition(". ")[2] == trend


def test_every_stored_policy_has_words_that_are_true():
    paths = sorted(GOLDEN.glob("*.zip"))
    assert len(paths) > 50
    for path in paths:
        with zipfile.ZipFile(path) as bundle:
            problem = Problem.model_validate_json(bundle.read("problem.json"))
            policy = Policy.from_dict(json.loads(bundle.read("policy.json")))
        if len(policy.axes) == len(policy.actions[0]) == 1 and policy.table.size < 200:
            checked(problem, policy)
        assert policy_in_words(problem, policy).headline.endswith(".")


@pytest.mark.parametrize("first", [[12], [11, 9]])
def test_no_exception_breaks_the_largest_amount(first):
    def rule(stock):
        return first[stock] if stock < len(first) else min(max(12 - stock, 0), 8)

    words = checked(*written([whole("stock", 20)], rule, options=range(13)))
    assert "at most 8" not in words.headline


def test_a_horizon_with_no_shape_says_in_which_steps_the_action_is_high():
    rng, signs = np.random.default_rng(0), [1, 1, 1, 0, -1, -1, 1, 0, -1]

    def rule(step, x):
        return (signs[step] or (-1) ** x) * int(rng.integers(1, 10))

    axes = [{"name": "step", "values": list(range(9))}, whole("x", 19)]
    assert checked(*written(axes, rule, "u", range(-9, 10))).headline.endswith(
        "It is mostly above 0 at steps 0 to 2 and 6, and below 0 at steps 4 to 5 and 8."
    )
