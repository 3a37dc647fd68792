"""What the search hands to the check: arrays only."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

from wmdp_engine.trusted.arrays import Indices, Vector

_EXACT = "exact_"


@dataclass
class Witness:
    policy: Indices
    """The learned policy. It is the certified one, unless the problem supplies another."""
    values: Vector
    """v̂, up to a constant."""
    estimate: Vector
    """The certified policy's cost in the learned model. No bound rests on it."""
    lower: Vector
    upper: Vector
    steps: Vector | None = None
    """τ, for total cost."""
    pairs: Indices | None = None
    """The kept pairs of the paired bound, rising, as x · cells + y."""
    pair_values: Vector | None = None

    # For the lower bound on a supplied policy's loss, which the learned policy is run against.
    supplied_lower: Vector | None = None
    learned_upper: Vector | None = None
    learned_estimate: Vector | None = None
    rival_pairs: Indices | None = None
    rival_values: Vector | None = None

    exact: "Witness | None" = None
    """The witness of the certified policy in the `reference` model."""

    def arrays(self) -> dict[str, Vector]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        inner = named.pop("exact")
        named |= {_EXACT + name: array for name, array in (inner.arrays() if inner else {}).items()}
        return {name: array for name, array in named.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Vector]) -> Self:
        own = {name: array for name, array in arrays.items() if not name.startswith(_EXACT)}
        inner = {name.removeprefix(_EXACT): arrays[name] for name in arrays.keys() - own.keys()}
        return cls(**own, exact=cls.from_arrays(inner) if inner else None)
