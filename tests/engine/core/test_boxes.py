import numpy as np
import pytest

from wmdp_engine.trusted.space import boxes
from wmdp_engine.trusted.space.grid import Axis


@pytest.mark.parametrize("limit", [2**23, 1])
def test_a_box_holds_its_run_on_every_axis(limit):
    rng, shape = np.random.default_rng(0), (13, 9)
    runs = [tuple(np.sort(rng.integers(size, size=(2, 200)), axis=0)) for size in shape]
    found, terms = boxes.boxes_around(shape, runs, limit)
    v = rng.normal(size=shape)
    exact = np.array(
        [v[a : b + 1, c : d + 1].max() for a, b, c, d in zip(*runs[0], *runs[1], strict=True)]
    )
    largest = found.maxima(v.ravel())[sum(terms)]
    assert (largest >= exact).all()
    assert (largest == exact).all() == (limit > 1)
    box = sum(terms)[:1]
    members = found.member(box.repeat(found.volumes(box)), np.arange(found.volumes(box)[0]))
    assert v.ravel()[members].max() == largest[0]


def test_an_image_that_ends_on_an_edge_touches_the_cell_that_owns_it():
    axis = Axis.of_edges("x", np.array([0.0, 1, 2, 3]))
    first, last = axis.cover(np.array([0.5, 1, -9, 3]), np.array([1.0, 1.5, -8, 9]))
    assert (first.tolist(), last.tolist()) == ([0, 1, 0, 2], [1, 1, 0, 2])
