"""Where the tables and policies that a problem names come from."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

MAX_FILE_BYTES = 2**30
# What zipfile raises for a damaged archive. A ProblemError is a ValueError, so catch it first.
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
GZIP = b"\x1f\x8b"
COMPRESSED: dict[bytes, tuple[str, Callable[[io.BytesIO], Any]]] = {
    GZIP: ("gzip", gzip.open),
    b"\xfd7zXZ\0": ("xz", lzma.open),
    b"BZh": ("bzip2", bz2.open),
}
COMPRESSED_SUFFIXES = ".gz", ".xz", ".bz2"


class Sources(Protocol):
    """Each method raises a ProblemError for what it does not have."""

    def dataset(self, id: str) -> bytes:
        """An uploaded file, by the hex SHA-256 of its bytes."""

    def file(self, path: str) -> bytes:
        """A file on this machine. A server refuses."""

    def policy(self, certificate_id: str) -> Policy:
        """An earlier certificate's policy."""


class LocalSources:
    """Files relative to a folder, for the library and the command line."""

    def __init__(self, folder: Path = Path()) -> None:
        self.folder = folder

    def dataset(self, id: str) -> bytes:
        raise ProblemError(
            f"data set '{id}' is on a server; certify there, or name the data with `file`"
        )

    def file(self, path: str) -> bytes:
        return read_file(self.folder / path)

    def policy(self, certificate_id: str) -> Policy:
        path = self.folder / certificate_id
        if not path.is_file():
            raise ProblemError(
                f"policy.certificate: there is no file {path}; give the path of an exported "
                "policy, or certify on the server that holds the certificate"
            )
        return Policy.load(path)


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise too_many_bytes(str(path), MAX_FILE_BYTES)
        if path.is_file():
            return path.read_bytes()
        with path.open("rb") as stream:  # a pipe tells no size
            return read_limited(stream, MAX_FILE_BYTES, str(path))
    except ProblemError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ProblemError(f"cannot read {path}: {cause}; check the path") from None


def read_unpacked(path: Path) -> bytes:
    """A file that may be compressed. The content decides, never the name."""
    content = read_file(path)
    try:
        return unpacked(content, MAX_FILE_BYTES)
    except ProblemError as error:
        raise type(error)(f"{path}: {error.detail}") from None


def unpacked(content: bytes, limit: int) -> bytes:
    start, _ = unpacked_start(content, lambda _: limit)
    if len(start) > limit:
        raise too_many_bytes("the unpacked file", limit)
    return start


def unpacked_start(content: bytes, limit: Callable[[int], int]) -> tuple[bytes, int]:
    """What it unpacks to, and from how many bytes. It stops once past the `limit` for so many."""
    packed = io.BytesIO(content)
    for signature, (name, opened) in COMPRESSED.items():
        if content.startswith(signature):
            try:
                return _read_past(opened(packed), lambda: limit(packed.tell())), packed.tell()
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise ProblemError(
                    f"the {name} file is damaged ({error}); compress it again"
                ) from None
    return content, len(content)


def plain_name(path: Path) -> Path:
    """Without the ending that compression added."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path


def read_limited(stream: io.BufferedIOBase, limit: int, what: str) -> bytes:
    content = _read_past(stream, lambda: limit)
    if len(content) > limit:
        raise too_many_bytes(what, limit)
    return content


def _read_past(stream: io.BufferedIOBase, limit: Callable[[], int]) -> bytes:
    content = io.BytesIO()
    while content.tell() <= limit() and (chunk := stream.read(2**20)):
        content.write(chunk)
    return content.getvalue()


def too_many_bytes(what: str, limit: int) -> TooLargeError:
    return TooLargeError(
        f"{what} is over {limit / 2**20:g} MB; drop unneeded columns, or split it into files"
    )
