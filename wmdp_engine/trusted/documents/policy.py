"""A policy as a lookup table. It needs numpy alone, so that it can run in a controller."""

import json
import math
import unicodedata
import warnings
from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wmdp_engine.trusted.errors import ProblemError

POLICY_FORMAT = 1


class RevokedWarning(UserWarning):
    """A policy was loaded whose certificate is revoked."""


def folded(name: object) -> str:
    """A name without its letter case, stray spaces and Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


class Policy:
    """An action for each cell of a grid.

    Each axis has a `name` and either `edges` or `values`. A cell owns its lower edge, and the
    last one both. An axis with `wrap` is an angle, and a state may leave out one with a `default`,
    such as a horizon's `step`. `table` indexes `actions`, and the last axis varies fastest.

    >>> heater = Policy([{"name": "x", "edges": [0, 1, 2]}], [{"u": "on"}, {"u": "off"}], [0, 1])
    >>> heater.act({"x": 1.0})
    {'u': 'off'}
    """

    def __init__(
        self,
        axes: list[dict[str, Any]],
        actions: list[dict[str, Any]],
        table: ArrayLike,
        certificate_id: str | None = None,
        verdict: str | None = None,
        revocation: Mapping[str, Any] | None = None,
    ) -> None:
        self.axes = axes
        self.actions = actions
        self.table = np.asarray(table).ravel()
        self.certificate_id = certificate_id
        self.verdict = verdict
        self.revocation = revocation
        if revocation is not None and not (
            isinstance(revocation, Mapping) and {"reason", "revoked_at"} <= revocation.keys()
        ):
            raise ProblemError("the policy's `revocation` needs a `reason` and a `revoked_at`")
        if not all(isinstance(axis["name"], str) for axis in axes):
            raise ProblemError("each of the policy's `axes` needs a `name`")
        self._axes = [_Cells(axis) if "edges" in axis else _Values(axis) for axis in axes]
        self._defaults = {axis["name"]: axis["default"] for axis in axes if "default" in axis}
        self.shape = tuple(axis.size for axis in self._axes)
        if (
            not axes
            or self.table.dtype.kind not in "iu"
            or self.table.size != math.prod(self.shape)
        ):
            raise ProblemError("the policy's `table` needs a whole number for each cell")
        if self.table.min() < 0 or self.table.max() >= len(actions):
            raise ProblemError("the policy's `table` points outside its `actions`")
        for action in actions:
            plain = all(isinstance(value, str | Real) for value in action.values())
            if not (action and plain and action.keys() == actions[0].keys()):
                raise ProblemError("the policy's `actions` must each set the same variables")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read the JSON that `GET /v1/certificates/{id}/policy` gives. A revoked one warns."""
        try:
            policy = cls.from_dict(json.loads(Path(path).read_bytes()))
        except OSError as error:
            raise ProblemError(f"cannot read {path}: {error.strerror}; check the path") from None
        except (ValueError, RecursionError) as error:
            raise ProblemError(f"{path} is not a policy in JSON: {error}") from None
        policy.warn_if_revoked()
        return policy

    def warn_if_revoked(self) -> None:
        """The warning points at the line that called this method's caller."""
        if revocation := self.revocation:
            warnings.warn(
                f"do not use this policy: certificate {self.certificate_id} was revoked at "
                f"{revocation['revoked_at']} ({revocation['reason']!r})",
                RevokedWarning,
                stacklevel=3,
            )

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        try:
            if document["format"] != POLICY_FORMAT:
                raise ProblemError(
                    f"policy format {document['format']!r} is not {POLICY_FORMAT}; update wmdp"
                )
            return cls(
                [dict(axis) for axis in document["axes"]],
                [dict(action) for action in document["actions"]],
                document["table"],
                document.get("certificate_id"),
                document.get("verdict"),
                document.get("revocation"),
            )
        except (KeyError, TypeError):
            raise ProblemError(
                "a policy needs `format`, `axes`, `actions` and `table`; export it again"
            ) from None

    def to_dict(self) -> dict[str, Any]:
        """The JSON form. `certificate_id`, `verdict` and `revocation` appear if they are known."""
        origin = {
            "certificate_id": self.certificate_id,
            "verdict": self.verdict,
            "revocation": self.revocation,
        }
        return {
            "format": POLICY_FORMAT,
            **{field: value for field, value in origin.items() if value is not None},
            "axes": self.axes,
            "actions": self.actions,
            "table": self.table.tolist(),
        }

    def locate(self, state: Mapping[str, Any], clip: bool = False) -> tuple[int, bool]:
        """The state's cell, and whether `clip` had to move the state into the model."""
        if self._defaults:
            state = {**self._defaults, **state}
        if len(state) != len(self._axes):
            raise self._wrong_variables(state)
        cell, clipped = 0, False
        for axis in self._axes:
            if axis.name not in state:
                raise self._wrong_variables(state)
            position, moved = axis.locate(state[axis.name], clip)
            cell, clipped = cell * axis.size + position, clipped or moved
        return cell, clipped

    def act(self, state: Mapping[str, Any], clip: bool = False) -> dict[str, Any]:
        """The action. Outside the model it raises or, with `clip`, acts for the nearest state."""
        return dict(self.actions[self.table.item(self.locate(state, clip)[0])])

    def _wrong_variables(self, state: Mapping[str, Any]) -> ProblemError:
        names = [axis.name for axis in self._axes]
        faults = [f"lacks '{name}'" for name in names if name not in state]
        faults += [f"has an unknown variable {name!r:.60}" for name in state if name not in names]
        return ProblemError(f"the state {' and '.join(faults[:3])}; give {', '.join(names)}")


class _Cells:
    def __init__(self, axis: Mapping[str, Any]) -> None:
        self.name: str = axis["name"]
        edges = np.asarray(axis["edges"], dtype=float)
        if edges.ndim != 1 or edges.size < 2 or not np.all(np.diff(edges) >= 0):
            raise ProblemError(f"the `edges` of '{self.name}' must be two or more rising numbers")
        self.edges: list[float] = edges.tolist()
        self.size, self.wraps = edges.size - 1, bool(axis.get("wrap"))

    def locate(self, value: Any, clip: bool) -> tuple[int, bool]:
        number = value if type(value) is float else _as_float(value)
        low, high = self.edges[0], self.edges[-1]
        if self.wraps and math.isfinite(number) and not low <= number <= high:
            number = min(low + (number - low) % (high - low), high)
        if low <= number <= high:
            return bisect_right(self.edges, number, 0, self.size) - 1, False
        if math.isnan(number):
            raise ProblemError(f"'{self.name}' is {value!r:.60}; give a number")
        if not clip:
            raise ProblemError(
                f"'{self.name}' is {number}, outside the model; give it from {low} to {high}"
            )
        return (0 if number < low else self.size - 1), True


class _Values:
    def __init__(self, axis: Mapping[str, Any]) -> None:
        self.name: str = axis["name"]
        self.values: list[Any] = axis["values"]
        self.size = len(self.values)
        if not self.size:
            raise ProblemError(f"the `values` of '{self.name}' must not be empty")

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {value: position for position, value in enumerate(self.values)}

    @cached_property
    def loose_positions(self) -> dict[str, int | None]:
        """By folded name. Names that fold alike must be given exactly."""
        found: dict[str, int | None] = {}
        for position, value in enumerate(self.values):
            if isinstance(value, str):
                found[folded(value)] = None if folded(value) in found else position
        return found

    @cached_property
    def numbers(self) -> Any:
        return np.array([_as_float(value) for value in self.values])

    def locate(self, value: Any, clip: bool) -> tuple[int, bool]:
        try:
            return self.positions[value], False
        except (KeyError, TypeError):
            pass
        if (position := self.loose_positions.get(folded(value))) is not None:
            return position, False
        if clip and not math.isnan(number := _as_float(value)) and not self.loose_positions:
            inside = np.clip(number, self.numbers.min(), self.numbers.max())
            return int(np.abs(self.numbers - inside).argmin()), True
        shown = self.values if self.size <= 8 else [*self.values[:6], "…", self.values[-1]]
        raise ProblemError(
            f"'{self.name}' is {value!r:.60}, outside the model; "
            f"give one of {', '.join(map(str, shown))}"
        )


def _as_float(value: Any) -> float:
    """NaN for what is no number. A float32 must widen, or numpy would narrow the edges."""
    try:
        return float(value) if isinstance(value, Real) else math.nan
    except OverflowError:
        return math.inf if value > 0 else -math.inf
