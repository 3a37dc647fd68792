"""The backtest: what each policy would have paid on rows that the certificate never saw."""

import math
from collections.abc import Iterator

import numpy as np

from wmdp_engine.choosing.simulation import is_beyond
from wmdp_engine.comparing.acting import actor_of
from wmdp_engine.comparing.history import History
from wmdp_engine.comparing.replay import LONGEST_LANE, Replay, Replayed, first_state
from wmdp_engine.formats.holdout import check_backtest
from wmdp_engine.formats.selection import Selection
from wmdp_engine.packing import to_npy
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.claims import Claims
from wmdp_engine.trusted.bounds.measures import certified_case
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents import certificate
from wmdp_engine.trusted.documents.archive import BACKTEST_PAID, BACKTEST_TIMES
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.build import fits_in
from wmdp_engine.trusted.models.priced import Case

# A standard error from fewer stretches of rows than this would mislead.
FEWEST_STRETCHES = 4


def require_replayable(problem: Problem) -> None:
    """Refuses what the request alone shows that no backtest can do."""
    if problem.backtest is None:
        return
    if not isinstance(model := problem.model, Dynamics):
        raise ProblemError(
            f"backtest: a `{model.type}` model has no equations to say what another action would "
            "have done; remove `backtest`, or write a `dynamics` model"
        )
    if model.data is None:
        raise ProblemError("backtest: the model has no `data` to hold rows out of; remove it")
    goal = problem.criterion
    endless = goal.steps is None and goal.reach is None and model.terminal is None
    if isinstance(goal.meaning, Probability) and endless:
        raise ProblemError(
            "backtest: only the runs that fail ever end, so no rows can show a chance of being "
            "safe for ever; give the criterion `steps`, or remove `backtest`"
        )
    check_backtest(problem.backtest, model.data, DATA)


def backtest_of(
    case: Case, claims: Claims, held: Selection
) -> tuple[certificate.Replay, dict[str, bytes], list[str]]:
    """With its files and its warnings."""
    problem, grid, fits = case.problem, claims.model.one_step.grid, fits_in(claims.model)
    cases = [certified_case(case, claims.found), *[case.under_baseline()] * bool(problem.baseline)]
    history = History.of(problem, held, fits)
    replay = Replay(problem, grid, fits, history, [actor_of(each, grid) for each in cases])
    with np.errstate(all="ignore"):
        found = replay.run()
    defined = np.isfinite([found.paid, *found.measures.values()]).all(axis=(0, 1))
    if not defined.all():
        raise ProblemError(
            f"backtest: the cost or a measure is undefined at {held.place(int(defined.argmin()))}; "
            "correct that row, or widen the range of the state that it holds"
        )
    counts = np.ones(history.rows)
    if isinstance(problem.criterion.meaning, Probability):
        found = _whole_runs(found, replay)
        counts = found.finished.astype(float)
    stated = _summed(found, counts, -1 if claims.model.maximise else 1, problem)
    files = {BACKTEST_PAID: to_npy(found.paid)}
    if held.date:
        dates = [held.date(row) for row in range(history.rows)]
        stated.first, stated.last = dates[0], dates[-1]
        files |= _times(dates)
    return stated, files, [*history.warnings, *_warnings(replay, held)]


def _whole_runs(found: Replayed, replay: Replay) -> Replayed:
    """A run that the rows cut short has no outcome, even if one policy had finished it.

    Under `steps`, nor has one with too few rows for them all: only its early ends would count.
    """
    at, (firsts, lengths) = np.arange(found.finished.size), replay.lanes()
    last_end = np.maximum.reduceat(np.where(found.finished[replay.order], at, -1), firsts)
    if replay.problem.criterion.steps:
        last_end[lengths < replay.longest] = -1
    whole = np.zeros(at.size, bool)
    whole[replay.order] = at <= last_end.repeat(lengths)
    if not whole.any():
        raise ProblemError("backtest: the held-out rows hold no whole run; hold out more of them")
    return found._replace(paid=found.paid * whole, finished=found.finished & whole)


def _summed(found: Replayed, counts: Vector, sign: int, problem: Problem) -> certificate.Replay:
    """`counts` is what each row adds to the divisor, and `sign` turns a payoff into a cost."""
    means = (found.paid.sum(axis=1) / counts.sum()).tolist()
    measures = [{n: float(x[at].mean()) for n, x in found.measures.items()} for at in (0, -1)]
    stated = certificate.Replay(rows=counts.size, mean=means[0], measures=measures[0])
    if len(means) > 1:
        saved = sign * (found.paid[1] - found.paid[0])
        apart = np.abs(saved) > 1e-9 * np.abs(found.paid).max(axis=0)
        stated.baseline_mean, stated.baseline_measures = means[1], measures[1]
        stated.saving = float(saved.sum() / counts.sum()) + 0.0
        stated.standard_error = _standard_error(saved, counts, problem.criterion.steps or 1)
        if not isinstance(problem.criterion.meaning, Probability):
            stated.share_better = float(np.mean(apart & (saved > 0)))
            stated.share_worse = float(np.mean(apart & (saved < 0)))
    return stated


def _standard_error(saved: Vector, counts: Vector, steps: int) -> float | None:
    """From about √n stretches of rows, as neighbouring rows go together."""
    starts = np.arange(0, saved.size, steps * math.ceil(math.sqrt(saved.size / steps)))
    if starts.size < FEWEST_STRETCHES:
        return None
    apart = np.add.reduceat(saved - counts * saved.sum() / counts.sum(), starts)
    return math.hypot(*apart) * math.sqrt(starts.size / (starts.size - 1)) / float(counts.sum())


def _times(dates: list[str]) -> dict[str, bytes]:
    """In seconds, by the clock that the data use. A time that is a plain number has none."""
    if not all(date[4:5] == "-" for date in dates):
        return {}
    seconds = np.array([date[:19] for date in dates], "datetime64[s]").astype(np.int64)
    return {BACKTEST_TIMES: to_npy(seconds)}


def _warnings(replay: Replay, held: Selection) -> Iterator[str]:
    problem, history, (firsts, lengths) = replay.problem, replay.history, replay.lanes()
    for axis in (axis for axis in replay.grid.axes if axis.name in history.states):
        rows = np.sort(replay.order[firsts] if axis.name in history.moved else replay.order)
        values = history.states[axis.name][rows]
        if (beyond := rows[is_beyond(axis, values) & (not axis.wraps)]).size:
            yield (
                f"'{axis.name}' is beyond its range in {beyond.size:,} of the backtest's rows, "
                f"first at {held.place(int(beyond[0]))}. No policy was made for that, so each "
                "acts as at the range's end, or its run stops; widen the range"
            )
        if (unread := rows[np.isnan(values)]).size:
            yield (
                f"'{axis.name}' cannot be read in {unread.size:,} of the backtest's rows, first "
                f"at {held.place(int(unread[0]))}; there it follows `next` or `start`"
            )
    followed = [name for name in replay.grid.names if name not in history.states]
    if followed and not problem.start and (problem.criterion.steps or lengths.max() < 100):
        start = first_state(problem, replay.grid)
        named = ", ".join(
            f"{axis.name} = {repr(axis.label(0)) if axis.named else format(start[axis.name], 'g')}"
            for axis in replay.grid.axes
            if axis.name in followed
        )
        yield f"with no `start`, each run of the backtest begins at {named}"
    cut = firsts.size > np.unique(history.episodes).size
    if cut and not problem.criterion.steps and (followed or history.moved):
        yield f"to save time, the backtest starts again every {LONGEST_LANE:,} rows"
