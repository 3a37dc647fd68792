"""Taking jobs before the whole engine is compiled.

The process from which children are forked loads what is cached, and compiles nothing. If anything
is missing, one child compiles the rest. Until then, a job compiles what it needs itself, or waits
for the process that is doing so, and neither counts against its time limit.
"""

import fcntl
import logging
import math
import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from service.jobs.children import Caller, Children, clock_stopped

logger = logging.getLogger(__name__)

# Below single jobs, but not so low that one which waits for a loop is starved.
_NICENESS = 5
_MEMORY_MB = 4096

_missing: Path | None = None
"""The first file of compiled code that was not found."""


class _NotCachedError(Exception):
    pass


class _StoppedError(Exception):
    pass


class _UntilStopped(Caller):
    def __init__(self) -> None:
        self.stopped = False

    def tick(self) -> None:
        if self.stopped:
            raise _StoppedError


@contextmanager
def compiling_the_rest(*pools: Children) -> Iterator[None]:
    """Waits until the engine is loaded. Once it is also compiled, idle children are renewed."""
    if pools[0].call(is_warm):
        yield
        return
    caller = _UntilStopped()
    thread = threading.Thread(target=_compile_in_child, args=(pools, caller), name="compiling")
    thread.start()
    try:
        yield
    finally:
        caller.stopped = True
        thread.join()


def is_warm() -> bool:
    """In a child: whether it was forked with every loop loaded."""
    return _missing is None


def load_engine() -> None:
    """In the process from which children are forked."""
    _load_what_is_cached()
    os.register_at_fork(before=_load_more)


def _compile_in_child(pools: tuple[Children, ...], caller: _UntilStopped) -> None:
    logger.info("compiling the engine; until that is done, a job may take a few seconds longer")
    try:
        with closing(Children(math.inf, _MEMORY_MB, _NICENESS)) as compiler:
            compiler.call(_warm_up, caller=caller)
        for children in pools:
            children.close()
        pools[0].warm()
        logger.info("compiled")
    except Exception:
        if not caller.stopped:
            logger.exception("the engine could not be compiled, so jobs compile what they need")


def _warm_up() -> None:
    from wmdp_engine.warming import warm_up  # the server itself loads no solver

    warm_up()


def _load_more() -> None:
    if _missing and _missing.exists() and not multiprocessing.parent_process():
        _load_what_is_cached()


def _load_what_is_cached() -> None:
    from wmdp_engine.trusted.machine_code import Cache

    global _missing
    _missing, Cache.while_compiling = None, _refuse
    try:
        with suppress(_NotCachedError):
            _warm_up()
    finally:
        Cache.while_compiling = _in_turn


def _refuse(file: Path) -> NoReturn:
    global _missing
    _missing = file
    raise _NotCachedError


@contextmanager
def _in_turn(file: Path) -> Iterator[None]:
    """Whoever has had to wait then finds the file, and loads it."""
    with clock_stopped(), ExitStack() as stack:
        with suppress(OSError):  # with no lock, the work is at worst repeated
            lock = file.with_suffix(".nblock")
            fcntl.flock(stack.enter_context(lock.open("w")), fcntl.LOCK_EX)
            stack.callback(lock.unlink, missing_ok=True)
        yield
