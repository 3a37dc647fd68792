"""How often data that meet every assumption are doubted: `python -m benchmarks.doubts`."""

import argparse
from collections import Counter

import numpy as np

from tests.engine.explain.honest import KINDS, doubts_of

SIZES = (40, 200, 700, 3000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=250, help="for each kind and size")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| kind | data sets | doubted | by |\n|---|---|---|---|")
    for index, kind in enumerate(KINDS):
        rng = np.random.default_rng([options.seed, index])
        found = [doubts_of(kind(rng, n)) for n in SIZES * options.repeats]
        names = Counter(doubts[0].name for doubts in found if doubts)
        by = ", ".join(f"`{name}` {count}" for name, count in names.most_common())
        name = kind.__name__.replace("_", " ")
        print(f"| {name} | {len(found):,} | {names.total()} | {by} |", flush=True)


if __name__ == "__main__":
    main()
