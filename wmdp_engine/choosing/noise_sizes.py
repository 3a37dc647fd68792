"""How finely each noise is resolved. It places confidence intervals, so it reads no sample."""

import math
from collections.abc import Sequence

import numpy as np

from wmdp_engine.choosing.calendars import calendar_states, rows_follow_noise
from wmdp_engine.choosing.plant_sizes import JOINT_BINS
from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.noise.draws import ranks_at
from wmdp_engine.trusted.noise.whole import has_fixed_sample, noise_groups

MOST_BINS, LEAST_BINS = 200, 8
# Where the noise may decide the number of samples, the recipe is that of one of these numbers.
SIZE_LADDER = (300, 5000, 10**7)


def sampling_of(problem: Problem, model: Dynamics, logged: bool) -> Recipe:
    """The part of the recipe that says which numbers of samples were fixed in advance."""
    given = {name for each in model.noise for name in each.givens}
    has_sets = isinstance(problem.criterion.meaning, Probability)
    return Recipe(
        resolution=RESOLUTION,
        any_time=rows_follow_noise(model, logged, has_sets),
        calendar=sorted(given and given & calendar_states(model)),
    )


def on_ladder(model: Dynamics, sampling: Recipe) -> bool:
    """Whether the noise may have decided n, while n places an interval. The rungs then share α."""
    groups = [group for group in noise_groups(model) if not group[0].distribution]
    if any(has_fixed_sample(group, sampling) for group in groups):
        return False
    # A drift's lattices pay for every threshold, wherever its levels lie.
    if len(groups) == 1 and groups[0][0].drift is not None:
        return False
    return not all(_keeps_values(variable, group) for group in groups for variable in group)


def recipe_size(model: Dynamics, sampling: Recipe, n: int) -> int:
    """The number of samples that the recipe is made for."""
    if not on_ladder(model, sampling):
        return n
    return min(SIZE_LADDER, key=lambda rung: abs(math.log(max(n, 1) / rung)))


def _keeps_values(variable: NoiseVariable, group: Sequence[NoiseVariable]) -> bool:
    few = RESOLUTION.few_values if len(group) == 1 else 64
    return bool(variable.values) or variable.count <= few


def wanted_bins(variable: NoiseVariable, group: Sequence[NoiseVariable], n: int) -> int:
    if _keeps_values(variable, group):
        return int(variable.count)
    if variable.distribution:
        return MOST_BINS * 3 // 4 if variable.radius else 2 * MOST_BINS
    alone = int(np.clip(3 * math.sqrt(n), 2 * LEAST_BINS, MOST_BINS))
    if len(group) == 1:
        return alone
    return max(min(alone, int(JOINT_BINS ** (1 / len(group)))), joint_cells(group, n))


def joint_cells(group: Sequence[NoiseVariable], n: int) -> int:
    """On each axis of the intervals that dependent variables share."""
    return int(np.clip(1.5 * n ** (1 / (len(group) + 2)), 2, 32))


def quantile_levels(count: int) -> Vector:
    """Denser in the tails, where a band is narrowest."""
    return np.sin(np.linspace(0, np.pi / 2, max(count, 2))) ** 2


def ranks_of(n: int, count: int) -> list[int]:
    return list(range(1, n + 1)) if n <= count else ranks_at(quantile_levels(count), n).tolist()
