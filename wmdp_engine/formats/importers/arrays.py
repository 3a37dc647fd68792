"""QuantEcon's `DiscreteDP` and pymdptoolbox's arrays. Both maximize rewards."""

from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from wmdp_engine.formats.importers.archives import as_indices, as_numbers, load_arrays
from wmdp_engine.formats.importers.imported import Imported, finite_model
from wmdp_engine.formats.importers.unread import IN_A_MODEL, unread
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import ProblemError


def from_quantecon(
    source: Any, stored_as: Mapping[str, str] | None = None, ignore: Collection[str] = ()
) -> Imported:
    """A `DiscreteDP`, or a dict or `.npz` file of its R, Q, beta, s_indices and a_indices.

    In the product form R is [state][action], or in the shape of Q, which is [state][action][next].
    In the other form both have a row for each pair. A reward of −∞ marks an unavailable action.
    """
    optional = "beta", "s_indices", "a_indices"
    if not isinstance(source, str | PathLike | Mapping):
        if not (hasattr(source, "R") and hasattr(source, "Q")):
            raise ProblemError("give a DiscreteDP, or its arrays R and Q")
        source = {name: getattr(source, name, None) for name in ("R", "Q", *optional)}
    arrays = load_arrays(source, ("R", "Q"), optional, stored_as)
    others = list(arrays.others)
    beta, states, actions = map(arrays.get, optional)
    rewards = as_numbers(arrays["R"], "R")
    kernel = arrays["Q"] if sparse.issparse(arrays["Q"]) else as_numbers(arrays["Q"], "Q")
    shapes = f"Q has the shape {kernel.shape} and R {rewards.shape}"
    if kernel.ndim == 3:
        size, choices, successors = kernel.shape
        if size != successors or rewards.shape not in (kernel.shape, kernel.shape[:2]):
            raise ProblemError(f"{shapes}; they need (n, m, n) and (n, m), for n states")
        others += [name for name in optional[1:] if arrays.get(name) is not None]
        states, actions = np.divmod(np.arange(size * choices), choices)
        kernel = kernel.reshape(size * choices, size)
        rewards = rewards.reshape(size * choices, *rewards.shape[2:])
    elif states is None or actions is None:
        raise ProblemError(f"{shapes}; give Q three axes, or add s_indices and a_indices")
    states, actions = as_indices(states, "s_indices"), as_indices(actions, "a_indices")
    if kernel.ndim != 2 or {states.shape, actions.shape, rewards.shape[:1]} != {kernel.shape[:1]}:
        raise ProblemError(f"{shapes}; they, s_indices and a_indices need a row for each pair")
    if rewards.shape not in (kernel.shape, kernel.shape[:1]):
        raise ProblemError(f"{shapes}; R needs one number for each pair")
    notes = unread("array", others, IN_A_MODEL, ignore)
    return _from_pairs(states, actions, sparse.csr_array(kernel), rewards, beta, notes)


def from_mdptoolbox(
    transitions: Any,
    rewards: Any = None,
    stored_as: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
) -> Imported:
    """P and R, or an `.npz` file of them and perhaps `discount`.

    P is [action][state][next], dense or as a sparse matrix for each action. R is [state],
    [state][action], or in the shape of P.
    """
    discount, notes = None, []
    if isinstance(transitions, str | PathLike):
        if rewards is not None:
            raise ProblemError("the file holds the rewards, as R; give no others")
        arrays = load_arrays(transitions, ("P", "R"), ("discount",), stored_as)
        transitions, rewards, discount = arrays["P"], arrays["R"], arrays.get("discount")
        notes = unread("array", arrays.others, IN_A_MODEL, ignore)
    kernel, choices, size = _stacked(transitions, "P")
    if _is_stack(rewards):
        payoffs, *shape = _stacked(rewards, "R")
        fits = shape == [choices, size]
    else:
        table = as_numbers(rewards, "R")
        fits = table.shape in ((size,), (size, choices))
        payoffs = np.tile(table, choices) if table.ndim == 1 else table.T.ravel()
    if not fits:
        raise ProblemError(
            f"P has {choices} actions and {size} states, so R needs the shape ({size},), "
            f"({size}, {choices}) or ({choices}, {size}, {size})"
        )
    actions, states = np.divmod(np.arange(choices * size), size)
    return _from_pairs(states, actions, kernel, payoffs, discount, notes)


def _is_stack(matrices: Any) -> bool:
    try:
        return not sparse.issparse(matrices) and np.ndim(matrices[0]) == 2
    except (TypeError, LookupError, ValueError):
        return False


def _stacked(matrices: Any, name: str) -> tuple[Any, int, int]:
    """The actions' square matrices, one below the other, with their number and size."""
    parts = [
        sparse.csr_array(part if sparse.issparse(part) else as_numbers(part, name))
        for part in (matrices if _is_stack(matrices) else ())
    ]
    if not parts or {part.shape for part in parts} != {(parts[0].shape[0],) * 2}:
        raise ProblemError(
            f"{name} needs the shape (actions, states, states); for (states, actions, states) "
            "use the QuantEcon importer"
        )
    return sparse.vstack(parts, format="csr"), len(parts), parts[0].shape[0]


def _from_pairs(
    states: Indices, actions: Indices, kernel: Any, rewards: Any, discount: Any, notes: list[str]
) -> Imported:
    """`kernel` has a row for each pair, and `rewards` a number or such a row."""
    entries = kernel.tocoo()
    # A row of zeros keeps an entry, so that it is refused and not taken for unavailable.
    empty = np.flatnonzero(np.diff(kernel.indptr) == 0)
    pairs = np.concatenate([entries.row, empty])
    successors = np.concatenate([entries.col, np.zeros_like(empty)])
    probability = np.concatenate([entries.data, np.zeros(empty.size)])
    payoff: Vector = np.asarray(rewards[pairs] if rewards.ndim == 1 else rewards[pairs, successors])
    kept = np.flatnonzero(~np.isin(pairs, pairs[np.isneginf(payoff)]))
    kept = kept[np.lexsort((actions[pairs[kept]], states[pairs[kept]]))]
    model, columns = finite_model(
        states[pairs[kept]], actions[pairs[kept]], successors[kept], probability[kept], payoff[kept]
    )
    if discount is not None and as_numbers(discount, "the discount").size != 1:
        raise ProblemError("the discount must be one number")
    discount = None if discount is None else float(np.ravel(discount)[0])
    return Imported(model, columns, discount, notes=notes)
