"""`wmdp verify` and `wmdp audit` exit with 1 only for "not valid", and write nothing."""

import errno
import io
import os
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.service.audit.bundles import wmdp
from tests.service.harness import free_port, is_gone, until
from wmdp import verify_bundle
from wmdp.audit import bundle

ROOT = Path(__file__).parents[3]
GOLDEN = Path(__file__).with_name("golden")
BUNDLE, KEYS = GOLDEN / "finite_discounted.zip", GOLDEN / "keys.pem"
VERIFY = ["verify", BUNDLE, "--key", KEYS]
NO_VERDICT = "the check could not be made"

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
_MODULE, _FUNCTION = _PROJECT["project"]["scripts"]["wmdp"].split(":")
# What an installer writes as the console script.
PROGRAM = [sys.executable, "-P", "-c", f"from {_MODULE} import {_FUNCTION}; {_FUNCTION}()"]


def start(arguments, *folders, stdout=subprocess.PIPE, **variables):
    """With no variable but these, so that none names a place for a cache."""
    return subprocess.Popen(
        [*PROGRAM, *arguments],
        env={"PYTHONPATH": os.pathsep.join(map(str, folders)), **variables},
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


def outcome(process):
    out, err = process.communicate(timeout=300)
    return process.returncode, (out or "") + err


def test_from_a_read_only_install_with_no_home(tmp_path):
    """Root ignores permissions, so a file stands wherever a cache would make its folder."""
    install, file = tmp_path / "install", tmp_path / "file"
    for package in _PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        shutil.copytree(ROOT / package, install / package, ignore=lambda *_: ["__pycache__"])
    for folder in list(install.glob("**/")):
        (folder / "__pycache__").touch()
    file.touch()
    before = set(tmp_path.rglob("*"))
    code, printed = outcome(start(VERIFY, install, HOME=file / "home", TMPDIR=tmp_path))
    assert code == 0, printed
    assert "VALID. An offline check" in printed
    assert set(tmp_path.rglob("*")) == before


def test_what_is_not_valid_exits_with_1_and_bad_input_with_2():
    for path, expected, words in ((KEYS, 1, "NOT VALID"), (GOLDEN, 2, "is a folder")):
        code, printed = outcome(start(["verify", path, "--key", KEYS], ROOT))
        assert (code, words in printed) == (expected, True), printed


@pytest.mark.parametrize(
    ("command", "library", "fault", "cause"),
    [
        (VERIFY, "typer", "raise ImportError('half installed')", "half installed"),
        (VERIFY, "numba", "raise ImportError('half installed')", "half installed"),
        (VERIFY, "numpy", "raise MemoryError", "too little memory"),
        (VERIFY, "numpy", "raise SystemExit(1)", "SystemExit"),
        # As OpenBLAS and the kernel end a process that is short of memory.
        (VERIFY, "numpy", "import os; os._exit(1)", "exited with 1"),
        (VERIFY, "numpy", "import os; os.kill(os.getpid(), 9)", "too little memory"),
        (["audit", "--key", KEYS], "httpx", "import os; os._exit(1)", "exited with 1"),
    ],
)
def test_a_library_that_fails_gives_no_verdict(tmp_path, command, library, fault, cause):
    (tmp_path / f"{library}.py").write_text(fault)
    code, printed = outcome(start(command, tmp_path, ROOT))
    assert code == 2, printed
    assert NO_VERDICT in printed
    assert cause in printed
    assert "VALID" not in printed


def test_a_closed_pipe_gives_no_verdict():
    reading, writing = os.pipe()
    os.close(reading)
    process = start(["verify", KEYS, "--key", KEYS], ROOT, stdout=writing)
    os.close(writing)
    assert outcome(process)[0] == 2


def test_ending_the_program_ends_its_check(tmp_path):
    mark = tmp_path / "pid"
    (tmp_path / "numpy.py").write_text(
        f"import os, time; os.symlink(str(os.getpid()), {str(mark)!r}); time.sleep(60)"
    )
    process = start(VERIFY, tmp_path, ROOT)
    until(mark.is_symlink)
    process.send_signal(signal.SIGTERM)
    assert outcome(process)[0] == 2
    assert is_gone(int(mark.readlink().name))


def test_a_bundle_too_large_for_the_memory_is_not_called_invalid(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(bundle.Bundle, "read", exhausted)
    code, printed = wmdp(*VERIFY)
    assert code == 2
    assert "too little memory" in printed


def test_a_failing_disk_is_not_a_damaged_bundle():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() < 100:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(size)

    with pytest.raises(OSError, match="Input/output"):
        verify_bundle(Failing(BUNDLE.read_bytes()), KEYS)


def test_a_server_that_does_not_answer_has_not_failed_its_audit(monkeypatch):
    monkeypatch.setattr("wmdp.client.connection.FIRST_CONTACT_SECONDS", 0)
    code, printed = wmdp("audit", "--server", f"127.0.0.1:{free_port()}", "--key", KEYS)
    assert code == 2
    assert NO_VERDICT in printed
    assert "no answer" in printed
