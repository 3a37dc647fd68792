"""The stages of the pipeline, one at a time."""

import pytest

from wmdp_engine import ProblemError, certify
from wmdp_engine.choosing.learn import enumerated
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.inputs import read_inputs
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.verify import verify


def abstraction(document):
    problem = parse_problem(document).at()
    tables = read_inputs(problem, LocalSources()).tables
    return enumerated(problem, tables)[1]


def verified(document, sources=None):
    result = certify(document, sources)
    last = verify(result.certificate, result.files)[-1]
    assert last.passed, last
    return result


def refusal(document):
    with pytest.raises(ProblemError) as caught:
        certify(document)
    return caught.value.detail


def changed(document, **model):
    return document | {"model": document["model"] | model}


def status_of(result, name):
    return next(each.status for each in result.certificate.assumptions if each.name == name)
