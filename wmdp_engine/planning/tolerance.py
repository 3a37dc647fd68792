"""What a drift would cost: the bound again, with each noise allowed to drift a little."""

from collections.abc import Callable

from wmdp_engine.explain.stated import Stated
from wmdp_engine.trusted.documents.certificate import Tolerance
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Samples


def tolerance_curve(
    problem: Problem, samples: Samples, claims: Stated, resolve: Callable[[Problem], Stated]
) -> list[Tolerance]:
    return []
