"""Time each contender in a process of its own, which is stopped if it cannot win."""

import gc
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from wmdp_engine.trusted.arrays import Vector

TOLERANCE = 1e-6
LONGEST_RUN = 20.0
_LONGEST_SET_UP = 300.0

Runs = Iterator[Callable[[], Any]]


@dataclass(frozen=True)
class Contender:
    solver: str
    method: str
    runs: Callable[[], Runs]
    """Converts the input and compiles, off the clock, then yields calls that give the answer."""


@dataclass(frozen=True)
class Contest:
    ours: Contender
    peers: list[Contender]
    truth: Vector


@dataclass(frozen=True)
class Timing:
    contender: Contender
    seconds: float = np.inf
    failure: str = ""

    def __str__(self) -> str:
        return self.failure or f"{self.seconds * 1000:,.1f} ms"


def race(contenders: Iterable[Contender], truth: Vector) -> Iterator[Timing]:
    """Each one's median time. A run is cut off at twice the best so far, or 1 second if more."""
    best = np.inf
    for contender in contenders:
        timing = measure(contender, truth, min(LONGEST_RUN, max(1.0, 2 * best)))
        best = min(best, timing.seconds)
        yield timing


def measure(contender: Contender, truth: Vector, limit: float = LONGEST_RUN) -> Timing:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(contender, truth, sender))
    child.start()
    sender.close()
    times: list[float] = []
    try:
        # The first run is the warm-up.
        while len(times) < 4 or (len(times) < 22 and sum(times) < 2):
            if not receiver.poll(_LONGEST_SET_UP):
                return Timing(contender, failure="never ready")
            receiver.recv()
            if not receiver.poll(limit):
                return Timing(contender, failure=f"over {limit:.0f} s")
            seconds, error = receiver.recv()
            if not error <= TOLERANCE:
                return Timing(contender, failure=f"off by {error:.1e}")
            times.append(seconds)
    except EOFError:
        return Timing(contender, failure="failed")
    finally:
        child.kill()
        child.join()
    return Timing(contender, statistics.median(times[1:]))


def _run(contender: Contender, truth: Vector, sender: Connection) -> None:
    # The peers' compiled code logs to standard output, which holds the table.
    os.dup2(2, 1)
    gc.disable()
    for run in contender.runs():
        sender.send("ready")
        start = time.perf_counter()
        answer = run()
        seconds = time.perf_counter() - start
        sender.send((seconds, float(np.abs(np.asarray(answer) - truth).max())))
