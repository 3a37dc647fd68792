"""What is assumed of how the data were recorded: their order, choice, copies and caps."""

import json
from collections.abc import Iterator

import numpy as np

from wmdp_engine.choosing.artefacts import find_copy, find_pile
from wmdp_engine.explain.mending import Mending
from wmdp_engine.explain.places import Places, amount
from wmdp_engine.explain.statements import tested
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.models import Dynamics, Transitions
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.models.dynamics.influence import reached_from

_ENOUGH_TO_SEE_TIES = 2**16


def in_order(data: Selection, mending: Mending) -> Iterator[Assumption]:
    if disorder := data.disorder:
        fields = (f"`{name}` to {json.dumps(value)}" for name, value in disorder.fields.items())
        yield tested(
            "rows_in_order",
            "Each row comes one step after the row before it",
            disorder.finding,
            f"Set the data's {' and '.join(fields)}, so that rows are put in order and no gap is "
            "crossed.",
            mending.patch(data=disorder.fields),
        )


def no_selection(data: Selection, outcomes: set[str]) -> Assumption:
    read = sorted(data.filter_reads & outcomes)
    return tested(
        "no_selection_on_outcome",
        "Rows were not kept or dropped for their outcome",
        f"`where` reads '{read[0]}'" if read else None,
        "Filter only on what was known before each step, such as the date or the state.",
    )


def distinct_rows(
    model: Dynamics | Transitions, data: Selection, outcomes: set[str], level: float
) -> Iterator[Assumption]:
    drawn = [column for name, column in data.columns.items() if name in outcomes]
    if data.repeats is not None or not drawn:
        return
    known = (data.columns.get(each.name) for each in (*model.state, *model.action))
    # A state that never comes twice would make a class of each row, in which nothing surprises.
    held = [column for column in known if column is not None and _recurs(column)]
    noises = model.noise if isinstance(model, Dynamics) else []
    flags = [data.columns[noise.censored] for noise in noises if noise.censored]
    finding = None
    if copy := find_copy(drawn, held, np.any(flags, axis=0) if flags else None, level):
        first, again = (Places(data).rows(at, at + copy.length) for at in (copy.source, copy.start))
        finding = f"{again} repeat {first}, value for value"
    yield tested(
        "distinct_samples",
        "No stretch of rows is a copy of another",
        finding,
        "Remove the copy from the data. It adds no evidence, yet narrows every interval.",
    )


def uncapped(
    model: Dynamics, noise: NoiseVariable, data: Selection, level: float, mending: Mending
) -> Iterator[Assumption]:
    if noise.names:
        return
    values, counts = data.columns[noise.name], Samples(data.columns, data.repeats).counts
    name, claim = f"uncapped[{noise.name}]", f"No limit cut the recorded '{noise.name}' short"
    total, at_its_end = int(counts.sum()), values.max() >= noise.span[1]
    if noise.censored:
        claim += f" where '{noise.censored}' is 0"
        if (seen := data.columns[noise.censored] == 0).any() and values[seen].max() == values.max():
            values, counts = values[seen], counts[seen]
        else:
            at_its_end = True
    if at_its_end or (pile := find_pile(values, counts, level)) is None:
        yield tested(name, claim, None, "")
        return
    cap = amount(pile.value, 10)
    finding = (
        f"it is exactly {cap} on {pile.count:,} of {total:,} rows and never more, while the next "
        f"value, {amount(pile.next_value, 10)}, has {pile.next_count:,}"
    )
    following = reached_from(model, [noise.name])
    patch, remedy = None, "If they sold out or met a sensor's limit, "
    if noise.censored:
        remedy += f"make '{noise.censored}' 1 on those rows."
    elif model.unknowns or any(following.intersection(each.givens) for each in model.noise):
        remedy += "this model needs data that were recorded without the limit."
    else:
        remedy += "declare the noise `censored` by a column that is 1 on every such row."
        # Other piles would be other limits, which only the user's own column can tell.
        if pile.alone and np.isfinite(noise.span[1]):
            patch = mending.censored_at(noise, pile.value)
    yield tested(
        name, claim, finding, f"{remedy} If it cannot exceed {cap}, end its range there.", patch
    )


def _recurs(column: Vector) -> bool:
    """More often than a copy or two would make it."""
    head = column[:_ENOUGH_TO_SEE_TIES]
    return 4 * np.unique(head).size < head.size
