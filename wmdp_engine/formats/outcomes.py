"""Whether `where` reads what a row is there to show."""

from collections.abc import Iterable, Mapping

from wmdp_engine.formats.scope import Scope

Cell = tuple[int, int]
"""A column, and 0 for the row itself or 1 for the next."""


def filter_reads(scope: Scope, names: Iterable[str], paired: Mapping[str, str]) -> frozenset[str]:
    """The names whose own cells `where` reads too. `paired` gives the state of each successor."""
    if scope.query.where is None:
        return frozenset()
    read = {(each.column, each.offset) for each in scope.reads(scope.query.where)}
    return frozenset(name for name in names if _own_cells(scope, name, paired) & read)


def _own_cells(scope: Scope, name: str, paired: Mapping[str, str]) -> set[Cell]:
    """Earlier rows, the calendar, the state and the action are all known before the step."""
    source, offset = scope.source(paired.get(name, name)), int(name in paired)
    if source is None:
        return set()

    def behind(settled: frozenset[str]) -> set[Cell]:
        reads = scope.behind(source, offset, settled)
        return {(r.column, r.offset) for r in reads if r.offset >= 0 and not r.calendar}

    known = scope.query.known
    fresh = behind(known - {name})
    own = fresh - {(column, 0) for column in scope.columns_of(known)}
    # Noise that is computed from states alone makes those states its outcome.
    return own if offset else own or fresh or behind(frozenset())
