"""What the search hands to the check: a policy, and each bound's own arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import BracketWitness, StepsWitness
from wmdp_engine.trusted.bounds.formulas import FormulaWitness
from wmdp_engine.trusted.bounds.paired import PairedWitness
from wmdp_engine.trusted.bounds.shaped import ShapedWitness
from wmdp_engine.trusted.bounds.slopes import SlopesWitness
from wmdp_engine.trusted.bounds.supplied import SuppliedWitness
from wmdp_engine.trusted.errors import WitnessError

EXACT = "exact_"
Parts = dict[str, tuple[Callable[..., Any], tuple[str, ...]]]
"""Each part's type, and the names under which a bundle holds its arrays."""


@dataclass
class Arrays:
    """Any witness: a policy, and the parts that a subclass lists."""

    PARTS: ClassVar[Parts]

    policy: Indices
    """The learned policy. It is the certified one, unless the problem supplies another."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Vector]) -> Self:
        return cls(**_parts(cls.PARTS, dict(arrays)))


@dataclass
class Compared(Arrays):
    """One for a model that may have a `reference`."""

    exact: Self | None = field(default=None, kw_only=True)
    """The witness of the certified policy in that model."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Vector]) -> Self:
        own = {name: array for name, array in arrays.items() if not name.startswith(EXACT)}
        inner = {name.removeprefix(EXACT): arrays[name] for name in arrays.keys() - own.keys()}
        return cls(**_parts(cls.PARTS, own), exact=cls.from_arrays(inner) if inner else None)


@dataclass
class Witness(Compared):
    """For an Abstraction."""

    PARTS: ClassVar[Parts] = {
        "bracket": (BracketWitness, ("lower", "upper")),
        "formulas": (FormulaWitness, ("values",)),
        "steps": (StepsWitness, ("steps",)),
        "paired": (PairedWitness, ("pairs", "pair_values")),
        "supplied": (SuppliedWitness, ("supplied_lower", "learned_upper")),
        "rival": (PairedWitness, ("rival_pairs", "rival_values")),
    }

    bracket: BracketWitness
    formulas: FormulaWitness
    steps: StepsWitness | None = None
    paired: PairedWitness | None = None
    supplied: SuppliedWitness | None = None
    rival: PairedWitness | None = None
    """The learned policy against a supplied one."""


class SegmentsWitness(NamedTuple):
    centres: Vector
    offsets: Vector


class RivalsWitness(NamedTuple):
    upper: Vector
    """For the upper evaluation of what the other listed actions might save."""


@dataclass
class PlantWitness(Arrays):
    """For a Plant. `policy` has a mode for each cell, and takes that mode's centres."""

    PARTS: ClassVar[Parts] = {
        "segments": (SegmentsWitness, ("centres", "offsets")),
        "shaped": (ShapedWitness, ("shape", "lower", "upper")),
        "supplied": (ShapedWitness, ("supplied_shape", "supplied_lower", "supplied_upper")),
        "rivals": (RivalsWitness, ("rivals_upper",)),
        "slopes": (
            SlopesWitness,
            ("slope_centres", "slope_offsets", "feedbacks", "rounds", "slope_upper"),
        ),
        "formulas": (FormulaWitness, ("values",)),
    }

    segments: SegmentsWitness
    shaped: ShapedWitness
    """`lower` is for the optimum, and `upper` for the learned policy."""
    supplied: ShapedWitness | None = None
    rivals: RivalsWitness | None = None
    slopes: SlopesWitness | None = None
    formulas: FormulaWitness | None = None


def _parts(parts: Parts, arrays: dict[str, Vector]) -> dict[str, Any]:
    found: dict[str, Any] = {"policy": arrays.pop("policy")}
    for part, (kind, names) in parts.items():
        if arrays.keys() & names:
            found[part] = kind(*(arrays.pop(name) for name in names))
    if arrays:
        raise WitnessError(f"no bound reads the witness's `{min(arrays)}`")
    return found
