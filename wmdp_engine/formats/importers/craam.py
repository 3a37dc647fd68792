"""craam's CSV: idstatefrom, idaction, idstateto, probability, reward."""

from collections.abc import Collection
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from wmdp_engine.formats.importers.imported import Imported, finite_model
from wmdp_engine.formats.importers.unread import IN_A_MODEL, unread
from wmdp_engine.formats.readers.table import Request
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.formats.sources import LocalSources, read_file
from wmdp_engine.formats.tables import read_table
from wmdp_engine.formats.text import column_key
from wmdp_engine.trusted.conventions import LARGEST_WHOLE
from wmdp_engine.trusted.documents.parts import Data, Variable
from wmdp_engine.trusted.errors import ProblemError

IDS = "idstatefrom", "idaction", "idstateto"


class _ReadOnce(LocalSources):
    """The file may be a pipe, and its header is read a second time."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.content = read_file(path)

    def file(self, path: str) -> bytes:
        return self.content


def from_craam(path: str | PathLike[str], ignore: Collection[str] = ()) -> Imported:
    """Rewards are maximized, and a state with no action is terminal."""
    index = Variable(name="id", min=0, max=LARGEST_WHOLE, integer=True)
    needs = [Need(name, index) for name in IDS]
    needs += [Need("probability"), Need("reward"), Need("idoutcome", index, optional=True)]
    source = _ReadOnce(Path(path))
    selection = select(Data(file=fspath(path)), needs, source, "craam")
    request = Request(frozenset(need.name for need in needs), header_only=True)
    layout = read_table(source.content, request)
    others = [name for name in layout.header if name and column_key(name) not in request.keys]
    sheets = [name for name in layout.read_as.sheets or () if name != layout.read_as.sheet]
    notes = unread("column", others, IN_A_MODEL, ignore) + unread("sheet", sheets)
    table = selection.columns
    if "idoutcome" in table and (other := table["idoutcome"] != table["idoutcome"][0]).any():
        raise ProblemError(
            f"{selection.place(int(other.argmax()))}: a second `idoutcome` makes this a robust "
            "model; keep one outcome, and give the model an `uncertainty`"
        )
    state, action, to = (table[name].astype(np.int64) for name in IDS)
    terminal = np.setdiff1d(to, state)
    return Imported(
        *finite_model(state, action, to, table["probability"], table["reward"], terminal),
        notes=notes + selection.warnings,
    )
