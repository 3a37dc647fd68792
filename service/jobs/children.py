"""Calling functions in child processes, under limits of time and memory.

Each child has a pipe of its own. A pool that shares one, as pebble's does, hangs its other tasks
when a child is killed in the middle of a reply.
"""

import multiprocessing
import multiprocessing.util
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

import psutil

from service.settings import MB
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

Returned = TypeVar("Returned")
# Told at each tick how many CPU seconds the call has taken. To stop the child, it raises.
Watch = Callable[[float], None]

_TICK_SECONDS = 0.1
# A child that has kept this much after a call is replaced, which gives the memory back.
_KEPT_BYTES = 256 * MB
# A child may stop its clock, but not for ever.
_MOST_STOPPED_SECONDS = 600

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["service.jobs.warm"])
# Starting a process also collects the others' exit codes, each of which can be read only once.
_exit_codes = threading.Lock()


def _keep_working_folder_off_path() -> None:
    """Or the fork server, which starts as `python -c`, would run a user's service.py or random.py.

    multiprocessing has no public way to give it the flag -P, and PYTHONSAFEPATH is ignored under
    the flag -E, with which pipx starts programs.
    """
    util: Any = multiprocessing.util
    inherited = util._args_from_interpreter_flags

    def flags() -> list[str]:
        # Under `python -m`, this process itself may have found its code in the working folder.
        searched_here = Path.cwd() in (Path(folder).absolute() for folder in sys.path)
        return [*inherited(), *([] if searched_here else ["-P"])]

    util._args_from_interpreter_flags = flags


_keep_working_folder_off_path()


class ChildDiedError(Exception):
    """The child ended without an answer. The message says how."""


class ChildRaisedError(Exception):
    """The function raised something other than a ProblemError. The note is its traceback."""


class Caller:
    """The parent's side of one call."""

    def answer(self, question: str, *arguments: Any) -> Any:
        """What the child's `ask` returns. A ProblemError is raised there."""
        raise NotImplementedError(question)

    def tick(self) -> None:
        """Called several times a second. To stop the child, raise."""


class Children:
    """As many children as there are calls at once. They are kept for later calls."""

    def __init__(self, seconds: float, memory_mb: int, niceness: int) -> None:
        self._seconds, self._memory_mb, self._niceness = seconds, memory_mb, niceness
        self._idle: list[_Child] = []
        self._lock = threading.Lock()

    def call(
        self,
        function: Callable[..., Returned],
        *arguments: Any,
        caller: Caller | None = None,
        watch: Watch = lambda _: None,
    ) -> Returned:
        """The function must be importable, and its arguments and result picklable."""
        child = self._take()
        try:
            kind, value = self._converse(child, (function, arguments), caller or Caller(), watch)
        except (EOFError, OSError):
            raise ChildDiedError(child.kill()) from None
        except BaseException:
            child.kill()
            raise
        self._keep(child)
        if kind == "raised":
            raise self._out_of_memory() if isinstance(value, MemoryError) else value
        returned: Returned = value
        return returned

    def warm(self) -> None:
        """Wait until the engine is loaded."""
        self.call(os.getpid)

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().kill()

    def _take(self) -> "_Child":
        with self._lock:
            while self._idle:
                child = self._idle.pop()
                if not child.pipe.poll():  # an idle child's pipe is readable only once it has died
                    return child
                child.kill()
        try:
            return _Child(self._niceness)
        except (EOFError, OSError, psutil.Error) as error:
            raise ChildDiedError(f"could not start ({error!r})") from None

    def _keep(self, child: "_Child") -> None:
        if child.memory() > child.first_memory + _KEPT_BYTES:
            child.kill()
            return
        with self._lock:
            self._idle.append(child)

    def _converse(
        self, child: "_Child", task: object, caller: Caller, watch: Watch
    ) -> tuple[str, Any]:
        cpu_before = child.cpu_seconds()
        child.pipe.send(task)
        started = ticked = time.monotonic()
        stops, excused = 0, 0.0
        while True:
            if child.pipe.poll(_TICK_SECONDS):
                kind, value = child.pipe.recv()
                if kind == "clock":
                    stops += value
                    continue
                if kind != "asked":
                    return kind, value
                try:
                    reply = caller.answer(*value)
                except ProblemError as error:
                    reply = error
                child.pipe.send(reply)
            if (now := time.monotonic()) - ticked >= _TICK_SECONDS:
                excused, ticked = excused + (now - ticked if stops else 0), now
                if now - started > self._seconds + min(excused, _MOST_STOPPED_SECONDS):
                    raise TooLargeError(
                        f"the computation passed its time limit of {self._seconds:g} seconds; use "
                        "fewer states, actions or rows, or raise WMDP_JOB_SECONDS"
                    )
                if child.memory() > self._memory_mb * MB:
                    raise self._out_of_memory()
                caller.tick()
                watch(child.cpu_seconds() - cpu_before)

    def _out_of_memory(self) -> TooLargeError:
        return TooLargeError(
            f"the computation passed its memory limit of {self._memory_mb} MB; use fewer states, "
            "actions or rows, or raise WMDP_JOB_MEMORY_MB"
        )


class _Child:
    def __init__(self, niceness: int) -> None:
        self.pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(theirs, niceness))
        with theirs, _exit_codes:
            self._process.start()
        self._handle = psutil.Process(self._process.pid)
        self.first_memory = self.memory()

    def memory(self) -> int:
        try:
            return int(self._handle.memory_info().rss)
        except psutil.Error:
            return 0

    def cpu_seconds(self) -> float:
        try:
            return sum(self._handle.cpu_times()[:2])
        except psutil.Error:
            return 0

    def kill(self) -> str:
        """How it ended."""
        with suppress(psutil.Error):
            self._handle.kill()
        self.pipe.close()
        with _exit_codes:
            self._process.join(timeout=1)
            code = self._process.exitcode or 0
        return f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"


_parent: Connection
_asking = threading.Lock()


def ask(question: str, *arguments: Any) -> Any:
    """In a child: the answer of the parent's `Caller`."""
    with _asking:
        _parent.send(("asked", (question, *arguments)))
        reply = _parent.recv()
    if isinstance(reply, ProblemError):
        raise reply
    return reply


@contextmanager
def clock_stopped() -> Iterator[None]:
    """In a child: time that does not count against the limit."""
    _tell("clock", 1)
    try:
        yield
    finally:
        _tell("clock", -1)


def _tell(*message: object) -> None:
    if multiprocessing.parent_process():
        with _asking:
            _parent.send(message)


def _serve(pipe: Connection, niceness: int) -> None:
    global _parent
    _parent = pipe
    # These reach a whole process group, and it is for the parent to end its children.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.nice(niceness)
    with suppress(OSError):  # Linux, when out of memory, then picks a child before the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(_outcome(*pipe.recv()))


def _outcome(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[str, Any]:
    try:
        return "returned", function(*arguments)
    except ProblemError as error:
        plain = TooLargeError if isinstance(error, TooLargeError) else ProblemError
        return "raised", plain(error.detail)
    except MemoryError:
        return "raised", MemoryError()
    except Exception as error:
        failure = ChildRaisedError(type(error).__name__)
        failure.add_note(traceback.format_exc())
        return "raised", failure


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
