"""How a model's equations fall into stages. None of this depends on a grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import ActionVariable, Variable
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Env, Expression, Interval, bind, enclose, linear_form
from wmdp_engine.trusted.expressions.builder import Builder
from wmdp_engine.trusted.expressions.posts import Separator
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.lipschitz import domain
from wmdp_engine.trusted.models.pairs import cost_expression, next_expressions
from wmdp_engine.trusted.noise.whole import noise_groups
from wmdp_engine.trusted.space.grid import Axis


class ListedPost(Axis):
    """The few values of a post that reads discrete variables alone, each within its rounding."""

    def cover(self, low: Vector, high: Vector) -> tuple[Indices, Indices]:
        first, last = (
            np.searchsorted(self.high[:-1], low),
            np.searchsorted(self.low[1:], high, "right"),
        )
        return np.minimum(first, last), np.maximum(first, last)


class Post(NamedTuple):
    expression: Expression
    fit: Fit | None
    axis: Axis | None
    """Uncut, over all that it can be. None for a state's next value that no noise enters."""


class Part(NamedTuple):
    """What one stage is made of."""

    blocks: list[int]
    images: dict[str, Expression]
    costs: list[Expression]
    posts: dict[str, Post]


@dataclass(frozen=True)
class Layout:
    steady_cost: Expression
    """c₀, in the user's sign."""
    parts: list[Part]
    direct: dict[str, Post]
    """The states whose next value no noise enters."""
    ranged: list[ActionVariable]
    """The actions whose whole range the posts cover."""

    @classmethod
    def of(
        cls, model: Dynamics, fits: Mapping[str, Fit], relaxed: bool, resolution: Resolution
    ) -> Self:
        noise, groups = {each.name for each in model.noise}, noise_groups(model)
        separator, cost, direct = Separator(noise), cost_expression(model), {}
        assert cost is not None
        steady_cost, terms = separator.split(cost)
        items: list[tuple[str | None, Expression]] = [(None, term) for term in terms]
        known: dict[str, tuple[Expression, Fit | None]] = {}
        for name, expression in next_expressions(model).items():
            if not expression.names & noise:
                direct[name] = Post(expression, fits.get(name), None)
            elif name in fits and fits[name].equation.unknowns:
                known[f"`fit {name}"], image = _fitted(expression, fits[name])
                items.append((name, image))
            else:
                items.append((name, separator.after_posts(expression)))
        known |= {name: (each, None) for name, each in separator.posts.items()}
        for given in (name for each in model.noise for name in each.givens):
            known[f"`given {given}"] = bind(f"`{given}`", "given", {given: None}), None
        ranged = [a for a in model.action if a.ranged or (relaxed and not a.names and a.count > 1)]
        whole = {a.name: ActionVariable(name=a.name, min=a.span[0], max=a.span[1]) for a in ranged}
        variables = [*model.state, *(whole.get(action.name, action) for action in model.action)]
        parts = []
        for blocks, own in _connected(items, [{each.name for each in group} for group in groups]):
            names = set[str]().union(*(expression.names for _, expression in own))
            names |= {
                f"`given {n}" for block in blocks for each in groups[block] for n in each.givens
            }
            posts = {
                n: Post(*known[n], _axis(n, *known[n], variables, resolution))
                for n in known
                if n in names
            }
            images = {state: expression for state, expression in own if state}
            parts.append(Part(blocks, images, [each for state, each in own if not state], posts))
        return cls(steady_cost, parts, direct, ranged)

    @property
    def posts(self) -> list[Post]:
        return [
            *(post for part in self.parts for post in part.posts.values()),
            *self.direct.values(),
        ]


def parameters(fit: Fit | None) -> Env:
    """The box that holds the true unknowns."""
    return {
        n: Interval(np.array(a), np.array(b))
        for n, (a, b) in (fit.intervals if fit else {}).items()
    }


def _fitted(expression: Expression, fit: Fit) -> tuple[tuple[Expression, Fit], Expression]:
    """A fitted equation is its post plus a constant times its noise."""
    assert fit.equation.noise is not None
    noise = fit.equation.noise.name
    form = linear_form(expression, [noise])
    assert form is not None
    rest, factors = form
    build = Builder()
    gain = factors[noise].run(lambda step, args: build.add(step.op, *args, value=step.value))
    added = build.add("*", gain, build.add("name", value=noise))
    image = build.add("+", build.add("name", value=f"`fit {fit.equation.state}"), added)
    return (rest, fit), build.finish(image, expression)


def _connected(
    items: Sequence[tuple[str | None, Expression]], blocks: Sequence[set[str]]
) -> list[tuple[list[int], list[tuple[str | None, Expression]]]]:
    """Expressions that read a block of noise in common must be in one stage."""
    groups: list[tuple[set[int], list[int]]] = []
    for index, (_, expression) in enumerate(items):
        read = {block for block, names in enumerate(blocks) if names & expression.names}
        joined = [group for group in groups if group[0] & read]
        groups = [group for group in groups if not group[0] & read]
        groups.append(
            (read.union(*(g[0] for g in joined)), [*(i for g in joined for i in g[1]), index])
        )
    return [(sorted(read), [items[index] for index in sorted(own)]) for read, own in groups]


def _axis(
    name: str,
    expression: Expression,
    fit: Fit | None,
    variables: Sequence[Variable],
    resolution: Resolution,
) -> Axis:
    used = [variable for variable in variables if variable.name in expression.names]
    if name.startswith("`given"):
        # Each value has its own law, so no resolution may merge two.
        values = Axis.of_variable(used[0]).low
        return ListedPost(name, values, values, range(values.size))
    listed = (
        not fit and math.prod(variable.count for variable in used) <= resolution.difference_boxes
    )
    env = domain(
        used, resolution, resolution.difference_boxes if listed else resolution.slope_boxes
    )
    low, high = (end.ravel() for end in enclose(expression, env | parameters(fit)))
    defined = ~(np.isnan(low) | np.isnan(high))
    low, high = low[defined], high[defined]
    if not (low.size and np.isfinite(high - low).all()):
        raise ProblemError(
            f"{expression.place}: the part without the noise is undefined or has no bound; "
            "limit it with min(), max() or clip()"
        )
    order = np.argsort(low)
    low, high = low[order], np.maximum.accumulate(high[order])
    starts = np.flatnonzero(np.append(True, low[1:] > high[:-1]))
    # A post that is one number everywhere has no range to cut.
    if (listed or low[0] == high[-1]) and starts.size <= resolution.few_values:
        return ListedPost(name, low[starts], high[np.append(starts[1:], 0) - 1], range(starts.size))
    return Axis.of_edges(name, np.array([low[0], np.nextafter(high[-1], np.inf)]))
