"""What routes work with."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool

from service.api.access import Access
from service.api.calls import Calls
from service.api.decision_tables import DecisionTables
from service.api.metrics import Metrics
from service.jobs.backend import Backend
from service.jobs.children import Caller, Children

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_LOOK_SECONDS = 0.5


class Context:
    def __init__(self, backend: Backend) -> None:
        self.settings, self.database = backend.settings, backend.database
        self.signer, self.queue, self.signals = backend.signer, backend.queue, backend.signals
        self.room = backend.room
        self.access = Access(self.database, self.settings.requests_per_second)
        self.metrics = Metrics(backend)
        self.decision_tables = DecisionTables(self.database)
        self.children = Children(self.settings.job_seconds, self.settings.job_memory_mb, niceness=1)
        self.ready, self.stopping = False, False
        self._calls = Calls()

    async def read(
        self,
        query: Callable[Concatenate[sa.Connection, Arguments], Returned],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Returned:
        def run() -> Returned:
            with self.database.read() as connection:
                return query(connection, *arguments, **options)

        return await run_in_threadpool(run)

    async def in_child(
        self,
        function: Callable[..., Returned],
        *arguments: Any,
        quick: bool = False,
        caller: Caller | None = None,
    ) -> Returned:
        """Call a module-level function in a warm child, under a job's limits of time and memory.

        It must store nothing: it is ended if the client leaves, and may be begun twice.
        """
        call = partial(self.children.call, function, *arguments, caller=caller)
        return await self._calls.run(call, quick)

    async def wait_for_end(
        self, has_ended: Callable[[sa.Connection, str], bool], id: str, seconds: float
    ) -> None:
        """Until the job or batch has ended, the time is up, or the server begins to stop."""
        deadline, hint = time.monotonic() + seconds, asyncio.Event()
        loop = asyncio.get_running_loop()
        with self.signals.listening("ended", lambda _: loop.call_soon_threadsafe(hint.set), id):
            while (left := deadline - time.monotonic()) > 0 and not self.stopping:
                if hint.is_set() or await self.read(has_ended, id):
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(hint.wait(), min(left, _LOOK_SECONDS))


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _context(request: Request) -> Context:
    return context_of(request)


Service = Annotated[Context, Depends(_context)]
Wait = Annotated[
    float, Query(ge=0, le=60, description="Wait up to this many seconds for it to end.")
]
