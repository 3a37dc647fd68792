"""The text that model checkers write: its lines, numbers and intervals."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wmdp_engine.formats.importers.archives import HDF5
from wmdp_engine.formats.importers.programs import refuse_program
from wmdp_engine.formats.sources import read_unpacked
from wmdp_engine.formats.text import decode, quoted
from wmdp_engine.trusted.errors import ProblemError

Interval = tuple[float, float]
"""A plain number has equal ends."""

LINE = re.compile(r"\S[^\r\n]*")
WORD = re.compile(r"\[[^\[\]]*\]\S*|\S+")
TYPES = "MDP", "DTMC", "IMDP", "IDTMC"


class Lines:
    """A file's lines without the blank ones. What goes wrong while reading names the line."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, self.line, self._position = path, "", 0
        content = read_unpacked(path) if content is None else content
        if content.startswith(HDF5):
            raise ProblemError(f"{path} is not text but HDF5; import a .nc model as `intervalmdp`")
        self.text = decode(content)[0] if content else ""  # decoding nothing logs a warning
        if re.search("[\0-\x08]", self.text[:1024]):
            raise ProblemError(
                f"{path} is not text; export the model as text, plain or in gzip, xz or bzip2"
            )
        refuse_program(path, self.text)

    def __iter__(self) -> Iterator[str]:
        for found in LINE.finditer(self.text):
            self._position, self.line = found.start(), found[0].rstrip()
            yield self.line

    @property
    def place(self) -> str:
        breaks = max(self.text.count(mark, 0, self._position) for mark in "\r\n")
        return f"{self.path}, line {breaks + 1}"

    @contextmanager
    def located(self, expected: str) -> Iterator[None]:
        try:
            yield
        except ProblemError as error:
            raise ProblemError(f"{self.place}: {error.detail}") from None
        except (ValueError, LookupError, ArithmeticError):
            raise ProblemError(
                f"{self.place}: {quoted(self.line)} is not as in {expected}; correct it, or export "
                "the model again"
            ) from None


def words(line: str) -> list[str]:
    """An interval is one word, whatever spaces it holds."""
    return WORD.findall(line) if "[" in line else line.split()


def number(text: str) -> float:
    """A decimal, or an exact model's fraction."""
    numerator, slash, denominator = text.partition("/")
    try:
        return int(numerator) / int(denominator) if slash else float(text)
    except (ValueError, ArithmeticError):
        if re.fullmatch(r"\s*-?\d+,\d+\s*", text):
            remedy = "write a decimal point for the comma"
        elif re.search("[a-z]", text, re.I):
            remedy = "if it has parameters, give them values and export the model again"
        else:
            remedy = "correct it"
        raise ProblemError(f"{quoted(text.strip())} is not a number; {remedy}") from None


def interval(text: str) -> Interval:
    if not (text := text.strip()).startswith("["):
        return (value := number(text)), value
    if not text.endswith("]") or text.count(",") != 1:
        raise ProblemError(f"{quoted(text)} is not an interval; write it as [0.25,0.5]")
    lower, upper = text[1:-1].split(",")
    return number(lower), number(upper)


def index(text: str) -> int:
    if not 0 <= (value := int(text)) < 2**31:
        raise ProblemError(f"{quoted(text)} is not a count or an index from 0 to {2**31 - 1:,}")
    return value


def state_of(text: str, size: int) -> int:
    if (state := index(text)) >= size:
        raise ProblemError(
            f"the model has no state {state}, as its {size:,} states count from 0; export its "
            "files together"
        )
    return state


def check_type(name: str) -> None:
    if name.upper() not in TYPES:
        raise ProblemError(
            f"the model's type is {quoted(name)}; only an MDP or a DTMC can be read, with or "
            "without intervals"
        )


def check_count(path: Path, what: str, declared: int, found: int) -> None:
    if declared != found:
        raise ProblemError(
            f"{path} declares {declared:,} {what} but holds {found:,}; export it again"
        )
