"""Gymnasium's `P` tables: P[state][action] lists (probability, next state, reward, terminated)."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wmdp_engine.formats.importers.archives import as_indices
from wmdp_engine.formats.importers.imported import Imported, finite_model
from wmdp_engine.formats.importers.unread import unread
from wmdp_engine.formats.problem_file import load_value
from wmdp_engine.trusted.errors import ProblemError

# These leave the rewards and the moves as they are.
PLAIN_WRAPPERS = "TimeLimit", "OrderEnforcing", "PassiveEnvChecker"


def from_gymnasium(source: Any) -> Imported:
    """An environment, its `P`, or a JSON file of that.

    `terminated` belongs to a transition, not to its successor, which Taxi also reaches without
    ending. So every terminated transition leads to one added terminal state.
    """
    if isinstance(source, str | PathLike):
        source = load_value(Path(source))
    environment = getattr(source, "unwrapped", source)
    try:
        listed = [
            (int(state), int(action), list(outcomes))
            for state, actions in _items(getattr(environment, "P", environment))
            for action, outcomes in _items(actions)
        ]
        rows = [_row(state, action, each) for state, action, some in listed for each in some]
        state, action, probability, to, reward, ends = np.array(sorted(rows)).T
    except ProblemError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise ProblemError(
            "a Gymnasium model needs a table `P`, in which P[state][action] lists "
            "(probability, next state, reward, terminated); only the toy-text kind has one"
        ) from None
    state, action, to = (as_indices(part, "P's states and actions") for part in (state, action, to))
    end = int(max(state.max(), to.max())) + 1
    terminal = [end] if ends[probability != 0].any() else []
    model, columns = finite_model(
        state, action, np.where(ends != 0, end, to), probability, reward, terminal
    )
    given = getattr(environment, "initial_state_distrib", getattr(environment, "isd", ()))
    law = np.asarray(given, dtype=float)
    start, weights = [{"state": state} for state in np.flatnonzero(law).tolist()], law[law != 0]
    notes = [f"state {end} was added: a terminated transition leads to it" for end in terminal]
    if empty := next((pair for *pair, outcomes in listed if not outcomes), None):
        notes.append(
            f"an action with no outcomes is unavailable, as {empty[1]} in state {empty[0]}"
        )
    notes += _outside_the_table(source, environment)
    if limit := getattr(getattr(source, "spec", None), "max_episode_steps", None):
        notes.append(f"the environment cuts an episode short; for that, give {limit} `steps`")
    return Imported(model, columns, start=start, notes=notes, start_weights=weights.tolist())


def _outside_the_table(source: Any, environment: Any) -> list[str]:
    """The note on the wrappers. What is known to change the model is refused."""
    if getattr(environment, "fickle_passenger", False):
        raise ProblemError("a fickle passenger is not part of Taxi's `P`; make it without one")
    wrappers = []
    while source is not environment and hasattr(source, "env"):
        kinds = [kind.__name__ for kind in type(source).__mro__]
        if {"RewardWrapper", "ActionWrapper", "NormalizeReward"}.intersection(kinds):
            raise ProblemError(
                f"the wrapper {kinds[0]} changes the rewards or the actions, but not `P`; give a "
                "table with that change, or `env.unwrapped` to do without it"
            )
        wrappers.append(kinds[0])
        source = source.env
    return unread("wrapper", (name for name in wrappers if name not in PLAIN_WRAPPERS))


def _row(state: int, action: int, outcome: Any) -> tuple[float, ...]:
    try:
        probability, to, reward, ends = map(float, outcome)
    except (TypeError, ValueError, OverflowError):
        raise ProblemError(
            f"state {state}, action {action}: P holds {outcome!r:.80}, but needs four numbers: "
            "(probability, next state, reward, terminated)"
        ) from None
    return state, action, probability, to, reward, ends


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
