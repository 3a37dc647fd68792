"""Reading the tables that a problem names into the columns that its model needs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from wmdp_engine.formats.policy_tables import label_need, read_policy_table
from wmdp_engine.formats.selection import Ended, Need, Selection, available, select
from wmdp_engine.formats.sources import Sources
from wmdp_engine.packing import to_json
from wmdp_engine.trusted.arrays import Columns, Mask
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.certificate import DataUse
from wmdp_engine.trusted.documents.models import NO_ACTION, Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.objective import logged_measures
from wmdp_engine.trusted.documents.parts import Data, StateVariable, Variable
from wmdp_engine.trusted.documents.request import Backtest, Problem
from wmdp_engine.trusted.documents.samples import (
    BASELINE_TABLE,
    DATA,
    EARLIER_BASELINE,
    EARLIER_POLICY,
    LOWER,
    NEXT,
    POLICY_TABLE,
    TABLE,
    UPPER,
    Samples,
    Tables,
)
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval, enclose
from wmdp_engine.trusted.models.dynamics.build import may_be_saturated
from wmdp_engine.trusted.models.dynamics.regression import logged_equations
from wmdp_engine.trusted.models.logs.build import logged_cost
from wmdp_engine.trusted.models.pairs import Model
from wmdp_engine.trusted.models.stops import stop_conditions, stopping_ranges
from wmdp_engine.trusted.space.grid import Axis

MAX_SAMPLES = 2**50


@dataclass
class Inputs:
    tables: Tables = field(default_factory=dict)
    selections: dict[str, Selection] = field(default_factory=dict)

    @property
    def uses(self) -> list[DataUse]:
        return [use for selection in self.selections.values() for use in selection.uses]

    @property
    def warnings(self) -> list[str]:
        return [each for selection in self.selections.values() for each in selection.warnings]

    @property
    def digests(self) -> dict[tuple[str, ...], list[str]]:
        return {
            tuple(place.split(".")): [use.dataset for use in selection.uses]
            for place, selection in self.selections.items()
        }


def read_inputs(problem: Problem, sources: Sources) -> Inputs:
    """Data that disprove a declaration are refused, by row."""
    model, inputs = problem.model, Inputs()
    for path, data in problem.data().items():
        place = ".".join(path)
        if place in (POLICY_TABLE, BASELINE_TABLE):
            found = read_policy_table(problem, inputs.tables, data, sources, place)
            if not isinstance(model, Finite):
                _complete_actions(model, found)
        elif isinstance(model, Finite):
            found = _finite_table(problem, model, data, sources, place)
        elif isinstance(model, Dynamics):
            found = _noise_or_log(problem, model, data, sources)
        else:
            found = _log(problem, model, data, sources)
        if found.repeats is not None and found.repeats.sum(dtype=float) > MAX_SAMPLES:
            raise ProblemError(f"{place}: `repeats` add up to over {MAX_SAMPLES:,}; use fewer")
        inputs.selections[place], inputs.tables[place] = (
            found,
            Samples(found.columns, found.repeats),
        )
    for place, supplied in (EARLIER_POLICY, problem.policy), (EARLIER_BASELINE, problem.baseline):
        if supplied and supplied.certificate:
            document = sources.policy(supplied.certificate).to_dict()
            inputs.tables[place] = Samples({"json": np.frombuffer(to_json(document), np.uint8)})
    return inputs


def _logged(problem: Problem, model: Transitions) -> list[Need]:
    """The columns of the cost and of the measures, each within the narrowest of its ranges."""
    ranges: dict[str, tuple[float, float]] = {}
    for each in filter(None, [logged_cost(model), *logged_measures(problem.measures).values()]):
        low, high = ranges.get(each.column, (each.min, each.max))
        low, high = ranges[each.column] = max(low, each.min), min(high, each.max)
        if low >= high:
            raise ProblemError(f"measures: the ranges of '{each.column}' differ; make them equal")
    return [Need(name, Variable(name=name, min=a, max=b)) for name, (a, b) in ranges.items()]


def _ended(problem: Problem, read: Collection[str]) -> Ended:
    """The rows that the states which are read show to be past a run's end.

    A set that reads `step` ends no row, as a log holds for every step.
    """
    model = problem.model
    assert not isinstance(model, Finite)
    if problem.criterion.steps:
        clock = StateVariable(name=STEP, min=0, max=1)
        model = model.model_copy(update={"state": [*model.state, clock]})
    conditions = (each for each, _ in stop_conditions(model, problem.criterion))
    known = [each for each in conditions if each.names and each.names <= set(read)]
    stopping = stopping_ranges(model).keys() & set(read)
    spans = {state.name: state.span for state in model.state if state.name in stopping}

    def holds(states: Columns) -> Mask:
        env = {name: Interval.point(values) for name, values in states.items()}
        beyond = [
            (states[name] < low) | (states[name] > high) for name, (low, high) in spans.items()
        ]
        truths = (enclose(each, env) for each in known)
        return np.asarray(np.any([*beyond, *((lo > 0) | (hi < 0) for lo, hi in truths)], axis=0))

    return Ended(sorted(stopping.union(*(each.names for each in known))), holds)


def _state(state: StateVariable, prefix: str = "") -> Need:
    """A column of a log."""
    return Need(prefix + state.name, state, may_leave=state.outside == "stop")


def _finite_table(
    problem: Problem, model: Finite, data: Data, sources: Sources, place: str
) -> Selection:
    needs = [label_need("state", model.states), label_need("action", model.actions)]
    needs.append(label_need("next_state", model.states))
    priced = not isinstance(problem.criterion.meaning, Probability)
    needs += [Need(name, optional=True) for name in ("cost", "reward") * priced]
    ends, chance = [Need(LOWER), Need(UPPER)], Need("probability", optional=True)
    # The usual table is read once. Any other is read again, with what it must hold as needs.
    found = select(data, [*needs, chance], sources, place, also=ends)
    ranged = bool(found.seen) and _may_be_ends(found, place)
    if ranged or chance.name not in found.columns:
        wanted = [chance, *ends] if ranged else [Need(chance.name)]
        found = select(data, needs + wanted, sources, place)
    if priced and ("cost" in found.columns) == ("reward" in found.columns):
        raise ProblemError(f"{place} needs exactly one of the columns 'cost' and 'reward'")
    if ranged:
        _settle_ends(found.columns, place)
    return found


def _may_be_ends(found: Selection, place: str) -> bool:
    """Beside `probability`, columns of these names may be about something else."""
    given = found.columns.get("probability")
    if len(found.seen) == 1:
        (alone,), (absent,) = found.seen, {LOWER, UPPER} - found.seen.keys()
        found.warnings.append(
            f"{place}: the column '{alone}' is ignored, as there is no column '{absent}'"
        )
        return False
    # Ends that were swapped count too, so that they are refused.
    low, high = np.minimum(*found.seen.values()), np.maximum(*found.seen.values())
    if given is None or ((low <= given) & (given <= high) & (high <= 1)).any():
        return True
    found.warnings.append(
        f"{place}: the columns '{LOWER}' and '{UPPER}' are ignored, as in no row are they the ends "
        "of its `probability`"
    )
    return False


def _settle_ends(columns: Columns, place: str) -> None:
    """Ends that meet are an exact model."""
    low, high = columns[LOWER], columns[UPPER]
    if np.array_equal(low, high) and np.array_equal(low, columns.get("probability", low)):
        columns["probability"] = low
        del columns[LOWER], columns[UPPER]
    elif place != TABLE:
        raise ProblemError(
            f"{place}: the reference is the true model, so give each `probability` in place of "
            f"'{LOWER}' and '{UPPER}'"
        )


def _log(problem: Problem, model: Transitions, data: Data, sources: Sources) -> Selection:
    """Columns of states, of actions and of next states."""
    needs = [
        *map(_state, model.state),
        *(Need(v.name, None if v.points else v, optional=v == NO_ACTION) for v in model.action),
        *_logged(problem, model),
    ]
    if len({need.name for need in needs}) < len(needs):
        raise ProblemError(
            f"{DATA}: the cost column has a variable's name; use it as an expression"
        )
    names = [state.name for state in model.state]
    found = _series(model, data, needs, sources, names, _ended(problem, names), problem.backtest)
    _complete_actions(model, found)
    return found


def _complete_actions(model: Model, found: Selection) -> None:
    """A plant with no input needs no column for its one action. Points must be listed ones."""
    if NO_ACTION in model.action:
        for part in filter(None, [found, found.held_out]):
            part.columns.setdefault(NO_ACTION.name, np.zeros(Samples(part.columns).rows))
    for action in (each for each in model.action if each.points):
        values = found.columns[action.name]
        if (unlisted := ~Axis.of_variable(action).lists(values)).any():
            row = int(unlisted.argmax())
            raise ProblemError(
                f"{found.place(row)}: '{action.name}' is {values[row]:.10g}, which is not one "
                f"of its {action.points} points; list it with `values`, or correct the data"
            )


def _series(
    model: Model,
    data: Data,
    needs: Sequence[Need],
    sources: Sources,
    successors: Sequence[str] = (),
    ended: Ended | None = None,
    backtest: Backtest | None = None,
) -> Selection:
    """The model's own data, whose rows are steps in time."""
    return select(
        data,
        needs,
        sources,
        DATA,
        model.constants,
        successors,
        ended,
        also=[Need(state.name, state) for state in model.state],
        known=[variable.name for variable in (*model.state, *model.action)],
        series=True,
        backtest=backtest,
    )


def _noise_or_log(problem: Problem, model: Dynamics, data: Data, sources: Sources) -> Selection:
    noise = {variable.name: variable for variable in model.sampled_noise}
    states = {variable.name: variable for variable in model.state}
    given = [states[name] for variable in noise.values() for name in variable.givens]
    flags = [Variable(name=v.censored, values=[0, 1]) for v in noise.values() if v.censored]
    needs = {v.name: Need(v.name, v, flag=v in flags) for v in (*noise.values(), *given, *flags)}
    may_be_log = model.model_error is not None
    if not model.unknowns and not (
        may_be_log and noise.keys() - available(data, list(noise), sources)
    ):
        return _series(model, data, list(needs.values()), sources, backtest=problem.backtest)
    equations = logged_equations(model)
    for equation in equations:
        needs.pop(equation.noise.name if equation.noise else "", None)
        needs |= {name: _state(states[name]) for name in states if name in equation.reads}
        for action in model.action:
            if action.name in equation.reads:
                needs[action.name] = Need(action.name, action if action.names else None)
    learned = [equation.state for equation in equations]
    successors = [NEXT + name for name in learned]
    if len(available(data, successors, sources)) == len(successors):
        needs, paired = needs | {NEXT + name: _state(states[name], NEXT) for name in learned}, []
    else:
        needs, paired = needs | {name: _state(states[name]) for name in learned}, learned
    ended = _ended(problem, needs.keys() & states.keys())
    found = _series(model, data, list(needs.values()), sources, paired, ended, problem.backtest)
    for name in learned:
        values, error = found.columns[NEXT + name], model.model_errors[name]
        if (saturated := may_be_saturated(states[name], found.columns, error)).any():
            row = int(saturated.argmax())
            near = "at" if values[row] in states[name].span else "within `model_error` of"
            raise ProblemError(
                f"{found.place(row)}: the next '{name}' is {values[row]:.10g}, {near} the end of "
                "its range, where saturation hides the noise; widen the range if the plant did not "
                "saturate, or else use a `transitions` model. Dropping such rows would bias the fit"
            )
    return found
