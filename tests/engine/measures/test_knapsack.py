"""The packs of moves that the search under limits tries."""

import itertools

import numpy as np
import pytest

from wmdp_engine.search.limits import knapsack


@pytest.mark.parametrize("count", [2, 3, 10])
@pytest.mark.parametrize("seed", range(10))
def test_a_small_knapsack_is_solved_exactly_and_in_silence(seed, count, capfd):
    rng = np.random.default_rng(seed)
    costs, excess, room = rng.normal(size=10), rng.normal(size=(2, 10)), rng.normal(size=2)
    cells = rng.integers(7, size=10)
    packs = (list(p) for n in range(count + 1) for p in itertools.combinations(range(10), n))
    fitting = [
        pack
        for pack in packs
        if len(set(cells[pack])) == len(pack) and (excess[:, pack].sum(axis=1) <= room).all()
    ]
    best = min(fitting, key=lambda pack: costs[pack].sum(), default=[])
    assert knapsack(costs, excess, room, cells, count).tolist() == best
    assert not capfd.readouterr().out
