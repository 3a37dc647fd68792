"""A certificate as one self-contained page."""

import json
from collections.abc import Mapping
from typing import Any

from service.store.history import History
from service.web import views
from service.web.numbers import label
from service.web.rendering import render
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.explain.aims import aim_of
from wmdp_engine.trusted.documents.archive import (
    BACKTEST_PAID,
    BACKTEST_TIMES,
    COLUMNS,
    PROBLEM,
    from_npy,
)
from wmdp_engine.trusted.documents.certificate import Certificate
from wmdp_engine.trusted.documents.objective import Criterion
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.documents.samples import TABLE

FILES = (PROBLEM, COLUMNS, BACKTEST_PAID, BACKTEST_TIMES, *DecisionTable.FILES)

_MOST_LISTED_CELLS = 32
_STATUS_ORDER = ("doubted", "declared", "proved")


def report(certificate: Certificate, files: Mapping[str, bytes], history: History) -> str:
    """`files` holds those of FILES. Run it in a child: matplotlib's settings are global."""
    from service.web import plots

    problem, table = json.loads(files[PROBLEM]), DecisionTable.from_files(files)
    worst = views.worst_cell(table.policy, table.loss_bound, problem.get("start"))
    goal = Criterion.model_validate(problem["criterion"])
    payoff = _payoff(problem, json.loads(files[COLUMNS]))
    names = {"probability": "probability", "horizon": f"remaining {payoff}"}
    quantity = names.get(goal.type, f"{goal.type} {payoff}")
    can_end = goal.type in ("probability", "total") or bool(problem["model"].get("terminal"))
    advice, curve = certificate.sample_size, None
    if advice and advice.curve:
        curve = plots.sample_size_plot(advice, certificate.loss_bound)
    replayed = []
    if BACKTEST_PAID in files:
        seconds = from_npy(files[BACKTEST_TIMES]) if BACKTEST_TIMES in files else None
        chance = goal.type == "probability"
        replayed = plots.backtest_plots(
            from_npy(files[BACKTEST_PAID]),
            seconds,
            "count of runs" if chance else payoff,
            not goal.minimize if chance else payoff == "reward",
        )
    return render(
        "report.html",
        c=certificate,
        problem=problem,
        history=history,
        policy=table.policy,
        quantity=quantity,
        aim=aim_of(goal, payoff),
        has_input=views.has_input(table.policy),
        ranged=_ranged(problem),
        worst=views.describe(table.policy, worst),
        assumptions=sorted(certificate.assumptions, key=lambda a: _STATUS_ORDER.index(a.status)),
        bounds=sorted(certificate.bounds, key=lambda b: (b.loss_bound is None, b.loss_bound or 0)),
        policy_plots=plots.policy_plots(table, worst, can_end)
        if views.has_input(table.policy)
        else [],
        value_plots=plots.value_plots(table, worst, quantity),
        curve=curve,
        payoff=payoff,
        backtest_plots=replayed,
        rows=_rows(table, _final_states(problem)),
    )


def _payoff(problem: Mapping[str, Any], tables: Mapping[str, Any]) -> str:
    model = problem["model"]
    given = [name for name, value in model.items() if value is not None]
    given += tables[TABLE]["columns"] if TABLE in tables else []
    return "reward" if "reward" in given or "rewards" in given else "cost"


def _final_states(problem: Mapping[str, Any]) -> set[str]:
    """Those that a finite model lists."""
    goal = problem["criterion"]
    sets = problem["model"].get("terminal"), goal.get("reach"), goal.get("avoid")
    return {label(state) for each in sets if isinstance(each, list) for state in each}


def _ranged(problem: Mapping[str, Any]) -> list[str]:
    """The actions that take any value in a range."""
    actions = map(ActionVariable.model_validate, problem["model"].get("action", ()))
    return [action.name for action in actions if action.ranged]


def _rows(table: DecisionTable, final: set[str]) -> list[dict[str, Any]]:
    """The whole policy, if it is short."""
    policy = table.policy
    if policy.table.size > _MOST_LISTED_CELLS:
        return []
    rows = []
    for cell, action in enumerate(policy.table):
        state = views.coordinates(policy, cell)
        chosen = None if state[-1] in final else policy.actions[action]
        value, loss = table.bounds(cell)
        rows.append({"state": state, "action": chosen, "value": value, "loss_bound": loss})
    return rows
