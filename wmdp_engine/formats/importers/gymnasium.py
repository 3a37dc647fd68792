"""Gymnasium's `P` tables: P[state][action] lists (probability, next state, reward, terminated)."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wmdp_engine.formats.importers.archives import as_indices
from wmdp_engine.formats.importers.imported import Imported, finite_model
from wmdp_engine.formats.problem_file import load_value
from wmdp_engine.trusted.errors import ProblemError


def from_gymnasium(source: Any) -> Imported:
    """An environment, its `P`, or a JSON file of that.

    `terminated` belongs to a transition, not to its successor, which Taxi also reaches without
    ending. So every terminated transition leads to one added terminal state.
    """
    if isinstance(source, str | PathLike):
        source = load_value(Path(source))
    environment = getattr(source, "unwrapped", source)
    try:
        rows = [
            _row(int(state), int(action), outcome)
            for state, actions in _items(getattr(environment, "P", environment))
            for action, outcomes in _items(actions)
            for outcome in outcomes
        ]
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
    law = np.asarray(getattr(environment, "initial_state_distrib", ()), dtype=float)
    start, weights = [{"state": state} for state in np.flatnonzero(law).tolist()], law[law != 0]
    notes = [f"state {end} was added: a terminated transition leads to it" for end in terminal]
    if limit := getattr(getattr(source, "spec", None), "max_episode_steps", None):
        notes.append(f"the environment cuts an episode short; for that, give {limit} `steps`")
    return Imported(model, columns, start=start, notes=notes, start_weights=weights.tolist())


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
