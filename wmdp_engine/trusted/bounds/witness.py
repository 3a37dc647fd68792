"""What the search hands to the check: a policy, and each bound's own arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import BracketWitness, StepsWitness
from wmdp_engine.trusted.bounds.formulas import FormulaWitness
from wmdp_engine.trusted.bounds.paired import PairedWitness
from wmdp_engine.trusted.bounds.supplied import SuppliedWitness
from wmdp_engine.trusted.errors import WitnessError

EXACT = "exact_"
# Each part's type, and the names under which a bundle holds its arrays.
PARTS: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "bracket": (BracketWitness, ("lower", "upper")),
    "formulas": (FormulaWitness, ("values",)),
    "steps": (StepsWitness, ("steps",)),
    "paired": (PairedWitness, ("pairs", "pair_values")),
    "supplied": (SuppliedWitness, ("supplied_lower", "learned_upper")),
    "rival": (PairedWitness, ("rival_pairs", "rival_values")),
}


@dataclass
class Witness:
    policy: Indices
    """The learned policy. It is the certified one, unless the problem supplies another."""
    bracket: BracketWitness
    formulas: FormulaWitness
    steps: StepsWitness | None = None
    paired: PairedWitness | None = None
    supplied: SuppliedWitness | None = None
    rival: PairedWitness | None = None
    """The learned policy against a supplied one."""
    exact: "Witness | None" = None
    """The witness of the certified policy in the `reference` model."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Vector]) -> Self:
        own = {name: array for name, array in arrays.items() if not name.startswith(EXACT)}
        inner = {name.removeprefix(EXACT): arrays[name] for name in arrays.keys() - own.keys()}
        parts = {
            field: kind(*(own.pop(name) for name in names))
            for field, (kind, names) in PARTS.items()
            if own.keys() & names
        }
        policy = own.pop("policy")
        if own:
            raise WitnessError(f"no bound reads the witness's `{min(own)}`")
        return cls(policy, **parts, exact=cls.from_arrays(inner) if inner else None)
