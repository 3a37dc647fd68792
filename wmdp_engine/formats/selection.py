"""The columns that a model needs, from a problem's `Data`.

Each file is read by itself, and rows of two files are never paired. With `time` they are one table.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.disorder import Disorder
from wmdp_engine.formats.holdout import check_backtest, held_rows
from wmdp_engine.formats.joined import JoinedCells
from wmdp_engine.formats.needs import Need, align_labels, joined_labels
from wmdp_engine.formats.query import Query
from wmdp_engine.formats.readers.table import Request
from wmdp_engine.formats.readers.typed import read_inline
from wmdp_engine.formats.rows import Ended, Reading, Rows
from wmdp_engine.formats.sources import Sources
from wmdp_engine.formats.tables import read_table
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.trusted.arrays import Columns, Indices, Mask
from wmdp_engine.trusted.documents.certificate import DataUse
from wmdp_engine.trusted.documents.parts import Constants, Data
from wmdp_engine.trusted.documents.request import Backtest
from wmdp_engine.trusted.errors import ProblemError

__all__ = ["Disorder", "Ended", "Need", "Selection", "available", "inline_digest", "select"]


@dataclass(frozen=True)
class Selection:
    columns: Columns
    """float64, but for labels. Optional needs that the data lack are left out."""
    repeats: Indices | None
    """Positive: rows seen 0 times are dropped."""
    episodes: Indices | None
    """A number for each episode. Each file starts new ones."""
    uses: list[DataUse]
    filter_reads: frozenset[str]
    """The needed names that rest on a cell which `where` reads, in the row or the next."""
    place: Callable[[int], str]
    """Names a selected row as its user sees it."""
    seen: Columns = field(default_factory=dict)
    """The model's other states that the data hold, unchecked: NaN where a cell cannot be read."""
    date: Callable[[int], str] | None = None
    """A selected row's date or time in ISO form, if the data have one, with or without `time`."""
    date_column: str | None = None
    disorder: Disorder | None = None
    warnings: list[str] = field(default_factory=list)
    held_out: "Selection | None" = None
    """The rows of the backtest, in order. No other field, nor `uses`, counts them."""


def select(
    data: Data,
    needs: Sequence[Need],
    sources: Sources,
    place: str,
    constants: Constants | None = None,
    successors: Sequence[str] = (),
    ended: Ended | None = None,
    *,
    also: Sequence[Need] = (),
    known: Collection[str] = (),
    series: bool = False,
    backtest: Backtest | None = None,
) -> Selection:
    """The needs, and `next_<name>` for each of `successors`: as given, or from the next row.

    `also` become `seen`, and `known` names the states and actions. A `series` is searched for
    dates, even without `time`.
    """
    query = Query.of(data, needs, place, successors, constants, also, known)
    if backtest:
        check_backtest(backtest, data, place)
    parts, digests = [], list[str]()
    compared: dict[tuple[str, str], bool] = {}
    for own, cells in _series(query, query.request(dates=series), sources):
        parts.append(Reading(query, cells, compared).select(ended))
        parts[-1].files[:] += len(digests)
        digests += own
        del cells
        pa.default_memory_pool().release_unused()
    for (name, word), seen in compared.items():
        if not seen:
            raise ProblemError(
                f"{place}: column {quoted(name)} never holds {quoted(word)}; correct the "
                "spelling, or remove the comparison"
            )
    if not any(part.size for part in parts):
        raise ProblemError(
            f"{place}: no rows are left; check `where`, `episode` and `repeats`, or add data"
            + (", from states at which a run goes on" if ended and ended.reads else "")
        )
    found = _joined(parts, digests, query)
    return _split(found, parts, backtest, data) if backtest else found


def available(data: Data, names: Sequence[str], sources: Sources, place: str = "data") -> set[str]:
    """Those of the names that every file has, or that `derive` gives."""
    request = Request(frozenset(names) | Query.of(data, [], place).read, header_only=True)
    found = set(names)
    for _, cells in _tables(data, request, sources, place):
        found = {name for name in found if name in data.derive or cells.find(name) is not None}
    return found


def inline_digest(columns: Mapping[str, Sequence[Any]]) -> str:
    """What stands for a data set's id where the table is inline."""
    return hashlib.sha256(json.dumps(columns, sort_keys=True).encode()).hexdigest()


def _series(query: Query, request: Request, sources: Sources) -> Iterator[tuple[list[str], Cells]]:
    """Each table whose rows may follow each other, with the digests of its files."""
    tables = _tables(query.data, request, sources, query.place)
    if query.data.time and len(query.data.dataset_ids) > 1:
        digests, files = zip(*tables, strict=True)
        yield list(digests), JoinedCells(files, request, query.place)
    else:
        # A loop's variable would keep each table in memory while the next is read.
        yield from starmap(lambda digest, cells: ([digest], cells), tables)


def _tables(
    data: Data, request: Request, sources: Sources, place: str
) -> Iterator[tuple[str, Cells]]:
    """Each with its SHA-256, and one at a time, so that only one is in memory."""
    request, decimal = replace(request, sheet=data.sheet), data.decimal

    def read(content: bytes, name: str, id: str | None = None) -> tuple[str, Cells]:
        try:
            table = read_table(content, replace(request, stored=id is not None))
            cells = Cells(table, name, request.names, decimal)
        except ProblemError as error:
            raise type(error)(f"{name}: {error.detail}") from None
        return id or hashlib.sha256(content).hexdigest(), cells

    ids = data.dataset_ids
    if len(set(ids)) < len(ids):
        raise ProblemError(f"{place}.dataset lists a data set twice; list each once")
    for id in ids:
        yield read(sources.dataset(id), f"{place} (data set {id[:12]})", id)
    if data.file is not None:
        yield read(sources.file(data.file), f"{place} ({data.file})")
    if data.columns is not None:
        cells = Cells(read_inline(data.columns, request), place, request.names, decimal)
        yield inline_digest(data.columns), cells


def _joined(parts: list[Rows], digests: list[str], query: Query) -> Selection:
    starts, first = np.cumsum([0] + [part.size for part in parts]), parts[0]
    origins = [(part.row_place, part.rows, part.times) for part in parts]

    def locate(index: int) -> tuple[int, int]:
        which = int(np.searchsorted(starts, index, side="right")) - 1
        return which, index - starts[which]

    def place(index: int) -> str:
        which, own = locate(index)
        row_place, rows, _ = origins[which]
        return row_place(rows[own])

    def date(index: int) -> str:
        which, own = locate(index)
        times = origins[which][2]
        return times.text(own) if times and not np.isnan(times.local[own]) else place(index)

    columns, repeats, episodes = first.columns, first.repeats, first.episodes
    if len(parts) > 1:
        for part in parts:
            if odd := part.columns.keys() ^ columns.keys():
                raise ProblemError(
                    f"only one of {first.place} and {part.place} has {listed(sorted(odd))}; "
                    "give them the same columns"
                )
        columns = {name: joined_labels([part.columns[name] for part in parts]) for name in columns}
        counts = [part.repeats for part in parts if part.repeats is not None]
        repeats = np.concatenate(counts) if counts else None
        episodes = _distinct_episodes(parts)
    for need in query.needs.values():
        if need.label:
            align_labels(columns, need, place)
    dated = all(part.times for part in parts)
    return Selection(
        columns,
        repeats,
        episodes,
        _uses(digests, np.concatenate([part.files for part in parts])),
        frozenset[str]().union(*(part.filter_reads for part in parts)),
        place,
        seen={
            name: np.concatenate([p.seen.get(name, np.full(p.size, np.nan)) for p in parts])
            for name in query.also
            if any(name in part.seen for part in parts)
        },
        date=date if dated else None,
        date_column=first.date_column if dated else None,
        disorder=next((part.disorder for part in parts if part.disorder), None),
        # A table's form and digest stay out of the certificate, unless they tell files apart.
        warnings=[
            f"In {part.place if len(parts) > 1 else query.place}, {warning}"
            for part in parts
            for warning in part.warnings
        ],
    )


def _uses(digests: Sequence[str], files: Indices) -> list[DataUse]:
    counts = np.bincount(files, minlength=len(digests)).tolist()
    return [DataUse(dataset=id, rows_used=n) for id, n in zip(digests, counts, strict=True)]


def _distinct_episodes(parts: list[Rows]) -> Indices:
    numbered, first = [], 0
    for part in parts:
        own = np.zeros(part.size, dtype=int) if part.episodes is None else part.episodes
        numbered.append(own + first)
        first += int(own.max(initial=0)) + 1
    return np.concatenate(numbered)


def _split(whole: Selection, parts: list[Rows], backtest: Backtest, data: Data) -> Selection:
    files = np.concatenate([part.files for part in parts])
    held = held_rows(backtest, files.size, parts[0].times if data.time else None)
    # A row that is paired with a held-out one would bring its state into the certificate.
    owns = np.split(held, np.cumsum([part.size for part in parts])[:-1])
    leads_in = [
        np.zeros_like(own) if part.following is None else np.isin(part.following, part.rows[own])
        for part, own in zip(parts, owns, strict=True)
    ]
    if not (kept := ~held & ~np.concatenate(leads_in)).any():
        raise ProblemError("backtest: no row is left for the certificate; hold out fewer")

    def some(chosen: Mask) -> Selection:
        rows, date = np.flatnonzero(chosen), whole.date
        place = whole.place
        return replace(
            whole,
            columns={name: values[rows] for name, values in whole.columns.items()},
            episodes=None if whole.episodes is None else whole.episodes[rows],
            uses=_uses([use.dataset for use in whole.uses], files[rows]),
            place=lambda index: place(rows[index]),
            seen={name: values[rows] for name, values in whole.seen.items()},
            date=(lambda index: date(rows[index])) if date else None,
        )

    return replace(some(kept), held_out=replace(some(held), warnings=[]))
