"""Time and peak memory of whole certificates, at the usual size and at ten times it.

Each case runs in a new process, after `warm_up`. Its data are files written beforehand.
"""

import argparse
import json
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

EXAMPLES = Path(__file__).parents[1] / "examples"
Document = dict[str, Any]
Maker = Callable[[Path, int], Document]


def _example(name: str, **model: Any) -> Document:
    problem: Document = json.loads((EXAMPLES / f"{name}.json").read_text())
    problem["model"] |= model
    return problem


def _saved(folder: Path, write: Callable[..., None] = csv.write_csv, **columns: Any) -> Document:
    write(pa.table(columns), folder / "data")
    return {"file": str(folder / "data")}


def inventory(folder: Path, n: int) -> Document:
    demand = np.minimum(np.random.default_rng(0).negative_binomial(10, 1 / 3, n), 60)
    return _example("inventory", data=_saved(folder, demand=demand))


def log(folder: Path, n: int) -> Document:
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-2, 2, n), rng.integers(-4, 5, n) / 4
    ahead = np.clip(0.8 * x + u + np.clip(rng.normal(0, 0.3, n), -0.9, 0.9), -2, 2)
    data = _saved(folder, x=x.round(6), u=u, next_x=ahead.round(6))
    problem = _example(
        "thermostat", type="transitions", lipschitz={"cost": 1, "kernel": 0.8}, data=data
    )
    problem["model"]["action"][0]["points"] = 9
    del problem["model"]["noise"], problem["model"]["next"]
    return problem


def finite(folder: Path, states: int) -> Document:
    """Four actions with five successors each."""
    rng, entries = np.random.default_rng(0), np.arange(states * 20)
    table = _saved(
        folder,
        parquet.write_table,
        state=entries // 20,
        action=entries // 5 % 4,
        next_state=rng.integers(states, size=entries.size),
        probability=rng.dirichlet(np.ones(5), states * 4).ravel(),
        cost=rng.random(states * 4).repeat(5),
    )
    criterion = {"type": "discounted", "discount": 0.95}
    return {"criterion": criterion, "model": {"type": "finite", "table": table}}


CASES: dict[str, tuple[Maker, int, str]] = {
    "inventory": (inventory, 700, "samples"),
    "log": (log, 10**6, "rows"),
    "finite model": (finite, 10**5, "states"),
}


def measure(problem: Document, advise: bool) -> list[str]:
    from wmdp_engine.certify import certify, warm_up
    from wmdp_engine.trusted.verify import verify

    def timed(work: Callable[[], Any]) -> tuple[Any, float]:
        """The median of five runs, or of three if they are slow."""
        seconds: list[float] = []
        while len(seconds) < (5 if sum(seconds) < 3 else 3):
            start, answer = time.perf_counter(), None
            answer = work()
            seconds.append(time.perf_counter() - start)
        return answer, statistics.median(seconds)

    warm_up()
    result, seconds = timed(partial(certify, problem | {"sample_advice": False}))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    checks, checking = timed(partial(verify, result.certificate, result.files))
    assert all(check.passed for check in checks)
    advice = "–"
    if advise and result.certificate.alpha_shares:
        advice = (
            f"{timed(partial(certify, problem | {'sample_advice': True}))[1] / seconds - 1:.1f}"
        )
    loss = f"{result.certificate.loss_bound:.3g}"
    return [loss, f"{seconds:.2f} s", f"{peak:.2f} GB", f"{checking:.2f} s", advice]


def _in_new_process(work: Callable[[], Any]) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work).result()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.certificates", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    print("| problem | size | bound | time | peak memory | `verify` | advice ÷ time |")
    print("|---|---|---|---|---|---|---|")
    for name in parser.parse_args().only:
        make, usual, unit = CASES[name]
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                problem = _in_new_process(partial(make, Path(folder), size))
                figures = _in_new_process(partial(measure, problem, size == usual))
            print(f"| {name} | {size:,} {unit} |", " | ".join(figures), "|", flush=True)


if __name__ == "__main__":
    main()
