"""Compile every loop and load every library, so that no job has to."""

import numpy as np
from scipy import sparse

from wmdp_engine.choosing.learn import learn
from wmdp_engine.parsing import parse_problem
from wmdp_engine.search import nominal
from wmdp_engine.solving import solve
from wmdp_engine.trusted.documents.samples import DATA, TABLE, Samples
from wmdp_engine.trusted.space.metric import StateMetric
from wmdp_engine.trusted.uncertainty.transport import row_distances


def warm_up() -> None:
    nominal.warm_up()
    rows = sparse.csr_array(np.array([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]]))
    for points in (None, np.arange(4.0)[:, None], np.arange(8.0).reshape(4, 2) ** 2):
        row_distances(rows[[0]], rows[[1]], StateMetric(4, points))
    named, whole = {"values": ["a", "b"]}, {"values": [0, 1]}
    shared = {"state": [{"name": "x", **named}], "action": [{"name": "u", **whole}], "cost": "u"}
    columns = {name: np.array([0.0, 1.0]) for name in ("x", "u", "w", "z", "next_x")}
    known = {"name": "y", "distribution": {"name": "uniform"}, "radius": 0.1}
    noise = [{"name": "w", **named}, {"name": "z", **whole}, known]
    for model, used in (
        ({"type": "dynamics", "noise": noise, "independent_noise": True, "next": {"x": "w"}}, "wz"),
        ({"type": "transitions"}, ("x", "u", "next_x")),
    ):
        criterion = {"type": "discounted", "discount": 0.5}
        problem = parse_problem({"model": shared | model, "criterion": criterion})
        tables = {DATA: Samples({name: columns[name] for name in used})}
        solve(problem, tables, *learn(problem, tables))
    # A free loop, a choice and a cost: every loop of the search for runs that end.
    moves = {"state": [0, 1, 1], "action": [0, 0, 1], "next_state": [1, 0, 2], "cost": [0, 0, 1]}
    table = {name: np.array(x, float) for name, x in (moves | {"probability": [1] * 3}).items()}
    finite = {"type": "finite", "table": {"file": "given"}, "terminal": [2]}
    problem = parse_problem({"model": finite, "criterion": {"type": "total"}})
    solve(problem, {TABLE: Samples(table)}, *learn(problem, {TABLE: Samples(table)}))
    line = {"min": 0, "max": 1}
    plant = {"state": [{"name": "x", "cells": 2, **line}], "action": [{"name": "u", **line}]}
    drifting = plant | {"noise": [known], "next": {"x": "x + y - u"}}
    for parts, goal in (
        (plant, criterion),
        (drifting, {"type": "probability", "reach": "x >= 0.5"}),
    ):
        problem = parse_problem({"model": shared | parts | {"type": "dynamics"}, "criterion": goal})
        solve(problem.at(), {}, *learn(problem.at(), {}))
