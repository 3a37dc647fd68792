"""Reading tables: what small hostile files and large honest ones cost, and false alarms.

    python -m benchmarks.tables [packed] [large] [alarms]

Each file is read in a new process, as an upload and as a job's column `x`. Seconds are CPU time
after the imports, and megabytes are the whole process's peak.
"""

import io
import multiprocessing
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tests.engine.formats.forms import Files, workbook
from tests.engine.formats.honest_tables import false_alarms
from tests.engine.formats.packed import PACKED, parquet
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.formats.tables import describe
from wmdp_engine.trusted.documents.parts import Data
from wmdp_engine.trusted.errors import ProblemError

ROWS, SHEET_ROWS, HONEST_TABLES = 10**7, 10**5, 5_000


def cost(content: bytes, upload: bool) -> str:
    start = time.process_time()
    with suppress(ProblemError):
        if upload:
            describe(content)
        else:
            select(Data(file="t"), [Need("x")], Files(t=content), "data")
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return f"{time.process_time() - start:.2f} s, {int(peak) // 1024} MB"


def report(name: str, content: bytes) -> None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.engine.formats.packed", "wmdp_engine.formats.selection"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        upload, job = pool.map(cost, [content] * 2, [True, False])
    print(f"| {name} | {len(content) / 1024:,.0f} KB | {upload} | {job} |", flush=True)


def large() -> Iterator[tuple[str, bytes]]:
    rng = np.random.default_rng(0)
    x = rng.poisson(20, ROWS)
    items = pa.array(["Rye", "Bun", "Spelt loaf"]).take(rng.integers(3, size=ROWS))
    for columns in ({"x": x}, {"item": items, "price": rng.random(ROWS).round(2), "x": x}):
        output = io.BytesIO()
        pyarrow.csv.write_csv(
            pa.table(columns), output, pyarrow.csv.WriteOptions(quoting_style="none")
        )
        yield f"CSV of {', '.join(columns)}", output.getvalue()
    yield "Parquet", parquet(x)
    rows = ([day, "Rye", int(each)] for day, each in enumerate(x[:SHEET_ROWS]))
    yield "xlsx", workbook(s=[["day", "item", "x"], *rows])


if __name__ == "__main__":
    parts = sys.argv[1:] or ["packed", "large", "alarms"]
    if "packed" in parts:
        for name, (make, _) in PACKED.items():
            report(name, make())
    if "large" in parts:
        for name, content in large():
            report(name, content)
    if "alarms" in parts:
        sizes = sorted(len(rows) - 1 for rows in false_alarms(HONEST_TABLES))
        print(f"{len(sizes)} of {HONEST_TABLES:,} honest tables are refused; their rows: {sizes}")
