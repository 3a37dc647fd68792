"""Which states the noise and the actions can move, and the declarations that rest on that."""

from collections.abc import Collection, Iterable, Mapping

from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, parse
from wmdp_engine.trusted.noise.whole import noise_groups


def reached_through(
    equations: Iterable[Mapping[str, Expression]], sources: Collection[str]
) -> set[str]:
    """The sources, and the states that lead back to one through any of these steps' equations."""
    reads = {(name, each.names) for step in equations for name, each in step.items()}
    reached = set(sources)
    while fresh := {name for name, names in reads if names & reached} - reached:
        reached |= fresh
    return reached


def reached_from(model: Dynamics, sources: Collection[str]) -> set[str]:
    """The sources, and the states whose equations, as written, lead back to one at any step."""
    written = {name: parse(text, f"model.next.{name}") for name, text in model.next.items()}
    return reached_through([written], sources)


def unmoved_states(model: Dynamics) -> set[str]:
    """Those that run their course whatever the noise and the actions are."""
    sources = [each.name for each in (*model.noise, *model.action, *model.unknowns)]
    sources += [name for name, error in model.model_errors.items() if error]
    return {state.name for state in model.state} - reached_from(model, sources)


def require_series_fit(model: Dynamics, calendar: Collection[str] = ()) -> None:
    """Refuses a `drift`, a `censored` or a calendar that no band here covers."""
    if moved := set(calendar) - unmoved_states(model):
        raise ProblemError(f"'{min(moved)}' is no calendar, as the noise or an action moves it")
    for group in noise_groups(model):
        drifting = [each.name for each in group if each.drift is not None]
        if drifting and len(group) > 1:
            raise ProblemError(
                f"model.noise: the `drift` of '{drifting[0]}' says nothing of how it goes with the "
                "other variables; declare `independent_noise`, or remove it"
            )
    for censored in (each.name for each in model.noise if each.censored):
        hidden = reached_from(model, [censored])
        for noise in model.noise:
            if unseen := hidden.intersection(noise.givens):
                raise ProblemError(
                    f"model.noise: '{noise.name}' is `given` '{min(unseen)}', which follows the "
                    f"censored '{censored}', so the data do not show it; remove that `given`"
                )
