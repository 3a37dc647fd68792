"""What it costs the service to refuse small requests that unpack to a great deal.

python -m benchmarks.refusals [PART OF A CASE'S NAME ...]
"""

import argparse
import gzip
import io
import json
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import openpyxl
import psutil

from service.settings import MB
from tests.service.harness import MACHINE, PLAIN, Server, new_site

_GZIP = {"content-encoding": "gzip"}
_ACTIONS = "/v1/certificates/{id}/actions"
_SPREADSHEET = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'


class Case(NamedTuple):
    path: str
    body: Callable[[], bytes]


def repeated(start: str, item: str, megabytes: float, end: str = "") -> bytes:
    """In gzip."""
    block, content = item.encode() * (MB // 4 // len(item)), io.BytesIO()
    with gzip.open(content, "wb") as file:
        file.write(start.encode())
        file.writelines([block] * int(4 * megabytes))
        file.write(end.encode())
    return content.getvalue()


def packed(document: object) -> bytes:
    return gzip.compress(json.dumps(document).encode())


def workbook(cells: Iterable[tuple[str, object]]) -> bytes:
    book, content = openpyxl.Workbook(), io.BytesIO()
    for place, value in cells:
        book.worksheets[0][place] = value
    book.save(content)
    return content.getvalue()


def shared_strings() -> bytes:
    """One text of a megabyte, which 4,000 cells name."""
    rows = '<row><c t="s"><v>0</v></c></row>' * 4000
    parts = {
        "xl/sharedStrings.xml": f"<sst {_SPREADSHEET}><si><t>{'x' * MB}</t></si></sst>",
        "xl/worksheets/sheet1.xml": (
            f"<worksheet {_SPREADSHEET}><sheetData>{rows}</sheetData></worksheet>"
        ),
    }
    plain, content = zipfile.ZipFile(io.BytesIO(workbook([("A1", "x")]))), io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as book:
        for name in dict.fromkeys([*plain.namelist(), *parts]):
            book.writestr(name, parts.get(name) or plain.read(name))
    return content.getvalue()


def _json(path: str, start: str, item: str, megabytes: float, end: str = "") -> Case:
    return Case(path, partial(repeated, start, item, megabytes, end))


_NULLS = {"states": [dict.fromkeys("abcd")] * 100_000}
_KEYS = dict.fromkeys(map(str, range(300_000)), 0)
_COLUMN = '{"model": {"data": {"columns": {"x": ['
_STRAY = [("A1", "demand"), ("A2", 1), ("A3", 2), ("XFD1800", 1)]
CASES = {
    "actions: states of four nulls": Case(_ACTIONS, partial(packed, _NULLS)),
    "actions: empty states": _json(_ACTIONS, '{"states": [', "{},", 15, "{}]}"),
    "actions: unknown fields": Case(_ACTIONS, partial(packed, _KEYS)),
    "job: a list of empty objects": _json("/v1/jobs", "[", "{},", 250, "{}]"),
    "job: empty start states": _json("/v1/jobs", '{"start": [', "{},", 250, "{}]}"),
    "job: a column of lists": _json("/v1/jobs", _COLUMN, "[0,0,0,0],", 250),
    "job: zeros in an unknown field": _json("/v1/jobs", '{"x": [', "0,", 250, "0]}"),
    "job: unknown fields": Case("/v1/jobs", partial(packed, MACHINE | _KEYS)),
    "job: blanks": _json("/v1/jobs", "{", " ", 250, "}"),
    "job: a long name": _json("/v1/jobs", '{"name": "', "a,", 250, '"}'),
    "job: nesting": _json("/v1/jobs", "", "[", 250),
    "batch: empty problems": _json("/v1/batches", '{"problems": [', "{},", 250, "{}]}"),
    "batch: nulls": _json("/v1/batches", '{"problem": {"start": [', "null,", 250, "0]}}"),
    "form: empty objects in YAML": _json("/jobs", '{"problem": "start: [', "{},", 1.75, '0]"}'),
    "table: blank rows": Case("/v1/datasets", partial(repeated, "a,b\n", ",\n", 10)),
    "table: blank lines": Case("/v1/datasets", partial(repeated, "a\n", "\n", 40)),
    "workbook: shared strings": Case("/v1/datasets", shared_strings),
    "workbook: a stray far cell": Case("/v1/datasets", partial(workbook, _STRAY)),
}


def memory(server: Server) -> int:
    """Of the server and its children, but for what they have mapped from files."""
    total, root = 0, psutil.Process(server.process.popen.pid)
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            info = process.memory_info()
            total += info.rss - info.shared
    return total


def measure(server: Server, path: str, body: bytes) -> str:
    headers = {} if path == "/v1/datasets" else _GZIP
    server.run(MACHINE)  # so that a child is waiting, and its start is not counted
    before = peak = memory(server)
    slowest, started = 0.0, time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        sent = pool.submit(server.post, path, content=body, headers=headers)
        probe = pool.submit(server.get, "/healthz")
        while not sent.done():
            peak = max(peak, memory(server))
            if probe.done():
                slowest = max(slowest, probe.result().elapsed.total_seconds())
                probe = pool.submit(server.get, "/healthz")
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        slowest = max(slowest, probe.result().elapsed.total_seconds())
    figures = f"{seconds:.2f} s, {(peak - before) / MB:.0f} MB, /healthz {1000 * slowest:.0f} ms"
    try:
        reply = sent.result()
    except httpx.TimeoutException:
        return f"no answer, {figures}"
    return f"{reply.status_code}, {figures}\n    {reply.json().get('detail', reply.text)[:150]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    wanted = parser.parse_args().names
    with tempfile.TemporaryDirectory() as folder, new_site(Path(folder), "sqlite", PLAIN) as site:
        server = site.serve(concurrency=1, job_seconds=60, job_memory_mb=2048)
        id = server.certify(MACHINE)["id"]
        for name, case in CASES.items():
            if any(part in name for part in wanted):
                body = case.body()
                found = measure(server, case.path.format(id=id), body)
                print(f"{name} ({len(body) / 1000:.1f} KB): {found}", flush=True)


if __name__ == "__main__":
    main()
