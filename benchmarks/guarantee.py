"""What choosing a log's policy by its guarantee gains: `python -m benchmarks.guarantee`."""

import json
import statistics
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from wmdp_engine import certify
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.search import witness

EXAMPLES = Path(__file__).parents[1] / "examples"
CRITERIA = {"discounted": {"type": "discounted", "discount": 0.9}, "average": {"type": "average"}}
STATES, ACTIONS, SEEDS = 8, 4, 10


def uneven_log(seed: int, rows: int) -> dict[str, Any]:
    """A random model, logged under a habit: in each state some actions are rarely tried."""
    rng = np.random.default_rng(seed)
    kernel = rng.dirichlet(np.ones(STATES) / 2, (STATES, ACTIONS))
    habit = rng.dirichlet(np.ones(ACTIONS) / 3, STATES)
    counts = rng.multinomial(rows, (kernel * habit[:, :, None]).ravel() / STATES)
    s, a, after = np.unravel_index(np.flatnonzero(counts), kernel.shape)
    columns = {"s": s, "a": a, "next_s": after, "n": counts[counts > 0]}
    costs = rng.random((STATES, 1)) * 5 + rng.random((STATES, ACTIONS))
    return {
        "type": "transitions",
        "state": [{"name": "s", "min": 0, "max": STATES - 1, "integer": True}],
        "action": [{"name": "a", "min": 0, "max": ACTIONS - 1, "integer": True}],
        "constants": {"costs": costs.tolist()},
        "cost": "costs[s][a]",
        "data": {"columns": {name: x.tolist() for name, x in columns.items()}, "repeats": "n"},
    }


def bounds(problem: dict[str, Any]) -> list[float]:
    """For the learned model's optimum, and for the policy that is certified."""
    found = []
    for worth in (1.0, witness.WORTH_CHANGING):
        with patch.object(witness, "WORTH_CHANGING", worth):
            result = certify(problem | {"sample_advice": False}, LocalSources(EXAMPLES))
        assert result.certificate is not None
        found.append(result.certificate.loss_bound)
    return found


def main() -> None:
    print("| log | criterion | learned optimum | best guarantee |\n|---|---|---|---|")
    for name in ("machine_log", "tank_log"):
        problem = json.loads((EXAMPLES / f"{name}.json").read_text())
        for criterion in (problem["criterion"], CRITERIA["average"]):
            before, after = bounds(problem | {"criterion": criterion})
            print(f"| `{name}` | {criterion['type']} | {before:.3g} | {after:.3g} |")
    for rows in (2_000, 50_000):
        for name, criterion in CRITERIA.items():
            problems = (
                {"model": uneven_log(s, rows), "criterion": criterion} for s in range(SEEDS)
            )
            before, after = map(statistics.mean, zip(*map(bounds, problems), strict=True))
            print(f"| uneven, {rows:,} rows | {name} | {before:.3g} | {after:.3g} |")


if __name__ == "__main__":
    main()
