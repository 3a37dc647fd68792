"""How the costs of single steps add up to a value: a class for each criterion.

A criterion gets a bound only by implementing what that bound needs, so a new one cannot be given
another's by mistake.
"""

from wmdp_engine.trusted.criteria.base import Criterion, Ending, Stationary
from wmdp_engine.trusted.criteria.endless import Average, Discounted, Endless
from wmdp_engine.trusted.criteria.horizon import Horizon
from wmdp_engine.trusted.criteria.probability import Eventually, Probability, Within
from wmdp_engine.trusted.criteria.total import Total

__all__ = [
    "Average",
    "Criterion",
    "Discounted",
    "Ending",
    "Endless",
    "Eventually",
    "Horizon",
    "Probability",
    "Stationary",
    "Total",
    "Within",
]
