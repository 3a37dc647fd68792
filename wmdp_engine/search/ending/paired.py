"""Values of the couples of states, for the `paired` bound with no limit on steps."""

import numpy as np

from wmdp_engine.search.couples import reachable_couples
from wmdp_engine.search.fixed_point import MAX_WORK, Iteration, Operator
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.ending import EndingWitness, proved
from wmdp_engine.trusted.bounds.ending_paired import graph_of, race_of
from wmdp_engine.trusted.bounds.paired import PairedWitness
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.abstraction import Bracketed
from wmdp_engine.trusted.rounding import Side

# The slack, as a share of the bracket's width, and at least of its values.
SLACKS = (1e-6, 1e-4)
LEAST_SLACK = 1e-9
# A bracket that is narrower than this share of its values is left as it is.
NARROW = 1e-4
# How many sweeps the couples must afford, and how many may mend an accelerated result.
SWEEPS = 100
MOST_REPAIRS = 50


def paired_witness(model: Bracketed, witness: EndingWitness) -> PairedWitness | None:
    if isinstance(model.coupling(), Unavailable):
        return None
    certified, table = model.certified(witness.policy)
    lower = proved(model, witness.lower, Side.LOWER, model.allowed_somewhere)
    upper = proved(model, witness.upper, Side.UPPER, certified)
    size = float(np.abs([lower, upper]).max())
    if not np.isfinite(size) or (width := float((upper - lower).max())) <= NARROW * size:
        return None
    # With a margin, the couples also cover an action that an auditor's last bits bring back.
    race = race_of(model, table, lower, upper + LEAST_SLACK * size)
    if isinstance(race, Unavailable):
        return None
    middle = (upper + lower) / 2
    return couples_to_the_end(model, race, (middle, middle), (lower, upper), width)


def couples_to_the_end(
    model: Bracketed,
    race: Race,
    guess: tuple[Vector, Vector],
    bracket: tuple[Vector, Vector],
    width: float,
) -> PairedWitness | None:
    """`guess` has the costs of the policy and its rival, and `bracket` their lower and upper."""
    if (couples := reachable_couples(race, SWEEPS)) is None:
        return None
    (lower, upper), least = bracket, LEAST_SLACK * (float(np.abs(bracket).max()) or 1.0)
    graph, (x, y) = graph_of(model, race, couples, lower, upper), np.divmod(couples, race.cells)
    values = guess[0][x] - guess[1][y]
    for share in SLACKS:
        slack = max(share * width, least)

        def charged(image: Vector, slack: float = slack) -> Vector:
            return image + slack

        iteration = Iteration(Operator(graph, Side.UPPER, graph.choices, 0.0, False, charged))
        iteration.budget = MAX_WORK / 4
        values = iteration.settle(values, lambda *_, slack=slack: slack / 4, patience=2)
        for _ in range(MOST_REPAIRS):
            image = iteration.image(values)[0]
            if (image - values <= 0.75 * slack).all():
                return PairedWitness(couples, values)
            values = np.maximum(values, image)
    return None
