"""craam's CSV: idstatefrom, idaction, idstateto, probability, reward."""

from os import PathLike, fspath

import numpy as np

from wmdp_engine.formats.importers.imported import Imported, finite_model
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.trusted.conventions import LARGEST_WHOLE
from wmdp_engine.trusted.documents.parts import Data, Variable
from wmdp_engine.trusted.errors import ProblemError

IDS = "idstatefrom", "idaction", "idstateto"


def from_craam(path: str | PathLike[str]) -> Imported:
    """Rewards are maximized, and a state with no action is terminal."""
    index = Variable(name="id", min=0, max=LARGEST_WHOLE, integer=True)
    needs = [Need(name, index) for name in IDS]
    needs += [Need("probability"), Need("reward"), Need("idoutcome", index, optional=True)]
    selection = select(Data(file=fspath(path)), needs, LocalSources(), "craam")
    table = selection.columns
    if "idoutcome" in table and (other := table["idoutcome"] != table["idoutcome"][0]).any():
        raise ProblemError(
            f"{selection.place(int(other.argmax()))}: a second `idoutcome` makes this a robust "
            "model; keep one outcome, and give the model an `uncertainty`"
        )
    state, action, to = (table[name].astype(np.int64) for name in IDS)
    terminal = np.setdiff1d(to, state)
    return Imported(
        *finite_model(state, action, to, table["probability"], table["reward"], terminal)
    )
