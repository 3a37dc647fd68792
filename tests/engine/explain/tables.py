"""Problems and policies that are written down, and not solved."""

import itertools

import numpy as np

from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem


def whole(name, top, least=0):
    return {"name": name, "values": list(range(least, top + 1))}


def cells(name, low, high, count):
    return {"name": name, "edges": np.linspace(low, high, count + 1).tolist()}


def written(axes, rule, action="order", options=None, criterion=None, start=None, **model):
    """`rule` gets each cell's centre. Without `options`, the action takes any value."""
    points = [axis.get("values") or np.convolve(axis["edges"], [0.5] * 2, "valid") for axis in axes]
    taken = [rule(*state) for state in itertools.product(*points)]
    taken = [each if isinstance(each, tuple) else (each,) for each in taken]
    names = action.split(",")
    listed = list(itertools.product(*[options] * len(names))) if options else sorted(set(taken))
    place = {each: index for index, each in enumerate(listed)}
    actions = [dict(zip(names, each, strict=True)) for each in listed]
    policy = Policy(axes, actions, [place[each] for each in taken])
    kind = {"values": list(options)} if options else {"min": -1e6, "max": 1e6}
    declared = [{"name": name} | kind for name in names]
    return problem_for(axes, declared, criterion, start, **model), policy


def problem_for(axes, actions, criterion=None, start=None, **model):
    steps = len(axes[0]["values"]) if axes[0]["name"] == "step" else 0
    states = [
        {"name": a["name"], "min": a["edges"][0], "max": a["edges"][-1]} if "edges" in a else a
        for a in axes[bool(steps) :]
    ]
    usual = (
        {"type": "horizon", "steps": steps} if steps else {"type": "discounted", "discount": 0.9}
    )
    model = {"type": "dynamics", "state": states, "action": actions, "cost": "0"} | model
    return Problem.model_validate({"criterion": criterion or usual, "model": model, "start": start})


def finite(states, chosen, criterion=None, **model):
    actions, steps = sorted(set(chosen)), (criterion or {}).get("steps")
    axes = [whole("step", steps - 1)] if steps else []
    table = [actions.index(each) for each in chosen] * (steps or 1)
    axes.append({"name": "state", "values": states})
    model = {"type": "finite", "table": {"dataset": "not at hand"}} | model
    problem = Problem.model_validate({"criterion": criterion or {"type": "total"}, "model": model})
    return problem, Policy(axes, [{"action": each} for each in actions], table)
