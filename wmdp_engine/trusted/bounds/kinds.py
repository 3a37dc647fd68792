"""Which witness, and which check, goes with each model and criterion."""

from collections.abc import Mapping

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.check import check
from wmdp_engine.trusted.bounds.ending import EndingWitness, check_ending
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.horizon.check import HorizonWitness, check_horizon
from wmdp_engine.trusted.bounds.horizon.plant import PlantHorizonWitness, check_plant_horizon
from wmdp_engine.trusted.bounds.plant_check import check_plant
from wmdp_engine.trusted.bounds.shaped_total import ShapedEnding, check_shaped_total
from wmdp_engine.trusted.bounds.witness import Arrays, PlantWitness, Witness
from wmdp_engine.trusted.criteria import (
    Criterion,
    Eventually,
    Horizon,
    Probability,
    Stationary,
    Total,
)
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Frame
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import PlainPlant
from wmdp_engine.trusted.models.staged import Staged


def read_witness(criterion: Criterion, recipe: Recipe, arrays: Mapping[str, Vector]) -> Arrays:
    if isinstance(criterion, Horizon):
        shaped = recipe.plant and not isinstance(criterion, Probability)
        return (PlantHorizonWitness if shaped else HorizonWitness).from_arrays(arrays)
    # Total cost has an older witness too, for models in which every policy ends.
    if isinstance(criterion, Eventually | Total) and "values" not in arrays:
        return (ShapedEnding if "shape" in arrays else EndingWitness).from_arrays(arrays)
    return (PlantWitness if recipe.plant else Witness).from_arrays(arrays)


def check_any(model: Frame, witness: Arrays) -> Findings:
    match model, model.criterion, witness:
        case Staged(first=Bracketed()), _, HorizonWitness():
            return check_horizon(model, witness)
        case PlainPlant(), Total(), ShapedEnding():
            return check_shaped_total(model, witness)
        case _, _, ShapedEnding():
            pass
        case Bracketed(), Eventually() | Total(), EndingWitness():
            return check_ending(model, witness)
        case Staged(first=Plant()), _, PlantHorizonWitness():
            return check_plant_horizon(model, witness)
        case Plant(), _, PlantWitness():
            return check_plant(model, witness)
        case Abstraction(), Stationary(), Witness():
            return check(model, witness)
    raise WitnessError("the witness is not of the kind that this model and criterion need")
