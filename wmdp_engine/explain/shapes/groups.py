"""A rule for each weekday, step or other setting: the gist, and the rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wmdp_engine.explain.shapes.phrases import amount, at_most, between, figure, joined, sentence
from wmdp_engine.explain.shapes.rule import (
    LARGEST,
    LEVEL,
    LONGEST_HEADLINE,
    MOST_ROWS,
    WITHIN_ALLOWED,
    Fit,
    Rows,
    Rule,
)
from wmdp_engine.explain.shapes.table import Table
from wmdp_engine.explain.shapes.variables import MOST_LISTED
from wmdp_engine.trusted.arrays import Indices

WEEK = 7


class Group(NamedTuple):
    slices: Indices
    """Numbered over the variables that split the table, the last varying fastest."""
    rule: Rule


def merged(table: Table, axes: tuple[int, ...], groups: list[Group]) -> list[Group]:
    """One group for neighbours with the same words or, among names, for all that have them."""
    last, found = table.scales[axes[-1]], list[Group]()
    for group in groups:
        line = group.slices[0] // last.size
        for index in range(len(found)) if last.labels is not None else range(len(found))[-1:]:
            other = found[index]
            if other.rule.clause == group.rule.clause and other.slices[0] // last.size == line:
                wider = max(other.rule, group.rule, key=lambda rule: rule.error)
                found[index] = Group(np.append(other.slices, group.slices), wider)
                break
        else:
            found.append(group)
    if last.labels is None:
        return found
    return [
        Group(group.slices[start : start + MOST_LISTED], group.rule)
        for group in found
        for start in range(0, group.slices.size, MOST_LISTED)
    ]


def rule_by_group(table: Table, axes: tuple[int, ...], groups: list[Group]) -> Rule | None:
    scales, rules = [table.scales[axis] for axis in axes], [group.rule for group in groups]
    long = len(groups) > MOST_ROWS
    if long and (len(axes) > 1 or scales[0].labels is not None):
        cases = [(_when(table, axes, g.slices), g.rule.text) for g in groups[:MOST_ROWS]]
        notes = [f"The rows are the first {MOST_ROWS} of {len(groups)}; the table has them all."]
    elif long:
        cases = _blocks(table, axes, groups)
        notes = ["A row may sum up several rules; the table has the action for each state."]
    else:
        cases, notes = [(_when(table, axes, g.slices), g.rule.text) for g in groups], []
    if long and not _family(rules) and all(scale.is_quantity for scale in scales):
        return None
    notes += [note for rule in rules if rule.fit != Fit.RANGES for note in rule.notes]
    if len(legends := {rule.legend for rule in rules if rule.legend}) == 1:
        notes.append(legends.pop())
    if long and (error := max(rule.error for rule in rules)):
        notes.append(f"The table differs from the rules by at most {at_most(error)}.")
    fit = max(*(rule.fit for rule in rules), Fit.NEAR if long else Fit.EXACT)
    gist = _gist(table, axes, groups)
    central, said = max(rule.central_error for rule in rules), tuple(dict.fromkeys(notes))
    return replace(gist, fit=fit, central_error=central, cases=cases, notes=said)


def _when(table: Table, axes: tuple[int, ...], slices: Indices) -> str:
    scales = [table.scales[axis] for axis in axes]
    places = np.unravel_index(slices, [scale.size for scale in scales])
    return " and ".join(
        f"{scale.name} is {scale.among(np.unique(at))}"
        if scale.labels is not None
        else f"{scale.name} is {scale.stretch(int(at[0]), int(at[-1]))}"
        for scale, at in zip(scales, places, strict=True)
    )


def _family(rules: list[Rule]) -> str:
    if not rules[0].family or any(rule.family != rules[0].family for rule in rules):
        return ""
    return rules[0].family + f", but {WITHIN_ALLOWED}" * any(rule.limited for rule in rules)


def _spreads(rules: list[Rule]) -> str:
    """Of rules of one family, the range of each figure."""
    said = []
    for name in dict.fromkeys(name for rule in rules for name in rule.figures):
        seen = [rule.figures[name] for rule in rules if name in rule.figures]
        spread = amount(seen[0]) if min(seen) == max(seen) else between(min(seen), max(seen))
        said.append(f"{name}{', if any,' * (len(seen) < len(rules))} is {spread}")
    return joined(said)


def _gist(table: Table, axes: tuple[int, ...], groups: list[Group]) -> Rule:
    scale, rules = table.scales[axes[0]], [group.rule for group in groups]
    names, family = joined([table.scales[axis].name for axis in axes]), _family(rules)
    if len(groups) == 1:
        return rules[0]
    options, error = [], max(rule.error for rule in rules)
    if len(axes) == 1 and (listed := _each_level(table, axes[0], groups)):
        options.append(listed)
    if len(groups) == 2:
        first, second = (f"hen {_when(table, axes, g.slices)}: {g.rule.text}" for g in groups)
        options.append(Rule(f"w{first}. W{second}"))
    if scale.is_step and len(axes) == 1:
        steps = groups[0].slices
        now = f"at step{'s' * (steps.size > 1)} {scale.stretch(steps[0], steps[-1])}"
        now = f"{now.replace(' or ', ' and ')}: {rules[0].text}"
        if family and not error:
            options.append(Rule(f"{now}. Later, {_spreads(rules[1:])}"))
        options.append(Rule(f"{now}. Later steps differ"))
    if family:
        options.append(Rule(f"{family}. Depending on {names}, {_spreads(rules)}", error=error))
    widest = max(groups, key=lambda group: (bool(group.rule.family), group.slices.size))
    if widest.rule.fit != Fit.RANGES:
        when = _when(table, axes, widest.slices)
        options.append(Rule(f"when {when}: {widest.rule.text}. The rule changes with {names}"))
    options.append(
        Rule(f"{table.lever.do_one_of(table.values)}, by a rule that depends on {names}")
    )
    return next((o for o in options if len(sentence(o.text)) <= LONGEST_HEADLINE), options[-1])


def _each_level(table: Table, axis: int, groups: list[Group]) -> Rule | None:
    """The levels of a week or less, where nothing else sets the amount."""
    scale, lever = table.scales[axis], table.lever
    rules = {int(cell): group.rule for group in groups for cell in group.slices[: WEEK + 1]}
    acting = [rule for rule in rules.values() if rule.clause != lever.do(0)]
    caps = {rule.figures[LARGEST] for rule in acting if LARGEST in rule.figures}
    plain = all(rule.figures.keys() - {LARGEST} == {LEVEL} for rule in acting)
    plain &= caps <= {table.span[1]} and bool(acting)
    if scale.size > WEEK or len(rules) < scale.size or not (plain and _family(acting)):
        return None
    levels = [
        figure(rule.figures[LEVEL]) if rule.figures else "none" for _, rule in sorted(rules.items())
    ]
    if scale.labels is None:
        each = f"{joined(levels)} as {scale.name} goes from {scale.label(0)} to {scale.label(-1)}"
    else:
        each = ", ".join(f"{scale.label(at).strip(scale.quote)} {x}" for at, x in enumerate(levels))
    error = max(rule.error for rule in acting)
    limits = [f"at most {amount(cap)} at a time" for cap in caps]
    limits += [WITHIN_ALLOWED] * any(rule.limited for rule in acting)
    aim = acting[0].family.replace(" a level", f" a level that depends on {scale.name}", 1)
    return Rule(f"{aim}: {each}{f'; but {joined(limits)}' * bool(limits)}", error=error)


def _blocks(table: Table, axes: tuple[int, ...], groups: list[Group]) -> Rows:
    """As many rules to a row as it takes."""
    lines, rows = np.moveaxis(table.values, axes[0], 0), []
    for block in np.array_split(np.arange(len(groups))[::-1], MOST_ROWS)[::-1]:
        own = [groups[index] for index in block[::-1]]
        slices, rules = np.concatenate([g.slices for g in own]), [g.rule for g in own]
        if len(own) == 1:
            do = rules[0].text
        elif family := _family(rules):
            do = Rule(f"{family}; {_spreads(rules)}", error=max(r.error for r in rules)).text
        else:
            do = table.lever.do_one_of(lines[slices])
        rows.append((_when(table, axes, slices), do))
    return rows
