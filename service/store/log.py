"""Appending to the log, and reading entries and proofs from it, in the caller's transaction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, bindparam, insert, select, update

from service.store.clock import timestamp
from service.store.log_tables import log_entries, log_head
from wmdp.audit import merkle
from wmdp.audit.bundle import Receipt
from wmdp.audit.envelopes import peek, sign
from wmdp.audit.keys import Signer
from wmdp.audit.records import (
    AuditError,
    Checkpoint,
    ConsistencyProof,
    Entry,
    Erased,
    Event,
    InclusionProof,
    KeyAdded,
    KeyRetired,
    Revoked,
    encode,
)
from wmdp.audit_schemas import EntryPage, EventType, SigningKey, StoredEntry
from wmdp_engine.trusted.documents.certificate import Erasure, Revocation
from wmdp_engine.trusted.errors import ProblemError

Subject = Literal["job_id", "certificate_id"]

_entries = log_entries.c
_LOCK = select(log_head).with_for_update()
_REVOCATIONS = select(_entries.leaf).where(
    _entries.certificate_id.in_(bindparam("ids", expanding=True)), _entries.type == "revocation"
)
_ERASURES = {
    column: select(_entries.leaf).where(
        _entries[column].in_(bindparam("ids", expanding=True)), _entries.type == "erasure"
    )
    for column in ("job_id", "certificate_id")
}


class ErasedError(ProblemError):
    """What was asked for is no longer kept."""


class WrongKeyError(ProblemError):
    """This process does not hold the log's active key."""


@dataclass
class Head:
    """The right to append, until the transaction ends."""

    connection: Connection
    signer: Signer
    """The active key."""
    now: str
    """The time of all that is appended. It is never before an earlier entry's."""
    tree: merkle.Frontier

    def append(self, *events: Event) -> None:
        """Append the events, with one signed checkpoint after the last."""
        if not events:
            return
        rows = [self._row(event) for event in events]
        checkpoint = Checkpoint(size=self.tree.size, root=self.tree.root.hex(), time=self.now)
        rows[-1]["checkpoint"] = sign(self.signer, checkpoint)
        self.connection.execute(insert(log_entries), rows)
        self.connection.execute(
            update(log_head),
            {
                "size": self.tree.size,
                "peaks": b"".join(self.tree.peaks),
                "time": self.now,
                "key_id": self.signer.public.id,
            },
        )

    def _row(self, event: Event) -> dict[str, object]:
        index = self.tree.size
        leaf = encode(Entry(format=1, index=index, time=self.now, event=event))
        searched = ("type", "job_id", "certificate_id", "series")
        return {
            "position": index,
            "leaf": leaf,
            "nodes": b"".join(self.tree.append(leaf)),
            "checkpoint": None,
            "time": self.now,
            **{field: getattr(event, field, None) for field in searched},
        }


def lock_head(connection: Connection, signer: Signer) -> Head:
    """Wait for the right to append. On SQLite the transaction must have begun IMMEDIATE."""
    head, key_id = _lock(connection, signer)
    if key_id is None:
        head.append(_added(signer))
    elif active := signer.reloaded(key_id):
        head.signer = active
    else:
        raise WrongKeyError(
            f"{signer.path} is not this log's active signing key, {key_id}; put that key there "
            "or, if it is lost, run `wmdp signing rotate --lost`"
        )
    return head


def register_key(connection: Connection, signer: Signer) -> None:
    """On start: open an empty log with this key, or make sure that it is the active one."""
    lock_head(connection, signer)


def rotate_key(connection: Connection, old: Signer | None, new: Signer) -> bool:
    """The old key, unless it is lost, vouches for the new one, which then retires it.

    False if the new one is already active.
    """
    head, key_id = _lock(connection, new)
    if key_id == new.public.id:
        return False
    if any(key.id == new.public.id for key in keys(connection)):
        raise ProblemError(f"{new.path} holds a retired key; remove it, and a new one is made")
    if old is not None:
        head = lock_head(connection, old)
        key_id = head.signer.public.id
    head.append(_added(new))
    head.signer = new
    if key_id is not None:
        head.append(KeyRetired(key_id=key_id))
    return True


def _lock(connection: Connection, signer: Signer) -> tuple[Head, str | None]:
    row = connection.execute(_LOCK).one()
    now = max(timestamp(), row.time)
    return Head(connection, signer, now, merkle.Frontier(row.size, _hashes(row.peaks))), row.key_id


def _added(signer: Signer) -> KeyAdded:
    return KeyAdded(key_id=signer.public.id, public_key_pem=signer.public.pem)


def _hashes(joined: bytes) -> list[bytes]:
    step = merkle.HASH_BYTES
    return [joined[start : start + step] for start in range(0, len(joined), step)]


def size(connection: Connection) -> int:
    return int(connection.execute(select(log_head.c.size)).scalar_one())


def now(connection: Connection) -> str:
    """The present, by a clock that never runs behind the log."""
    return max(timestamp(), last_time(connection))


def last_time(connection: Connection) -> str:
    """No entry that is committed later has an earlier one."""
    return str(connection.execute(select(log_head.c.time)).scalar_one())


def latest(
    connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[Entry]:
    """The entries that meet the conditions, newest first."""
    query = select(_entries.leaf).where(*conditions).order_by(_entries.position.desc()).limit(limit)
    return [Entry.model_validate_json(leaf) for leaf in connection.scalars(query)]


def keys(connection: Connection) -> list[SigningKey]:
    """Every signing key, the active one first."""
    active = connection.scalar(select(log_head.c.key_id))
    return [
        SigningKey(
            id=event.key_id,
            public_key_pem=event.public_key_pem,
            active=event.key_id == active,
            added_at=entry.time,
        )
        for entry in latest(connection, _entries.type == "key_added")
        if isinstance(event := entry.event, KeyAdded)
    ]


def revocations(connection: Connection, certificate_ids: Collection[str]) -> dict[str, Revocation]:
    """Those of the certificates that are revoked."""
    found = {}
    for leaf in connection.scalars(_REVOCATIONS, {"ids": list(certificate_ids)}):
        entry = Entry.model_validate_json(leaf)
        if isinstance(event := entry.event, Revoked):
            found[event.certificate_id] = Revocation(
                reason=event.reason, revoked_at=entry.time, revoked_by=event.by
            )
    return found


def revocation(connection: Connection, certificate_id: str) -> Revocation | None:
    return revocations(connection, [certificate_id]).get(certificate_id)


def erasures(
    connection: Connection, ids: Collection[str], column: Subject = "job_id"
) -> dict[str, Erasure]:
    """Those of the jobs, or of the certificates, whose data are erased."""
    found, remaining = {}, iter(ids)
    while some := list(islice(remaining, 1000)):
        for leaf in connection.scalars(_ERASURES[column], {"ids": some}):
            entry = Entry.model_validate_json(leaf)
            if isinstance(event := entry.event, Erased):
                found[getattr(event, column)] = Erasure(
                    reason=event.reason, erased_at=entry.time, erased_by=event.by
                )
    return found


def require_unerased(connection: Connection, id: str, column: Subject) -> None:
    """Call it after the files are read, since an erasure may come between any two reads."""
    if erasure := erasures(connection, [id], column).get(id):
        raise ErasedError(
            f"the data of {column.removesuffix('_id')} {id} were erased at {erasure.erased_at} "
            f"({erasure.reason}); only its record and digests are kept"
        )


def page(connection: Connection, /, start: int, limit: int, **equal: str | None) -> EntryPage:
    """The entries from `start` on, as they are stored, whose columns have these values."""
    head = connection.execute(select(log_head)).one()
    wanted = [_entries[name] == value for name, value in equal.items() if value is not None]
    query = select(log_entries).where(_entries.position >= start, *wanted)
    rows = connection.execute(query.order_by(_entries.position).limit(limit + 1)).all()
    return EntryPage(
        size=head.size,
        root=merkle.Frontier(head.size, _hashes(head.peaks)).root.hex(),
        time=head.time,
        items=[_stored(row) for row in rows[:limit]],
        next_start=rows[limit].position if len(rows) > limit else None,
    )


def _stored(row: Row[Any]) -> StoredEntry:
    shown = {
        "index": row.position,
        "leaf": row.leaf.decode(errors="replace"),
        "nodes": [node.hex() for node in _hashes(row.nodes)],
        "checkpoint": row.checkpoint and row.checkpoint.decode(errors="replace"),
    }
    return StoredEntry(**row._asdict() | shown)


def position(connection: Connection, certificate_id: str, type: EventType) -> int | None:
    """Where the log records the certificate's issue (`outcome`) or its `revocation`."""
    wanted = (_entries.certificate_id == certificate_id, _entries.type == type)
    index: int | None = connection.scalar(select(_entries.position).where(*wanted))
    return index


def receipt(connection: Connection, index: int) -> Receipt:
    """Under the first checkpoint that covers the entry, which the key of its time signed."""
    signed = checkpoint(connection, covering=index)
    proof = inclusion(connection, index, peek(Checkpoint, signed)[0].size)
    leaf = connection.execute(select(_entries.leaf).where(_entries.position == index)).scalar_one()
    return Receipt(leaf, encode(proof), signed)


def checkpoint(connection: Connection, covering: int | None = None) -> bytes:
    """The newest signed checkpoint, or the first that covers the entry of that index."""
    query = select(_entries.checkpoint).where(_entries.checkpoint.is_not(None)).limit(1)
    if covering is None:
        query = query.order_by(_entries.position.desc())
    else:
        query = query.where(_entries.position >= covering).order_by(_entries.position)
    signed: bytes | None = connection.scalar(query)
    if signed is None:
        raise AuditError("the log has lost a checkpoint")
    return signed


def inclusion(connection: Connection, index: int, size: int) -> InclusionProof:
    path = _path(connection, merkle.inclusion_spans(index, size))
    return InclusionProof(index=index, size=size, path=path)


def consistency(connection: Connection, first: int, second: int) -> ConsistencyProof:
    path = _path(connection, merkle.consistency_spans(first, second))
    return ConsistencyProof(first=first, second=second, path=path)


def _path(connection: Connection, spans: Sequence[merkle.Span]) -> list[str]:
    ends = {merkle.last_leaf(node) for span in spans for node in merkle.nodes_of(span)}
    query = select(_entries.position, _entries.nodes).where(_entries.position.in_(ends))
    hashes = {
        (level, row.position >> level): node
        for row in connection.execute(query)
        for level, node in enumerate(_hashes(row.nodes))
    }
    try:
        return [merkle.span_hash(span, hashes).hex() for span in spans]
    except KeyError as missing:
        raise AuditError(f"the log has lost entry {merkle.last_leaf(missing.args[0])}") from None
