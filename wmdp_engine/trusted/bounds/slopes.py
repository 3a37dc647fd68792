"""`paired` on continuous states: two neighbouring states under the same noise.

That brackets the difference quotients of J* in each closed cell, and so those of Q* in the action.
π's disadvantage Q*(x, π) − J*(x) is at most their sum from an optimal action to π's. Both the
distance and the quotients are of the size of the data's error, so the product is of second order.

1. If s ≥ sup|∂c| + β·sup|∂f|·s, then |∂J*| ≤ s, as a backup keeps that.
2. A segment can hold no optimal action if Q* falls on leaving it, or is lower at the centre.
3. If u is optimal at x and u + tk is allowed, J*(x + te) − J*(x) ≤ Q*(x + te, u + tk) − Q*(x, u).
   So each feedback k bounds ∂J* from above where +k is feasible, and from below where −k is.

A round does 2 and 3 with the brackets so far. Each round is sound by itself. A horizon needs no s:
each step has one round, which reads the next step's brackets.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.errors import ProblemError, Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Env, Expression, Interval, parse
from wmdp_engine.trusted.expressions.program import Step
from wmdp_engine.trusted.expressions.slopes import along
from wmdp_engine.trusted.models.abstraction import Stops
from wmdp_engine.trusted.models.dynamics.influence import reached_through
from wmdp_engine.trusted.models.pairs import allowed_expression, cost_expression, next_expressions
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Choices
from wmdp_engine.trusted.models.plants.layout import parameters
from wmdp_engine.trusted.models.plants.reach import Reach, Tree, extended
from wmdp_engine.trusted.models.plants.segments import Segments
from wmdp_engine.trusted.models.plants.stage import Stage
from wmdp_engine.trusted.models.plants.sums import chained, negated, product, size
from wmdp_engine.trusted.models.stops import stopping_ranges
from wmdp_engine.trusted.rounding import LARGEST_COST, Side, sum_error, well_up
from wmdp_engine.trusted.space.grid import Axis, Grid


class SlopesWitness(NamedTuple):
    centres: Vector
    offsets: Vector
    feedbacks: Vector
    """Some k beside 0: tries × cells × modes × moved states × ranges."""
    rounds: Vector
    """How many, as its one entry."""
    upper: Vector
    """For the upper evaluation of the disadvantage."""


class Later(NamedTuple):
    """Under a horizon: the differentiated states, and the next step's brackets on them."""

    moved: Sequence[Axis]
    brackets: list[Interval]


def moved_states(plant: Plant, models: Sequence[Dynamics] = ()) -> list[Axis] | Unavailable:
    """Those that a range of actions moves, directly or through others. They are differentiated.

    Under a horizon, `models` has every step's, as a state may pass on what an earlier step did.
    """
    model, ranged = plant.system.model, {action.name for action in plant.system.layout.ranged}
    if not ranged:
        return Unavailable("on continuous states it needs an action that is a number in a range")
    if any(model.model_errors.values()):
        return Unavailable("a `model_error` may vary in any way, so the optimum has no known slope")
    if stopping := stopping_ranges(model):
        return Unavailable(f"the optimum may jump where '{min(stopping)}' leaves its range")
    equations = [next_expressions(each) for each in models or [model]]
    reached = reached_through(equations, ranged)
    moved = [axis for axis in plant.grid.axes if axis.name in reached]
    for axis in moved:
        if not axis.continuous:
            return Unavailable(
                f"a numeric action moves the discrete '{axis.name}'; make it continuous"
            )
        if axis.wraps:
            return Unavailable(
                f"the optimum may jump where '{axis.name}' wraps; give it a wider range"
            )
    if model.terminal and (ending := parse(model.terminal, "model.terminal").names & reached):
        return Unavailable(f"`terminal` reads '{min(ending)}', so the optimum may jump in it")
    for each, moves in zip(models or [model], equations, strict=True):
        if limited := allowed_expression(each).names & reached:
            return Unavailable(
                f"`allowed` reads '{min(limited)}'; limit it with min() or clip() in `next`"
            )
        for expression in filter(None, [cost_expression(each), *moves.values()]):
            if why := without_slope(expression, reached):
                return why
    return moved


def without_slope(expression: Expression, names: Collection[str]) -> Unavailable | None:
    if not (indexing := _index_names(expression).intersection(names)):
        return None
    return Unavailable(
        f"{expression.place} picks from a list by '{min(indexing)}', so it has no slope; "
        "write it as a formula"
    )


def where_stopped(brackets: Interval, stops: Stops | None) -> Interval:
    """J* is 0 on terminal states, and whether a state is one does not depend on what is moved."""
    return Interval(*map(stops.applied, brackets, Side)) if stops else brackets


def _index_names(expression: Expression) -> frozenset[str]:
    """What its lists' indices read. A list is undefined between its entries, where slopes lead."""
    found: set[str] = set()

    def reads(step: Step, args: list[set[str]]) -> set[str]:
        names = {step.value} if step.op == "name" else set[str]().union(*args)
        if step.op == "lookup":
            found.update(names)
        return names

    expression.run(reads)
    return frozenset(found)


def slope_segments(plant: Plant, centres: Vector, offsets: Vector) -> Segments:
    ranged = plant.system.layout.ranged
    modes = [axis for axis in plant.actions.axes if axis.name not in {each.name for each in ranged}]
    segments = Segments(Grid(tuple(modes)), ranged, centres, offsets)
    segments.require_fit(plant.grid.size)
    return segments


@dataclass
class Slopes:
    """Each array over rows has the shape of the segments."""

    plant: Plant
    segments: Segments
    moved: Sequence[Axis]
    cost: list[Interval]
    """The quotients of c₀ in each moved state, and then in each range."""
    posts: dict[int, list[Interval]]
    """Likewise, for each post that they move."""
    reach: Reach
    candidates: Mask
    """The rows whose mode may be optimal."""
    brackets: list[Interval]
    """Of J*, for each moved state and cell."""
    later: list[Interval] | None
    choices: Choices

    @classmethod
    def start(
        cls, plant: Plant, segments: Segments, modes: Mask, later: Later | None = None
    ) -> "Slopes | Unavailable":
        moved = later.moved if later else moved_states(plant)
        if isinstance(moved, Unavailable):
            return moved
        # One float wider, so that a small move from a segment's edge stays inside its enclosures.
        boxes = segments.boxes()
        for action in segments.ranged:
            low, high = boxes[action.name]
            ends = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
            boxes[action.name] = Interval(*(np.clip(end, *action.span) for end in ends))
        choices = Choices(plant, boxes)
        names = [axis.name for axis in moved] + [action.name for action in segments.ranged]
        try:
            parts = choices.in_chunks(lambda cells: choices.local(cells, choices.env(cells), names))
        except ProblemError:
            return Unavailable("the equations are not defined between the listed actions")
        somewhere = choices.allowed[1].reshape(segments.shape)

        def joined(each: Sequence[Interval]) -> Interval:
            if (
                not any(x.lo.ndim for x in each)
                and len({(x.lo.item(), x.hi.item()) for x in each}) == 1
            ):
                return each[0]
            sizes = [part.cost.lo.shape for part in parts]
            ends = [
                np.concatenate(
                    [np.broadcast_to(x[end], shape) for x, shape in zip(each, sizes, strict=True)]
                )
                for end in (0, 1)
            ]
            return Interval(
                *(np.where(somewhere, end.reshape(segments.shape), 0.0) for end in ends)
            )

        cost = [joined(each) for each in zip(*(part.cost_slopes for part in parts), strict=True)]
        posts = {
            at: [
                joined(each) for each in zip(*(part.post_slopes[at] for part in parts), strict=True)
            ]
            for at, post in enumerate(plant.system.layout.posts)
            if post.expression.names.intersection(names)
        }
        limits = _limits(plant, moved, cost, posts, later)
        if isinstance(limits, Unavailable):
            return limits
        candidates = somewhere & modes.reshape(*modes.shape, *[1] * len(segments.ranged))
        brackets = [
            Interval(np.full(plant.grid.size, -s), np.full(plant.grid.size, s)) for s in limits
        ]
        return cls(
            plant,
            segments,
            moved,
            cost,
            posts,
            Reach.joined([part.reach for part in parts]),
            candidates,
            brackets,
            later.brackets if later else None,
            choices,
        )

    def narrow(self, feedbacks: Vector) -> None:
        """One round."""
        segments, count = self.segments, len(self.moved)
        if feedbacks.dtype != np.float64 or feedbacks.shape[1:] != (
            *segments.shape[:2],
            count,
            len(segments.ranged),
        ):
            raise WitnessError("the feedbacks need a number for each cell, mode, state and range")
        ahead = self._ahead()
        rows = np.nonzero(self._plausible(self._in_action(ahead))[0])
        firsts = np.searchsorted(rows[0], np.arange(self.plant.grid.size))

        def at_rows(each: Interval) -> Interval:
            if not each.lo.ndim:
                return each
            return Interval(*(np.broadcast_to(end, segments.shape)[rows] for end in each))

        cost, sides = [*map(at_rows, self.cost)], [*map(at_rows, segments.sides)]
        posts = {at: [*map(at_rows, each)] for at, each in self.posts.items()}
        ahead = {at: at_rows(each) for at, each in ahead.items()}
        room = [
            (side.lo > a.span[0], side.hi < a.span[1])
            for side, a in zip(sides, segments.ranged, strict=True)
        ]
        for index, (least, most) in enumerate(self.brackets):
            low, high = least[rows[0]], most[rows[0]]
            for k in (
                np.zeros((len(room), 1)),
                *(each[rows[0], rows[1], index].T for each in feedbacks),
            ):
                steps = [Interval.point(each) for each in k]
                # The post's own quotient is formed first, as that is where the feedback cancels.
                own, *moves = (
                    chained(s[index], zip(steps, s[count:], strict=True))
                    for s in (cost, *posts.values())
                )
                if k.any():
                    own, *moves = self._through_kinks(rows, index, k, [own, *moves])
                found = chained(own, zip(moves, ahead.values(), strict=True))
                low = np.where(_feasible(-k, room), np.maximum(low, found.lo), low)
                high = np.where(_feasible(k, room), np.minimum(high, found.hi), high)
            # Ends cross only on a row with no optimal action, or off the good event.
            low, high = np.minimum(low, high), np.maximum(low, high)
            hull = Interval(np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts))
            self.brackets[index] = where_stopped(hull, self.plant.stops)

    def _through_kinks(
        self, rows: tuple[Indices, ...], index: int, k: Vector, found: list[Interval]
    ) -> list[Interval]:
        """The quotients of c₀ and of each post along a feedback, tightened where they have a kink.

        A policy that holds a stock at its limit moves along the kink, and so does not feel it.
        """
        plant, layout, shape = self.plant, self.plant.system.layout, self.segments.shape
        sources = [(layout.steady_cost, None), *(layout.posts[at][:2] for at in self.posts)]
        if not (kinked := [at for at, (each, _) in enumerate(sources) if has_kink(each)]):
            return found
        env = {
            name: Interval(
                *(np.broadcast_to(x, self.choices.shape).reshape(shape)[rows] for x in box)
            )
            for name, box in self.choices.env(slice(None)).items()
        }
        rates = {action.name: x for action, x in zip(self.segments.ranged, k, strict=True)}
        for at in kinked:
            expression, fit = sources[at]
            exact = along(
                expression, env | parameters(fit), {self.moved[index].name: None, **rates}
            )
            low, high = negated(exact) if plant.maximise and not at else exact
            found[at] = Interval(np.fmax(found[at].lo, low), np.fmin(found[at].hi, high))
        return found

    def disadvantages(self, policy: Env) -> Vector:
        """Cells × modes: how much dearer the policy's ranges can be than that mode's best."""
        in_action = self._in_action(self._ahead())
        plausible, saving = self._plausible(in_action)
        rise = _climb(self.segments, in_action, self._ranges_of(policy))
        most = [
            each.reshape(*each.shape[:2], -1).max(axis=2)
            for each in (rise, np.where(plausible, saving, -np.inf))
        ]
        return np.asarray(np.nextafter(most[0] + most[1], np.inf))

    def least_disadvantages(self, policy: Env) -> Vector:
        """Cells × modes: how much dearer they are than the centre, and so than the best."""
        falling = [*map(negated, self._in_action(self._ahead()))]
        fall = _climb(self.segments, falling, self._ranges_of(policy))
        return np.asarray(-fall.reshape(*fall.shape[:2], -1).max(axis=2))

    def _ranges_of(self, policy: Env) -> list[Interval]:
        pad = (1,) * (len(self.segments.shape) - 1)
        return [
            Interval(*(e.reshape(-1, *pad) for e in policy[a.name])) for a in self.segments.ranged
        ]

    def _ahead(self) -> dict[int, Interval]:
        """The quotients of E[c₁ + β·J*(x′)] in each post, over each row's box of posts."""
        plant, beta, columns = self.plant, self.plant.criterion.beta, []
        # An entry for each cell, even where a discount of 0 adds nothing to it.
        nothing = Interval.point(np.zeros(plant.grid.size))
        discounted = {
            axis: chained(nothing, [(Interval.point(beta), each)])
            for axis, each in zip(self.moved, self.later or self.brackets, strict=True)
        }
        for at in self.posts:
            for side in Side:
                cells = _post_slope(plant, plant.post_axes[at], discounted, side)
                columns.append(extended(plant.post_axes, cells[..., None], at))
        if not columns:
            return {}
        found = self.reach.maxima(Tree(np.concatenate(columns, axis=-1))).T.reshape(
            -1, 2, *self.segments.shape
        )
        return {
            at: Interval(-lowest, highest)
            for at, (lowest, highest) in zip(self.posts, found, strict=True)
        }

    def _in_action(self, ahead: dict[int, Interval]) -> list[Interval]:
        """The quotients of Q* in each range."""
        return [
            chained(self.cost[index], ((self.posts[at][index], ahead[at]) for at in ahead))
            for index in range(len(self.moved), len(self.cost))
        ]

    def _plausible(self, in_action: list[Interval]) -> tuple[Mask, Vector]:
        """The rows that can hold an optimal action, and what each can save on the centre."""
        saving = _climb(self.segments, [*map(negated, in_action)], self.segments.sides)
        plausible = self.candidates & ~(saving < 0)
        for action, side, slope in zip(
            self.segments.ranged, self.segments.sides, in_action, strict=True
        ):
            plausible &= ~(
                (slope.lo > 0) & (side.lo > action.span[0])
                | (slope.hi < 0) & (side.hi < action.span[1])
            )
        # Off the good event a cell may have none left, and any will do.
        plausible[~plausible.reshape(len(plausible), -1).any(axis=1)] = True
        return plausible, saving


def has_kink(expression: Expression) -> bool:
    return any(step.op in ("min", "max", "abs") for step in expression.steps)


def _feasible(k: Vector, room: Sequence[tuple[Mask, Mask]]) -> Mask:
    """The rows whose actions can all move a little along k, given the room below and above."""
    fits = [(x == 0) | np.where(x > 0, up, down) for x, (down, up) in zip(k, room, strict=True)]
    return np.asarray(np.all(fits, axis=0))


def _climb(segments: Segments, slopes: list[Interval], boxes: Sequence[Interval]) -> Vector:
    """At least Q(u) − Q(centre), for u in both the segment and the box; −∞ where there is none.

    The path runs along the first range, where the later ones are still at their centres, and so on.
    """
    total, half = np.zeros(segments.shape), segments.shape[-1] // 2
    for index, (side, slope, box) in enumerate(zip(segments.sides, slopes, boxes, strict=True)):
        later = (slice(None),) * (3 + index) + (slice(half, half + 1),) * (len(slopes) - 1 - index)
        low, high, least, most, start, stop = (
            np.moveaxis(end, 2 + index, -1)
            for end in (*side, *(np.broadcast_to(e, segments.shape)[later] for e in slope), *box)
        )
        rising = np.arange(2 * half) >= half
        steepest, inner = np.where(rising, most, -least), np.where(rising, low, high)
        whole = steepest * (high - low)
        start, stop = np.maximum(start, low), np.minimum(stop, high)
        inside = np.maximum(*(steepest * np.abs(end - inner) for end in (start, stop)))
        before = _outward(whole) - whole
        lost = sum_error(half) * (np.abs(inside) + _outward(np.abs(whole)))
        total = total + np.moveaxis(
            np.where(start <= stop, before + inside + lost, -np.inf), -1, 2 + index
        )
    return total


def _outward(terms: Vector) -> Vector:
    """Running sums along the last axis, from its middle to both ends."""
    left, right = np.split(terms, 2, axis=-1)
    return np.concatenate(
        [left[..., ::-1].cumsum(axis=-1)[..., ::-1], right.cumsum(axis=-1)], axis=-1
    )


def _stage_of(plant: Plant, post: Axis) -> Stage | None:
    return next((stage for stage in plant.stages if post in stage.posts), None)


def _post_slope(plant: Plant, post: Axis, brackets: dict[Axis, Interval], side: Side) -> Vector:
    """Cell array on the posts. Its own stage applies the chain rule, and the others average."""
    own = _stage_of(plant, post)
    if own is None:
        return plant.ahead(brackets[post].hi if side is Side.UPPER else -brackets[post].lo)

    def apply(stage: Stage, cells: Vector) -> Vector:
        if stage is not own:
            return stage.ahead(cells)
        slopes = {
            index: Interval(*(plant.along(stage, end) for end in brackets[axis]))
            for index, axis in enumerate(stage.states)
            if axis in brackets
        }
        return stage.steepest(post, slopes, side)

    return plant.through(np.zeros(plant.grid.shape), apply, first=own)


def _limits(
    plant: Plant,
    moved: Sequence[Axis],
    cost: list[Interval],
    posts: dict[int, list[Interval]],
    later: Later | None,
) -> Vector | Unavailable:
    """s, from the largest quotients anywhere."""
    paid, carried = np.array([size(each).max() for each in cost]), np.zeros((len(cost), len(moved)))
    for at, slopes in posts.items():
        post, largest = plant.post_axes[at], np.array([size(each).max() for each in slopes])
        if (stage := _stage_of(plant, post)) is None:
            carried[:, moved.index(post)] += largest
            continue
        paid += product(largest, stage.cost_slope(post))
        for index, axis in enumerate(stage.states):
            if axis in moved:
                carried[:, moved.index(axis)] += product(largest, stage.image_slope(index, post))
    for what, sizes in (("cost", paid), ("next state", carried)):
        if not (sizes < LARGEST_COST**0.25).all():
            return Unavailable(
                f"the {what} can jump, or has no bounded slope; smooth it, as with clip()"
            )
    paid, carried = paid[: len(moved)], plant.criterion.beta * carried[: len(moved)]
    if later:
        steepest = np.array([size(each).max() for each in later.brackets])
        if not (steepest < LARGEST_COST**0.5).all():
            return Unavailable("the optimum's slopes grow without bound over the horizon")
        return np.asarray(well_up(paid + carried @ steepest))
    # Any s that passes the test below will do, however it was found.
    limits = np.linalg.lstsq(np.eye(len(moved)) - carried, 1.01 * paid + 1e-3 * paid.sum())[0]
    if not (
        (limits >= 0) & (limits < LARGEST_COST**0.5) & (well_up(paid + carried @ limits) <= limits)
    ).all():
        return Unavailable(
            "with no feedback, the plant stretches distances faster than discounting shrinks them; "
            "put a stabilising feedback into `next`, and let the action add to it"
        )
    return np.asarray(limits)
