"""The numbers that give a certificate its meaning. Changing one needs a new format.

Every other number that shapes a bound is in the Recipe, or is an allowance for rounding.
"""

# The ladders that α is shared over. They are not in the Recipe, so that not even its signer can
# pick them after seeing the data.
BETTING_LADDER = tuple(2.0**k for k in (-20, -17, -14, -12, -10, *range(-8, 5)))
"""The λ of the intervals that hold at any stopping time."""
LATTICE_DEPTHS = (7, 9, 11, 14, 18, 24, 32, 44)
"""A noise that drifts is counted at 2^d even thresholds of its range, for each of these d."""
GRID_LADDER = tuple(sorted({round(2 ** (step / 2)) for step in range(25)}))
"""The numbers of cells on which a log's widest axis may be counted."""
RUNG_LEEWAY = 0.25
"""By what share such a number may move, to put edges on the thresholds of the sets that stop."""
DEEPEST_PADDING = 16
"""At most how many of a log's outcomes lie beyond each end of a continuous range that stops."""
THRESHOLD_MESH, THRESHOLD_CASES = 1024, 256
"""Thresholds are sought on this many steps, for at most this many values of what else is read."""

# How a problem is read.
LISTED_WITHIN = 1e-9
"""A computed number this near a listed one, as a share of the list's spacing, is that one."""
RESCALE_WITHIN = 1e-4
"""Probabilities whose sum is this near 1 stand for the law that they are proportional to."""
STEP = "step"
"""Under a horizon, the name of the number of decisions taken so far."""
NEGLIGIBLE_TAILS = 2e-6
"""On plain cells, unbounded tails of noise that weigh less than this may lead to any cell."""
NORMS = {"l1": 1, "l2": 2, "linf": float("inf")}
LARGEST_MULTIPLIED_POWER = 2**20
"""Whole exponents up to this size are applied by multiplying, which is exact where it can be."""
TRIANGLES_CHECKED_UP_TO = 500
"""With more states than this, `distances` are declared to obey the triangle inequality."""

# How a bound is judged.
INFORMATIVE_SHARE = 0.5
"""A bound must beat this share of `trivial`, to be `certified`. In format 1 the share is 1."""
ACCEPTED_SHARE, ACCEPTED_CHANCE = 0.1, 0.05
"""With no target, a loss of this share of the estimate, or this much probability, is accepted."""
OPTIMAL_WITHIN = 1e-6
"""Only a loss below this share of the values' size is called 0, up to rounding."""

# What a problem may hold. These may grow, but a stored problem must never come to exceed them.
MAX_VARIABLES = 8
MAX_CONTINUOUS_STATES = 4
MAX_RANGED_ACTIONS = 2
MAX_EXPRESSION_LENGTH = 10_000
MAX_NESTING = 100
LARGEST_WHOLE = 2**53 - 1
LARGEST_NUMBER = 1e100
LARGEST_DISCOUNT = 1 - 1e-9
MOST_ROUNDS = 1000
MOST_STEPS = 10**5
MOST_MEASURES = 8
MOST_ROUTES_IN_A_ROW = 2**25
