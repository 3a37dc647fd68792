"""A criterion in words."""

from wmdp_engine.trusted.documents.objective import Criterion


def steps_of(count: int) -> str:
    return "1 step" if count == 1 else f"{count:,} steps"


def event_of(goal: Criterion) -> str:
    """What a probability is of, as said of a run."""
    if goal.reach is None:
        return f"stays safe for {steps_of(goal.steps) if goal.steps else 'ever'}"
    safely = " safely" if goal.avoid else ""
    return f"reaches the goal{safely}" + (f" within {steps_of(goal.steps)}" if goal.steps else "")


def aim_of(goal: Criterion, payoff: str) -> str:
    """`payoff` names what a step brings, such as a cost."""
    if goal.type == "probability":
        return f"the {'least' if goal.minimize else 'greatest'} chance that a run {event_of(goal)}"
    discount = "" if goal.discount is None else f", with a discount of {goal.discount:.15g}"
    if goal.steps:
        return f"{payoff} over {steps_of(goal.steps)}{discount}"
    return f"{goal.type} {payoff}{discount}"
