"""Replaying a log from its first entry, and holding it to the rules of docs/bundle.md."""

from collections import Counter
from collections.abc import Sequence

from wmdp.audit import merkle
from wmdp.audit.envelopes import peek, unseal
from wmdp.audit.keys import PublicKey
from wmdp.audit.records import (
    Activated,
    AuditError,
    Checkpoint,
    Deleted,
    Entry,
    Erased,
    KeyAdded,
    KeyRetired,
    Outcome,
    Revoked,
    decode,
)
from wmdp.audit_schemas import StoredEntry
from wmdp_engine.trusted.documents.certificate import Erasure, Revocation
from wmdp_engine.trusted.errors import ProblemError


class Replay:
    """What the entries so far say. None of it is to be believed until `confirm` has passed."""

    def __init__(self, trusted: Sequence[PublicKey]) -> None:
        self.keys: list[PublicKey] = []
        """In the order of their use."""
        self.outcomes: dict[str, tuple[Outcome, str]] = {}
        """By job, with the time."""
        self.issued: set[str] = set()
        self.activations: list[tuple[Activated, str]] = []
        self.revocations: dict[str, Revocation] = {}
        self.erasures: dict[str, tuple[Erased, str]] = {}
        """By job, with the time."""
        self.deletions: list[tuple[Deleted, str]] = []
        self.datasets: dict[str, bool] = {}
        """Each that a job has named → whether the server must still have it."""
        self.time = ""
        self._erased_certificates: set[str | None] = set()
        self._users: Counter[str] = Counter()
        self._trusted = {key.id for key in trusted}
        self._active_is_trusted = False
        self._tree = merkle.Frontier()
        self._states = [(self._tree.root, "")]
        self._sealed = True

    @property
    def size(self) -> int:
        return self._tree.size

    def root(self, size: int) -> str:
        return self._states[size][0].hex()

    def once_was(self, size: int, root: str, time: str) -> bool:
        return 0 <= size <= self.size and (root, time) == (self.root(size), self._states[size][1])

    def append(self, stored: StoredEntry) -> None:
        place, leaf = f"entry {self.size}", stored.leaf.encode()
        if stored.index != self.size:
            raise AuditError(f"{place} is missing")
        entry = decode(Entry, leaf, place)
        nodes = [node.hex() for node in self._tree.append(leaf)]
        self._states.append((self._tree.root, entry.time))
        copies = {"index": entry.index, "time": entry.time, "nodes": nodes} | {
            name: getattr(entry.event, name, None)
            for name in ("type", "job_id", "certificate_id", "series")
        }
        try:
            for name, value in copies.items():
                if getattr(stored, name) != value:
                    raise AuditError(f"its leaf disagrees with its stored `{name}`")
            if entry.time < self.time:
                raise AuditError("its time is before that of the entry before it")
            if entry.time != self.time and not self._sealed:
                raise AuditError("the entry before it has lost its checkpoint")
            self.time, self._sealed = entry.time, stored.checkpoint is not None
            self._apply(entry, stored.checkpoint.encode() if stored.checkpoint else None)
        except (AuditError, ProblemError) as error:
            raise AuditError(f"{place}: {error}") from None

    def confirm(self, signed: bytes) -> None:
        """That a key which the auditor trusts has signed exactly these entries."""
        signer = self._covered(signed, self.keys[-1:]).id
        if unknown := self._trusted - {key.id for key in self.keys}:
            raise AuditError(f"the key {min(unknown)}, which you gave, is not one of this log's")
        if not self._active_is_trusted:
            raise AuditError(
                f"the log is signed by the key {signer}, for which no key that you gave vouches; "
                "if a key was lost, get the new public key from the operator"
            )

    def require_prefix(self, signed: bytes) -> Checkpoint:
        """That the log begins with what a checkpoint from an earlier day covers."""
        saved, _ = unseal(Checkpoint, signed, self.keys)
        if saved.size > self.size:
            raise AuditError(
                f"the log had {saved.size:,} entries at {saved.time}, and has only {self.size:,}"
            )
        if not self.once_was(saved.size, saved.root, saved.time):
            raise AuditError(
                f"the log's first {saved.size:,} entries are not those of {saved.time}"
            )
        return saved

    def in_force(self, series: str, at: str) -> str | None:
        """The certificate's id."""
        earlier = (a for a, time in reversed(self.activations) if a.series == series and time <= at)
        if (last := next(earlier, None)) is None:
            return None
        revoked = self.revocations.get(last.certificate_id)
        return None if revoked and revoked.revoked_at <= at else last.certificate_id

    def erasure(self, job_id: str) -> Erasure | None:
        if job_id not in self.erasures:
            return None
        event, time = self.erasures[job_id]
        return Erasure(reason=event.reason, erased_at=time, erased_by=event.by)

    def _apply(self, entry: Entry, signed: bytes | None) -> None:
        event = entry.event
        if isinstance(event, KeyAdded):
            return self._add_key(event, signed)
        if signed is not None:
            self._covered(signed, self.keys[-1:])
        if isinstance(event, Outcome):
            if event.job_id in self.outcomes or event.certificate_id in self.issued:
                raise AuditError(f"job {event.job_id} or its certificate is logged twice")
            self.outcomes[event.job_id] = event, entry.time
            self.issued.update(filter(None, [event.certificate_id]))
            self.datasets |= dict.fromkeys(event.datasets, True)
            self._users.update(event.datasets if event.certificate_id else ())
        elif isinstance(event, Erased):
            self._erase(event, entry.time)
        elif isinstance(event, Deleted):
            if self._users[event.dataset]:
                raise AuditError(f"it deletes data set {event.dataset}, which a certificate uses")
            self.datasets[event.dataset] = False
            self.deletions.append((event, entry.time))
        elif isinstance(event, KeyRetired):
            if event.key_id not in [key.id for key in self.keys[-2:-1]]:
                raise AuditError("it retires a key other than the one that was replaced")
        elif event.certificate_id not in self.issued or event.certificate_id in self.revocations:
            raise AuditError(f"certificate {event.certificate_id} was revoked, or never issued")
        elif isinstance(event, Revoked):
            self.revocations[event.certificate_id] = Revocation(
                reason=event.reason, revoked_at=entry.time, revoked_by=event.by
            )
        elif event.certificate_id in self._erased_certificates:
            raise AuditError(f"it activates certificate {event.certificate_id}, which was erased")
        else:
            self.activations.append((event, entry.time))

    def _erase(self, event: Erased, time: str) -> None:
        if event.job_id not in self.outcomes or event.job_id in self.erasures:
            raise AuditError(f"job {event.job_id} was erased before, or has not ended")
        outcome, _ = self.outcomes[event.job_id]
        if event.certificate_id != outcome.certificate_id:
            raise AuditError(f"it names another certificate than that of job {event.job_id}")
        self.erasures[event.job_id] = event, time
        self._erased_certificates.add(event.certificate_id)
        self._users.subtract(outcome.datasets if outcome.certificate_id else ())

    def _add_key(self, event: KeyAdded, signed: bytes | None) -> None:
        key = PublicKey.from_pem(event.public_key_pem.encode())
        if signed is None or key.id != event.key_id or key.id in [k.id for k in self.keys]:
            raise AuditError("its key is used, misnamed or has no checkpoint")
        vouched = self._covered(signed, [*self.keys[-1:], key]) is not key
        self._active_is_trusted = key.id in self._trusted or (vouched and self._active_is_trusted)
        self.keys.append(key)

    def _covered(self, signed: bytes, signers: Sequence[PublicKey]) -> PublicKey:
        if peek(Checkpoint, signed)[1] not in [key.id for key in signers]:
            raise AuditError("the checkpoint is not signed by the key that was active")
        checkpoint, key = unseal(Checkpoint, signed, signers)
        if checkpoint != Checkpoint(size=self.size, root=self.root(self.size), time=self.time):
            raise AuditError("the entries up to here are not those that the checkpoint signs")
        return key
