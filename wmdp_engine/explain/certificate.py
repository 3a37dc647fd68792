"""Putting a certificate together from the check's claims."""

import uuid
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from wmdp_engine.explain.attribution import grid_share
from wmdp_engine.explain.comparison import comparison_of
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.explain.wording import guarantee, summary
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.horizon.check import HorizonWitness
from wmdp_engine.trusted.bounds.horizon.plant import PlantHorizonWitness
from wmdp_engine.trusted.bounds.shaped_total import ShapedEnding
from wmdp_engine.trusted.bounds.witness import PlantWitness, Witness
from wmdp_engine.trusted.documents import archive
from wmdp_engine.trusted.documents.certificate import (
    Assumption,
    Bound,
    Certificate,
    DataUse,
    FittedParameter,
    Value,
)
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.build import fits_in
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import PlainPlant
from wmdp_engine.trusted.rounding import Side

ENGINE_VERSION = version("wmdp")


def values_of(
    claims: Stated, estimate: Vector, ends: tuple[Vector, Vector]
) -> tuple[Vector, Vector, Vector]:
    """Estimate, lower and upper, in the user's sign."""
    lower, upper = claims.in_user_sign(*ends)
    return np.clip(claims.in_user_sign(estimate, estimate)[0], lower, upper), lower, upper


def certificate_of(
    problem: Problem,
    solved: Solved,
    assumptions: list[Assumption],
    data: list[DataUse],
    files: dict[str, bytes],
) -> Certificate:
    """Without its advice, its warnings and its recommendation."""
    claims, recipe = solved.claims, solved.recipe
    found, confidence = claims.found, problem.confidence if recipe.shares else 1.0
    verdict = claims.verdict(any(each.status == "doubted" for each in assumptions))

    def value(estimate: Vector, ends: tuple[Vector, Vector]) -> Value:
        middle, low, high = values_of(claims, estimate, ends)
        lower, upper = claims.value(low, Side.LOWER), claims.value(high, Side.UPPER)
        return Value(
            estimate=min(claims.value(middle, Side.UPPER), upper), lower=lower, upper=upper
        )

    own = value(solved.estimate, (found.lower, found.upper))
    return Certificate(
        id=str(uuid.uuid4()),
        issued_at=datetime.now(UTC).isoformat().replace("+00:00", "Z"),
        engine_version=ENGINE_VERSION,
        name=problem.name,
        labels=problem.labels,
        series=problem.series,
        problem_digest=archive.digest(files[archive.PROBLEM]),
        policy_digest=archive.digest(files[archive.POLICY]),
        data=data,
        verdict=verdict,
        target=claims.target(problem, verdict),
        confidence=confidence,
        loss_bound=claims.loss,
        optimal=claims.optimal,
        relative_loss_bound=claims.relative_loss,
        loss_lower_bound=claims.least_loss,
        loss_unit=problem.criterion.unit,
        method=claims.method,
        summary=summary(
            guarantee(problem, claims, own, confidence), verdict, assumptions, claims.trivial
        ),
        value=own,
        learned_value=found.learned and value(solved.learned_estimate, found.learned),
        bounds=[_with_terms(bound, solved) for bound in found.bounds],
        alpha_shares=recipe.shares,
        assumptions=assumptions,
        parameters=[
            FittedParameter(
                name=name, equation=state, estimate=fit.estimate[name], lower=low, upper=high
            )
            for state, fit in fits_in(claims.model).items()
            for name, (low, high) in _padded(fit.intervals).items()
        ],
        comparison=comparison_of(claims),
    )


def _padded(intervals: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    pads = {name: 1e-4 * (b - a) + 1e-12 * abs(a + b) for name, (a, b) in intervals.items()}
    return {name: (a - pads[name], b + pads[name]) for name, (a, b) in intervals.items()}


def _with_terms(bound: Bound, solved: Solved) -> Bound:
    witness, model, share = solved.witness, solved.claims.model, solved.grid_share
    terms: dict[str, int | float | str | None] = {}
    if bound.method == "paired" and isinstance(witness, PlantWitness | PlantHorizonWitness):
        if witness.slopes is None:
            return bound.model_copy(update={"reason": solved.no_slopes})
        terms = {"form": "slopes"}
        if isinstance(witness, PlantWitness) and witness.slopes:
            terms["rounds"] = int(witness.slopes.rounds[0])
    elif bound.method == "paired" and isinstance(witness, Witness) and witness.paired:
        terms["pairs"] = witness.paired.couples.size
    elif bound.method == "paired" and isinstance(witness, HorizonWitness) and witness.paired:
        terms["pairs"] = witness.paired.couples.size + model.grid.size
    elif bound.method == "bracket" and bound.loss_bound is not None:
        terms["cells"] = model.one_step.grid.size
        if isinstance(model, Abstraction) and isinstance(witness, Witness):
            share = grid_share(model, witness, solved.claims.found.policy.table)
        elif isinstance(step := model.one_step, Plant | PlainPlant):
            shaped = isinstance(witness, ShapedEnding)
            if isinstance(witness, PlantWitness | PlantHorizonWitness):
                shaped = bool(witness.shaped[0].any())
            noise = (step if isinstance(step, Plant) else step.plant).system.noise
            terms |= {"form": "shaped" if shaped else "plain", "refinement": solved.refinement}
            terms |= {f"bins[{name}]": b.size for b in noise.blocks for name in b.bins}
        if share is not None:
            terms |= {
                "grid_part": share * bound.loss_bound,
                "data_part": (1 - share) * bound.loss_bound,
            }
    return bound.model_copy(update={"terms": terms}) if terms else bound
