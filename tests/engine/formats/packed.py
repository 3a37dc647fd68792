"""Small files that unpack to something vast, each with words of its refusal, if it has one."""

import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tests.engine.formats.forms import workbook

MB = 2**20


def gzipped(start, repeated, megabytes, end=b""):
    """As gzip members in a row, which is quick to write."""
    member = gzip.compress(repeated * (MB // len(repeated)))
    return gzip.compress(start) + member * megabytes + gzip.compress(end)


def sheet(rows, strings=()):
    """A workbook with this XML for its rows."""
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    shared = "".join(f"<si><t>{text}</t></si>" for text in strings)
    with zipfile.ZipFile(io.BytesIO(workbook(s=[["x"]]))) as plain:
        members = {name: plain.read(name) for name in plain.namelist()}
    members |= {
        "xl/worksheets/sheet1.xml": f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst {space}>{shared}</sst>",
    }
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def parquet(column, **options):
    output = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"x": column}), output, compression="zstd", **options)
    return output.getvalue()


def repeated(word, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [word])


def in_deltas(column, encoding="DELTA_BYTE_ARRAY"):
    options = {"use_dictionary": False, "column_encoding": encoding, "store_schema": False}
    return parquet(column, **options)


def padded(size, rows):
    value = pa.array([bytes(size)], pa.binary(size))
    return pa.chunked_array([value.take([0] * 100)] * (rows // 100))


SHARED = '<row><c t="s"><v>0</v></c></row>'
ONE = "<c><v>1</v></c>"
WIDE = b",".join(b"c%d" % i for i in range(1999)) + b",x\n" + b"1," * 1999 + b"1\n"
TOP, LAST = b"x,y\n1,2\n", b"3,4\n"
PACKED = {
    "blank lines alone": (lambda: gzipped(b"x\n", b"\n", 41), "no rows"),
    "nothing but blank lines": (lambda: gzipped(b"", b"\n", 41), "is empty"),
    "blank lines above": (lambda: gzipped(b"", b"\n", 41, TOP), "blank rows"),
    "blank lines below": (lambda: gzipped(TOP, b"\n", 41), None),
    "blank lines amid": (lambda: gzipped(TOP, b"\n", 41, LAST), "blank rows"),
    "a gigabyte of blank lines": (lambda: gzipped(TOP, b"\r\n", 1000, LAST), "blank rows"),
    "rows of commas": (lambda: gzipped(TOP, b",,,\n", 10, LAST), "blank rows"),
    "rows of spaces": (lambda: gzipped(TOP, b" \r", 10, LAST), "blank rows"),
    "rows of quotes": (lambda: gzipped(TOP, b'"",""\n', 10), "blank rows"),
    "mostly blank rows": (lambda: gzipped(TOP, b"1,2\n \n \n", 60), "blank rows"),
    "blank lines in a wide table": (lambda: WIDE + b"\n" * 60_000 + WIDE[-4000:], "blank rows"),
    "blank lines amid aligned rows": (lambda: gzipped(b"x y\n1 2\n", b"  \n", 60, b"3 4"), "blank"),
    "one row repeated": (lambda: gzipped(b"x\n", b"1\n", 60), "rows into"),
    "one endless line": (lambda: gzipped(TOP, b"1", 60), "a line is over"),
    "an endless header": (lambda: gzipped(b"x", b",a", 60), "a line is over"),
    "a gigabyte of rows": (lambda: gzipped(TOP, b"1," + b"a" * 999 + b"\n", 1000), "200 times"),
    "JSON Lines, blank": (lambda: gzipped(b'{"x":1}\n', b"\n", 41, b'{"x":1}'), "blank rows"),
    "JSON Lines, endless": (lambda: gzipped(b'{"x":[', b"[],", 60, b"1]}"), "a line is over"),
    "JSON Lines, uneven": (lambda: gzipped(b'{"x":1}\n\n', b"{}\n", 9), "too tightly"),
    "an endless policy": (lambda: gzipped(b'{"actions":[', b"[],", 60, b"1]}"), "200 times"),
    "Parquet, a long text repeated": (lambda: parquet(repeated("a" * MB, 5000)), "'x' repeats"),
    "Parquet, a long value repeated": (lambda: parquet(padded(5000, 20_000)), "200 times"),
    "Parquet, text in deltas": (lambda: in_deltas(repeated("a" * 10**4, 10**4)), "'x' repeats"),
    "rows of totals": (lambda: gzipped(b"y,x\n", b"Subtotal,1\nSum,1\n", 20), "looks like a total"),
    "shared strings": (lambda: sheet(SHARED * 20_000, ["a" * 200_000]), "cells repeat"),
    "a stray cell": (lambda: sheet(f'<row>{ONE}<c r="AC999999"><v>1</v></c></row>'), "AC999999"),
    "a stray cell, as Excel saves it": (
        lambda: workbook(s=[["x"], {"ALL": 1}, *[[]] * 2000, [1]]), "ALL2003"
    ),
    "a stray cell with no address": (
        lambda: sheet(f"<row>{ONE}</row>{'<row/>' * 50_000}<row>{'<c/>' * 999}{ONE}</row>"),
        "ALL50002",
    ),
    "a sheet of empty rows": (lambda: sheet("<row/>" * 5_000_000), "200 times"),
}  # fmt: skip
