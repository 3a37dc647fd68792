"""Reading the files of any format as today's documents, so that one checker serves them all.

In format 1 the recipe has no `resolution` or `atoms`, the witness holds estimates too, and
`model_error` is added before a state saturates.

A mended fault applies to every format, or a forger would claim the old one. So a certificate that
rested on one fails, and `faults_in` names it.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.trusted.bounds.bracket import require_finite
from wmdp_engine.trusted.bounds.kinds import read_witness
from wmdp_engine.trusted.bounds.witness import Arrays, Witness
from wmdp_engine.trusted.documents import archive
from wmdp_engine.trusted.documents.certificate import FORMAT
from wmdp_engine.trusted.documents.models import Dynamics, Finite
from wmdp_engine.trusted.documents.parts import Distribution
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.pairs import action_grid
from wmdp_engine.trusted.noise.accuracy import Accuracy, accuracy_of
from wmdp_engine.trusted.noise.idle import without_idle_noise
from wmdp_engine.trusted.noise.whole import noise_groups

FORMAT_1_RESOLUTION = {
    "few_values": 1024,
    "tail_reach": 4.0,
    "mean_cuts": 1000,
    "boxes": 2**23,
    "difference_boxes": 10**6,
    "slope_boxes": 2**14,
    "slope_pieces": 64,
    "coupled_outcomes": 4 * 10**7,
    "coupled_successors": 256,
    "joint_entries": 10**6,
    "closed_form_comparisons": 2 * 10**6,
    "planned_comparisons": 2 * 10**4,
    "ball_slopes": [0.85, 0.7, 0.55, 0.4, 0.25, 0.12, 0.05, 0.01],
    "binned_ball_slopes": [2.0, 1.3, 1.0, 0.7, 0.45, 0.25, 0.12, 0.05, 0.02],
}


class Evidence(NamedTuple):
    format: int
    problem: Problem
    tables: Tables
    recipe: Recipe
    witness: Arrays


def read(format: int, files: Mapping[str, bytes]) -> Evidence:
    if not 1 <= format <= FORMAT:
        raise ValueError(f"format {format} needs a newer wmdp")
    problem = Problem.model_validate(json.loads(files[archive.PROBLEM]))
    recipe, arrays = json.loads(files[archive.RECIPE]), archive.arrays_in(files, archive.WITNESS)
    for array in arrays.values():
        require_finite(array)
    if format == 1:
        recipe = _upgraded(problem, recipe)
        arrays = {name: array for name, array in arrays.items() if not name.endswith("estimate")}
    tables, recipe = archive.tables_in(files), Recipe.model_validate(recipe)
    problem = without_idle_noise(problem, recipe)
    witness = read_witness(problem.criterion.meaning, recipe, arrays)
    return Evidence(format, problem, tables, recipe, witness)


def _upgraded(problem: Problem, recipe: dict[str, Any]) -> dict[str, Any]:
    """With the values that format 1 used."""
    model, atoms = problem.model, 1
    if isinstance(model, Dynamics):
        cells = (len(recipe["edges"][s.name]) - 1 if s.continuous else s.count for s in model.state)
        pairs = math.prod(cells) * action_grid(model).size
        atoms = max(4, int((1e7 / pairs) ** (1 / max(len(noise_groups(model)), 1))))
    return recipe | {"resolution": FORMAT_1_RESOLUTION, "atoms": atoms, "plant": None}


def reading_of(evidence: Evidence) -> str:
    """What an auditor must know of how this format reads the problem, or nothing."""
    model = evidence.problem.model
    if not (isinstance(model, Dynamics) and any(model.model_errors.values())):
        return ""
    if evidence.format == 1:
        return (
            "; in format 1, `model_error` is added before the state saturates, so an error at a "
            "range's end is not covered"
        )
    return "; `model_error` is added after the state saturates"


def faults_in(evidence: Evidence) -> Iterator[str]:
    """The known faults of its format that a certificate may have rested on."""
    model = evidence.problem.model
    if (
        evidence.format > 1
        or isinstance(model, Finite)
        or not isinstance(evidence.witness, Witness)
    ):
        return
    noises = model.noise if isinstance(model, Dynamics) else []
    for variable in (*model.state, *model.action, *noises):
        listed = sorted(map(float, variable.values or ())) if not variable.names else []
        if _too_close(listed) or (
            variable.integer and 2**52 < max(map(abs, variable.span)) < np.inf
        ):
            yield f"neighbouring values: two values of '{variable.name}' could be confused"
        if (
            variable.integer
            and variable.count > 10**6
            and list in map(type, model.constants.values())
        ):
            yield f"skipped step: a list that '{variable.name}' indexes could pass for a flat one"
    for noise in noises:
        if (law := noise.distribution) and _inexact(law, noise.span):
            yield f"inexact law: scipy's '{law.name}' is less accurate than was allowed for"
    for name, edges in evidence.recipe.edges.items():
        if _too_close(edges):
            yield f"lost slope: the cells of '{name}' are too narrow to have distinct centres"
    values = evidence.witness.formulas.values
    if values.dtype == np.float64 and values.size and np.abs(values).min() > 1e3 * np.ptp(values):
        yield "uncentred values: a large constant in the witness could hide a residual"


def _inexact(law: Distribution, span: tuple[float, float]) -> bool:
    try:
        return replace(accuracy_of(law.name, law.parameters, span), tested=False) != Accuracy()
    except (TypeError, KeyError, ArithmeticError, ValueError):  # not that law's parameters
        return False


def _too_close(rising: list[float]) -> bool:
    points = np.array(rising)
    return bool((np.nextafter(points[:-1], np.inf) >= points[1:]).any())
