"""Results for a terminal. Users' text is never read as markup."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from pydantic import BaseModel
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from service.cli.policy_lines import POLICY_LINES, acting, policy_lines
from service.web.numbers import (
    about,
    advised,
    assignments,
    at_least,
    at_most,
    held_out,
    improved,
    label,
    limit,
    saved,
)
from service.web.summaries import further_warnings
from service.web.views import has_input
from wmdp_engine.explain.plain import assumed, band_digits
from wmdp_engine.explain.recommendation import TITLES, is_optimal, recommended
from wmdp_engine.trusted.documents.certificate import (
    Certificate,
    Erasure,
    FittedParameter,
    Improvement,
    Limits,
    Measured,
    Replay,
    SampleSize,
    Value,
)
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem

ACTION_STYLES = {"use": "bold green", "gather_data": "bold yellow", "refine": "bold yellow"}

Facts = Iterable[tuple[str, str | Text]]


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """On standard error, and only in a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)


def print_json(answer: BaseModel | Sequence[BaseModel]) -> None:
    if isinstance(answer, BaseModel):
        print(json.dumps(answer.model_dump(mode="json"), indent=2))
    else:
        print(json.dumps([item.model_dump(mode="json") for item in answer], indent=2))


def print_facts(facts: Facts) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, fact in facts:
        table.add_row(Text(name), Text(fact) if isinstance(fact, str) else fact)
    _print(table, width=None)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Lines are never cut, so that an id can be copied."""
    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("-" if cell is None else str(cell)) for cell in row))
    _print(table, width=1000)


def _print(table: Table, width: int | None) -> None:
    console = Console(width=width)
    if width is None and not console.is_terminal:
        console.width = 100
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        print(line.rstrip())


def certificate_facts(
    certificate: Certificate, policy: Policy | None = None, problem: Problem | None = None
) -> Facts:
    """The policy is shown only with its `problem`, which says where runs are over."""
    if certificate.name:
        yield "problem", certificate.name
    yield from _recommendation(certificate)
    target = f", target {certificate.target}" if certificate.target else ""
    yield "verdict", certificate.verdict + target
    loss = f"at most {at_most(certificate.loss_bound)}"
    if certificate.loss_lower_bound > 0:
        loss = f"at least {at_least(certificate.loss_lower_bound)} and {loss}"
    loss = f"{loss} ({certificate.loss_unit}), by the {certificate.method} bound"
    yield "loss", "0, up to rounding" if is_optimal(certificate) else loss
    yield (
        "probability" if certificate.loss_unit == "probability" else "value",
        _band(certificate.value),
    )
    if certificate.learned_value:
        yield "learned policy", _band(certificate.learned_value)
    if improvement := certificate.improvement:
        yield "improvement", f"{improved(improvement)}: {_band(improvement)}"
    if certificate.backtest:
        yield "backtest", "\n".join(_backtest_lines(certificate.backtest, certificate.loss_unit))
    for measure in certificate.measures:
        kept = f"; limit {limit(measure)}: {measure.limit}" if measure.limit else ""
        yield "measure", f"{measure.name}: {_band(measure)}{kept}"
    if comparison := certificate.comparison:
        distance = about(comparison.kernel_distance)
        yield "reference", f"exact loss {about(comparison.exact_loss)}, kernel distance {distance}"
    for fit in certificate.parameters:
        yield "fitted", f"{fit.name}: {_band(fit)}"
    if policy and problem and has_input(policy):
        yield from _policy_facts(policy, problem)
    if certificate.sample_size:
        yield from advice_facts(certificate.sample_size, certificate.limits)
    for noise, points in groupby(certificate.tolerance, lambda point: point.noise):
        bounds = [f"{at_most(each.loss_bound)} at {label(each.drift)}" for each in points]
        yield "tolerance", f"with a drift of {noise}, the bound would be about {', '.join(bounds)}"
    for doubt in certificate.assumptions:
        if doubt.status == "doubted":
            yield "doubt", f"{doubt.detail} {doubt.remedy or ''}"
            if doubt.patch:
                yield "patch", json.dumps(doubt.patch, ensure_ascii=False)
    if declared := [
        assumed(each.name) for each in certificate.assumptions if each.status == "declared"
    ]:
        yield "assumed", "\n".join(declared)
    for warning in further_warnings(certificate):
        yield "warning", warning


def erasure_facts(erasure: Erasure | None) -> Facts:
    if erasure:
        yield "ERASED", Text(f"{erasure.erased_at}: {erasure.reason}", "bold")


def _recommendation(certificate: Certificate) -> Facts:
    advice, revocation = recommended(certificate), certificate.revocation
    if revocation:
        yield "REVOKED", Text(f"{revocation.revoked_at}: {revocation.reason}", "bold red")
    yield from erasure_facts(certificate.erasure)
    title = "Do not rely on this certificate" if revocation else TITLES[advice.action]
    style = ACTION_STYLES.get("" if revocation else advice.action, "bold red")
    yield "recommendation", Text(title, style)
    if advice.policy:
        yield "policy", advice.policy
    yield "guarantee", advice.cost or advice.text
    if advice.next_step and not revocation:
        yield "next", advice.next_step


def _policy_facts(policy: Policy, problem: Problem) -> Facts:
    from wmdp_engine.explain.shapes import ended_cells, policy_in_words

    words, ended = policy_in_words(problem, policy), ended_cells(problem, policy)
    summed_up = words.cases and policy.table.size > POLICY_LINES
    if summed_up:
        lines = [f"{when}: {what}" for when, what in words.cases]
        yield "in detail", "\n".join([*lines, words.note]).rstrip()
    if not summed_up or any("edges" in axis for axis in policy.axes):
        yield "table", "\n".join(policy_lines(policy, ended))
    if problem.start:
        yield "first step", acting(policy, ended, problem.start[0])


def _backtest_lines(backtest: Replay, unit: str) -> Iterator[str]:
    def beside(mean: float, baseline: float | None) -> str:
        return about(mean) + ("" if baseline is None else f", against {about(baseline)}")

    each = "share of the runs" if unit == "probability" else "mean for one step"
    yield held_out(backtest)
    yield f"{each}: {beside(backtest.mean, backtest.baseline_mean)}"
    if backtest.saving is not None:
        yield saved(backtest)
    for name, mean in backtest.measures.items():
        yield f"{name}: {beside(mean, backtest.baseline_measures.get(name))}"


def advice_facts(advice: SampleSize, limits: Limits | None = None) -> Facts:
    target = advised(advice, limits)
    if advice.recommended is None:
        yield "advice", f"{target} is out of reach: {advice.reason}"
    elif advice.kind == "guarantee":
        yield "advice", f"{advice.recommended:,} samples guarantee {target}"
    elif advice.recommended <= advice.current:
        yield "advice", f"the present {advice.current:,} samples are enough"
    else:
        more = f"about {advice.recommended:,} samples in all should give {target}"
        yield "advice", f"{more}; there are {advice.current:,} now"
    if advice.cells:
        yield "cells", assignments(advice.cells)
    if advice.draws_per_pair:
        yield "draws", f"{advice.draws_per_pair:,} for each cell and action"
    if pairs := advice.allocation[:5]:
        lines = [f"{p.samples:,} at {assignments(p.state)}, {assignments(p.action)}" for p in pairs]
        others = len(advice.allocation) - len(pairs)
        yield "sample next", "\n".join(lines + [f"and {others:,} more"] * (others > 0))


def _band(value: Value | FittedParameter | Measured | Improvement) -> str:
    digits = band_digits(value.lower, value.upper)
    ends = f"{at_least(value.lower, digits)} and {at_most(value.upper, digits)}"
    return f"{about(value.estimate, digits)}, truly between {ends}"
