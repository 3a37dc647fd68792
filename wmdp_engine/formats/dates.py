"""Dates in `where` and `derive`, as seconds, so that they can be ordered."""

import math
from datetime import UTC, datetime

from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression

EXPECTED = "a date written as 2024-01-31 or 2024-01-31 14:30"
ORDERINGS = ("<", "<=", ">", ">=")


def seconds(text: str) -> float:
    """NaN for all but ISO 8601, since 01/02/2024 is ambiguous. Without a zone it is in UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def without_dates(parsed: Expression) -> tuple[str, set[str]]:
    """The text with seconds for its dates, and the names that it orders against a quoted value."""
    comparisons = []
    for step in parsed.steps:
        operands = {parsed.steps[arg].op: parsed.steps[arg] for arg in step.args}
        if step.op in (*ORDERINGS, "==", "!=") and operands.keys() == {"name", "quoted"}:
            comparisons.append((step.op, operands["name"].value, operands["quoted"]))
    dated = {name for op, name, _ in comparisons if op in ORDERINGS}
    dates = {date.at: date.value for _, name, date in comparisons if name in dated}
    text = parsed.text
    for at, date in sorted(dates.items(), reverse=True):
        if math.isnan(time := seconds(date)):
            raise ProblemError(
                f"{parsed.place}: {quoted(date)} is ordered, so it must be {EXPECTED}"
            )
        text = f"{text[:at]} {time!r} {text[at + len(date) + 2 :]}"
    return text, dated
