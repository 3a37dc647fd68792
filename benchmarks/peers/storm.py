"""Models and solver settings in stormpy's terms."""

from typing import Any

import numpy as np
import stormpy
from scipy import sparse

from wmdp_engine.trusted.arrays import Vector


def build(pattern: sparse.csr_array, entries: list[Any], costs: Vector, kind: type = float) -> Any:
    """An MDP with these entries where `pattern` has its own. The last state is labelled "end"."""
    states, actions = costs.shape
    builder = stormpy.datastructures.SparseMatrixBuilder[kind](
        rows=costs.size,
        columns=states,
        entries=len(entries),
        has_custom_row_grouping=True,
        row_groups=states,
    )
    rows = np.repeat(np.arange(costs.size), np.diff(pattern.indptr))
    groups = list(range(0, costs.size, actions))
    builder.add_next_values(rows.tolist(), pattern.indices.tolist(), entries, groups)
    labels = stormpy.models.StateLabeling(states)
    for label, state in (("init", 0), ("end", states - 1)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    rewards = stormpy.models.SparseRewardModel[kind](
        optional_state_action_reward_vector=[kind(cost) for cost in costs.ravel().tolist()]
    )
    parts = stormpy.models.SparseModelComponents[kind](builder.build(), labels, {"cost": rewards})
    return stormpy.models.SparseMdp[kind](parts)


def with_end(
    transitions: sparse.csr_array, costs: Vector, discount: float
) -> tuple[sparse.csr_array, Vector]:
    """The same values as a total cost: each step ends the run with probability 1 − β."""
    leaks, loops = np.full((costs.size, 1), 1 - discount), np.ones((costs.shape[1], 1))
    ending = sparse.block_array([[discount * transitions, leaks], [None, loops]], format="csr")
    return ending.sorted_indices(), np.vstack([costs, np.zeros(costs.shape[1])])


def environment(method: str, precision: float) -> Any:
    """Storm's defaults, which do not force a sound method, with an absolute precision."""
    settings = stormpy.Environment()
    solver = settings.solver()
    solver.min_max().method = stormpy.environments.MinMaxMethod[method]
    for part in (solver.min_max(), solver.native()):
        part.precision = stormpy.Rational(precision)
        part.relative_termination_criterion = False
    return settings
