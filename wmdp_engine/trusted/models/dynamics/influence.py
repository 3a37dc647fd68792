"""Which states the noise and the actions can move, and the declarations that rest on that."""

from collections.abc import Collection

from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import parse
from wmdp_engine.trusted.noise.whole import noise_groups


def reached_from(model: Dynamics, sources: Collection[str]) -> set[str]:
    """The sources, and the states whose equations, as written, lead back to one at any step."""
    reads = {name: parse(text, f"model.next.{name}").names for name, text in model.next.items()}
    reached = set(sources)
    for _ in reads:
        reached |= {name for name, names in reads.items() if names & reached}
    return reached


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
