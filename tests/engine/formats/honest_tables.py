"""Random tables in which every row is a sample, with names and numbers that invite mistakes."""

import numpy as np

from tests.engine.formats.forms import Files, text
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.trusted.documents.parts import Data
from wmdp_engine.trusted.errors import ProblemError

NAMES = ["Total Care", "Colgate Total", "Dim sum", "Max", "Pepsi Max", "Mean Bean", "Rye", "Bun"]
LAWS = [
    lambda rng, n: rng.poisson(rng.choice([0.2, 1, 4, 30, 500]), n),
    lambda rng, n: rng.geometric(rng.choice([0.02, 0.3]), n),
    lambda rng, n: rng.integers(-5, 6, n),
    lambda rng, n: (rng.pareto(1.2, n) * 3).astype(int),
    lambda rng, n: rng.normal(rng.choice([0, 20]), 3, n).round(rng.integers(1, 5)),
    lambda rng, n: rng.poisson(8, n) / 4,
]


def honest_table(rng):
    size = int(rng.choice([3, 5, 8, 15, 30, 100, 400]))
    values = LAWS[rng.integers(len(LAWS))](rng, size).tolist()
    days = (np.datetime64("2024-01-01") + np.arange(size)).astype(str).tolist()
    names = rng.choice(NAMES, size).tolist()
    columns = [{}, {"date": days}, {"item": names}, {"date": days, "item": names}][rng.integers(4)]
    columns = columns | {"x": values}
    return [list(columns), *zip(*columns.values(), strict=True)]


def false_alarms(count, seed=0):
    """The tables that are refused, or lose a row."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        rows = honest_table(rng)
        files = Files(t=text(rows).encode())
        try:
            found = select(Data(file="t", decimal="."), [Need("x")], files, "data").columns["x"]
        except ProblemError:
            found = np.zeros(0)
        if found.tolist() != [row[-1] for row in rows[1:]]:
            yield rows
