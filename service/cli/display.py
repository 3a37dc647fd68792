"""Results for a terminal. Users' text is never read as markup."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby, islice, product
from typing import Any

import numpy as np
from pydantic import BaseModel
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from service.web.numbers import (
    about,
    advised,
    assignments,
    at_least,
    at_most,
    band_digits,
    held_out,
    improved,
    label,
    limit,
    saved,
)
from service.web.views import has_input
from wmdp_engine.formats.export import is_timed
from wmdp_engine.trusted.documents.certificate import (
    Certificate,
    FittedParameter,
    Improvement,
    Limits,
    Measured,
    Replay,
    SampleSize,
    Value,
)
from wmdp_engine.trusted.documents.policy import Policy

POLICY_LINES = 12
# The values shown of each state variable, by the number of those that vary.
SAMPLED_VALUES = {1: 9, 2: 3}
VERDICT_STYLES = {"certified": "bold green", "doubted": "bold yellow", "uninformative": "bold red"}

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
    certificate: Certificate, policy: Policy | None = None, start: Mapping[str, Any] | None = None
) -> Facts:
    verdict = Text(certificate.verdict, VERDICT_STYLES[certificate.verdict])
    if certificate.name:
        yield "problem", certificate.name
    if revocation := certificate.revocation:
        yield "REVOKED", Text(f"{revocation.revoked_at}: {revocation.reason}", "bold red")
    yield "verdict", verdict + (f", target {certificate.target}" if certificate.target else "")
    yield "guarantee", certificate.summary
    loss = f"at most {at_most(certificate.loss_bound)}"
    if certificate.loss_lower_bound > 0:
        loss = f"at least {at_least(certificate.loss_lower_bound)} and {loss}"
    yield "loss", f"{loss} ({certificate.loss_unit}), by the {certificate.method} bound"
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
    if certificate.limits and certificate.limits.detail not in certificate.summary:
        yield "limits", certificate.limits.detail
    if comparison := certificate.comparison:
        distance = about(comparison.kernel_distance)
        yield "reference", f"exact loss {about(comparison.exact_loss)}, kernel distance {distance}"
    for fit in certificate.parameters:
        yield "fitted", f"{fit.name}: {_band(fit)}"
    if policy and has_input(policy):
        yield "policy", "\n".join(policy_lines(policy))
        if start:
            yield "first step", _acting(policy, start)
    if certificate.sample_size:
        yield from advice_facts(certificate.sample_size, certificate.limits)
    for noise, points in groupby(certificate.tolerance, lambda point: point.noise):
        bounds = [f"{at_most(each.loss_bound)} at {label(each.drift)}" for each in points]
        yield "tolerance", f"with a drift of {noise}, the bound would be about {', '.join(bounds)}"
    for doubt in certificate.assumptions:
        if doubt.status == "doubted":
            yield "doubt", f"{doubt.name}: {doubt.detail} {doubt.remedy or ''}"
            if doubt.patch:
                yield "patch", json.dumps(doubt.patch, ensure_ascii=False)
    if declared := [entry.name for entry in certificate.assumptions if entry.status == "declared"]:
        yield "assumed", ", ".join(declared)
    for warning in certificate.warnings:
        yield "warning", warning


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


def policy_lines(policy: Policy) -> list[str]:
    """The whole of a short policy. Of a long one, its start or a spread of its cells and steps."""
    lines = _runs(policy)
    continuous = any("edges" in axis for axis in policy.axes)
    if len(lines) > POLICY_LINES and (continuous or is_timed(policy)):
        return _samples(policy)
    return lines


def _samples(policy: Policy) -> list[str]:
    count = SAMPLED_VALUES.get(sum(size > 1 for size in policy.shape), 2)
    spread = [_spread(a, min(count, n)) for a, n in zip(policy.axes, policy.shape, strict=True)]
    lines = []
    for values in islice(product(*spread), POLICY_LINES):
        state = {axis["name"]: value for axis, value in zip(policy.axes, values, strict=True)}
        lines.append(_acting(policy, state))
    return [*lines, f"of {policy.table.size:,} cells in all; --save-policy writes them"]


def _acting(policy: Policy, state: Mapping[str, Any]) -> str:
    action = {n: about(x) if isinstance(x, float) else x for n, x in policy.act(state).items()}
    return f"at {assignments(state)}: {assignments(action)}"


def _spread(axis: dict[str, Any], count: int) -> list[Any]:
    """Evenly spaced values, each just as it is printed. A few keep away from the range's ends."""
    if "values" in axis:
        places = np.linspace(0, len(axis["values"]) - 1, count).round()
        return [axis["values"][int(place)] for place in places]
    low, high = axis["edges"][0], axis["edges"][-1]
    points = np.linspace(low, high, count) if count > 3 else np.linspace(low, high, count + 2)[1:-1]
    digits = 3 - math.floor(math.log10(high - low))
    return [min(max(round(point, digits) + 0.0, low), high) for point in points.tolist()]


def _runs(policy: Policy) -> list[str]:
    """The first runs of cells along the last axis that share an action."""
    *outer, last = policy.axes
    lines: list[str] = []
    for index, row in enumerate(policy.table.reshape(-1, policy.shape[-1])):
        cell = np.unravel_index(index, policy.shape[:-1])
        fixed = [_span(axis, int(i), int(i)) for axis, i in zip(outer, cell, strict=True)]
        first = 0
        for action, run in groupby(row.tolist()):
            if len(lines) == POLICY_LINES:
                left = policy.table.size - index * row.size - first
                return [*lines, f"and {left:,} more states or cells"]
            end = first + len(list(run))
            states = ", ".join([*fixed, _span(last, first, end - 1)])
            lines.append(f"{states}: {assignments(policy.actions[action])}")
            first = end
    return lines


def _span(axis: dict[str, Any], first: int, last: int) -> str:
    if "edges" in axis:
        return f"{axis['name']} {label(axis['edges'][first])} to {label(axis['edges'][last + 1])}"
    run = axis["values"][first : last + 1]
    if isinstance(run[0], str) or len(run) == 2:
        more = f" or {len(run) - 6:,} more" * (len(run) > 6)
        return f"{axis['name']} {' or '.join(map(label, run[:6]))}{more}"
    ends = dict.fromkeys(label(axis["values"][end]) for end in (first, last))
    return f"{axis['name']} {' to '.join(ends)}"


def _band(value: Value | FittedParameter | Measured | Improvement) -> str:
    digits = band_digits(value.lower, value.upper)
    ends = f"{at_least(value.lower, digits)} and {at_most(value.upper, digits)}"
    return f"{about(value.estimate, digits)}, truly between {ends}"
