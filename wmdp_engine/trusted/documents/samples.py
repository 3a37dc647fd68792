"""A problem's data once they are parsed: the columns that the mathematics reads."""

from dataclasses import dataclass

import numpy as np

from wmdp_engine.trusted.arrays import Columns, Indices

DATA = "model.data"
TABLE = "model.table"
REFERENCE_TABLE = "model.reference.table"
POLICY_TABLE = "policy.table"
EARLIER_POLICY = "policy.certificate"
BASELINE_TABLE = "baseline.table"
EARLIER_BASELINE = "baseline.certificate"
NEXT = "next_"
FROM, TO = "_from", "_to"
LOWER, UPPER = "lower", "upper"
"""The columns of a finite model's table that hold the ends of a probability."""


@dataclass(frozen=True)
class Samples:
    """Named values are held as their positions."""

    columns: Columns
    repeats: Indices | None = None

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def counts(self) -> Indices:
        return np.ones(self.rows, np.int64) if self.repeats is None else self.repeats

    @property
    def total(self) -> int:
        return self.rows if self.repeats is None else int(self.repeats.sum())

    def repeated(self, repeats: Indices) -> "Samples":
        """The same rows with other counts, some of which may be 0."""
        kept = np.flatnonzero(repeats)
        return Samples({name: column[kept] for name, column in self.columns.items()}, repeats[kept])


Tables = dict[str, Samples]
"""By the path of each table in the problem."""
