"""The problem that `wmdp init --sales` writes, and what it says of its guesses."""

import json
import os
import shlex
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from service.cli.columns import distinct_values, holds_numbers
from service.cli.sales import NO_WORDS, Sales
from service.web.numbers import about
from wmdp_engine.formats import dates
from wmdp_engine.formats.problem_file import from_yaml
from wmdp_engine.formats.templates import column_literal, filled, text_literal
from wmdp_engine.formats.text import column_key, counted, listed, quoted
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.arrays import Indices
from wmdp_engine.trusted.documents.policy import folded
from wmdp_engine.trusted.errors import ProblemError

FEWEST_PERIODS = 20
LARGEST_RATIO = 6
MOST_CLOSURES = 60
RAREST_CHECKED = 8

_NAMES = ("sold", "forecast", "ratio", "capped", "shortage", "leftover")


class _Starter(Template):
    delimiter = "@"


class Ordering:
    def __init__(self, sales: Sales, export: Path, path: Path) -> None:
        self.sales, self.path = sales, path
        self.file = Path(os.path.relpath(export.resolve(), path.parent.resolve())).as_posix()
        self.time = _column(sales.date)
        steps = np.diff(sales.days)
        step = np.median(steps) if steps.size else 1
        weekly = step == 7 and not (steps % 7).any()
        self.per = "month" if 28 <= step <= 31 else "week" if weekly else "day"
        self.periods = (
            round(np.ptp(sales.days) / {"day": 1, "week": 7, "month": 30.44}[self.per]) + 1
        )
        if self.periods < FEWEST_PERIODS:
            raise ProblemError(
                f"{export} covers {counted(self.periods, self.per)}, and a forecast with a "
                f"backtest needs {FEWEST_PERIODS}; export a longer history"
            )
        # In an expression, a file's column would go before a derived name or a constant.
        taken = set(map(column_key, sales.cells.table.header))
        self.names = {
            name: next(n for n in (name, f"own_{name}", f"my_{name}") if column_key(n) not in taken)
            for name in _NAMES
        }

    def text(self) -> str:
        return self._text(self._runs_dry)

    def _text(self, dry: bool) -> str:
        starter = files(__package__).joinpath("starters", "sales.yaml").read_text(encoding="utf-8")
        return _Starter(starter).substitute(
            self.names,
            per=self.per,
            time=_scalar(self.time),
            product=_scalar(self.sales.best_seller),
            noise=_block(self._noise(), 4),
            data=_block(self._data(), 4),
            where=_block(self._where(dry), 4),
            derive=_block(self._derive(), 6),
        )

    def facts(self) -> Iterator[tuple[str, str]]:
        """It reads the data as the problem will, so that none is written that cannot run."""
        sales, folder = self.sales, self.path.parent
        problem = parse_problem(filled(from_yaml(self.text()), folder))
        order = {None: "", True: ", day first", False: ", month first"}[sales.day_first]
        span = f"{_iso(sales.days[0])} to {_iso(sales.days[-1])}"
        yield "dates", f"{quoted(sales.date)}{order}: {self.periods:,} {self.per}s, {span}"
        source = f"in {quoted(sales.product_column)}" if sales.product_column else "a column each"
        yield "products", f"{source}: {listed(sales.products, 8)}"
        if sales.product_column:
            amount = quoted(sales.amounts[0]) if sales.amounts else "one for each row"
            yield "sold", f"{amount}, summed over each {self.per}"
        yield "sold out", self._sold_out_fact()
        if left_out := self._left_out():
            yield "left out", "; ".join(left_out)
        assert problem.start is not None
        coming = about(float(problem.start[0][self.names["forecast"]]))
        yield "forecast", self._forecast[1]
        when, product = problem.labels["for"], quoted(sales.best_seller)
        yield "order for", f"{when}, when the forecast for {product} is {coming}"
        yield "costs", "a lost sale costs 3 and a leftover 1; put in your own"
        path = shlex.quote(str(self.path))
        commands = [f"wmdp certify {path}"]
        if len(sales.products) > 1:
            column = sales.product_column
            each = f"--each-value {shlex.quote(column)}" if column else "--each-column"
            commands.append(f"wmdp batches submit {path} {each} --mend -o orders.xlsx")
        yield "next", "\n".join(commands)

    def _noise(self) -> Iterator[str]:
        censored = f", censored: {self.names['capped']}" * bool(self._sold_out_column)
        yield f"- {{name: {self.names['ratio']}, min: 0, max: {LARGEST_RATIO}{censored}}}"

    def _data(self) -> Iterator[str]:
        sales, told = self.sales, self.sales.told
        yield f"file: {_scalar(self.file.replace('$', '$$'))}"
        for field, value in (("sheet", told.sheet), ("decimal", told.decimal)):
            if value:
                yield f"{field}: {_scalar(value.replace('$', '$$'))}"
        yield f"time: {_scalar(sales.date.replace('$', '$$').replace('`', '｀'))}"
        if sales.day_first is not None:
            yield f"day_first: {_scalar(sales.day_first)}"
        yield f"per: {self.per}    # the rows of each are summed, and one with no row sold nothing"

    def _where(self, dry: bool) -> Iterator[str]:
        conditions = [*self._conditions(), *[f"{self.names['forecast']} > 0"] * dry]
        yield f"# Leave out here each {self.per} that is unlike those that you order for."
        if not conditions:
            yield f"# where: {self.time} != '{_iso(self.sales.days[-1])}'"
            return
        yield "where: >-"
        yield from (f"  {'and ' * bool(index)}{each}" for index, each in enumerate(conditions))

    @cached_property
    def _runs_dry(self) -> bool:
        """Whether a forecast is ever 0. Choosing rows by it widens the bound, so only then do."""
        written = from_yaml(self._text(dry=False))["model"]
        model = {field: written[field] for field in ("noise", "data")}
        for product in self.sales.rarest[:RAREST_CHECKED]:
            let = {"product": product, "least": {"min": self.names["forecast"]}}
            probe = {"let": let, "model": model, "least": "$least"}
            if filled(probe, self.path.parent)["least"] <= 0:
                return True
        return False

    def _conditions(self) -> Iterator[str]:
        sales, cells = self.sales, self.sales.cells
        for row in cells.totals:
            coded = cells.coded(sales.column(sales.date))
            same = np.flatnonzero(coded.codes == coded.codes[row])
            if same[0] != row and not coded.words[coded.codes[row]]:
                # The condition would leave out these sales along with the total.
                raise cells.fault(sales.column(sales.date), same[0], dates.EXPECTED)
            label = _text(coded.words[coded.codes[row]])
            yield f"{self.time} != {label}"
        if sales.product_column:
            if "" in cells.coded(sales.column(sales.product_column)).words:
                yield f"{_column(sales.product_column)} != ''"
            yield f"{_column(sales.product_column)} == '$product'"
        for name in sales.closed:
            yield f"not ({self._marked(_column(name), [name])})"
        for weekday in self._closed_weekdays:
            yield f"weekday({self.time}) != {weekday}"
        for run in self._closures:
            first, after = _iso(run[0]), _iso(run[-1] + 1)
            between = f"({self.time} < '{first}' or {self.time} >= '{after}')"
            yield between if run.size > 1 else f"{self.time} != '{first}'"

    def _derive(self) -> Iterator[str]:
        sales, names = self.sales, self.names
        sold = "`$product`"
        if sales.product_column:
            sold = _column(sales.amounts[0]) if sales.amounts else "1"
        elif any("" in sales.cells.coded(sales.column(name)).words for name in sales.amounts):
            yield "# An empty cell counts as 0."
            sold = f"if({sold} == '', 0, {sold})"
        yield f"{names['sold']}: {_scalar(sold)}"
        yield from textwrap.wrap(
            f"The forecast is {self._forecast[1]}. Any that reads only earlier rows will do.",
            width=92,
            initial_indent="# ",
            subsequent_indent="# ",
        )
        yield f"{names['forecast']}: {self._forecast[0]}"
        ratio = f"clip({names['sold']} / {names['forecast']}, 0, {LARGEST_RATIO})"
        yield f"{names['ratio']}: if({names['forecast']} > 0, {ratio}, 1)"
        if column := self._sold_out_column:
            marked = self._marked(column, list(dict.fromkeys(sales.sold_out.values())))
            yield "# Where this holds, demand was at least what was sold."
            yield f"{names['capped']}: {_scalar(marked)}"

    @cached_property
    def _forecast(self) -> tuple[str, str]:
        """Its expression, and in words. It spends at most a quarter of the history."""
        sold, weeks = self.names["sold"], min(self.periods // 28, 26)
        if self.per != "day" or weeks < 4:
            count = min(self.periods // 4, {"day": 28, "week": 8, "month": 6}[self.per])
            count -= count % 7 if self.per == "day" and count > 7 else 0
            return f"mean_before({sold}, {count})", f"the mean of the last {count} {self.per}s"
        usual = f"mean_before({sold}, {weeks}, 7)"
        words = f"the same weekday's mean over {weeks} weeks"
        if weeks < 8:
            return usual, words
        recent = f"mean_before({sold}, 14) / max(mean_before({sold}, {7 * weeks}), 0.001)"
        return f"{usual} * (0.4 + 0.6 * {recent})", f"{words}, scaled by the last 14 days"

    @cached_property
    def _sold_out_column(self) -> str | None:
        """As an expression that suits every product, if there is one."""
        sales = self.sales
        if len(sales.sold_out) < len(sales.products):
            return None
        if len(shared := set(sales.sold_out.values())) == 1:
            return _column(shared.pop())
        forms = {tuple(mark.split(product, 1)) for product, mark in sales.sold_out.items()}
        if len(forms) > 1:
            return None
        before, after = (part.replace("$", "$$") for part in forms.pop())
        # Columns match with a space for an underscore, which would run on in the name.
        return (
            None
            if after[:1].isalnum()
            else column_literal(f"{before}$product{after.replace('_', ' ')}")
        )

    def _sold_out_fact(self) -> str:
        marks = listed(dict.fromkeys(self.sales.sold_out.values()), 3)
        if self._sold_out_column:
            return f"{marks}; demand was then at least the sales"
        if marks:
            return f"{marks}: not used, as each product needs such a column, all named alike"
        return "no column, so sales are taken for demand"

    def _marked(self, column: str, names: list[str]) -> str:
        """A condition that holds where the column says yes, in whichever way it says no."""
        cells = self.sales.cells
        columns = [self.sales.column(name) for name in names]
        blank = [f"{column} != ''"] * any("" in cells.coded(each).words for each in columns)
        if all(holds_numbers(cells, each) for each in columns):
            return " and ".join([*blank, f"{column} > 0"])
        words = [{folded(word) for word in distinct_values(cells, each)} for each in columns]
        noes = [f"{column} != {_text(word)}" for word in sorted(NO_WORDS & set.union(*words))]
        return " and ".join([*blank, *noes]) or f"{column} != ''"

    @cached_property
    def _closed_weekdays(self) -> list[int]:
        if self.per != "day":
            return []
        return sorted(set(range(7)) - set(_weekdays(self.sales.days).tolist()))

    @cached_property
    def _closures(self) -> list[Indices]:
        """Runs of days with no record. Where there are many, they are days that sold nothing."""
        days = self.sales.days
        calendar = np.arange(days[0], days[-1] + 1)
        calendar = calendar[~np.isin(_weekdays(calendar), self._closed_weekdays)]
        absent = np.flatnonzero(~np.isin(calendar, days))
        runs = np.split(calendar[absent], np.flatnonzero(np.diff(absent) > 1) + 1)
        few = len(runs) <= min(MOST_CLOSURES, calendar.size / 20)
        return runs if self.per == "day" and absent.size and few else []

    def _left_out(self) -> list[str]:
        found = [
            f"{dates.ENGLISH.WEEKDAYS[day][-1]}s, which have no row"
            for day in self._closed_weekdays
        ]
        if runs := self._closures:
            days = counted(sum(run.size for run in runs), "day")
            found.append(f"{days} with no record, the first on {_iso(runs[0][0])}")
        found += [f"days marked {quoted(name)}" for name in self.sales.closed]
        found += [f"{self.per}s with a forecast of 0"] * self._runs_dry
        return found + ["each row that is a total"] * bool(self.sales.cells.totals)


def _column(name: str) -> str:
    plain = name.isidentifier() and name not in ("and", "or", "not")
    return name if plain else column_literal(name).replace("$", "$$")


def _text(word: str) -> str:
    return text_literal(word).replace("$", "$$")


def _scalar(value: str | bool) -> str:
    return json.dumps(value, ensure_ascii=False)


def _block(lines: Iterator[str], indent: int) -> str:
    return "\n".join(" " * indent + line for line in lines)


def _iso(day: int) -> str:
    return dates.iso(day * dates.DAY)


def _weekdays(days: Indices) -> Indices:
    return dates.calendar("weekday", days * float(dates.DAY)).astype(int)
