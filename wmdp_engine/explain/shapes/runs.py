"""Policies of one variable that take a few actions: thresholds, and lists of named states."""

from collections.abc import Iterable

import numpy as np

from wmdp_engine.explain.shapes.phrases import joined
from wmdp_engine.explain.shapes.rule import MOST_ROWS, Rows, Rule
from wmdp_engine.explain.shapes.table import Table
from wmdp_engine.explain.shapes.variables import MOST_LISTED, Scale

MOST_IN_A_SENTENCE = 4


def few_actions(table: Table) -> Rule | None:
    if len(table.scales) != 1:
        return None
    return _thresholds(table) if table.scales[0].labels is None else _by_name(table)


def exact_rows(table: Table) -> tuple[Rows, tuple[str, ...]] | None:
    """A short table in full, with any note on its rounding."""
    lever = table.lever
    if len(table.scales) == 1 and table.scales[0].labels is None:
        if (runs := _runs(table)) is None:
            return None
        scale = table.scales[0]
        rows = [(f"{scale.name} is {scale.stretch(a, b)}", lever.do(x)) for a, b, x in runs]
        cuts = [cut for a, b, _ in runs for cut in (a, b if b is None else b + 1) if cut]
        return rows, rounding_note(scale, cuts)
    if table.live.sum() > MOST_ROWS:
        return None
    cells = np.flatnonzero(table.live).tolist()
    return [(table.place(cell), lever.do(table.values.flat[cell])) for cell in cells], ()


def rounding_note(scale: Scale, cuts: Iterable[int]) -> tuple[str, ...]:
    if scale.continuous and any(scale.edge(cut).rough for cut in cuts):
        return (f"The limits on {scale.name} are rounded, by at most a tenth of a cell.",)
    return ()


def _runs(table: Table) -> list[tuple[int | None, int | None, float]] | None:
    """Each stretch of one action: its first and last cell, or None at an end, and the action."""
    cells = np.flatnonzero(table.live)
    taken = table.values[cells]
    changes = np.flatnonzero(np.diff(taken))
    if changes.size >= MOST_ROWS:
        return None
    firsts, lasts = [None, *cells[changes + 1].tolist()], [*cells[changes].tolist(), None]
    return list(zip(firsts, lasts, taken[np.append(changes, -1)].tolist(), strict=True))


def _thresholds(table: Table) -> Rule | None:
    runs, lever, scale = _runs(table), table.lever, table.scales[0]
    if runs is None or len(runs) > MOST_IN_A_SENTENCE or not (exact := exact_rows(table)):
        return None
    family, figures, usual = "", {}, None
    if len(runs) == 2:
        idle_above = lever.labels is None and runs[1][2] == 0
        (first, last, action), usual = runs[not idle_above], runs[idle_above][2]
        side = "low" if idle_above else "high"
        family = (
            f"{lever.do(action)} when {scale.name} is {side}, and otherwise {lever.value(usual)}"
        )
        figures = {"the threshold": float(scale.low[first] if last is None else scale.high[last])}
    elif runs[0][2] == runs[-1][2]:
        usual = runs[0][2]
    parts = [(x, scale.stretch(a, b)) for a, b, x in runs if x != usual]
    clause = _clause(table, parts, usual)
    return Rule(clause, cases=exact[0], notes=exact[1], family=family, figures=figures)


def _by_name(table: Table) -> Rule | None:
    lever, scale = table.lever, table.scales[0]
    actions, counts = np.unique(table.values[table.live], return_counts=True)
    if actions.size > MOST_IN_A_SENTENCE:
        return None
    usual = float(actions[counts.argmax()])
    states = {float(x): np.flatnonzero(table.values == x) for x in actions}
    if any(cells.size > MOST_LISTED for x, cells in states.items() if x != usual):
        return None
    parts = [(x, scale.among(cells)) for x, cells in states.items() if x != usual]
    cases = [(f"{scale.name} is {where}", lever.do(x)) for x, where in parts]
    rest = scale.among(states[usual]) if counts.max() <= MOST_LISTED else "anything else"
    return Rule(
        _clause(table, parts, usual), cases=[*cases, (f"{scale.name} is {rest}", lever.do(usual))]
    )


def _clause(table: Table, parts: list[tuple[float, str]], usual: float | None) -> str:
    lever, name = table.lever, table.scales[0].name
    said = [
        f"{lever.value(action)} when {'it' if index else name} is {where}"
        for index, (action, where) in enumerate(parts)
    ]
    if usual is not None:
        said.append(f"otherwise {lever.value(usual)}")
    return f"{lever.verb} {joined([', '.join(said[:-1]) + ',', said[-1]])}"
