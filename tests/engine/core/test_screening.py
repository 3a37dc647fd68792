import json

import pytest
from pydantic import ValidationError
from pydantic_core import from_json

from service.api.examples import PROBLEMS
from wmdp_engine.parsing import check_beginning, parse_problem
from wmdp_engine.screening import screen
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError

MACHINE, SHOP, *_ = PROBLEMS.values()
KEYS = dict.fromkeys(map(str, range(5000)))
LAW = {"name": "w", "distribution": {"name": "norm"} | KEYS}


def changed(problem, **model):
    return problem | {"model": problem["model"] | model}


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (MACHINE | KEYS, "0: unknown field"),
        (MACHINE | {"labels": KEYS}, "labels: Dictionary should have at most 50 items"),
        (MACHINE | {"start": [KEYS]}, r"start\[0\].0: .* valid integer or number or string;"),
        (MACHINE | {"start": [{"x": 0}] * 900 + [{"x": None}] * 5000}, r"^start\[900\].x: "),
        (changed(MACHINE, transitions=[[[None] * 99] * 9] * 9), r"transitions\[0\]\[0\]\[0\]: "),
        (changed(SHOP, noise=[LAW]), r"noise\[0\].distribution.0: "),
        (changed(SHOP, constants=KEYS), "model.constants.0: "),
        (changed(SHOP, state=[KEYS] * 5000), r"model.state\[0\].name: this field is required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_thousands_of_faults_make_few_errors(problem, cause):
    with pytest.raises(ValidationError) as screened:
        screen(Problem, problem)
    assert screened.value.error_count() <= 200
    with pytest.raises(ProblemError, match=cause):
        parse_problem(problem)


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_no_part_of_a_right_problem_is_refused(problem):
    large = problem | {"start": [{"x": 0}] * 600, "start_weights": None}
    assert parse_problem(large) == Problem.model_validate(large)
    assert parse_problem(large | {"model": parse_problem(problem).model}) == parse_problem(large)
    for text in json.dumps(problem), json.dumps(problem, sort_keys=True):
        for end in (at for at, character in enumerate(text) if character == ","):
            check_beginning(Problem, from_json(text[:end], allow_partial=True))


def test_a_model_whose_type_is_still_to_come_is_judged_as_the_kind_that_fits():
    with pytest.raises(ProblemError, match=r"^model.costs\[0\]: Input should be a valid list$"):
        check_beginning(Problem, {"model": {"layout": "state-action-next", "costs": [1]}})
