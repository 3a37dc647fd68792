"""Certify seeded data sets from plants whose truth is known. Prints tables, and draws a plot."""

import argparse
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.evidence.kinds import FREE, KINDS, Kind
from tests.engine.truth import bound_of, broken_claims
from wmdp_engine import certify

METHODS = ("regular", "measured", "bracket", "paired")
TRUE_LOSS = "true loss"
# Below this a bound is rounding.
ZERO = 1e-5


@dataclass
class Record:
    sizes: tuple[int, ...]
    wrong: int = 0
    doubted: int = 0
    figures: dict[str, dict[int, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )

    def means(self, name: str) -> list[float]:
        return [float(np.mean(self.figures[name].get(n, np.nan))) for n in self.sizes]

    def rate(self, name: str) -> str:
        """The slope of log mean against log n."""
        means = np.array(self.means(name))
        if (shown := means > ZERO).sum() < 3:
            return "–"
        slope = np.polyfit(np.log(self.sizes)[shown], np.log(means[shown]), 1)[0]
        return f"{means[-1] if shown[-1] else 0:.3g} ({slope:.2f})".replace("(-", "(−")


def study(kind: Kind, repeats: int, confidence: float, rng: np.random.Generator) -> Record:
    record = Record(kind.sizes)
    for n in np.repeat(kind.sizes, repeats).tolist():
        problem, truth = kind.draw(rng, n)
        result = certify(problem | {"confidence": confidence, "sample_advice": False})
        assert result.certificate is not None
        optimum, achieved, cells = truth(result.policy)
        record.wrong += bool(broken_claims(result, optimum, achieved, kind.slack, cells))
        record.doubted += result.certificate.verdict == "doubted"
        record.figures[TRUE_LOSS][n].append(float((achieved - optimum).max()))
        for bound in result.certificate.bounds:
            if bound.loss_bound is not None:
                record.figures[bound.method][n].append(bound.loss_bound)
    return record


def draw(records: dict[str, Record], path: Path) -> None:
    figure, rows = Figure((10, 12), layout="constrained"), -(-len(records) // 3)
    lines = {}
    for place, (name, record) in enumerate(records.items(), 1):
        axes = figure.add_subplot(rows, 3, place)
        for colour, method in enumerate((*METHODS, TRUE_LOSS)):
            means = np.array(record.means(method))
            style = "k:o" if method == TRUE_LOSS else f"C{colour}-o"
            (lines[method],) = axes.loglog(
                record.sizes, np.where(means > ZERO, means, np.nan), style, ms=3
            )
        axes.set_title(name, fontsize=10)
        axes.grid(alpha=0.2)
    figure.supxlabel("samples", fontsize=10)
    figure.supylabel("mean loss bound", fontsize=10)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=5, frameon=False)
    with rc_context({"svg.hashsalt": "wmdp", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def print_grid_rates() -> None:
    """With the noise known, or as good as known, what is left is the grid's part."""
    law = {"name": "triang", "c": 0.5, "loc": -0.5, "scale": 1}
    exact = {"columns": {"w": FREE.quantiles(4000).tolist(), "n": [10**6] * 4000}, "repeats": "n"}
    cases = {"bracket": {"noise": [{"name": "w", "distribution": law}]}, "paired": {"data": exact}}
    cells = np.array([20, 40, 80, 160, 320])
    print("\n| cells |", " | ".join(map(str, cells)), "| power of δ |\n|" + "---|" * 7)
    for method, model in cases.items():
        results = [certify(FREE.problem(int(n), **model)) for n in cells]
        for result in results:
            optimum, achieved, places = FREE.truth(result.policy)
            assert not broken_claims(result, optimum, achieved, 3e-4, places)
        bounds = [bound_of(result, method).loss_bound for result in results]
        power = -np.polyfit(np.log(cells), np.log(bounds), 1)[0]
        print(f"| `{method}` |", " | ".join(f"{b:.2g}" for b in bounds), f"| {power:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evidence", description=__doc__)
    parser.add_argument("--repeats", type=int, default=40, help="data sets at each of five sizes")
    parser.add_argument("--confidence", type=float, default=0.8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("docs/images/evidence.svg"))
    options, records = parser.parse_args(), {}
    print("| kind | samples | data sets | wrong | doubted |\n|---|---|---|---|---|")
    for index, (name, kind) in enumerate(KINDS.items()):
        rng = np.random.default_rng([options.seed, index])
        records[name] = record = study(kind, options.repeats, options.confidence, rng)
        sizes = f"{kind.sizes[0]:,} to {kind.sizes[-1]:,}"
        row = name, sizes, options.repeats * len(kind.sizes), record.wrong, record.doubted
        print("|", " | ".join(map(str, row)), "|", flush=True)
    columns = (*METHODS, TRUE_LOSS)
    print("\n| kind |", " | ".join(columns), "|\n|---|---|---|---|---|---|")
    for name, record in records.items():
        print(f"| {name} |", " | ".join(map(record.rate, columns)), "|")
    draw(records, options.plot)
    print_grid_rates()


if __name__ == "__main__":
    main()
