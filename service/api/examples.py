"""The reference's examples. Each runs as it stands, one after an upload; their data are made up."""

import hashlib
from typing import Any

_DEMAND = [2, 3, 1, 4, 2, 2, 0, 3, 5, 1, 2, 3, 3, 2, 1, 4, 2, 0, 3, 2, 1, 2, 4, 3, 2, 1, 3, 2, 2, 3]
_DISCOUNTED = {"type": "discounted", "discount": 0.9}

DEMAND_CSV = "demand\n" + "".join(f"{demand}\n" for demand in _DEMAND)

_FINITE: dict[str, Any] = {
    "name": "machine",
    "criterion": _DISCOUNTED,
    "model": {
        "type": "finite",
        "states": ["good", "worn"],
        "actions": ["run", "repair"],
        "layout": "state-action-next",
        "transitions": [[[0.8, 0.2], [1, 0]], [[0, 1], [0.9, 0.1]]],
        "costs": [[0, 3], [2, 3]],
    },
}
_SHOP = {
    "type": "dynamics",
    "state": [{"name": "stock", "min": 0, "max": 6, "integer": True, "outside": "saturate"}],
    "action": [{"name": "order", "min": 0, "max": 6, "integer": True}],
    "noise": [{"name": "demand", "min": 0, "max": 6, "integer": True}],
    "allowed": "stock + order <= 6",
    "next": {"stock": "stock + order - demand"},
    "cost": "order + 0.5 * max(stock + order - demand, 0) + 4 * max(demand - stock - order, 0)",
}
_SAMPLED_SHOP = _SHOP | {"data": {"columns": {"demand": _DEMAND}}}
_LOG = {
    "type": "transitions",
    "state": [{"name": "condition", "values": ["good", "worn"]}],
    "action": [{"name": "work", "values": ["run", "repair"]}],
    "cost": "if(work == 'repair', 3, 2 * (condition == 'worn'))",
    "data": {
        "columns": {
            "condition": ["good", "good", "good", "worn", "worn", "worn"],
            "work": ["run", "run", "repair", "run", "repair", "repair"],
            "next_condition": ["good", "worn", "good", "worn", "good", "worn"],
            "seen": [810, 190, 300, 400, 455, 45],
        },
        "repeats": "seen",
    },
}

PROBLEMS = {
    "finite: the model is given": _FINITE,
    "dynamics: equations, and samples of the noise": {
        "name": "shop",
        "criterion": _DISCOUNTED,
        "model": _SAMPLED_SHOP,
    },
    "transitions: only a log": {"name": "machine log", "criterion": _DISCOUNTED, "model": _LOG},
    "dataset: first execute the example of POST /v1/datasets, whose id this names": {
        "name": "shop, from an uploaded table",
        "criterion": _DISCOUNTED,
        "model": _SHOP | {"data": {"dataset": hashlib.sha256(DEMAND_CSV.encode()).hexdigest()}},
    },
    "horizon: a week, with a charge on what is left": {
        "name": "shop for a week",
        "criterion": {"type": "horizon", "steps": 7},
        "model": _SAMPLED_SHOP | {"final_cost": "2 * stock"},
        "start": [{"stock": 0}, {"stock": 3}],
        "start_weights": [0.75, 0.25],
    },
    "probability: the chance of staying out of a state": {
        "name": "machine for five days",
        "criterion": {"type": "probability", "avoid": ["worn"], "steps": 5},
        "model": {field: part for field, part in _FINITE["model"].items() if field != "costs"},
        "start": [{"state": "good"}],
    },
    "measures: how often the shop is short": {
        "name": "shop with a measure",
        "criterion": _DISCOUNTED,
        "model": _SAMPLED_SHOP,
        "measures": {"short": {"of": "demand > stock + order"}},
    },
    "plan: how much data a target needs": {
        "task": "plan",
        "target_loss": 2,
        "criterion": _DISCOUNTED,
        "model": _SHOP,
    },
}
BATCHES = {
    "one model under two criteria": {
        "problems": [_FINITE, _FINITE | {"criterion": {"type": "average"}}]
    },
    "variants: one shop at two costs of a lost sale": {
        "problem": {
            "criterion": _DISCOUNTED,
            "model": _SAMPLED_SHOP | {"cost": "order + shortage * max(demand - stock - order, 0)"},
            "start": [{"stock": 0}],
        },
        "variants": [
            {"name": "cheap", "model": {"constants": {"shortage": 2}}},
            {"name": "dear", "model": {"constants": {"shortage": 9}}},
        ],
    },
}
STATES = {
    "for the finite example": {"states": [{"state": "worn"}]},
    "for the dynamics example": {"states": [{"stock": 0}, {"stock": 9}], "out_of_range": "clip"},
    "for the horizon example": {"states": [{"stock": 0}, {"stock": 0, "step": 6}]},
}
