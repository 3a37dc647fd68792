"""The improvement on a plant, as the baseline's loss less the certified policy's.

A policy's loss is exactly the sum, along its runs, of its disadvantage Q*(x, u) − J*(x). The
certificate's own brackets on the slopes of Q* bound that from both sides. They come from two
states under the same noise, so the error in the noise's law counts only in proportion to how far
apart the actions are. Both losses are against one optimum, even where listed actions are relaxed.
"""

from collections.abc import Iterator

import numpy as np

from wmdp_engine.trusted.bounds.horizon.plant import PlantHorizonWitness
from wmdp_engine.trusted.bounds.horizon.slopes import final_slopes
from wmdp_engine.trusted.bounds.improvement.runs import Run, Sum
from wmdp_engine.trusted.bounds.plant_check import started_slopes
from wmdp_engine.trusted.bounds.slopes import Slopes, slope_segments
from wmdp_engine.trusted.bounds.witness import Arrays, PlantWitness
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.supplied import Deployed
from wmdp_engine.trusted.models.staged import Staged


def losses(model: Frame, witness: Arrays, certified: Run, baseline: Run) -> tuple[Sum, Sum] | None:
    """The certified policy's and the baseline's. The witness has passed the model's own check."""
    ours, theirs = [], []
    for step, slopes in _slopes(model, witness):
        ours.append(_disadvantage(slopes, certified, step))
        theirs.append(_disadvantage(slopes, baseline, step))
    if len(ours) < len(baseline.steps):
        return None
    return Sum(certified, ours[::-1]), Sum(baseline, theirs[::-1])


def _slopes(model: Frame, witness: Arrays) -> Iterator[tuple[int, Slopes]]:
    """From the last step to the first, for as long as they apply. They need a single mode."""
    if isinstance(model, Plant) and isinstance(witness, PlantWitness) and (own := witness.slopes):
        slopes = started_slopes(model, slope_segments(model, own.centres, own.offsets), None)
        if not isinstance(slopes, Unavailable):
            for _ in range(own.rounds[0]):
                slopes.narrow(own.feedbacks)
            yield 0, slopes
    if isinstance(model, Staged) and isinstance(witness, PlantHorizonWitness) and witness.slopes:
        if isinstance(later := final_slopes(model), Unavailable):
            return
        for step in reversed(range(model.criterion.steps)):
            centres, offsets, feedbacks = (each[step] for each in witness.slopes)
            plant = model.at(step)
            slopes = started_slopes(plant, slope_segments(plant, centres, offsets), None, later)
            if isinstance(slopes, Unavailable):
                return
            yield step, slopes
            slopes.narrow(feedbacks)
            later = later._replace(brackets=slopes.brackets)


def _disadvantage(slopes: Slopes, run: Run, step: int) -> Interval:
    policy = run.policy(step)
    assert isinstance(policy, Deployed)
    ends = slopes.least_disadvantages(policy.boxes), slopes.disadvantages(policy.boxes)
    return Interval(*(np.maximum(end[:, 0], 0.0) for end in ends))
