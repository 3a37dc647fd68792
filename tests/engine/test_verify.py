"""Forgeries of the engine's own files, which a signature could cover."""

import json

import numpy as np
import pytest

from tests.engine.pipeline import changed, verified
from tests.engine.truth import Heater, criterion, shop
from wmdp_engine.packing import to_npy
from wmdp_engine.trusted.verify import verify

ARRAYS = {"layout": "state-action-next", "transitions": [[[1], [1]]], "costs": [[1, 0]]}
FINITE = {"criterion": criterion(0.5), "model": ARRAYS | {"type": "finite"}}


def failure(result, files=None, **fields):
    last = verify(result.certificate.model_dump() | fields, result.files | (files or {}))[-1]
    assert not last.passed
    return last.detail


def test_a_table_cannot_stand_in_for_the_problems_arrays():
    columns = dict.fromkeys(["state", "action", "next_state", "probability", "cost"], "one.npy")
    index = json.dumps({"model.table": {"columns": columns, "repeats": None}}).encode()
    files = {"columns/index.json": index, "one.npy": to_npy(np.ones(1))}
    assert "not those of the problem" in failure(verified(FINITE), files)


def test_repeats_cannot_be_added():
    result = verified(changed(shop(3).problem([]), data={"columns": {"w": [0, 1]}}))
    index = json.loads(result.files["columns/index.json"])
    index["model.data"]["repeats"] = "many.npy"
    files = {"columns/index.json": json.dumps(index).encode(), "many.npy": to_npy(np.full(2, 999))}
    assert "repeats" in failure(result, files)


@pytest.mark.parametrize(
    "fields",
    [
        {"confidence": 0.99},
        {"loss_unit": "per step"},
        {"series": "another plant"},
        {"method": "exact"},
        {"data": []},
        {"loss_lower_bound": 0.1},
        {"relative_loss_bound": 1e-9},
        {"target": "met"},
        {"format": 3},
    ],
)
def test_a_field_that_the_files_do_not_bear_out_fails(fields):
    assert failure(verified(shop(3).problem([3] * 4, target_loss=1e-3)), **fields)


def test_no_method_can_borrow_the_headline():
    result = verified(shop(3).problem([3] * 4))
    bounds = [
        b.model_dump() | {"loss_bound": result.certificate.loss_bound}
        for b in result.certificate.bounds
    ]
    assert "bracket bound is claimed" in failure(result, bounds=bounds)


def test_a_parameter_cannot_be_narrowed():
    result = verified(Heater().fitted(np.random.default_rng(0), 200, cells=10))
    fitted = result.certificate.parameters[0]
    assert "too narrowly" in failure(
        result, parameters=[fitted.model_dump() | {"lower": fitted.estimate}]
    )


@pytest.mark.parametrize("field", ["cost_error", "exact_loss"])
def test_a_comparison_cannot_be_flattered(field):
    result = verified(changed(FINITE, reference=ARRAYS | {"costs": [[0, 1]]}))
    comparison = result.certificate.comparison.model_dump() | {field: 0}
    assert "claimed" in failure(result, comparison=comparison)
    assert "no reference" in failure(verified(FINITE), comparison=comparison)


def test_a_log_cannot_be_counted_on_a_grid_off_its_ladder():
    result = verified(Heater().logged(np.random.default_rng(0), 300))
    recipe = json.loads(result.files["recipe.json"])
    recipe["edges"]["x"][1] += 0.01
    assert "ladder" in failure(result, {"recipe.json": json.dumps(recipe).encode()})
