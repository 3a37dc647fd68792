"""The tables that `actions` reads, kept in memory. Only a certificate's revocation can change."""

import asyncio
from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache
from fastapi import HTTPException
from fastapi.concurrency import run_in_threadpool

from service.api.freshness import Fresh
from service.settings import MB
from service.store import certificates, log
from service.store.database import Database
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.trusted.documents.certificate import Revocation

_CAPACITY = 1024 * MB
_OVERHEAD = 2**14
# In memory each action is a dict, and a continuous input has tens of thousands.
_ACTION_SIZE = 256


@dataclass(frozen=True)
class _Entry:
    table: DecisionTable
    revocation: Fresh[Revocation | None]
    size: int


class DecisionTables:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._entries = LRUCache[str, _Entry](_CAPACITY, lambda entry: min(entry.size, _CAPACITY))
        self._loading = asyncio.Lock()

    async def in_force(self, certificate_id: str) -> DecisionTable:
        """The table of a certificate that is not revoked."""
        entry = self._entries.get(certificate_id) or await self._loaded(certificate_id)
        if revocation := await entry.revocation.get():
            raise HTTPException(
                410,
                f"this certificate was revoked at {revocation.revoked_at} ({revocation.reason}); "
                "use another",
            )
        return entry.table

    async def _loaded(self, id: str) -> _Entry:
        async with self._loading:
            if id not in self._entries:
                self._entries[id] = await run_in_threadpool(self._load, id)
            return self._entries[id]

    def _load(self, id: str) -> _Entry:
        with self._database.read() as connection:
            files = certificates.files(connection, id, DecisionTable.FILES)
        revocation = Fresh(self._database, partial(log.revocation, certificate_id=id))
        table = DecisionTable.from_files(files)
        size = 2 * sum(map(len, files.values())) + _ACTION_SIZE * len(table.policy.actions)
        return _Entry(table, revocation, _OVERHEAD + size)
