"""What a sales export holds: its dates, its products, the numbers sold and the sell-outs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from service.cli.columns import (
    distinct_values,
    holds_numbers,
    holds_sales,
    named_columns,
    read_cells,
)
from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import Cells, respelled
from wmdp_engine.formats.date_columns import read_times
from wmdp_engine.formats.readers.table import Mark
from wmdp_engine.formats.text import column_key, listed, quoted
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.policy import folded
from wmdp_engine.trusted.errors import ProblemError

NO_WORDS = {"", "0", "0.0", "0,0", "false", "no", "n", "nein", "non", "nee", "falsch", "-"}

_PRODUCT = re.compile(r"(product|produkt|produit|item|article|artikel|sku|description)\b.*")
_QUANTITY = re.compile(r"(qty|quantity|units?|pieces|sold|count|demand|menge|anzahl)( sold)?\b.*")
_MONEY = re.compile(r"price|preis|cost|revenue|turnover|amount|total|tax|vat|discount|[$€£]")
_NUMBERING = re.compile(r"\b(id|no|nr|number|receipt|order|ticket|transaction|invoice|bon)\b")
_SOLD_OUT = re.compile(r"sold.?out|stock.?out|out.of.stock|ausverkauft")
_CLOSED = re.compile(r"(is )?(closed|holiday|geschlossen|feiertag)")


@dataclass(frozen=True)
class Told:
    """What the user said of the file."""

    date: str | None
    product: str | None
    quantity: str | None
    sold_out: str | None
    day_first: bool | None
    decimal: Mark | None
    sheet: str | None


@dataclass(frozen=True)
class Sales:
    """Columns go by their names."""

    cells: Cells
    told: Told
    date: str
    day_first: bool | None
    days: Indices
    """The days on which anything was recorded, counted from 1970, each once and in order."""
    products: list[str]
    best_seller: str
    rarest: list[str]
    """The products that were not sold every day, from the fewest days up."""
    product_column: str | None
    """Without one, each product has a column of its own."""
    amounts: list[str]
    """The columns of the numbers sold. With none, each row is one sale."""
    sold_out: dict[str, str]
    """Product → the column that marks its sell-outs."""
    closed: list[str]
    """The columns that mark a day to leave out."""

    def column(self, name: str) -> int:
        return self.cells.require(name, "")


def read_sales(path: Path, told: Told) -> Sales:
    named = filter(None, [told.date, told.product, told.quantity, told.sold_out])
    cells = read_cells(path, named, told.sheet, told.decimal)
    try:
        return _Guessing(cells, told).sales()
    except ProblemError as error:
        raise type(error)(_with_flags(error.detail)) from None


def _with_flags(detail: str) -> str:
    """The readers' remedies name a problem's fields, and there is no problem yet."""
    detail = re.sub(r"set `day_first` to .*", "pass --day-first or --month-first", detail)
    return re.sub(r'as "decimal": .*', "as --decimal . or --decimal ,", detail)


class _Guessing:
    def __init__(self, cells: Cells, told: Told) -> None:
        self.cells, self.told, self.columns = cells, told, named_columns(cells)

    def sales(self) -> Sales:
        cells, told = self.cells, self.told
        date = self._given(told.date, "--date") or self._date()
        times = read_times(cells, self.columns[date], told.day_first)
        if not times.dated or np.isnan(times.local).all():
            raise cells.fault(self.columns[date], 0, dates.EXPECTED, "name another with --date")
        days = times.local // dates.DAY
        marks = [name for name in self.columns if _SOLD_OUT.search(column_key(name))]
        marks = list(filter(None, [self._given(told.sold_out, "--sold-out")])) or marks
        closed = [name for name in self._matching(_CLOSED, self.columns) if self._is_flag(name)]
        others = [name for name in self.columns if name not in (date, *marks, *closed)]
        repeats = np.unique(days).size < 0.9 * days.size
        product_column, amounts = self._layout(others, repeats)
        totals, selling = self._totals(product_column, amounts, days)
        cells.totals = _undated_totals(cells, self.columns[date], days)
        if not product_column:
            numbers = [np.isfinite(cells.any_numbers(self.columns[name])) for name in amounts]
            days = days[np.any(numbers, axis=0)] if amounts else days
        recorded = np.unique(days[~np.isnan(days)]).astype(np.int64)
        return Sales(
            cells,
            told,
            date,
            times.day_first,
            recorded,
            list(totals),
            max(totals, key=totals.__getitem__),
            sorted((p for p in totals if selling[p] < recorded.size), key=selling.__getitem__),
            product_column,
            amounts,
            self._sold_out(marks, list(totals), product_column),
            closed,
        )

    def _given(self, name: str | None, flag: str) -> str | None:
        if name is None:
            return None
        return self.cells.table.header[self.cells.require(name, f"which {flag} names")]

    def _date(self) -> str:
        """Of several, one that is called a date comes before the others."""
        found = [name for name in self.columns if self._is_date(name)]
        if not found:
            raise ProblemError(
                f"{self.cells.place}: none of the columns {listed(self.columns)} holds "
                f"{dates.EXPECTED}; add one, or name it with --date"
            )
        return min(found, key=lambda name: column_key(name) not in ("date", "datum", "day"))

    def _layout(self, names: list[str], repeats: bool) -> tuple[str | None, list[str]]:
        """The column that names the products, if any, and those of the numbers sold."""
        told, cells = self.told, self.cells
        numbers = [name for name in names if holds_numbers(cells, self.columns[name])]
        words = [name for name in names if name not in numbers and not self._is_date(name)]
        plain = [
            name
            for name in numbers
            if not any(other.search(column_key(name)) for other in (_MONEY, _NUMBERING))
        ]
        quantity = self._given(told.quantity, "--quantity")
        quantity = quantity or next(iter(self._matching(_QUANTITY, plain)), None)
        selling = [name for name in numbers if holds_sales(cells, self.columns[name])]
        product = self._given(told.product, "--product")
        if not product and repeats:
            product = next(iter(self._matching(_PRODUCT, words + numbers * bool(quantity))), None)
        if not product and repeats and (quantity or len(set(selling) & set(plain)) < 2):
            product = self._likeliest_names(words)
        if not product:
            if told.quantity or (quantity and repeats):
                return None, [str(quantity)]
            if not selling:
                raise ProblemError(
                    f"{cells.place}: none of the columns {listed(self.columns)} holds numbers "
                    "sold; name one with --quantity, or that of the products with --product"
                )
            return None, selling
        candidates = [quantity] if quantity else [n for n in selling if n in plain and n != product]
        if len(candidates) > 1:
            raise ProblemError(
                f"{cells.place}: any of {listed(candidates)} may be the number sold; name it "
                "with --quantity"
            )
        if not candidates and product in numbers:
            raise ProblemError(
                f"{cells.place}: no column holds the number sold, and rows can be counted only "
                "for products with names; add a column of 1s, and name it with --quantity"
            )
        return product, candidates

    def _likeliest_names(self, words: list[str]) -> str | None:
        """A product comes up again and again, as a time of day or a receipt's number does not."""
        counts = {
            name: len(values)
            for name in words
            if (values := distinct_values(self.cells, self.columns[name]))
            and 10 * len(values) <= self.cells.table.size
            and not all(re.match(r"\d\d?:\d\d", each) for each in values)
            and not all(dates.ENGLISH.weekday(each) is not None for each in values)
        }
        return max(counts, key=counts.__getitem__, default=None)

    def _totals(
        self, product_column: str | None, amounts: list[str], days: Vector
    ) -> tuple[dict[str, float], dict[str, int]]:
        """How much of each product was sold, and on how many days."""
        cells, dated = self.cells, ~np.isnan(days)
        sold = {n: np.nan_to_num(cells.any_numbers(self.columns[n])) * dated for n in amounts}
        if not product_column:
            selling = {name: np.unique(days[each > 0]).size for name, each in sold.items()}
            return {name: float(each.sum()) for name, each in sold.items()}, selling
        column = self.columns[product_column]
        if not (products := distinct_values(cells, column)):
            raise cells.fault(column, 0, "a product's name", "name another with --product")
        coded, numbers = cells.coded(column), next(iter(sold.values()), dated * 1.0)
        positions = respelled(coded.words, products)[coded.codes]
        sales = (positions >= 0) & (numbers > 0)
        sums = np.bincount(positions[sales], numbers[sales], len(products))
        pairs = np.unique(days[sales].astype(np.int64) * len(products) + positions[sales])
        counts = np.bincount(pairs % len(products), minlength=len(products))
        return (
            dict(zip(products, sums.tolist(), strict=True)),
            dict(zip(products, counts.tolist(), strict=True)),
        )

    def _sold_out(self, marks: list[str], products: list[str], long: str | None) -> dict[str, str]:
        for name in marks:
            if not self._is_flag(name):
                values = distinct_values(self.cells, self.columns[name])
                if not holds_numbers(self.cells, self.columns[name]) and not any(
                    re.match(r"\d\d?:\d\d", each) for each in values
                ):
                    raise ProblemError(
                        f"{self.cells.place}: {quoted(name)} holds {listed(values, 6)}, so it is "
                        "not clear which mark a sell-out; write 1 or yes, and else 0, no or nothing"
                    )
        own = {} if long else {_owner(name, products): name for name in marks}
        shared = marks[0] if long and marks else own.get(None)
        return {each: mark for each in products if (mark := own.get(each, shared))}

    def _is_date(self, name: str) -> bool:
        words = self.cells.coded(self.columns[name])
        return dates.look_like_dates([words.words[code] for code in words.codes[:50]])

    def _is_flag(self, name: str) -> bool:
        values = distinct_values(self.cells, self.columns[name])
        marks = {folded(each) for each in values} - NO_WORDS
        return len(marks) <= 1 or marks <= {"1", "true", "yes", "y", "x", "ja"}

    @staticmethod
    def _matching(pattern: re.Pattern[str], names: Iterable[str]) -> list[str]:
        return [name for name in names if pattern.fullmatch(column_key(name))]


def _undated_totals(cells: Cells, date: int, days: Vector) -> list[int]:
    """One for each thing that totals have in place of a date, by which to leave them out."""
    coded = cells.coded(date)
    totals = np.array(cells.totals, dtype=int)
    totals = totals[np.isnan(days[totals])]
    alike = np.setdiff1d(np.flatnonzero(np.isin(coded.codes, coded.codes[totals])), totals)
    if alike.size:
        raise cells.fault(date, alike[0], dates.EXPECTED)
    return sorted(map(int, totals[np.unique(coded.codes[totals], return_index=True)[1]]))


def _owner(mark: str, products: list[str]) -> str | None:
    """The product whose name is part of this column's, as in `Rye sold out`."""
    return max((each for each in products if each in mark), key=len, default=None)
