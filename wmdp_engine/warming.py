"""Compile every loop and load every library, so that no job has to."""

from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from wmdp_engine.choosing.learn import learn
from wmdp_engine.parsing import parse_problem
from wmdp_engine.search import nominal
from wmdp_engine.solving import solve
from wmdp_engine.trusted.documents.samples import DATA, TABLE, Samples, Tables
from wmdp_engine.trusted.space.metric import StateMetric
from wmdp_engine.trusted.uncertainty.transport import row_distances

# These are slow to import, so the engine imports each only when a problem needs it.
LIBRARIES = (
    "bs4.dammit",
    "scipy.ndimage",
    "scipy.optimize",
    "scipy.sparse.csgraph",
    "scipy.sparse.linalg",
    "scipy.stats",
)

_NAMED, _WHOLE = {"values": ["a", "b"]}, {"values": [0, 1]}
_SHARED = {"state": [{"name": "x", **_NAMED}], "action": [{"name": "u", **_WHOLE}], "cost": "u"}
_KNOWN = {"name": "y", "distribution": {"name": "uniform"}, "radius": 0.1}
_DISCOUNTED = {"type": "discounted", "discount": 0.5}


def warm_up() -> None:
    """The commonest loops come first, as a new server takes jobs meanwhile."""
    _equations([{"name": "z", **_WHOLE}], "x", "z")
    nominal.warm_up()
    _equations([{"name": "w", **_NAMED}, {"name": "z", **_WHOLE}, _KNOWN], "w", "w", "z")
    _plants()
    _solve(_SHARED | {"type": "transitions"}, _DISCOUNTED, _two_rows("x", "u", "next_x"))
    _finite_models()
    rows = sparse.csr_array(np.array([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]]))
    for points in (None, np.arange(4.0)[:, None], np.arange(8.0).reshape(4, 2) ** 2):
        row_distances(rows[[0]], rows[[1]], StateMetric(4, points))
    for library in LIBRARIES:
        import_module(library)


def _solve(model: dict[str, Any], criterion: dict[str, Any], tables: Tables) -> None:
    problem = parse_problem({"model": model, "criterion": criterion}).at()
    solve(problem, tables, *learn(problem, tables))


def _two_rows(*columns: str) -> Tables:
    return {DATA: Samples({name: np.array([0.0, 1.0]) for name in columns})}


def _equations(noise: list[dict[str, Any]], next_x: str, *sampled: str) -> None:
    model = {"type": "dynamics", "noise": noise, "independent_noise": True, "next": {"x": next_x}}
    _solve(_SHARED | model | {"cost": "u + z"}, _DISCOUNTED, _two_rows(*sampled))


def _plants() -> None:
    line = {"min": 0, "max": 1}
    plant = {"state": [{"name": "x", "cells": 2, **line}], "action": [{"name": "u", **line}]}
    still = _SHARED | plant | {"type": "dynamics"}
    _solve(still, _DISCOUNTED, {})
    plane = [{"name": name, "cells": 2, **line} for name in "xv"]
    drifting = still | {"state": plane, "noise": [_KNOWN], "next": {"x": "x + y - u", "v": "x"}}
    _solve(drifting, {"type": "probability", "reach": "x >= 0.5"}, {})


def _finite_models() -> None:
    """A free loop, a choice and a cost: every loop of the search for runs that end."""
    moves = {"state": [0, 1, 1], "action": [0, 0, 1], "next_state": [1, 0, 2], "cost": [0, 0, 1]}
    finite = {"type": "finite", "table": {"file": "given"}, "terminal": [2]}
    for laws, criterion in (
        ({"probability": [1] * 3}, {"type": "total"}),
        ({"lower": [0.5] * 3, "upper": [1] * 3}, _DISCOUNTED),
    ):
        table = {name: np.array(x, float) for name, x in (moves | laws).items()}
        _solve(finite, criterion, {TABLE: Samples(table)})
