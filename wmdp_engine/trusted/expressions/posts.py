"""Separates what is known once an action is chosen from what the noise then does.

A *post* is such a known part: `0.8 * x + u` in `0.8 * x + u + w`, or `(s * y)^0.4` in
`(s * y)^0.4 * exp(z)`. Sums are regrouped so that there are few. Every rewriting here is an
identity of real numbers.
"""

from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

from wmdp_engine.trusted.expressions.builder import Builder
from wmdp_engine.trusted.expressions.program import Expression, Step


class _Sum(NamedTuple):
    """scale · Σ count·step over `known`, plus the steps in `rest`."""

    scale: int
    known: dict[int, int]
    rest: tuple[int, ...] = ()
    """Constants, and terms that read the noise."""


class Separator:
    """Expressions that go through one of these share their equal posts."""

    def __init__(self, noise: Collection[str]) -> None:
        self._noise, self._build = frozenset(noise), Builder()
        self._one = self._build.number(1)
        self.posts: dict[str, Expression] = {}
        """By the name that stands for each. No user's name has a backtick."""

    def after_posts(self, expression: Expression) -> Expression:
        """The same value, from posts and noise alone."""
        return self._build.finish(self._whole(self._sum(expression), expression), expression)

    def split(self, expression: Expression) -> tuple[Expression, list[Expression]]:
        """A part with no noise, and terms of posts and noise, which add up to the expression."""
        parts = self._sum(expression)
        rest = [self._build.finish(step, expression) for step in parts.rest]
        constants = [step for step, each in zip(parts.rest, rest, strict=True) if not each.names]
        steady = self._added([self._known(parts), *constants])
        return self._build.finish(steady, expression), [each for each in rest if each.names]

    def _sum(self, source: Expression) -> _Sum:
        build, one = self._build, self._one

        def reads(parts: _Sum) -> frozenset[str]:
            steps = (*parts.known, *parts.rest)
            return frozenset().union(*(build.finish(step, source).names for step in steps))

        def apply(step: Step, args: list[_Sum]) -> _Sum:
            if step.op == "name":
                index = build.add("name", value=step.value)
                return (
                    _Sum(one, {}, (index,)) if step.value in self._noise else _Sum(one, {index: 1})
                )
            if step.op in ("+", "-", "negative"):
                last = args[-1] if step.op == "+" else self._negated(args[-1])
                return self._plus(args[0], last) if len(args) == 2 else last
            names = [reads(arg) for arg in args]
            if step.op == "*" and not names[0]:
                args, names = args[::-1], names[::-1]
            if step.op in ("*", "/") and not names[1]:
                factor, (scale, known, rest) = self._added(list(args[1].rest)), args[0]
                scaled = [build.add(step.op, each, factor) for each in (scale, *rest)]
                return _Sum(scaled[0], known, tuple(scaled[1:]))
            if any(each & self._noise for each in names):
                wholes = [self._whole(arg, source) for arg in args]
                return _Sum(one, {}, (build.add(step.op, *wholes, value=step.value),))
            plain = [self._added([self._known(arg), *arg.rest]) for arg in args]
            index = build.add(step.op, *plain, value=step.value)
            return (
                _Sum(one, {index: 1})
                if build.finish(index, source).names
                else _Sum(one, {}, (index,))
            )

        return source.run(apply)

    def _negated(self, parts: _Sum) -> _Sum:
        known = {step: -count for step, count in parts.known.items()}
        return _Sum(parts.scale, known, tuple(self._build.add("negative", s) for s in parts.rest))

    def _plus(self, first: _Sum, second: _Sum) -> _Sum:
        rest = first.rest + second.rest
        if not (first.known and second.known):
            return (first if first.known else second)._replace(rest=rest)
        left, right = (
            each.known if each.scale == self._one else {self._known(each): 1}
            for each in (first, second)
        )
        # A count of 0 stays, as its step may be undefined.
        return _Sum(self._one, {s: left.get(s, 0) + right.get(s, 0) for s in left | right}, rest)

    def _known(self, parts: _Sum) -> int:
        build = self._build
        terms = [build.add("*", build.number(n), step) for step, n in sorted(parts.known.items())]
        return build.add("*", parts.scale, self._added(terms))

    def _whole(self, parts: _Sum, source: Expression) -> int:
        """With a post in place of the known part. A sum and its negative share one."""
        if not parts.known:
            return self._added(list(parts.rest))
        build, sign = self._build, -1 if parts.known[min(parts.known)] < 0 else 1
        step = self._known(_Sum(self._one, {each: sign * n for each, n in parts.known.items()}))
        self.posts.setdefault(f"`{step}", build.finish(step, source))
        scale = build.add("*", build.number(sign), parts.scale)
        return self._added(
            [build.add("*", scale, build.add("name", value=f"`{step}")), *parts.rest]
        )

    def _added(self, steps: list[int]) -> int:
        return reduce(lambda a, b: self._build.add("+", a, b), steps, self._build.number(0))
