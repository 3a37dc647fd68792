"""The expression language: read it, check it, and evaluate it on points and on boxes."""

from wmdp_engine.trusted.expressions.binding import bind
from wmdp_engine.trusted.expressions.enclosure import Env, Interval, enclose
from wmdp_engine.trusted.expressions.linear import linear_form
from wmdp_engine.trusted.expressions.open_ends import Span, Spans, enclose_open
from wmdp_engine.trusted.expressions.points import evaluate
from wmdp_engine.trusted.expressions.program import Expression
from wmdp_engine.trusted.expressions.slopes import gradient, slope
from wmdp_engine.trusted.expressions.syntax import parse

__all__ = [
    "Env",
    "Expression",
    "Interval",
    "Span",
    "Spans",
    "bind",
    "enclose",
    "enclose_open",
    "evaluate",
    "gradient",
    "linear_form",
    "parse",
    "slope",
]
