"""A file's bytes as a table, whatever its format. The content decides, never the file's name."""

import io
import json
import re
from dataclasses import replace

from pydantic import BaseModel

from wmdp_engine.formats.export import policy_csv_pieces
from wmdp_engine.formats.readers.delimited import DELIMITERS, read_delimited
from wmdp_engine.formats.readers.lines import check_lines
from wmdp_engine.formats.readers.parquet import read_parquet
from wmdp_engine.formats.readers.table import ReadAs, Request, Table
from wmdp_engine.formats.readers.typed import read_json_lines
from wmdp_engine.formats.readers.workbook import read_workbook
from wmdp_engine.formats.sources import GZIP, MAX_FILE_BYTES, too_many_bytes, unpacked_start
from wmdp_engine.formats.text import to_utf8
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError

OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook",
    b"\x89HDF": "HDF5, which `wmdp import d4rl` converts",
    b"\x93NUMPY": "a numpy array",
    b"%PDF": "a PDF",
    b"ARROW1": "an Arrow file",
}
SPARE_POLICY_BYTES = 2**23
SAVE_AS = "save it as CSV in UTF-8, xlsx, Parquet or JSON Lines"


class TableInfo(BaseModel):
    rows: int
    columns: list[str]
    read_as: ReadAs


def describe(content: bytes, max_bytes: int = MAX_FILE_BYTES) -> TableInfo:
    """What a file holds. `max_bytes` limits its size, also after decompression."""
    table = read_table(content, Request(max_bytes=max_bytes))
    names = [name for name in table.header if name]
    return TableInfo(rows=table.size, columns=names, read_as=table.read_as)


def read_table(content: bytes, request: Request) -> Table:
    if len(content) > request.max_bytes:
        raise too_many_bytes("the file", request.max_bytes)
    compressed = content.startswith(GZIP)
    request = replace(request, packed_bytes=len(content))
    table = _read_plain(_unpacked(content, request) if compressed else content, request)
    if not table.size and not request.header_only:
        raise ProblemError("the table has no rows below its column names; export it again")
    table.read_as.compression = "gzip" if compressed else None
    return table


def _unpacked(content: bytes, request: Request) -> bytes:
    start, used = unpacked_start(
        content, lambda n: replace(request, packed_bytes=n).most_unpacked()
    )
    request = replace(request, packed_bytes=used)
    if request.max_bytes >= len(start) > request.most_unpacked():
        # Blank rows or an endless line would be the better thing to name.
        check_lines(start, 0, len(start), request, DELIMITERS.encode())
    request.check_unpacked(len(start), "the unpacked file")
    return start


def _read_plain(content: bytes, request: Request) -> Table:
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(content, request)
    if content.startswith(b"PAR1") and b"\0" in content:
        return read_parquet(content, request)
    for signature, name in OTHER_FORMATS.items():
        if content.startswith(signature):
            raise ProblemError(f"the file is {name}; {SAVE_AS}")
    utf8, encoding = to_utf8(content)
    start = utf8[:4096].decode(errors="ignore").lstrip()
    if not start and (not utf8 or utf8.isspace()):
        raise ProblemError("the file is empty; export it again")
    if "\0" in start[:16] or re.search("[\x01-\x08]", start[:256]):
        raise ProblemError(f"the file is binary, or UTF-16 without a byte-order mark; {SAVE_AS}")
    if exported := _policy_as_csv(utf8, start, request):
        return read_delimited(exported, encoding, request)
    if re.match(r'\{\s*["}]', start):
        return read_json_lines(utf8, encoding, request)
    if re.match(r"\[\s*[\[{]|<[?!a-z]", start):
        raise ProblemError(f"the file is a JSON array, XML or HTML; {SAVE_AS}")
    return read_delimited(utf8, encoding, request)


def _policy_as_csv(utf8: bytes, start: str, request: Request) -> bytes | None:
    """An exported policy's JSON stands for the same table as its CSV."""
    if not re.match(r'\{\s*"(format"\s*:\s*\d+\s*,|actions"\s*:\s*\[)', start):
        return None
    request.check_unpacked(len(utf8), "the unpacked file", SPARE_POLICY_BYTES)
    try:
        document = json.loads(utf8)
    except (ValueError, RecursionError):  # JSON Lines, with such a first column
        return None
    if "axes" not in document:
        return None
    policy, table = Policy.from_dict(document), io.BytesIO()
    for piece in policy_csv_pieces(policy):
        table.write(piece.encode(errors="replace"))
        # A policy's JSON is itself a packed form of its table.
        replace(request, packed_bytes=len(utf8)).check_unpacked(table.tell(), "the policy's table")
    return table.getvalue()
