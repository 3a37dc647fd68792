"""What a column of dates says of the rows' order, where `time` does not name it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.date_columns import shown_orders, unclear_row, with_clocks
from wmdp_engine.formats.dates import Times, Written
from wmdp_engine.formats.text import column_key, counted, quoted
from wmdp_engine.formats.timeline import GAP, Timeline, usual_steps
from wmdp_engine.trusted.arrays import Indices, Mask


@dataclass(frozen=True)
class Disorder:
    """Rows that were paired, or looked back from, against the order of their dates."""

    finding: str
    fields: dict[str, Any]
    """What to add to `Data` to mend it, such as its `time`."""


@dataclass(frozen=True)
class DateColumn:
    name: str
    times: Times
    timeline: Timeline
    """In the file's order."""
    faults: dict[str, Mask]
    """For each step of the timeline, by what the dates do there."""
    guessed: bool
    """Whether only the steps suggest which of the day and the month comes first."""

    @classmethod
    def find(cls, cells: Cells, timeline: Timeline, day_first: bool | None) -> "DateColumn | None":
        """The most orderly reading of any column: a date of delivery need not be in order."""
        found = []
        for column in cells.table.dates:
            written = Written(cells.text(column))
            if written.year_may_lead and day_first is None:
                continue
            shown = list(shown_orders(written)) if day_first is None else [day_first]
            guessed = len(shown) != 1 and unclear_row(written) is not None
            for order in [True, False] if guessed else shown[:1] or [False]:
                times = with_clocks(written.read(order), cells, column)
                known = times.instant[~np.isnan(times.instant)]
                # One date on every row is that of the export.
                if 2 * known.size > timeline.size and known.min() < known.max():
                    name = _plain_name(cells, column)
                    found.append(cls(name, times, timeline, _faults(times, timeline), guessed))
        return min(found, key=lambda each: sum(map(np.sum, each.faults.values())), default=None)

    def warning(self, rows: Indices, may_sum: bool) -> str | None:
        """Rows that `where` leaves out are at no fault, and nor are the gaps that it makes."""
        kept = np.zeros(self.timeline.size, dtype=bool)
        kept[rows] = True
        order, episodes = self.timeline.order, self.timeline.episodes
        own = order[kept[order]]
        among = Timeline(own.size, None if episodes is None else episodes[own])
        faults = _faults(self.times.at(own), among)
        ordered = own[among.order]
        said = {kind: self._say(kind, ordered, faults[kind]) for kind in ("run backward", "repeat")}
        said["skip"] = self._say(
            "skip", order, self.faults["skip"] & (kept[order[:-1]] | kept[order[1:]])
        )
        if not any(said.values()):
            return None
        advice = f"Set `time` to {quoted(self.name)} to put the rows in order"
        if may_sum and said["repeat"]:
            advice += (
                ", with `per` to sum the rows of each period, or `episode` to tell series apart"
            )
        elif may_sum and said["skip"]:
            advice += ", with `per` if a period that has no row means 0"
        elif said["repeat"]:
            advice += ", with `episode` to tell series apart"
        found = "; they ".join(filter(None, said.values()))
        return f"the dates in column {quoted(self.name)} {found}. {advice}."

    def disorder(self, rows: Indices, paired: bool, depth: int) -> Disorder | None:
        """Whether the selected rows read others across a fault."""
        position, size = self.timeline.position[rows], self.timeline.size
        reached = np.bincount(np.maximum(position - depth, 0), minlength=size + 1)
        reached -= np.bincount(position + paired, minlength=size + 1)
        crossed = np.cumsum(reached)[: size - 1] > 0
        # Dates that repeat may only be coarser than the rows, as days are in an hourly log.
        said = [
            self._say(kind, self.timeline.order, self.faults[kind] & crossed)
            for kind in ("run backward", "skip")
        ]
        if not any(said):
            return None
        said.append(self._say("repeat", self.timeline.order, self.faults["repeat"]))
        fields: dict[str, Any] = {"time": self.name}
        if self.guessed:
            fields["day_first"] = self.times.day_first
        how = "were paired" if paired else "look back"
        found = "; they ".join(filter(None, said))
        return Disorder(f"rows {how} where the dates in {quoted(self.name)} {found}", fields)

    def _say(self, kind: str, order: Indices, steps: Mask) -> str | None:
        if not steps.any():
            return None
        before, after = (self.times.text(row) for row in order[steps.argmax() :][:2])
        first = f"at {before}" if kind == "repeat" else f"from {before} to {after}"
        return f"{kind} {counted(int(steps.sum()), 'time')}, first {first}"


def _plain_name(cells: Cells, column: int) -> str:
    """One spelling for `Date` and `DATE`, so that a table's form leaves the certificate alone."""
    name, keys = cells.table.header[column], list(map(column_key, cells.table.header))
    return name if name in cells.wanted or keys.count(keys[column]) > 1 else keys[column]


def _faults(times: Times, timeline: Timeline) -> dict[str, Mask]:
    steps = np.where(timeline.same_episode, np.diff(times.instant[timeline.order]), np.nan)
    usual = usual_steps(np.abs(steps), timeline.same_episode)
    return {"run backward": steps < 0, "repeat": steps == 0, "skip": np.abs(steps) > GAP * usual}
