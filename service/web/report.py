"""A certificate as one self-contained page."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from service.store.history import History
from service.web import meaning, views
from service.web.rendering import render
from service.web.residue import Residue
from service.web.summaries import further_warnings
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.explain.aims import aim_of
from wmdp_engine.explain.plain import assumed, assumption_title
from wmdp_engine.explain.recommendation import is_optimal, loss_share
from wmdp_engine.explain.shapes import ended_cells, policy_in_words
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
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import TABLE

if TYPE_CHECKING:
    from service.web.plots import Plot

FILES = (PROBLEM, COLUMNS, BACKTEST_PAID, BACKTEST_TIMES, *DecisionTable.FILES)

_MOST_LISTED_CELLS = 32
_STATUS_ORDER = ("doubted", "declared", "proved")
# A measure has a unit of its own, so the loss says nothing of its rounding.
_MEASURE_RESIDUE = Residue(1e-10)
# A stored warning may end in a run of pairs. The table of where to sample stands for it.
_LISTED_PAIRS = re.compile(r"(?<=which may lead anywhere)(, such as|; the pairs that) .*", re.S)


def report(
    certificate: Certificate,
    files: Mapping[str, bytes],
    history: History,
    caller: str | None = None,
) -> str:
    """`files` holds those of FILES. Run it in a child: matplotlib's settings are global."""
    from service.web import plots

    problem, table = json.loads(files[PROBLEM]), DecisionTable.from_files(files)
    stated, policy = Problem.model_validate(problem), table.policy
    goal, payoff = stated.criterion, _payoff(problem, json.loads(files[COLUMNS]))
    names = {"probability": "probability", "horizon": f"remaining {payoff}"}
    quantity = names.get(goal.type, f"{goal.type} {payoff}")
    worst = views.worst_cell(policy, table.loss_bound, problem.get("start"))
    optimal, has_input = is_optimal(certificate), views.has_input(policy)
    residue = Residue.of(table, certificate.loss_bound, optimal)
    drawn, ended = residue.removed_from(table), ended_cells(stated, policy)
    advice, curves = certificate.sample_size, []
    if advice and advice.curve:
        curves = [plots.sample_size_plot(advice, certificate.loss_bound)]
    value, loss = certificate.value, 0.0 if optimal or not has_input else certificate.loss_bound
    estimate = value.estimate * (residue.exact(value.lower, value.upper) != 0)
    return render(
        "report.html",
        c=certificate,
        caller=caller,
        problem=problem,
        history=history,
        policy=policy,
        words=policy_in_words(stated, policy),
        optimal=optimal,
        is_optimal=is_optimal,
        residue=residue,
        measure_residue=_MEASURE_RESIDUE,
        share=loss_share(certificate),
        relative=meaning.relative_bound(certificate) if not optimal else None,
        unit=meaning.unit_of(goal),
        unit_explained=meaning.unit_explained(goal, payoff, estimate, loss),
        verdict_explained=meaning.verdict_explained(certificate),
        assumed=assumed,
        assumption_title=assumption_title,
        warnings=[_LISTED_PAIRS.sub("", warning) for warning in further_warnings(certificate)],
        quantity=quantity,
        payoff=payoff,
        aim=aim_of(goal, payoff),
        has_input=has_input,
        ranged=_ranged(problem),
        worst=views.describe(policy, worst),
        assumptions=sorted(certificate.assumptions, key=lambda a: _STATUS_ORDER.index(a.status)),
        bounds=sorted(certificate.bounds, key=lambda b: (b.loss_bound is None, b.loss_bound or 0)),
        plots=[
            *(plots.policy_plots(drawn, worst, ended) if has_input else []),
            *plots.value_plots(drawn, worst, quantity),
            *curves,
        ],
        backtest_plots=_backtest_plots(files, goal, payoff),
        rows=_rows(table, ended),
    )


def _backtest_plots(files: Mapping[str, bytes], goal: Criterion, payoff: str) -> "list[Plot]":
    from service.web import plots

    if BACKTEST_PAID not in files:
        return []
    seconds = from_npy(files[BACKTEST_TIMES]) if BACKTEST_TIMES in files else None
    chance = goal.type == "probability"
    return plots.backtest_plots(
        from_npy(files[BACKTEST_PAID]),
        seconds,
        "count of runs" if chance else payoff,
        not goal.minimize if chance else payoff == "reward",
    )


def _payoff(problem: Mapping[str, Any], tables: Mapping[str, Any]) -> str:
    model = problem["model"]
    given = [name for name, value in model.items() if value is not None]
    given += tables[TABLE]["columns"] if TABLE in tables else []
    return "reward" if "reward" in given or "rewards" in given else "cost"


def _ranged(problem: Mapping[str, Any]) -> list[str]:
    """The actions that take any value in a range."""
    actions = map(ActionVariable.model_validate, problem["model"].get("action", ()))
    return [action.name for action in actions if action.ranged]


def _rows(table: DecisionTable, ended: views.Array) -> list[dict[str, Any]]:
    """The whole policy, if it is short."""
    policy = table.policy
    if policy.table.size > _MOST_LISTED_CELLS:
        return []
    rows = []
    for cell, action in enumerate(policy.table):
        state = views.coordinates(policy, cell)
        chosen = None if ended[cell] else policy.actions[action]
        value, loss = table.bounds(cell)
        rows.append({"state": state, "action": chosen, "value": value, "loss_bound": loss})
    return rows
