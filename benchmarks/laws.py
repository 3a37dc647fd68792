"""scipy's laws against mpmath, across the regions that `accuracy_of` calls tested.

python -m benchmarks.laws [--draws N] [--seed N] [LAW ...]
"""

import argparse
import warnings

import numpy as np
import scipy

from tests.engine.noise.test_accuracy import check, check_mean, draw
from wmdp_engine.trusted.noise.accuracy import TESTED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laws", nargs="*", default=list(TESTED))
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(options.seed)
    print(f"scipy {scipy.__version__}: the worst error, and the worst share of the allowance")
    for name in options.laws:
        laws = [draw(name, rng) for _ in range(options.draws)]
        errors = np.array([check(law, rng) for law in laws])
        for law in laws:
            check_mean(name, law.shapes)
        shares = errors / [law.allowance for law in laws]
        print(f"{name:12} {errors.max():8.1e} {shares.max():8.1e}", flush=True)


if __name__ == "__main__":
    main()
