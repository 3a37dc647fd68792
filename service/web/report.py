"""A certificate as one self-contained page."""

import json
from collections.abc import Mapping
from typing import Any

from service.store.history import History
from service.web import views
from service.web.rendering import render
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.trusted.documents.archive import COLUMNS, PROBLEM
from wmdp_engine.trusted.documents.certificate import Certificate
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.documents.samples import TABLE

FILES = (PROBLEM, COLUMNS, *DecisionTable.FILES)

_MOST_LISTED_CELLS = 32
_STATUS_ORDER = ("doubted", "declared", "proved")


def report(certificate: Certificate, files: Mapping[str, bytes], history: History) -> str:
    """`files` holds those of FILES. Run it in a child: matplotlib's settings are global."""
    from service.web import plots

    problem, table = json.loads(files[PROBLEM]), DecisionTable.from_files(files)
    worst = views.worst_cell(table.policy, table.loss_bound, problem.get("start"))
    quantity = _quantity(problem, json.loads(files[COLUMNS]))
    advice, curve = certificate.sample_size, None
    if advice and advice.curve:
        curve = plots.sample_size_plot(advice, certificate.loss_bound)
    return render(
        "report.html",
        c=certificate,
        problem=problem,
        history=history,
        policy=table.policy,
        quantity=quantity,
        has_input=views.has_input(table.policy),
        ranged=_ranged(problem),
        worst=views.describe(table.policy, worst),
        assumptions=sorted(certificate.assumptions, key=lambda a: _STATUS_ORDER.index(a.status)),
        bounds=sorted(certificate.bounds, key=lambda b: (b.loss_bound is None, b.loss_bound or 0)),
        policy_plots=plots.policy_plots(table, worst) if views.has_input(table.policy) else [],
        value_plots=plots.value_plots(table, worst, quantity),
        curve=curve,
        rows=_rows(table),
    )


def _quantity(problem: Mapping[str, Any], tables: Mapping[str, Any]) -> str:
    model = problem["model"]
    given = [name for name, value in model.items() if value is not None]
    given += tables[TABLE]["columns"] if TABLE in tables else []
    payoff = "reward" if "reward" in given or "rewards" in given else "cost"
    return f"{problem['criterion']['type']} {payoff}"


def _ranged(problem: Mapping[str, Any]) -> list[str]:
    """The actions that take any value in a range."""
    actions = map(ActionVariable.model_validate, problem["model"].get("action", ()))
    return [action.name for action in actions if action.ranged]


def _rows(table: DecisionTable) -> list[dict[str, Any]]:
    """The whole policy, if it is short."""
    policy = table.policy
    if policy.table.size > _MOST_LISTED_CELLS:
        return []
    columns = ("estimate", "lower", "upper", "loss_bound")
    return [
        {"state": views.coordinates(policy, cell), "action": policy.actions[action]}
        | {column: float(getattr(table, column)[cell]) for column in columns}
        for cell, action in enumerate(policy.table)
    ]
