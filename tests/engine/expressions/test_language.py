import random

import numpy as np
import pytest

from tests.engine.expressions.oracle import random_expression
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.conventions import MAX_EXPRESSION_LENGTH
from wmdp_engine.trusted.errors import ProblemError, TooLargeError
from wmdp_engine.trusted.expressions import Interval, bind, enclose, evaluate, parse, slope

DAYS = ("mon", "tue", "wed")
VARIABLES = {"x": None, "y": None, "unit price": None, "day": DAYS, "due": ("wed", "mon")}
CONSTANTS = {"rate": 0.5, "table": [4, 5, 6], "grid": [[1, 2], [3, 4]], "ragged": [[1], [2, 3]]}
POINT = {"x": 3, "y": -2, "unit price": 10, "day": 2, "due": 0}


@worded()
def value(text, result=None):
    return evaluate(bind(text, "model.cost", VARIABLES, CONSTANTS, result), POINT)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2+1", 10),
        ("-x^2", -9),
        ("2^3**2", 512),
        ("2^-1", 0.5),
        ("x - 1 - 1", 1),
        ("12 / x / 2", 2),
        ("1 + 2 * x", 7),
        ("1 < x < 2", 0),
        ("not x > 5 and y", 1),
        ("1 or 0 and 0", 1),
        ("mod(y, 7) + round(2.5)", 8),
        ("MAX(x, y, 4)", 4),
        (" .5e1 +\n 1. ", 6),
        ("rate * `unit price`", 5),
        ("table[day] + grid[1][x - 3]", 9),
        ("day == 'wed' and day != \"mon\"", 1),
        ("day == due", 1),
        ("position(day) + position(due)", 2),
    ],
)
def test_meaning(text, expected):
    assert value(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("due", "wed"), ("if(x > 0, 'tue', day)", "tue"), ("mod(position(day) + 1, 3)", "mon")],
)
def test_named_results(text, expected):
    assert DAYS[int(value(text, DAYS))] == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ("x +", "ends too early"),
        ("(x", "close each"),
        ("2x", "put an operator"),
        ("x = 1", "compare with =="),
        ("x % 2", "mod(x, divisor)"),
        ("1,5", "write 1.5"),
        ("x − 1", "keyboard's -"),
        ("1 if x else 2", "if(condition"),
        ("1e999", "too large"),
        ("rte * x", "did you mean 'rate'"),
        ("sqr(x)", "did you mean 'sqrt'"),
        ("clip(x, 1)", "clip(x, low, high)"),
        ("day == mon", "in quotes"),
        ("day == 'sun'", "unknown value 'sun'"),
        ("day + 1", "takes named values"),
        ("table", "pick an entry"),
        ("table[3]", "no entry 3"),
        ("table[-1]", "no entry -1"),
        ("table[due]", "3 entries for the 2 values"),
        ("grid[0]", "grid[i][j]"),
        ("ragged[0][0]", "different lengths"),
        ("x[0]", "not a list"),
        ("__import__('os')", "unknown function"),
        ("x.__class__", "unexpected '.'"),
    ],
)
def test_a_mistake_names_its_place_and_remedy(text, said):
    with pytest.raises(ProblemError) as refusal:
        value(text)
    assert refusal.value.detail.startswith("model.cost: ")
    assert said in refusal.value.detail


def test_a_number_is_not_a_named_result():
    with pytest.raises(ProblemError, match="a named value is needed"):
        value("1", DAYS)


@pytest.mark.parametrize("text", ["1" * (MAX_EXPRESSION_LENGTH + 1), "(" * 101 + "x" + ")" * 101])
def test_limits(text):
    with pytest.raises(TooLargeError):
        parse(text, "model.cost")


@pytest.mark.parametrize(("link", "last"), [("x+", "x"), ("-", "x"), ("not ", "x"), ("1^", "x")])
def test_the_longest_chains_need_no_recursion(link, last):
    links = (MAX_EXPRESSION_LENGTH - 1) // len(link) // 2 * 2
    expected = {"x+": 3 * (links + 1), "-": 3}.get(link, 1)
    assert value(link * links + last) == expected


def test_the_deepest_choice_of_names():
    assert value("if(x < 0, 'mon', " * 100 + "'tue'" + ")" * 100, DAYS) == 1


PIECES = [
    *"()[],+-*/^<>=!'\"`. \n\\%{}\x00\ud800é²٣",
    *("**", "==", "<=", " and ", " or ", "not ", "if(", "min(", "position(", "mod(", "exp("),
    *("0", "1", "2.5", "1e308", "1e-400", "9" * 30, "'mon'", "'sun'", "''", "`x`"),
    *VARIABLES,
    *CONSTANTS,
]


def test_any_text_is_evaluated_or_refused():
    rng = random.Random(1)
    env = {name: Interval(np.float64(x), np.float64(x + 1)) for name, x in POINT.items()}
    accepted = 0
    for _ in range(6000):
        text = random_expression(rng, rng.randrange(4))[0]
        for _ in range(rng.randrange(1, 4)):
            start = rng.randrange(len(text) + 1)
            if rng.random() < 0.5:
                text = text.replace(rng.choice("xy"), rng.choice(PIECES[-20:]), 1)
            else:
                text = text[:start] + rng.choice(PIECES) + text[start + rng.randrange(3) :]
        try:
            expression = bind(text, "fuzz", VARIABLES, CONSTANTS, rng.choice([None] * 5 + [DAYS]))
        except ProblemError as error:
            assert error.detail.encode().startswith(b"fuzz: ") and len(error.detail) < 600
            continue
        lo, hi = enclose(expression, env)
        assert not lo > hi and slope(expression, env, "x") >= 0, text
        assert evaluate(expression, POINT).shape == (), text
        accepted += 1
    assert 500 < accepted < 5000
