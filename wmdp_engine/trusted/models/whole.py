"""From a problem to the model that its criterion is checked on."""

from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.certificate import FORMAT
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.build import build


def build_whole(problem: Problem, tables: Tables, recipe: Recipe, format: int = FORMAT) -> Frame:
    if isinstance(problem.criterion.meaning, Horizon):
        raise ProblemError("a criterion with `steps` cannot yet be bounded")
    return build(problem.at(), tables, recipe, format=format)
