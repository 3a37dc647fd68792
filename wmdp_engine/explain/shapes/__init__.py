"""A policy in words and numbers, from its table and its problem alone."""

from dataclasses import dataclass, field

import numpy as np

from wmdp_engine.trusted.arrays import Mask
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem


@dataclass(frozen=True)
class PolicyWords:
    headline: str
    """One or two whole sentences."""
    cases: list[tuple[str, str]] = field(default_factory=list)
    """When, and what to do then, where the headline cannot say it all."""
    note: str = ""
    """What the cases leave out or round, in whole sentences."""


def policy_in_words(problem: Problem, policy: Policy) -> PolicyWords:
    return PolicyWords(f"Follow the table, which has {policy.table.size:,} entries.")


def ended_cells(problem: Problem, policy: Policy) -> Mask:
    """The policy's cells in which a run is surely over, so that no action is taken."""
    return np.zeros(policy.table.size, bool)
