"""The rows that a test compares with the others: by time, by earlier values, or by a state."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from wmdp_engine.choosing.bets import Series
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.parts import Variable

LONGEST_LAG = 400
MOST_LEVELS = 32
RUN = 7


@dataclass(frozen=True)
class State:
    """A column that was known before each row's noise. It is NaN where it is missing."""

    name: str
    values: Vector
    ordered: bool = True
    levels: tuple[float, ...] = ()
    """Its possible values, if they are few."""

    @classmethod
    def of(cls, variable: Variable, values: Vector) -> Self:
        levels: list[float] = []
        if variable.names or variable.count <= MOST_LEVELS:
            listed = None if variable.names else variable.values
            spaced = variable.span[0] + np.arange(variable.count)
            levels = [float(value) for value in listed or spaced]
        return cls(variable.name, values, not variable.names, tuple(levels[: MOST_LEVELS**2]))


@dataclass(frozen=True)
class Subset:
    kind: Literal["period", "after", "run", "state"]
    rows: Indices
    relation: Literal["at least", "at most", ""] = ""
    value: float = 0.0
    """The state, the earlier sample or the mean of a `RUN` of them stands in `relation` to this."""
    state: str = ""
    lag: int = 0

    @property
    def ends(self) -> tuple[int, int]:
        """Its first row, and the one after its last."""
        return int(self.rows[0]), int(self.rows[-1]) + 1


def period_of(first: int, last: int) -> Subset:
    return Subset("period", np.arange(first, last))


def periods(count: int, parts: int) -> Iterator[Subset]:
    edges = np.unique(np.linspace(0, count, parts + 1).astype(np.int64))
    return map(period_of, edges[:-1], edges[1:])


def subsets_at(state: State) -> Iterator[Subset]:
    if state.ordered:
        for relation, value, rows in _outer_thirds(state.values):
            yield Subset("state", rows, relation, value, state.name)
    for value in state.levels:
        if (rows := np.flatnonzero(state.values == value)).size:
            yield Subset("state", rows, "", value, state.name)


def subsets_after(series: Series, lag: int) -> Iterator[Subset]:
    for relation, value, rows in _outer_thirds(_earlier(series, lag)):
        yield Subset("after", rows, relation, value, lag=lag)


def subsets_after_runs(series: Series) -> Iterator[Subset]:
    means = sum((_earlier(series, lag) for lag in range(1, RUN + 1)), np.zeros(series.size)) / RUN
    for relation, value, rows in _outer_thirds(means):
        yield Subset("run", rows, relation, value)


def strongest_lag(series: Series) -> int:
    """The lag at which the samples' ranks are most correlated."""
    longest = min(LONGEST_LAG, series.size // 4)
    if longest < 2 or (score := next(series.scores(), None)) is None:
        return 1
    centred = score.centred[_by_episode(series)]
    spectrum = np.fft.rfft(centred, 1 << (centred.size + longest).bit_length())
    return 1 + int(np.abs(np.fft.irfft(np.abs(spectrum) ** 2)[1 : 1 + longest]).argmax())


def _by_episode(series: Series) -> Indices:
    episodes = series.episodes
    return np.arange(series.size) if episodes is None else np.argsort(episodes, kind="stable")


def _earlier(series: Series, lag: int) -> Vector:
    order, earlier = _by_episode(series), np.full(series.size, np.nan)
    before, after = order[:-lag], order[lag:]
    if series.episodes is not None:
        same = series.episodes[before] == series.episodes[after]
        before, after = before[same], after[same]
    earlier[after] = series.values[before]
    return earlier


def _outer_thirds(
    values: Vector,
) -> Iterator[tuple[Literal["at least", "at most"], float, Indices]]:
    known = values[np.isfinite(values)]
    if not known.size or (least := known.min()) == (most := known.max()):
        return
    low, high = np.quantile(known, [1 / 3, 2 / 3], method="inverted_cdf")
    # Where most values are tied at one end, the others make the third.
    low, high = min(low, known[known < most].max()), max(high, known[known > least].min())
    yield "at least", float(high), np.flatnonzero(values >= high)
    yield "at most", float(low), np.flatnonzero(values <= low)
