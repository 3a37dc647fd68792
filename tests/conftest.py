"""What keeps the tests quick and steady, on one core or under pytest-xdist on many."""

import gc
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

# Before numpy loads: idle BLAS threads spin, on cores that other tests need.
for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(name, "1")

# A busy machine fails no test.
settings.register_profile(
    "untimed", settings(), deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("untimed")

COMPILE = "from wmdp_engine.certify import warm_up; warm_up()"
COMPILER = pytest.StashKey[subprocess.Popen]()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """One process fills numba's cache while the workers collect, so that none of them compiles."""
    config.stash[COMPILER] = subprocess.Popen([sys.executable, "-c", COMPILE], cwd=config.rootpath)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node):
    """No test is handed out until this returns. If compiling fails, the tests will say why."""
    node.config.stash[COMPILER].wait()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time, and workers that collect different names refuse to run."""
    return argname if isinstance(val, bytes) else None
