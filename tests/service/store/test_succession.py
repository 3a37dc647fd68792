import json

import pytest

from service.store.succession import Interface, differences

X = {"name": "x", "edges": [0, 1, 2]}
ANGLE = X | {"wrap": True}
DAY = {"name": "day", "values": ["mon", "tue"]}
STOCK = {"name": "stock", "values": [0, 1, 2]}
STEP = {"name": "step", "values": [0, 1, 2], "default": 0}
PASSES, WARNS, FAULT = [], [False], [True]


def interface(axes=(X,), taken=(0,), **declared):
    actions = [{"u": value} for value in taken]
    policy = {"axes": axes, "actions": actions, "table": list(range(len(taken)))}
    model = {"action": [{"name": "u"} | declared]} if declared else {}
    files = {"policy.json": policy, "problem.json": {"model": model}}
    return Interface.of({name: json.dumps(each).encode() for name, each in files.items()})


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ([X, DAY], [DAY, X | {"edges": [0, 0.3, 0.4, 2]}], PASSES),
        ([X], [X | {"edges": [-1, 3]}], PASSES),
        ([X], [X | {"edges": [0.5, 3]}], WARNS),
        ([X], [X | {"edges": [273, 275]}], FAULT),
        ([X], [X | {"name": "y"}], FAULT),
        ([X], [X, DAY], FAULT),
        ([X], [{"name": "x", "values": [0, 1, 2]}], FAULT),
        ([X], [ANGLE], WARNS),
        ([ANGLE], [ANGLE | {"edges": [0, 2]}], PASSES),
        ([ANGLE], [ANGLE | {"edges": [0, 360]}], WARNS),
        ([ANGLE], [X], WARNS),
        ([STOCK], [STOCK | {"values": [0, 1]}], WARNS),
        ([STOCK], [STOCK | {"values": ["low", "high"]}], FAULT),
        ([STOCK], [X | {"name": "stock"}], PASSES),
        ([DAY], [DAY | {"values": ["wed", "Tue", "MON"]}], PASSES),
        ([DAY], [DAY | {"values": ["mon", "wed"]}], FAULT),
        ([DAY], [DAY | {"values": [0, 1]}], FAULT),
        ([DAY], [X | {"name": "day"}], FAULT),
        ([X], [STEP, X], FAULT),
        ([STEP, X], [X], FAULT),
        ([STEP, X], [STEP | {"values": [0, 1]}, X], WARNS),
        ([STEP, X], [STOCK | {"name": "step"}, X], FAULT),
    ],
)
def test_changes_of_the_states(old, new, faults):
    assert [each.fault for each in differences(interface(old), interface(new))] == faults


@pytest.mark.parametrize(
    ("old", "taken", "faults"),
    [
        (interface(taken=["off"], values=["off", "on"]), ["on"], PASSES),
        (interface(taken=["off", "on"]), ["off", "boost"], FAULT),
        (interface(taken=["off", "on"]), [0, 1], FAULT),
        (interface(taken=[0, 1]), ["off"], FAULT),
        (interface(taken=[0.2], min=0, max=1), [0.9, 0], PASSES),
        (interface(taken=[0.2], min=0, max=1), [1.5], WARNS),
    ],
)
def test_changes_of_the_actions(old, taken, faults):
    assert [each.fault for each in differences(old, interface(taken=taken))] == faults
