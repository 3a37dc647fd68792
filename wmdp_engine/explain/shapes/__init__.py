"""A policy in words and numbers, from its table and its problem alone.

Each shape is guessed from a sample of the cells, and then checked on all of them. Whatever the
words round or leave out, they say.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from wmdp_engine.explain.circumstances import has_input
from wmdp_engine.explain.shapes.cells import choices_in, ended_cells
from wmdp_engine.explain.shapes.phrases import amount, joined, sentence, shortened
from wmdp_engine.explain.shapes.ranges import in_ranges, rows_of
from wmdp_engine.explain.shapes.recognising import rule_of
from wmdp_engine.explain.shapes.rule import LONGEST_HEADLINE, MOST_ROWS, Fit, Rows, Rule
from wmdp_engine.explain.shapes.table import Table, tables_of
from wmdp_engine.trusted.arrays import Mask
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem

__all__ = ["PolicyWords", "ended_cells", "policy_in_words"]

LONGEST_QUOTED_RULE = 160


@dataclass(frozen=True)
class PolicyWords:
    headline: str
    """One or two whole sentences."""
    cases: list[tuple[str, str]] = field(default_factory=list)
    """When, and what to do then, where the headline cannot say it all."""
    note: str = ""
    """What the cases leave out or round, in whole sentences."""


def policy_in_words(problem: Problem, policy: Policy) -> PolicyWords:
    if not has_input(problem):
        return PolicyWords("The plant has no input, so there is no policy to follow.")
    ended = ended_cells(problem, policy)
    if ended.all():
        return PolicyWords("A run is over in every state, so there is no action to take.")
    whole = list(tables_of(problem, policy, ended, choices_in(problem, policy)))
    tables = [table.reduced() for table in whole]
    rules = [_always(t, rule_of(t)) for t in tables]
    headline = _headline(tables, rules)
    cases, notes = _cases(tables, rules, headline)
    if start := _at_start(problem, policy, whole, rules, ended):
        options = [f"{start} In general, {headline[0].lower()}{headline[1:]}"]
        options = options * (problem.criterion.steps == 1) + [f"{headline} {start}"]
        fitting = (each for each in options if len(each) <= LONGEST_HEADLINE)
        headline = next(fitting, headline)
        notes += [start] * (start not in headline)
    notes += _circumstances(problem, policy, whole[0], tables, ended)
    return PolicyWords(headline, cases, " ".join(dict.fromkeys(notes)))


def _always(table: Table, rule: Rule) -> Rule:
    if table.scales:
        return rule
    never = rule.clause == "order nothing"
    return replace(rule, clause="never order" if never else f"always {rule.clause}")


def _headline(tables: list[Table], rules: list[Rule]) -> str:
    def options() -> Iterator[str]:
        yield " ".join(rule.headline for rule in rules)
        yield " ".join(sentence(rule.text) for rule in rules)
        if len(tables) == 1:
            yield in_ranges(tables[0]).headline if tables[0].scales else rules[0].headline
        yield sentence(joined([table.lever.do_one_of(table.values) for table in tables]))

    fitting = (option for option in options() if len(option) <= LONGEST_HEADLINE)
    return next(fitting, f"Set each of the {len(tables)} actions by its own rule.")


def _cases(tables: list[Table], rules: list[Rule], headline: str) -> tuple[Rows, list[str]]:
    """With the notes, which give any rule for which the headline had no room."""
    cases: Rows = []
    notes: list[str] = []
    most = MOST_ROWS // len(rules)
    for table, rule in zip(tables, rules, strict=True):
        rows, remarks = rule.cases, rule.notes
        if len(rows) > most:
            rows, remarks = rows_of(table, most)
        spelt_out = rule.fit == Fit.EXACT and rows and rows is rule.cases
        if not spelt_out and rule.fit != Fit.RANGES and rule.text[1:] not in headline:
            notes.append(sentence(rule.text))
        cases += rows
        notes += remarks
    return cases, notes


def _at_start(
    problem: Problem, policy: Policy, tables: list[Table], rules: list[Rule], ended: Mask
) -> str:
    """The table's own action in the one start state, where the rules leave it open.

    A single decision is the whole policy, so there a near rule is not enough.
    """
    vaguest = Fit.NEAR if problem.criterion.steps == 1 else Fit.RANGES
    if not problem.start or len(problem.start) > 1 or all(rule.fit < vaguest for rule in rules):
        return ""
    state = problem.start[0]
    cell = policy.locate(state)[0]
    if ended[cell]:
        return ""
    where = [
        f"{shortened(name)} is {_shown(value)}"
        for name, value in state.items()
        if not (name == STEP and problem.criterion.steps and value == 0)
    ]
    taken = policy.actions[policy.table[cell]].values()
    does = [
        table.lever.do(table.lever.labels.index(x) if table.lever.labels else x)
        for table, x in zip(tables, taken, strict=True)
    ]
    return f"At the start, where {joined(where)}, {joined(does)}."


def _shown(value: float | str) -> str:
    return f"'{shortened(value)}'" if isinstance(value, str) else amount(value)


def _circumstances(
    problem: Problem, policy: Policy, whole: Table, tables: list[Table], ended: Mask
) -> Iterator[str]:
    used = {scale for table in tables for scale in table.scales}
    if used and (idle := [s.name for s in whole.scales if s not in used and s.size > 1]):
        yield f"The action does not depend on {joined(idle, 'or')}."
    if count := int(ended.sum()):
        cells = "cells" if any(scale.continuous for scale in whole.scales) else "states"
        scale = whole.scales[0]
        if len(whole.scales) == 1 and scale.labels is not None:
            where = f"when {scale.name} is {scale.among(ended.nonzero()[0])}"
        else:
            where = f"in {count:,} of the table's {ended.size:,} {cells}"
        yield f"A run is over {where}, and no action is taken there."
    if problem.policy and problem.policy.rule:
        rule = "; ".join(f"{name} = {text}" for name, text in problem.policy.rule.items())
        if len(rule) <= LONGEST_QUOTED_RULE:
            yield f"The supplied rule is {' '.join(rule.split())}."
