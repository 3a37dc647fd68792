"""Storm's direct encoding, DRN."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from wmdp_engine.formats.importers import checkers
from wmdp_engine.formats.importers.checkers import LabelledModel, Lines, Objective, index
from wmdp_engine.formats.importers.imported import Imported
from wmdp_engine.trusted.errors import ProblemError

ENTRY = re.compile(r"(state|action)\s+([^\s\[]+)\s*(?:\[([^\]]*)\])?(.*)")
LABEL = re.compile(r'"([^"]+)"|([^\s"]+)')


def from_drn(path: str | PathLike[str], objective: Objective) -> Imported:
    """An MDP or a DTMC. A step earns its state's reward and its action's."""
    lines = Lines(Path(path))
    content = (line for line in lines if not line.startswith("//"))
    with lines.located("a DRN file"):
        header = _header(content)
        states, choices = (
            index(header[key][0]) if header.get(key) else None
            for key in ("nr_states", "nr_choices")
        )
        placeholders = {
            name.strip(): checkers.number(value)
            for name, value in (line.split(":") for line in header.get("placeholders", []))
        }
        model = _body(content, " ".join(header.get("reward_models", [])).split(), placeholders)
    checkers.check_count(lines.path, "states", states or 0, model.size)
    checkers.check_count(lines.path, "choices", choices or len(model.choices), len(model.choices))
    return model.imported(objective)


def _header(lines: Iterator[str]) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    key = ""
    for line in lines:
        if line == "@model":
            if sections.get("parameters"):
                raise ProblemError("the model has parameters; instantiate them in Storm first")
            checkers.check_type(sections["type"][0])
            return sections
        if line.startswith("@"):
            key, _, value = line[1:].partition(":")
            sections[key] = [value.strip()] if value.strip() else []
        else:
            sections[key].append(line)
    raise ProblemError("the file ends before `@model`; export it again")


def _body(lines: Iterator[str], names: list[str], placeholders: dict[str, float]) -> LabelledModel:
    def number(text: str) -> float:
        text = text.strip()
        return placeholders[text] if text.startswith("$") else checkers.number(text)

    model = LabelledModel()
    # Storm writes an unnamed reward structure as no name at all.
    width, rewarded = max(len(names), 1), False
    state_rewards: list[float] = []
    choice_rewards: list[list[float]] = []
    for line in lines:
        if (entry := ENTRY.fullmatch(line)) is None:
            to, probability = line.split(":")
            if model.choices[-1][0] != model.size - 1:
                raise ProblemError("a transition stands before its state's first `action`")
            model.transitions.append((len(model.choices) - 1, index(to), number(probability)))
            continue
        kind, name, given, rest = entry.groups()
        rewards = [number(part) for part in given.split(",")] if given else [0.0] * width
        rewarded = rewarded or bool(given)
        if len(rewards) != width:
            raise ProblemError(f"there are {len(rewards)} rewards for {width} `@reward_models`")
        if kind == "action":
            label = None if name == "__NOLABEL__" or name.isdecimal() else name
            model.choices.append((model.size - 1, label))
            choice_rewards.append([a + b for a, b in zip(state_rewards, rewards, strict=True)])
            continue
        if index(name) != model.size:
            raise ProblemError(f"state {model.size} should come next; export the model again")
        for in_quotes, plain in LABEL.findall(rest):
            model.labels.setdefault(in_quotes or plain, []).append(model.size)
        model.size, state_rewards = model.size + 1, rewards
    if model.transitions and (names or rewarded):
        by_transition = np.array(choice_rewards)[[choice for choice, _, _ in model.transitions]]
        model.rewards = dict(zip(names or [""], by_transition.T, strict=True))
    return model
