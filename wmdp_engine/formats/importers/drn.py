"""Storm's direct encoding, DRN."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from wmdp_engine.formats.importers.checkers import LabelledModel, Objective
from wmdp_engine.formats.importers.imported import Imported
from wmdp_engine.formats.importers.lines import (
    Interval,
    Lines,
    check_count,
    check_type,
    index,
    interval,
)
from wmdp_engine.formats.importers.unread import unread
from wmdp_engine.trusted.errors import ProblemError

ENTRY = re.compile(r"(state|action)\s+([^\s\[]+)\s*(?:\[((?:[^\[\]]|\[[^\[\]]*\])*+)\])?(.*)")
REWARD = re.compile(r"\[[^\]]*\]|[^,\s][^,]*")
LABEL = re.compile(r'"([^"]+)"|([^\s"]+)')
SECTIONS = "type value_type parameters placeholders reward_models nr_states nr_choices"


def from_drn(path: str | PathLike[str], objective: Objective) -> Imported:
    """An MDP or a DTMC, with any intervals. A step earns its state's reward and its action's."""
    lines = Lines(Path(path))
    content = (line for line in lines if not line.startswith("//"))
    with lines.located("a DRN file"):
        header = _header(content)
        states, choices = (
            index(header[key][0]) if header.get(key) else None
            for key in ("nr_states", "nr_choices")
        )
        placeholders = {
            name.strip(): interval(value)
            for name, value in (line.split(":") for line in header.get("placeholders", []))
        }
        model = _body(content, " ".join(header.get("reward_models", [])).split(), placeholders)
    check_count(lines.path, "states", states or 0, model.size)
    check_count(lines.path, "choices", choices or len(model.choices), len(model.choices))
    model.notes += unread("section", (f"@{key}" for key in header if key not in SECTIONS.split()))
    return model.imported(objective)


def _header(lines: Iterator[str]) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    key = ""
    for line in lines:
        if line == "@model":
            if sections.get("parameters"):
                raise ProblemError("the model has parameters; instantiate them in Storm first")
            if not sections.get("type"):
                raise ProblemError("the header has no `@type`; export the model again")
            check_type(sections["type"][0])
            return sections
        if line.startswith("@"):
            key, _, value = line[1:].partition(":")
            if (key := key.strip()) in sections:
                raise ProblemError(f"`@{key}` comes twice; export the model again")
            sections[key] = [value.strip()] if value.strip() else []
        elif not sections:
            raise ProblemError(
                "a DRN file begins with `@type`; import a .tra file as `storm` or `prism`, and "
                "bmdp-tool's text as `intervalmdp`"
            )
        else:
            sections[key].append(line)
    raise ProblemError("the file ends before `@model`; export it again")


def _body(
    lines: Iterator[str], names: list[str], placeholders: dict[str, Interval]
) -> LabelledModel:
    def value(text: str) -> Interval:
        text = text.strip()
        return placeholders[text] if text.startswith("$") else interval(text)

    if len(set(names)) < len(names):
        raise ProblemError("two `@reward_models` have the same name; rename one")
    model = LabelledModel()
    # Storm writes an unnamed reward structure as no name at all.
    width, rewarded = max(len(names), 1), False
    state_rewards: list[list[Interval]] = []
    choice_rewards: list[list[Interval]] = []
    for line in lines:
        if (entry := ENTRY.fullmatch(line)) is None:
            to, probability = line.split(":")
            if not model.choices or model.choices[-1][0] != model.size - 1:
                raise ProblemError("a transition stands before its state's first `action`")
            model.transitions.append((len(model.choices) - 1, index(to), *value(probability)))
            continue
        kind, name, given, rest = entry.groups()
        rewards = list(map(value, REWARD.findall(given))) if given else [(0.0, 0.0)] * width
        rewarded = rewarded or bool(given)
        if len(rewards) != width:
            raise ProblemError(f"there are {len(rewards)} rewards for {width} `@reward_models`")
        if kind == "action":
            if rest.strip() and not rest.lstrip().startswith("//"):
                raise ProblemError("an `action` has one word for its name, and then only rewards")
            label = None if name == "__NOLABEL__" or name.isdecimal() else name
            model.choices.append((model.size - 1, label))
            choice_rewards.append(rewards)
            continue
        if index(name) != model.size:
            raise ProblemError(f"state {model.size} should come next; export the model again")
        for in_quotes, plain in LABEL.findall(rest):
            if plain.startswith("["):
                raise ProblemError("a state's rewards come straight after its number, in one list")
            model.labels.setdefault(in_quotes or plain, []).append(model.size)
        model.size += 1
        state_rewards.append(rewards)
    if model.transitions and state_rewards and (names or rewarded):
        by_choice = np.array(state_rewards)[[state for state, _ in model.choices]] + choice_rewards
        by_transition = by_choice[[transition[0] for transition in model.transitions]]
        model.rewards = dict(zip(names or [""], by_transition.swapaxes(0, 1), strict=True))
    return model
