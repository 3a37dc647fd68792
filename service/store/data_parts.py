"""Which part of a table a problem learns from, so that one product is no try at another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from wmdp_engine.formats.text import column_key
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import parse


@dataclass(frozen=True)
class DataPart:
    """An empty one may be any part."""

    columns: frozenset[str] = frozenset()
    """Those that its samples are computed from."""
    fixed: frozenset[tuple[str, str | float]] = frozenset()
    """Each column that `where` holds to one value, with that value."""

    @classmethod
    def of(cls, problem: Mapping[str, Any]) -> Self:
        model = problem["model"]
        data = model.get("data") or {}
        derive = data.get("derive") or {}
        sampled = [each for each in model.get("noise") or () if not each.get("distribution")]
        if model["type"] == "transitions" or model.get("unknowns") or model.get("model_error"):
            sampled += model["state"]
        try:
            columns = set(_sources([each["name"] for each in sampled], derive))
            fixed = _fixed(data["where"]) if data.get("where") else ()
            return cls(
                frozenset(map(column_key, columns)) - {column_key(data.get("time") or "")},
                frozenset((column_key(name), value) for name, value in fixed if name not in derive),
            )
        except ProblemError:  # its job failed for that, and counts as a try
            return cls()

    def apart_from(self, other: "DataPart") -> bool:
        """Whether the two surely share no sample. Rows that are only trimmed are not apart."""
        if self.columns and other.columns and self.columns.isdisjoint(other.columns):
            return True
        return any(
            column == theirs and type(value) is type(their_value) and value != their_value
            for column, value in self.fixed
            for theirs, their_value in other.fixed
        )


def _sources(names: list[str], derive: Mapping[str, str]) -> Iterator[str]:
    waiting, seen = list(names), set(names)
    while waiting:
        name = waiting.pop()
        read = _names(derive[name]) if name in derive else frozenset([name])
        if name in read:
            yield name
        waiting += read - seen
        seen |= read


@lru_cache(maxsize=256)
def _names(formula: str) -> frozenset[str]:
    """Kept, since a batch's problems share most of their formulas."""
    return parse(formula, "derive").names


def _fixed(where: str) -> Iterator[tuple[str, str | float]]:
    steps = parse(where, "where").steps
    waiting = [steps[-1]]
    while waiting:
        step = waiting.pop()
        sides = [steps[arg] for arg in step.args]
        if step.op == "and":
            waiting += sides
        elif step.op == "==":
            for name, value in (sides, sides[::-1]):
                if name.op == "name" and value.op in ("quoted", "number"):
                    # Any two texts that could match one cell have the same key.
                    held = column_key(value.value) if value.op == "quoted" else value.value
                    yield name.value, held
