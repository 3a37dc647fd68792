"""What the search and the check leave for a certificate to be written from."""

from dataclasses import dataclass

from wmdp_engine.explain.stated import Stated
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.witness import Arrays
from wmdp_engine.trusted.documents.recipe import Recipe


@dataclass
class Solved:
    recipe: Recipe
    witness: Arrays
    claims: Stated
    estimate: Vector
    """The certified policy's cost in the learned model."""
    learned_estimate: Vector
    warnings: list[str]

    # The rest is for a plant.
    draft: Draft | None = None
    effort: float = 1.0
    no_slopes: str | None = None
    grid_share: float | None = None
    refinement: str | None = None
    """Why the grid is no finer."""
