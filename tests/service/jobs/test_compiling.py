"""A server whose cache lacks a loop, which another process seems to be compiling."""

import fcntl
import inspect
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest
from numba.core.caching import _CacheLocator
from numba.extending import is_jitted

from tests.service.harness import MACHINE, PLAIN, is_gone, new_site, until
from wmdp_engine.warming import warm_up

JOB_SECONDS = 3


@pytest.fixture
def lacking(tmp_path, monkeypatch):
    """The loop's file, its content, and the lock that is held on it."""
    warm_up()
    cache = tmp_path / "compiled"
    modules = [module for name, module in sys.modules.items() if name.startswith("wmdp_engine.")]
    for loop in [each for module in modules for each in vars(module).values()]:
        if is_jitted(loop):
            folder = cache / _CacheLocator.get_suitable_cache_subpath(inspect.getfile(loop.py_func))
            folder.mkdir(parents=True, exist_ok=True)
            for file in Path(loop.stats.cache_path).glob(f"*.{loop.__name__}.*.nbc"):
                shutil.copy(file, folder)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache))
    [file] = cache.glob("*/chain._slots.*.nbc")
    content = file.read_bytes()
    file.unlink()
    with file.with_suffix(".nblock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield file, content, lock


def test_jobs_wait_for_a_loop_off_the_clock_and_do_not_compile_it_again(tmp_path, lacking):
    file, content, lock = lacking
    with new_site(tmp_path / "site", "sqlite", PLAIN) as site:
        server = site.serve(job_seconds=JOB_SECONDS)
        ids = [server.submit(MACHINE)["id"] for _ in range(2)]

        def statuses():
            return {server.read(f"/v1/jobs/{id}")["status"] for id in ids}

        until(lambda: statuses() == {"running"})
        time.sleep(JOB_SECONDS + 0.5)
        assert statuses() == {"running"}
        file.write_bytes(content)
        written = file.stat().st_ino
        lock.close()
        assert {server.finish(id)["status"] for id in ids} == {"succeeded"}
        server.process.wait_for('"compiled"')
        assert file.stat().st_ino == written
        assert not list(file.parent.glob("*.nblock"))


def test_a_server_stops_while_it_is_compiling(tmp_path, lacking):
    with new_site(tmp_path / "site", "sqlite", PLAIN) as site:
        process = site.serve(concurrency=0).process.wait_for("compiling the engine")
        family = psutil.Process(process.popen.pid).children(recursive=True)
        process.popen.terminate()
        assert process.popen.wait(60) == 0
        until(lambda: all(is_gone(each.pid) for each in family))
        assert "could not be compiled" not in process.log.read_text()
