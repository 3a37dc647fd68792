"""What a control loop meets when one certificate takes another's place.

A fault is a variable that is no longer the same one. Other cells and a range that moved are part of
certifying a plant again, so they are at most a warning.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from wmdp_engine.explain.recommendation import TITLES, recommended
from wmdp_engine.trusted.documents.archive import POLICY, PROBLEM
from wmdp_engine.trusted.documents.certificate import Certificate, Scalar
from wmdp_engine.trusted.documents.policy import folded

FILES = (POLICY, PROBLEM)
_MOST_SHOWN = 5

Axis = Mapping[str, Any]


class Finding(NamedTuple):
    text: str
    fault: bool = False
    """Whether a strict activation is refused for it."""


@dataclass(frozen=True)
class Interface:
    """What a loop sends to a policy, and what it gets back. Each is by the variable's name."""

    states: dict[str, Axis]
    taken: dict[str, list[Scalar]]
    """The values that the policy gives to each action variable."""
    declared: dict[str, list[Scalar]]
    """Those that its model lists, or the ends of their range."""

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> Self:
        policy, model = json.loads(files[POLICY]), json.loads(files[PROBLEM])["model"]
        actions = policy["actions"]
        used = [actions[index] for index in np.unique(policy["table"])]
        declared = {name: [action[name] for action in actions] for name in actions[0]}
        for each in model.get("action", ()):
            declared[each["name"]] = each.get("values") or [each["min"], each["max"]]
        return cls(
            {axis["name"]: axis for axis in policy["axes"]},
            {name: list(dict.fromkeys(action[name] for action in used)) for name in actions[0]},
            declared,
        )


def reservations(certificate: Certificate) -> Iterator[Finding]:
    """What the certificate itself says against putting it in force."""
    if certificate.verdict != "certified":
        yield Finding(f"Its verdict is {certificate.verdict}, not certified.", fault=True)
    if certificate.target == "missed":
        yield Finding("It misses its target.")
    if (advice := recommended(certificate)).action != "use":
        yield Finding(f"Its recommendation is {TITLES[advice.action]!r}, not {TITLES['use']!r}.")


def differences(old: Interface, new: Interface) -> Iterator[Finding]:
    for kind, before, after in ("state", old.states, new.states), ("action", old.taken, new.taken):
        if before.keys() != after.keys():
            text = f"Its {kind} variables are {_shown(after, 20)}, and were {_shown(before, 20)}."
            yield Finding(text, fault=True)
    for name, axis in new.states.items():
        if name in old.states:
            yield from _state_changes(f"The state variable {name!r}", old.states[name], axis)
    for name, taken in new.taken.items():
        if name in old.declared:
            yield from _action_changes(f"The action variable {name!r}", old.declared[name], taken)


def _state_changes(subject: str, old: Axis, new: Axis) -> Iterator[Finding]:
    if ("default" in old) != ("default" in new):
        now = "is now" if "default" in new else "is no longer"
        yield Finding(f"{subject} {now} a horizon's count of decisions.", fault=True)
    elif "values" in old:
        if lost := _refused(old["values"], new):
            # A loop can clip a number to the nearest state, but not a name.
            fault = len(lost) == len(old["values"]) or bool(_names(lost))
            yield Finding(f"{subject} takes {_domain(new)}, and no longer {_shown(lost)}.", fault)
    elif "values" in new:
        yield Finding(f"{subject} takes only {_domain(new)}, and took {_domain(old)}.", fault=True)
    else:
        (low, high), (least, most) = _ends(old), _ends(new)
        change = f"{subject} takes {_domain(new)}, and took {_domain(old)}"
        if new.get("wrap"):
            if not old.get("wrap") or (low, high) != (least, most):
                yield Finding(f"{change}; check that its unit is the same.")
        elif old.get("wrap") or low < least or most < high:
            apart = high < least or most < low
            yield Finding(f"{change}; a state beyond the new range is refused.", apart)


def _action_changes(subject: str, declared: list[Scalar], taken: list[Scalar]) -> Iterator[Finding]:
    names, numbers = set(_names(declared)), [x for x in declared if not isinstance(x, str)]
    unknown = [x for x in taken if (x not in names if isinstance(x, str) else not numbers)]
    if unknown:
        before = _shown(declared) if names else "a number"
        yield Finding(f"{subject} can now be {_shown(unknown)}, and was {before}.", fault=True)
    elif numbers:
        low, high = min(numbers), max(numbers)
        if beyond := [x for x in taken if not isinstance(x, str) and not low <= x <= high]:
            furthest = max(beyond, key=lambda x: max(low - x, x - high))
            yield Finding(f"{subject} can now be {furthest:g}, and was from {low:g} to {high:g}.")


def _refused(values: list[Scalar], axis: Axis) -> list[Scalar]:
    """As in `Policy.act`, a name may differ in letter case and spaces."""
    if "edges" in axis:
        low, high = _ends(axis)
        return [
            x for x in values if isinstance(x, str) or not (axis.get("wrap") or low <= x <= high)
        ]
    exact, loose = set(axis["values"]), [folded(name) for name in _names(axis["values"])]
    spellings = Counter(loose)
    return [x for x in values if x not in exact and spellings[folded(x)] != 1]


def _names(values: list[Scalar]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def _ends(axis: Axis) -> tuple[float, float]:
    return axis["edges"][0], axis["edges"][-1]


def _domain(axis: Axis) -> str:
    if "values" in axis:
        return _shown(axis["values"])
    low, high = _ends(axis)
    return f"{'an angle' if axis.get('wrap') else 'any number'} from {low:.10g} to {high:.10g}"


def _shown(values: Collection[Scalar], most: int = _MOST_SHOWN) -> str:
    listed = list(values)
    if len(listed) <= most:
        return ", ".join(map(repr, listed))
    return ", ".join([*map(repr, listed[: most - 2]), "…", repr(listed[-1])])
