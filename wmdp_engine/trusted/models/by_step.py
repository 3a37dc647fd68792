"""The part of a user's own policy that belongs to one step of a horizon."""

import json
from collections.abc import Callable

import numpy as np

from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import EARLIER_POLICY, POLICY_TABLE, Samples, Tables
from wmdp_engine.trusted.errors import ProblemError


def dynamics_at(problem: Problem, step: int) -> Dynamics:
    model = problem.at(step).model
    assert isinstance(model, Dynamics)
    return model


def earlier_policy(tables: Tables) -> Policy:
    text = tables[EARLIER_POLICY].columns["json"].astype(np.uint8).tobytes()
    return Policy.from_dict(json.loads(text))


def as_table(policy: Policy) -> Samples:
    """The inverse of `earlier_policy`."""
    return Samples({"json": np.frombuffer(json.dumps(policy.to_dict()).encode(), np.uint8)})


def tables_by_step(problem: Problem, tables: Tables) -> Callable[[int], Tables] | None:
    """None unless the policy is a table, or an earlier certificate's, that has a `step`."""
    if not (steps := problem.criterion.steps):
        return None
    if (table := tables.get(POLICY_TABLE)) and STEP in table.columns:

        def rows_at(step: int) -> Tables:
            if not (rows := table.columns[STEP] == step).any():
                raise ProblemError(f"policy.table has no row for {STEP} = {step}; add them")
            own = {name: x[rows] for name, x in table.columns.items() if name != STEP}
            return tables | {POLICY_TABLE: Samples(own)}

        return rows_at
    if EARLIER_POLICY not in tables or (policy := earlier_policy(tables)).axes[0]["name"] != STEP:
        return None
    if policy.axes[0].get("values") != list(range(steps)):
        raise ProblemError(
            f"policy.certificate is for {policy.shape[0]:,} steps, and this problem has {steps:,}"
        )

    def slice_at(step: int) -> Tables:
        used, own = np.unique(policy.table.reshape(steps, -1)[step], return_inverse=True)
        part = Policy(policy.axes[1:], [policy.actions[each] for each in used], own)
        return tables | {EARLIER_POLICY: as_table(part)}

    return slice_at


def first_tables(problem: Problem, tables: Tables) -> Tables:
    """With the policy's first step alone. Tables that have no `step` stay as they are."""
    by_step = tables_by_step(problem, tables)
    return by_step(0) if by_step else tables
