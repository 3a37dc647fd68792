"""A finite Markov decision process, held sparsely."""

from dataclasses import dataclass

from scipy import sparse

from wmdp_engine.trusted.arrays import Vector


@dataclass(frozen=True)
class FiniteModel:
    """Row `state · actions + action` of `transitions` is that pair's next-state law.

    An unavailable pair costs infinity, and its row may be empty. A terminal state is
    absorbing at cost 0.
    """

    transitions: sparse.csr_array
    costs: Vector

    @property
    def states(self) -> int:
        return int(self.costs.shape[0])

    @property
    def actions(self) -> int:
        return int(self.costs.shape[1])
