"""Ed25519 keys, and the files that hold them."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
    load_pem_public_key,
)
from securesystemslib.signer import CryptoSigner, SSlibKey

from wmdp_engine.formats.text import decode
from wmdp_engine.trusted.errors import ProblemError

_LONGEST_KEY_FILE = 2**16


class PublicKey:
    """Its `id` is the hex SHA-256 of its SubjectPublicKeyInfo in DER."""

    def __init__(self, key: Ed25519PublicKey) -> None:
        spki = PublicFormat.SubjectPublicKeyInfo
        self.id = hashlib.sha256(key.public_bytes(Encoding.DER, spki)).hexdigest()
        self.pem = key.public_bytes(Encoding.PEM, spki).decode()
        self.dsse = SSlibKey.from_crypto(key, self.id)

    @classmethod
    def from_pem(cls, pem: bytes, place: str = "the key") -> Self:
        with suppress(ValueError, UnsupportedAlgorithm):
            if isinstance(key := load_pem_public_key(pem), Ed25519PublicKey):
                return cls(key)
        raise ProblemError(
            f"{place} is not an Ed25519 public key in PEM; save the output of "
            "`wmdp signing public`, or a `public_key_pem` of GET /v1/keys with real line breaks"
        )


def load_public_keys(paths: Iterable[Path]) -> list[PublicKey]:
    """A file may hold several keys, one after the other."""
    keys = []
    for path in paths:
        text, _ = decode(_read(path))
        if "PRIVATE KEY" in text:
            raise ProblemError(
                f"{path} is a private key, which must stay on the server; "
                "give the public one, from `wmdp signing public`"
            )
        for block in re.findall(r"-----BEGIN .*?-----END [^-]*-----", text, re.DOTALL) or [text]:
            keys.append(PublicKey.from_pem(block.encode(errors="replace"), str(path)))
    return keys


Key = PublicKey | str | os.PathLike[str]


def public_keys(given: Key | Iterable[Key]) -> list[PublicKey]:
    """One or several, each a key or the path of a PEM file."""
    keys = []
    for key in [given] if isinstance(given, str) or not isinstance(given, Iterable) else given:
        if isinstance(key, PublicKey):
            keys.append(key)
        elif isinstance(key, str | os.PathLike) and "-----BEGIN" not in str(key):
            keys += load_public_keys([Path(key)])
        else:
            raise ProblemError(
                "a key is a PublicKey or the path of a PEM file; for the bytes of such a file, "
                "call PublicKey.from_pem"
            )
    return keys


class Signer:
    """A private key. It leaves this object only for its own file."""

    def __init__(self, key: Ed25519PrivateKey, path: Path) -> None:
        self.path = path
        self.public = PublicKey(key.public_key())
        self.dsse = CryptoSigner(key, self.public.dsse)

    @classmethod
    def load(cls, path: Path) -> Self:
        pem = _read(path)
        if os.name == "posix" and path.stat().st_mode & 0o077:
            raise ProblemError(f"others can open the signing key {path}; run: chmod 600 {path}")
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            if isinstance(key := load_pem_private_key(pem, None), Ed25519PrivateKey):
                return cls(key, path)
        raise ProblemError(f"{path} is not an unencrypted Ed25519 private key in PEM; restore it")

    @classmethod
    def create(cls, path: Path) -> Self:
        """The key at `path`, made first if there is none. Processes that race get the same one."""
        if not path.exists():
            key = Ed25519PrivateKey.generate()
            pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            try:
                _write_once(path, pem)
            except OSError as error:
                raise ProblemError(
                    f"cannot write {path}: {error.strerror}; check the folder"
                ) from None
        return cls.load(path)

    def reloaded(self, key_id: str) -> "Signer | None":
        """The key of that id, if it is this one or a rotation has left it in this one's files."""
        if self.public.id == key_id:
            return self
        # In this order, a rename between the two reads hides neither key.
        for path in (successor_path(self.path), self.path):
            with suppress(ProblemError, FileNotFoundError):
                if (found := Signer.load(path)).public.id == key_id:
                    return found
        return None


def successor_path(path: Path) -> Path:
    """Where the next key waits until a rotation has been logged."""
    return path.with_name(path.name + ".next")


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(_LONGEST_KEY_FILE)
    except OSError as error:
        raise ProblemError(f"cannot read {path}: {error.strerror}; check the path") from None


def _write_once(path: Path, content: bytes) -> None:
    """A temporary file is its owner's alone, and a link appears whole and replaces nothing."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
    if os.name == "posix":  # the log must not name a key that a power cut can still lose
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
