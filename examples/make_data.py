"""Writes examples/data/. Every row is synthetic, from the seeded plants below."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Table = tuple[str, Sequence[str], Iterable[Sequence[object]]]
DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
HEATING = np.linspace(-1, 1, 9)


def disturbances(rng: np.random.Generator, deviation: float, size: int) -> NDArray[np.float64]:
    return rng.normal(0, deviation, size).clip(-3 * deviation, 3 * deviation).round(3)


def demand(rng: np.random.Generator) -> Iterator[Table]:
    yield ("demand.csv", ["demand"], zip(np.minimum(rng.negative_binomial(10, 1 / 3, 700), 60)))
    yield ("parts.csv", ["demand"], zip(rng.binomial(12, 0.4, 2000)))
    days = np.arange(1456) % 7
    sold = rng.binomial(20, np.array([0.2, 0.2, 0.25, 0.3, 0.45, 0.6, 0.35])[days])
    yield ("weekday_demand.csv", ["day", "demand"], zip(np.array(DAYS)[days], sold, strict=True))


def thermostat(rng: np.random.Generator) -> Iterator[Table]:
    yield ("disturbances.csv", ["w"], zip(disturbances(rng, 0.3, 2000)))
    rooms = disturbances(rng, 0.1, 5000), disturbances(rng, 0.1, 5000)
    yield ("rooms.csv", ["draught", "sun"], zip(*rooms, strict=True))
    x, run = 0.0, []
    for w in disturbances(rng, 0.3, 8000):
        u = rng.choice(HEATING[abs(0.8 * x + HEATING) < 1.05])
        run.append((round(x, 4) + 0.0, u))
        x = 0.8 * x + u + w
    yield ("thermostat_run.csv", ["x", "u"], run)


def tank(rng: np.random.Generator) -> Iterator[Table]:
    level, run = 0.5, []
    for _ in range(20_000):
        pump = int(rng.random() < 0.5)
        run.append((round(level, 3), ("off", "on")[pump]))
        level = float(np.clip(0.5 * level + 0.4 * pump + rng.uniform(0, 0.1), 0, 1))
    yield ("tank_log.csv", ["level", "pump"], run)


def machine(rng: np.random.Generator) -> Iterator[Table]:
    steps = {"run": ([0, 1, 2], [0.6, 0.3, 0.1]), "service": ([-3, -2, 0], [0.5, 0.3, 0.2])}
    counts: dict[tuple[int, str, int], int] = {}
    for wear in range(10):
        for work in ("run", "service", "replace"):
            moves, chances = steps.get(work, ([-wear, 1 - wear], [0.9, 0.1]))
            for move, seen in zip(moves, rng.multinomial(5000, chances), strict=True):
                key = wear, work, min(max(wear + move, 0), 9)
                counts[key] = counts.get(key, 0) + seen
    yield (
        "machine_log.csv",
        ["wear", "work", "next_wear", "n"],
        [(*k, n) for k, n in counts.items()],
    )


def battery(rng: np.random.Generator) -> Iterator[Table]:
    """A site's load as a multiple of its forecast, for each hour of half a year."""
    yield ("load_ratios.csv", ["ratio"], zip((1 + disturbances(rng, 0.15, 4380)).round(3)))


def cold_room(rng: np.random.Generator) -> Iterator[Table]:
    """The warming by door openings, for each quarter of an hour of twelve weeks."""
    yield ("door_heat.csv", ["door"], zip(rng.gamma(2, 0.2, 8064).clip(0, 2.5).round(2)))


def make(folder: Path) -> None:
    for seed, plant in enumerate((demand, thermostat, tank, machine, battery, cold_room)):
        for name, header, rows in plant(np.random.default_rng(seed)):
            with (folder / name).open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    make(Path(__file__).parent / "data")
