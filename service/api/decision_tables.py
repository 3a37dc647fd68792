"""The tables that `actions` reads, kept in memory. Only which of them is in force can change."""

import asyncio
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa
from cachetools import LRUCache
from fastapi import HTTPException
from fastapi.concurrency import run_in_threadpool

from service.api.freshness import Fresh
from service.settings import MB
from service.store import certificates, log, series
from service.store.database import Database
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.trusted.documents.certificate import Revocation

_CAPACITY = 1024 * MB
_OVERHEAD = 2**14
# In memory each action is a dict, and a continuous input has tens of thousands.
_ACTION_SIZE = 256
_MOST_SERIES = 50_000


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
        self._series = LRUCache[str, Fresh[series.LastActivated | None]](_MOST_SERIES)

    async def in_force(self, certificate_id: str) -> DecisionTable:
        """The table of a certificate that is neither revoked nor erased."""
        entry = self._entries.get(certificate_id) or await self._loaded(certificate_id)
        try:
            revocation = await entry.revocation.get()
        except log.ErasedError:
            self._entries.pop(certificate_id, None)
            raise
        if revocation:
            raise HTTPException(
                410,
                f"this certificate was revoked at {revocation.revoked_at} ({revocation.reason}); "
                "use another",
            )
        return entry.table

    async def of_series(self, name: str) -> tuple[str, DecisionTable]:
        """The certificate that is in force, and its table."""
        id = await self._id_in_force(name)
        if entry := self._entries.get(id):
            return id, entry.table
        while True:  # loading takes time, in which another may be put in force
            loaded, entry = id, await self._loaded(id)
            if (id := await self._id_in_force(name)) == loaded:
                return id, entry.table

    async def _id_in_force(self, name: str) -> str:
        if known := self._series.get(name):
            last = await known.get()
        else:
            fresh = Fresh(self._database, partial(series.last_activated, name=name))
            last = await fresh.get()  # it raises for an unknown name, which so takes no room
            self._series[name] = fresh
        if last is None:
            raise HTTPException(409, f"no certificate is in force for {name!r} yet; activate one")
        if revocation := last.revocation:
            raise HTTPException(
                410,
                f"no certificate is in force for {name!r}: {last.certificate_id} was revoked at "
                f"{revocation.revoked_at} ({revocation.reason}); activate another",
            )
        return last.certificate_id

    async def _loaded(self, id: str) -> _Entry:
        async with self._loading:
            if id not in self._entries:
                self._entries[id] = await run_in_threadpool(self._load, id)
            return self._entries[id]

    def _load(self, id: str) -> _Entry:
        with self._database.read() as connection:
            files = certificates.files(connection, id, DecisionTable.FILES)
        revocation = Fresh(self._database, partial(_revocation, id=id))
        table = DecisionTable.from_files(files)
        size = 2 * sum(map(len, files.values())) + _ACTION_SIZE * len(table.policy.actions)
        return _Entry(table, revocation, _OVERHEAD + size)


def _revocation(connection: sa.Connection, id: str) -> Revocation | None:
    log.require_unerased(connection, id, "certificate_id")
    return log.revocation(connection, id)
