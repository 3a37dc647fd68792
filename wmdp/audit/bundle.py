"""A bundle: the zip of all that an offline check needs. docs/bundle.md specifies it."""

import errno
import io
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from wmdp.audit.records import AuditError
from wmdp_engine.trusted.errors import ProblemError

Source = str | os.PathLike[str] | bytes | IO[bytes]


class Receipt(NamedTuple):
    """What shows that an entry is in the log."""

    entry: bytes
    inclusion: bytes
    checkpoint: bytes


ENVELOPE = "certificate.dsse.json"
# The names of the files of two receipts. The second is there only for a revoked certificate.
ISSUE = ("log/entry.json", "log/inclusion.json", "log/checkpoint.dsse.json")
REVOCATION = tuple(name.replace("log/", "revocation/") for name in ISSUE)
SEALS = (ENVELOPE, *ISSUE, *REVOCATION)

MAX_BYTES = 2**33
MAX_FILES = 1000
MAX_SEAL_BYTES = 2**26

# What zipfile raises on bad bytes. RuntimeError covers passwords and unknown zip versions.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    OverflowError,
)


def seals(envelope: bytes, issue: Receipt, revocation: Receipt | None) -> dict[str, bytes]:
    """The files that stand beside the signed ones."""
    return dict(zip(SEALS, (envelope, *issue, *(revocation or ())), strict=False))


def write(target: IO[bytes], files: Mapping[str, Iterable[bytes]]) -> None:
    """Each file comes in parts, so that none is held whole. The same files give the same zip."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in sorted(files):
            with archive.open(name, "w", force_zip64=True) as member:
                member.writelines(files[name])


class Bundle:
    """An archive whose table of contents is within the limits."""

    def __init__(self, archive: zipfile.ZipFile, max_bytes: int) -> None:
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        self._archive = archive
        self.sizes = {member.filename: member.file_size for member in members}
        if len(members) > MAX_FILES:
            raise AuditError(f"the zip holds {len(members):,} files; the limit is {MAX_FILES:,}")
        for name, count in Counter(member.filename for member in members).items():
            if count > 1:
                raise AuditError(f"the zip holds {name!r:.80} twice")
        if (total := sum(self.sizes.values())) > max_bytes:
            raise AuditError(
                f"the zip unpacks to {total / 2**20:,.0f} MB, over the limit of "
                f"{max_bytes >> 20:,} MB; if you have the memory, raise --max-megabytes"
            )
        for member in members:
            # Other methods are unpacked with no bound on their output.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise AuditError(f"{member.filename!r:.80} is neither stored nor deflated")
        self.revoked = any(name in self.sizes for name in REVOCATION)
        for name in SEALS if self.revoked else (ENVELOPE, *ISSUE):
            if name not in self.sizes:
                raise AuditError(f"the zip has no {name}; use the bundle as it was downloaded")
            if self.sizes[name] > MAX_SEAL_BYTES:
                raise AuditError(f"{name} is over the limit of {MAX_SEAL_BYTES >> 20} MB")

    def receipt(self, names: Iterable[str]) -> Receipt:
        return Receipt(*map(self.read, names))

    def read(self, name: str) -> bytes:
        with _damage_means(f"{name} is damaged"), self._archive.open(name) as member:
            # With a length, a member that understates its size is not unpacked any further.
            return member.read(self.sizes[name] + 1)


@contextmanager
def opened(source: Source, max_bytes: int = MAX_BYTES) -> Iterator[Bundle]:
    """An AuditError for what the source holds, and a ProblemError if it cannot be opened."""
    with ExitStack() as cleanup:
        if isinstance(source, str | os.PathLike):
            source = cleanup.enter_context(_file_at(Path(source)))
        stream = _seekable(source)
        with _damage_means("this is no whole zip file"):
            archive = cleanup.enter_context(zipfile.ZipFile(stream))
        yield Bundle(archive, max_bytes)


def _file_at(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise ProblemError(f"cannot read {path}: {error.strerror}; check the path") from None


def _seekable(source: bytes | IO[bytes]) -> IO[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise ProblemError(
            f"a {type(source).__name__} is no bundle; give the zip's path, its bytes, or a file "
            "that is open in the mode 'rb'"
        )
    return source if source.seekable() else io.BytesIO(source.read())


@contextmanager
def _damage_means(fault: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        # A bad offset makes a seek fail with EINVAL. Other codes speak of the disk, not the bundle.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise AuditError(f"{fault} ({error!s:.200}); download it again") from None
