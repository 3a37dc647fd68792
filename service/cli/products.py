"""A batch's variants: one for each of a file's columns, or for each value of one column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from service.cli.columns import distinct_values, holds_sales, named_columns, read_cells
from wmdp_engine.formats.cells import respelled
from wmdp_engine.formats.figures import data_of, variables_of
from wmdp_engine.formats.problem_file import load_template
from wmdp_engine.formats.templates import LET, column_literal, names_in, outline, text_literal
from wmdp_engine.formats.text import column_key, listed, quoted
from wmdp_engine.patches import Patch
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.documents.parts import Data
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import parse

PRODUCT = "product"


@dataclass(frozen=True)
class Choice:
    """The command's flags."""

    each_value: str | None
    """The column that names the products. Without it, each has a column of its own."""
    read_as: str | None
    only: Sequence[str]
    skip: Sequence[str]


@dataclass(frozen=True)
class Products:
    names: list[str]
    variants: list[Patch]
    passed_over: list[str]
    """The columns that were taken for something else."""


def products_of(path: Path, choice: Choice) -> Products:
    try:
        return _Plan(path, choice).products()
    except ProblemError as error:
        raise type(error)(f"{path}: {error.detail.removeprefix(f'{path}: ')}") from None


class _Plan:
    def __init__(self, path: Path, choice: Choice) -> None:
        self.choice, self.template = choice, load_template(path)
        self.problem = outline(self.template)
        if (data := data_of(self.problem)).file is None:
            raise ProblemError("the products come from `model.data.file`; name a file there")
        self.data, self.written = data, self.template["model"]["data"]
        self.templated = LET in self.template and PRODUCT in names_in(self.written)
        if choice.read_as and (self.templated or choice.each_value):
            raise ProblemError("--as is for --each-column on a problem with no $product; remove it")
        wanted = _read_by(data) | set(filter(None, [choice.each_value]))
        self.cells = read_cells(path.parent / data.file, wanted, data.sheet, data.decimal)

    def products(self) -> Products:
        choice, passed_over = self.choice, []
        if choice.each_value:
            column = self.cells.require(choice.each_value, "which --each-value names")
            known = names = distinct_values(self.cells, column)
        else:
            known, names = list(named_columns(self.cells)), self._columns()
            passed_over = [] if choice.only else [name for name in known if name not in names]
        skipped = set(_spelled(choice.skip, known, "--skip"))
        chosen = _spelled(choice.only, known, "--only") or names
        if not (names := [name for name in chosen if name not in skipped]):
            raise ProblemError(
                f"{self.cells.place} has no product left among {listed(known)}; name one with "
                "--only, or use --each-value COLUMN where a column names the products"
            )
        return Products(names, [self._variant(name) for name in names], passed_over)

    def _columns(self) -> list[str]:
        if self.templated and f"${PRODUCT}" not in _unquoted(self.written):
            raise ProblemError("its $product is a column's value; use --each-value COLUMN")
        columns = named_columns(self.cells)
        names = [name for name, column in columns.items() if holds_sales(self.cells, column)]
        taken = set(map(column_key, self._other_columns(names)))
        return [name for name in names if column_key(name) not in taken]

    def _other_columns(self, names: list[str]) -> set[str]:
        """Those that the problem reads beside a product's own, such as its forecast."""
        if not self.templated:
            target = self._target()
            derive = {name: text for name, text in self.data.derive.items() if name != target}
            read = _read_by(self.data.model_copy(update={"derive": derive}))
            declared = (variables_of(self.problem, field) for field in ("state", "noise"))
            return read.union(*declared) - {target}
        first = str(self.template[LET].get(PRODUCT))
        read = _read_by(self.data) - {first}
        return read | {each.replace(first, name) for each in read for name in names}

    def _variant(self, name: str) -> Patch:
        variant: Patch = {}
        if LET in self.template:
            variant[LET] = {PRODUCT: name}
            name = name.replace("$", "$$")
        if PRODUCT not in names_in(self.template.get("name")):
            variant["name"] = name
        # Each product has a certificate in force of its own.
        if (series := self.template.get("series")) and PRODUCT not in names_in(series):
            variant["series"] = f"{series}: {name}".replace("`", "'").replace("/", "-")
        return variant if self.templated else variant | {"model": {"data": self._data(name)}}

    def _data(self, name: str) -> Patch:
        if column := self.choice.each_value:
            own = f"{column_literal(column)} == {text_literal(name)}"
            return {"where": f"{own} and ({self.written['where']})" if self.data.where else own}
        return {"derive": {self._target(): column_literal(name)}}

    def _target(self) -> str:
        if self.choice.read_as:
            return self.choice.read_as
        noise = list(variables_of(self.problem, "noise"))
        if len(noise) == 1:
            with worded():
                source = parse(self.data.derive.get(noise[0], "x"), "model.data.derive")
            if len(source.steps) == 1:  # a column as it stands, so that no formula is lost
                return noise[0]
        raise ProblemError(
            f"it is not clear what each column of {self.cells.place} stands for; give that name "
            f"with --as, or write $product for the column and add `{LET}: {{product: …}}`"
        )


def _read_by(data: Data) -> set[str]:
    with worded():
        texts = filter(None, [data.where, *data.derive.values()])
        read = set[str]().union(*(parse(text, "model.data").names for text in texts))
    return read | set(filter(None, [data.time, data.episode, data.repeats]))


def _unquoted(written: Mapping[str, Any]) -> str:
    text = " ".join(map(str, [written.get("where"), *written.get("derive", {}).values()]))
    return text.replace(f"'${PRODUCT}'", "").replace(f'"${PRODUCT}"', "")


def _spelled(asked: Iterable[str], known: Sequence[str], flag: str) -> list[str]:
    """As the file spells them."""
    words = list(asked)
    positions = respelled(words, known)
    for word, position in zip(words, positions, strict=True):
        if position < 0:
            raise ProblemError(f"{flag}: there is no {quoted(word)}; choose from {listed(known)}")
    return list(dict.fromkeys(known[position] for position in positions))
