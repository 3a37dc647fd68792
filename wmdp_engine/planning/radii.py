"""How far n independent draws can be from their law in W, except with probability α."""

import math
from collections.abc import Sequence

from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.noise.blocks import declared_tail


def interval_radius(n: float, alpha: float) -> float:
    """On an interval of width 1."""
    return 1 / (2 * math.sqrt(n)) + _deviation(n, alpha)


def cube_radius(n: float, alpha: float, dimensions: int) -> float:
    """On the unit cube, under the sup norm."""
    if dimensions == 1:
        return interval_radius(n, alpha)
    return _cube_mean(n, dimensions) + _deviation(n, alpha)


def unordered_radius(n: float, alpha: float, outcomes: float) -> float:
    """On outcomes that are at most 1 apart."""
    return math.sqrt(outcomes / n) / 2 + _deviation(n, alpha)


def line_radius(noise: NoiseVariable, n: float, alpha: float) -> float:
    """The least that the variable's range and tail give; infinite if it has neither."""
    radius, tail = (noise.span[1] - noise.span[0]) * interval_radius(n, alpha), noise.tail
    if noise.names:
        return unordered_radius(n, alpha, len(noise.names))
    if tail and tail.subgaussian:
        terms = math.sqrt(math.pi / n) + math.sqrt(math.log(1 / alpha) / n)
        return min(radius, 2 * tail.subgaussian * terms)
    if tail and tail.moment and tail.bound:
        scale = tail.bound ** (1 / tail.moment)
        mean = scale * _moment_mean(n, tail.moment)
        if tail.moment >= 2:
            radius = min(radius, mean + scale * math.sqrt((1 - alpha) / (alpha * n)))
        return min(radius, mean / alpha)
    return radius


def joint_radius(
    noises: Sequence[NoiseVariable], weights: Sequence[float], n: float, alpha: float
) -> float:
    """For variables that may be dependent, under the ℓ1 metric with these weights."""
    moving = [(noise, weight) for noise, weight in zip(noises, weights, strict=True) if weight]
    if len(moving) <= 1:
        return sum(weight * line_radius(noise, n, alpha) for noise, weight in moving)
    widths = sum(weight * (noise.span[1] - noise.span[0]) for noise, weight in moving)
    if math.isfinite(widths):
        return widths * cube_radius(n, alpha, len(moving))
    mean = _cube_mean(n, len(moving))
    return sum(weight * _clipped_mean(noise, mean) for noise, weight in moving) / alpha


def _clipped_mean(noise: NoiseVariable, cube_mean: float) -> float:
    """One axis's part of E[W], clipped to its best interval: twice the mean distance clipped."""
    best, tail = (noise.span[1] - noise.span[0]) * cube_mean, noise.tail
    if tail:
        scale = tail.subgaussian or (tail.bound or 1) ** (1 / (tail.moment or 1))
        for reach in (scale * 2 ** (step / 4) for step in range(160)):
            best = min(best, 2 * reach * cube_mean + 4 * declared_tail(tail)(reach, 1.0, 1))
    return best


def _deviation(n: float, alpha: float) -> float:
    return math.sqrt(math.log(1 / alpha) / (2 * n))


def _cube_mean(n: float, dimensions: int) -> float:
    best, total = 1.0, 0.0
    for level in range(1, 64):
        total += 2.0**-level * min(2.0, 2.0 ** (dimensions * level / 2) / math.sqrt(n)) / 2
        best = min(best, 2.0**-level + total)
    return best


def _moment_mean(n: float, q: float) -> float:
    """2∫ min(2τ, √(τ/n)) dt for τ = min(1, t^−q), whose branches cross at τ = 1/(4n)."""
    reach, power = math.log(4 * n) / q, 1 - q / 2
    middle = math.expm1(power * reach) / power if power else reach
    return 2 * ((1 + middle) / math.sqrt(n) + math.exp(reach) / (2 * n * (q - 1)))
