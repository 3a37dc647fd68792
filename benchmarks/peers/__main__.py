"""Print a table of wmdp's times beside its peers'. Each method's time goes to standard error."""

import argparse
import math
import os
import statistics
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from benchmarks.peers import distances, endings, intervals, models, solvers
from benchmarks.peers.cold_start import cold_starts
from benchmarks.peers.race import LONGEST_RUN, Contest, Timing, measure, race

CONTESTS: dict[str, Callable[[], Contest]] = {
    **{
        name: partial(solvers.contest, make)
        for name, make in (models.DISCOUNTED | models.AVERAGE).items()
    },
    **{name: partial(endings.contest, *each) for name, each in endings.MODELS.items()},
    "distance 1-D": partial(distances.contest, 20_000, 1, 25),
    "distance 2-D": partial(distances.contest, 60, 2, 5),
    "bracket": partial(intervals.contest, 10_000),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    names = parser.parse_args().only
    packages = ("numpy", "scipy", "numba", "quantecon", "mdpsolver", "stormpy", "pot")
    print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {version(name)}" for name in packages))
    print("\n| work | wmdp | fastest peer | ratio | other peers |\n|---|---|---|---|---|")
    ratios = {name: _print_row(name, CONTESTS[name]()) for name in names}
    if ratios.keys() >= models.DISCOUNTED.keys():
        mean = statistics.geometric_mean(ratios[name] for name in models.DISCOUNTED)
        print(f"\nGeometric mean of the discounted ratios: {mean:.1f}")
    print(
        "\nFirst answer of a new process: {:.1f} s, or {:.1f} s once cached".format(*cold_starts())
    )


def _print_row(name: str, contest: Contest) -> float:
    own = measure(contest.ours, contest.truth)
    if own.failure:
        sys.exit(f"{name}: wmdp {own.failure}")
    best: dict[str, Timing] = {}
    for timing in race(contest.peers, contest.truth):
        solver = timing.contender.solver
        print(f"  {name}: {solver}, {timing.contender.method}: {timing}", file=sys.stderr)
        if solver not in best or timing.seconds < best[solver].seconds:
            best[solver] = timing
    fastest, *others = sorted(best.values(), key=lambda timing: timing.seconds)
    ratio = min(fastest.seconds, LONGEST_RUN) / own.seconds
    cells = [
        name,
        str(own),
        f"{fastest.contender.solver} ({fastest.contender.method}) {fastest}",
        f"{'over ' * math.isinf(fastest.seconds)}{ratio:.1f}",
        "; ".join(f"{other.contender.solver} {other}" for other in others),
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return ratio


if __name__ == "__main__":
    main()
