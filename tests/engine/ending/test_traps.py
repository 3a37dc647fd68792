"""Rare exits, loops that cancel, lingering, and witnesses that would prove too much."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tests.engine.pipeline import abstraction, changed, refusal, verified
from tests.engine.truth import integer
from wmdp_engine.search.ending.bracket import proof_of
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.bounds.ending import check_ending, proved
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.rounding import Side

TOTAL, REACH = {"type": "total"}, {"type": "probability", "reach": ["won"]}
WAITING = "s wait s 1 0; s try won 0.3 1; s try lost 0.7 1; lost stay lost 1 0"
RARE = 2.0**-43


def problem(text, criterion, start="s", **model):
    """From rows of state, action, next state, probability and cost."""
    rows = [[*row[:3], *map(float, row[3:])] for row in map(str.split, text.split(";"))]
    names = ("state", "action", "next_state", "probability", "cost")
    columns = {name: [row[at] for row in rows] for at, name in enumerate(names)}
    model |= {"type": "finite", "table": {"columns": columns}}
    model |= {"terminal": ["end"]} if criterion == TOTAL else {}
    return {"criterion": criterion, "model": model, "start": start and [{"state": start}]}


def assert_value(document, truth, within=1e-9):
    result = verified(document)
    value = result.certificate.value
    assert value.lower <= truth <= value.upper <= value.lower + within
    return result


@pytest.mark.parametrize(
    ("rows", "criterion", "truth"),
    [
        (f"s go s {1 - RARE} {RARE}; s go end {RARE} {RARE}", TOTAL, 1),
        (f"s go t 1 {RARE}; t go s {1 - RARE} {RARE}; t go end {RARE} {RARE}", TOTAL, 2),
        (
            f"s go t {1 - RARE} 0; s go won {RARE} 0; t go s {1 - RARE} 0; t go lost {RARE} 0;"
            "lost go lost 1 0",
            REACH,
            1 / (2 - Fraction(RARE)),
        ),
        ("s go s 1 0; s go won 1e-200 0; s go lost 3e-200 0; lost go lost 1 0", REACH, 0.25),
        ("s buy t 1 0.1; t sell s 1 -0.1; s quit end 1 5; t quit end 1 3.5", TOTAL, 3.6),
        ("s a t 1 1; t a u 1 2; u a s 1 -3; u b end 0.5 7; u b s 0.5 7", TOTAL, 20),
        ("s a t 1 1e-20; t a s 1 1e-20; t b end 1 4", TOTAL, 4),
        # A policy that ends never takes the gamble, however much it gains in the trap.
        ("s go end 1 3; s bet end 1 0; s bet trap 1e-30 0; trap a trap 1 -1", TOTAL, 3),
    ],
)
def test_values_that_rounding_or_a_loop_could_hide(rows, criterion, truth):
    assert_value(problem(rows, criterion), truth, 1e-7)


def test_a_free_sink_is_not_the_end_and_other_states_may_be_infinite():
    rows = (
        "s cheap sink 1 1; s dear end 1 3; sink stay sink 1 0; mill turn mill 1 -1; mill go end 1 0"
    )
    result = assert_value(problem(rows, TOTAL), 3)
    sink, mill = result.decisions.decide([{"state": "sink"}, {"state": "mill"}])
    assert sink.value is None and mill.value is None and mill.action == {"action": "go"}
    assert "may be infinite from 2 of 4 states" in result.certificate.warnings[0]
    words = refusal(problem(rows, TOTAL, start=None))
    assert "'sink' can loop for ever" in words and "infinite" in words and "`start`" in words
    assert "gains without limit" in refusal(problem(rows, TOTAL, start="mill"))


def test_costs_that_cancel_only_on_average_are_refused():
    rows = "s a s 0.5 1; s a t 0.5 1; t a s 1 -2; s b end 1 1"
    assert "costs cancel" in refusal(problem(rows, TOTAL))


def ladder(length):
    """Each action gets to the top for sure. `crawl` comes first, and mostly falls back."""
    rows = [
        f"{at} crawl {at + 1} 0.1 0; {at} crawl 0 0.9 0; {at} idle {at} 1 0; "
        f"{at} step {at + 1} 0.9 0; {at} step {max(at - 1, 0)} 0.1 0"
        for at in range(length)
    ]
    return ";".join([*rows, f"{length} step won 0.5 0; {length} step end 0.5 0"])


@pytest.mark.parametrize("goal", [["won"], ["won", "end"]])
@pytest.mark.parametrize("model", [{}, {"uncertainty": {"kernel_radius": 1e-6}}])
def test_the_policy_does_not_dawdle_among_ties(goal, model):
    rows = ladder(30)
    document = problem(rows, REACH | {"reach": goal}, "0", terminal=["end"], **model)
    result = assert_value(document, len(goal) / 2, 0.6 if model else 1e-9)
    decisions = result.decisions.decide([{"state": str(at)} for at in range(30)])
    assert {each.action["action"] for each in decisions} == {"step"}
    assert result.certificate.value.lower > len(goal) / 2 - 1e-3


def test_a_rival_that_can_linger_for_ages_does_not_loosen_the_bound():
    # It slips off after 10⁴⁰ steps or so.
    slope = [f"{at} a {at + 1} 0.01 0; {at} a 0 0.99 0" for at in range(20)]
    rows = ";".join([*slope, "20 a lost 1 0; 0 b won 0.6 0; 0 b lost 0.4 0; lost a lost 1 0"])
    assert_value(problem(rows, REACH, "0"), 0.6)


def test_sets_may_be_expressions_and_avoid_wins():
    walk = np.zeros((5, 1, 5))
    for at in (1, 2, 3):
        walk[at, 0, [at - 1, at + 1]] = 0.5
    model = {"type": "finite", "layout": "state-action-next", "transitions": walk.tolist()}
    goal = {
        "type": "probability",
        "reach": "state != 1 and state != 2 and state != 3",
        "avoid": [0],
    }
    decisions = verified({"criterion": goal, "model": model}).decisions
    assert decisions.lower == pytest.approx(np.arange(5) / 4, abs=1e-9)
    assert (decisions.upper[0], decisions.lower[4]) == (0, 1)
    named = problem(WAITING, REACH | {"reach": "state == 'won'", "avoid": "state == 'lost'"})
    assert_value(named, 0.3)
    assert "criterion.reach" in refusal(
        problem(WAITING, REACH | {"reach": ["won", "home"]}, terminal=["won"])
    )


def forged(criterion, rows=WAITING, **model):
    built = abstraction(problem(rows, criterion, **model))
    return built, lambda **values: np.array([values.get(s, 0.0) for s in built.names.states], float)


@pytest.mark.parametrize("model", [{}, {"uncertainty": {"kernel_radius": [[0, 0.01, 0]] * 3}}])
def test_waiting_for_ever_proves_nothing(model):
    built, vector = forged(REACH, **model)
    wait = built.chosen(vector(s=built.names.actions.index("wait")).astype(int))
    for steps in (vector(), vector(s=1), vector(s=-1), vector(s=1e200)):
        with pytest.raises(WitnessError, match="waiting for ever"):
            proved(built, proof_of(vector(s=-1, won=-1), steps=steps), Side.UPPER, wait)
    built, vector = forged(REACH | {"minimize": True}, **model)
    with pytest.raises(WitnessError, match="waiting for ever"):
        claim = proof_of(vector(s=0.25, won=1), steps=vector(s=1))
        proved(built, claim, Side.LOWER, built.allowed_somewhere)


@pytest.mark.parametrize(
    ("side", "parts", "words"),
    [
        (Side.LOWER, {"values": {"s": 2.001}}, "backup exceeds"),
        (Side.LOWER, {"values": {"s": 2}, "fine": {"s": 1e-12}}, "backup exceeds"),
        (Side.LOWER, {"values": {"s": 3, "end": 1}}, "pays where it stops"),
        (Side.LOWER, {"standing": {"s": 1}}, "may end"),
        (Side.LOWER, {"standing": {"s": 1, "end": 2}}, "pays where it stops"),
        (Side.LOWER, {"values": {"s": 3, "end": 1}, "standing": {"end": -1}}, "can be reached"),
        (Side.UPPER, {"values": {"s": 3}, "steps": {"s": 1}}, "waiting for ever"),
        (Side.UPPER, {"standing": {"s": 1}}, "do not fit"),
    ],
)
def test_a_forged_total_cost_is_rejected(side, parts, words):
    built, vector = forged(TOTAL, "s idle s 1 0; s go end 1 2")
    proof = proof_of(**{name: vector(**each) for name, each in ({"values": {}} | parts).items()})
    with pytest.raises(WitnessError, match=words):
        proved(built, proof, side, built.allowed_somewhere)


def test_a_witness_needs_all_its_parts():
    supplied = abstraction(
        problem(WAITING, REACH)
        | {"policy": {"rule": {"action": "if(state == 's', 'try', 'stay')"}}}
    )
    with pytest.raises(WitnessError, match="supplied policy"):
        check_ending(supplied, replace(search(supplied).witness, learned_upper=None))
    table = problem(WAITING, REACH)["model"]["table"]
    compared = abstraction(problem(WAITING, REACH, reference={"table": table}))
    with pytest.raises(WitnessError, match="reference model"):
        check_ending(compared, replace(search(compared).witness, exact=None))


def walk_log(rows, **model):
    """A walk on 0 to 3 that goes up 7 times in 10 if pushed, and otherwise stays."""
    counts = [(s, 0, s, 1) for s in range(3)]
    counts += [(s, 1, t, p) for s in range(3) for t, p in ((s + 1, 0.7), (max(s - 1, 0), 0.3))]
    s, push, after, share = map(list, zip(*counts, strict=True))
    columns = {"s": s, "push": push, "next_s": after, "n": [round(rows * p) for p in share]}
    model |= {"state": [integer("s", 3)], "action": [integer("push", 1)], "terminal": "s == 3"}
    model |= {"type": "transitions", "data": {"columns": columns, "repeats": "n"}}
    return {"criterion": TOTAL, "model": model, "start": [{"s": 0}], "sample_advice": False}


def test_total_cost_from_a_log():
    steps = 10 / 7 + 100 / 49 + 790 / 343
    result = assert_value(walk_log(10**6, cost="1"), steps, 0.15)
    assert result.certificate.value.estimate == pytest.approx(steps, rel=1e-8)
    assert result.decisions.decide([{"s": 0}])[0].action == {"push": 1}
    unvisited = changed(walk_log(10**6, cost="1"), state=[integer("s", 4)])
    assert "the data cannot yet show that any policy ends" in refusal(unvisited)
    gaining = refusal(walk_log(10**6, cost="2 * push - 1"))
    assert "may gain without limit, so the best total may be infinite" in gaining


@pytest.mark.parametrize(
    ("aim", "best"),
    [
        ({"reach": "x >= 1", "avoid": "x <= -1"}, 1),
        ({"avoid": "x <= -1", "reach": "x >= 1", "minimize": True}, -1),
    ],
)
def test_where_a_log_guarantees_nothing_the_policy_is_the_learned_optimum(aim, best):
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-2, 2, 2000), rng.choice([-1, 1], 2000)
    columns = {"x": x, "u": u, "next_x": (x + u) / 2 + rng.normal(0, 0.4, 2000)}
    model = {
        "type": "transitions",
        "state": [{"name": "x", "min": -2, "max": 2}],
        "action": [{"name": "u", "values": [-2, -1, 1]}],
        "lipschitz": {"cost": 0, "kernel": 0.5},
        "data": {"columns": {name: column.tolist() for name, column in columns.items()}},
    }
    criterion = {"type": "probability", **aim}
    result = verified(
        {"criterion": criterion, "model": model, "start": [{"x": 0}], "sample_advice": False}
    )
    value = result.certificate.value
    assert (value.lower, value.upper) == (0, 1)
    assert value.estimate == pytest.approx(max(best, 0), abs=0.05)
    assert result.policy.act({"x": 0}) == {"u": best}


@pytest.mark.parametrize(("actions", "loss"), [([0.3], 0), ([0, 0.3], 0.3)])
def test_cells_that_the_end_cuts_hold_both_kinds_of_state(actions, loss):
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": 0, "max": 1, "cells": 7}],
        "action": [{"name": "u", "values": actions}],
        "next": {"x": "x + u"},
        "terminal": "x * x >= 0.6",
        "cost": "u",
    }
    built, points = abstraction({"criterion": TOTAL, "model": model}), np.linspace(0, 1, 101)
    found, cells = check_ending(built, search(built).witness), built.grid.locate({"x": points})
    truths = 0.3 * np.maximum(np.ceil((0.6**0.5 - points) / 0.3), 0)
    assert (found.lower[cells] <= truths).all() and (truths <= found.upper[cells]).all()
    # In the cut cell a run costs nothing or one step. With no rival, neither loses anything.
    assert (found.lower[5], found.upper[5], found.loss[5]) == pytest.approx(
        (0, 0.3, loss), abs=1e-2
    )
