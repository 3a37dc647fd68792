"""Requests' calls in children: which may run when, and their end when the client leaves.

A call must change nothing outside its child, since it may be ended, or begun again, at any moment.
"""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Generic, TypeVar

import anyio
from starlette.requests import ClientDisconnect
from starlette.types import Receive

Returned = TypeVar("Returned")

# It runs a function in a child, and calls `watch` with the CPU seconds that this has taken so far.
Call = Callable[..., Returned]

client: ContextVar[Receive] = ContextVar("client")
"""The present request's messages."""

QUICK_SLOTS, LONG_SLOTS = 4, 2
# Past either, a call is not quick. A busy machine stretches only the second.
_QUICK_CPU_SECONDS, _QUICK_SECONDS = 0.3, 5
_LOOK_SECONDS = 0.05


class Calls:
    """Quick calls have slots of their own, which a slow one gives up once another is waiting."""

    def __init__(self) -> None:
        self._quick = anyio.CapacityLimiter(QUICK_SLOTS)
        self._long = anyio.CapacityLimiter(LONG_SLOTS)
        self._threads = anyio.CapacityLimiter(QUICK_SLOTS + LONG_SLOTS)

    async def run(self, call: Call[Returned], quick: bool) -> Returned:
        """The request's body must have been read, as the rest of it is dropped."""
        work = asyncio.create_task(self._in_turn(call, quick))
        departure = asyncio.create_task(_departure(client.get()))
        try:
            await asyncio.wait([work, departure], return_when=asyncio.FIRST_COMPLETED)
        finally:
            departure.cancel()
            if work.cancel():
                await asyncio.wait([work])
        if work.cancelled():
            raise ClientDisconnect
        return work.result()

    async def _in_turn(self, call: Call[Returned], quick: bool) -> Returned:
        slot = self._quick if quick else self._long
        await slot.acquire()
        attempt = _Attempt(call, self._threads)
        try:
            while slot is self._quick and not await attempt.ends_within(_LOOK_SECONDS):
                if attempt.is_slow and self._quick.statistics().tasks_waiting:
                    try:
                        self._long.acquire_nowait()
                    except anyio.WouldBlock:
                        break  # a waiting child would keep its memory, so the call begins again
                    self._quick.release()
                    slot = self._long
            else:
                await attempt.ends_within(None)
                return attempt.task.result()
        finally:
            slot.release()
            await attempt.stop()
        return await self._in_turn(call, quick=False)


class _StoppedError(Exception):
    pass


class _Attempt(Generic[Returned]):
    def __init__(self, call: Call[Returned], threads: anyio.CapacityLimiter) -> None:
        self._started, self._cpu_seconds, self._stopped = time.monotonic(), 0.0, False
        watched = partial(call, watch=self._watch)
        self.task = asyncio.create_task(anyio.to_thread.run_sync(watched, limiter=threads))

    def _watch(self, cpu_seconds: float) -> None:
        self._cpu_seconds = cpu_seconds
        if self._stopped:
            raise _StoppedError

    @property
    def is_slow(self) -> bool:
        seconds = time.monotonic() - self._started
        return self._cpu_seconds > _QUICK_CPU_SECONDS or seconds > _QUICK_SECONDS

    async def ends_within(self, seconds: float | None) -> bool:
        await asyncio.wait([self.task], timeout=seconds)
        return self.task.done()

    async def stop(self) -> None:
        self._stopped = True
        await asyncio.shield(asyncio.gather(self.task, return_exceptions=True))


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
