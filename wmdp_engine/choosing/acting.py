"""An exported policy, as a simulation asks it."""

from collections.abc import Callable

import numpy as np

from wmdp_engine.trusted.arrays import Columns, Indices
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.policy import Policy


def actor(model: Dynamics, policy: Policy) -> Callable[[Indices], Columns]:
    """For some of the policy's cells, its actions as numbers."""
    held = {}
    for action in model.action:
        labels = [each[action.name] for each in policy.actions]
        held[action.name] = np.array(
            [*map(action.names.index, labels)] if action.names else labels, float
        )
    return lambda cells: {name: values[policy.table[cells]] for name, values in held.items()}
