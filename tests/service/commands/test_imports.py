"""A command's first second is its imports, so the slow ones must stay out until they are needed."""

import subprocess
import sys
from pathlib import Path

import pytest

from wmdp_engine.warming import LIBRARIES, warm_up

ROOT = Path(__file__).parents[3]
PROGRAM = """
import atexit, sys
from service.launcher import main
atexit.register(lambda: print(*sys.modules))
main()
"""
SELDOM_NEEDED = {*LIBRARIES, "h5py", "matplotlib", "openpyxl", "ot", "scipy.linalg"}
SERVICE = {"dbos", "fastapi", "httpx", "sqlalchemy"}
NUMBA_COMPILER = "numba.cpython.setobj"


def imported_by(*arguments, program=PROGRAM):
    printed = subprocess.check_output([sys.executable, "-c", program, *arguments], cwd=ROOT)
    return set(printed.splitlines()[-1].decode().split())


@pytest.fixture(scope="module")
def avoidable():
    """Older versions of scipy and numba import some of these themselves."""
    warm_up()
    own = imported_by(program="import sys, numba, scipy.sparse, scipy.special; print(*sys.modules)")
    return {NUMBA_COMPILER, *SELDOM_NEEDED, *SERVICE} - own


def test_help_imports_no_mathematics():
    imported = imported_by("--help")
    assert "typer" in imported
    assert not imported & {"numpy", *SELDOM_NEEDED, *SERVICE}


@pytest.mark.parametrize("command", ["check", "certify"])
def test_a_small_problem_imports_only_what_it_needs(command, avoidable):
    imported = imported_by(command, "examples/inventory.json")
    assert "numba" in imported
    assert sorted(imported & avoidable) == []
