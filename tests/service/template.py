"""`wmdp` processes that start at once, as forks of a template that has already loaded everything.

A server spends nearly all of its start on imports and on loading the engine. A fork is as real a
process, with its own group, environment, signals and children. Its engine is the scripted one.
The tests of the documents, and `PLAIN` in the harness, start from nothing.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import cache
from multiprocessing import forkserver, resource_tracker, util
from pathlib import Path
from unittest.mock import patch

from tests.service import scripted
from wmdp_engine.warming import warm_up

LOADED = ("service.api.server", "service.jobs.warm")
_asking = threading.Lock()


class Fork:
    """`wmdp` with these arguments, and the part of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, environment, out, err):
        """Its output is added to the files `out` and `err`."""
        for file in (out, err):
            file.touch()
        self.pid = _ask(arguments=arguments, environment=environment, out=str(out), err=str(err))
        self.returncode = None

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask(poll=self.pid)
        return self.returncode

    def wait(self, timeout=60):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            assert time.monotonic() < deadline, f"still running after {timeout} seconds"
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _ask(**request):
    with _asking:
        template = _template()
        print(json.dumps(request), file=template.stdin, flush=True)
        reply = template.stdout.readline()
    assert reply, "the template has ended; its standard error says why"
    return json.loads(reply)


@cache
def _template():
    template = subprocess.Popen(
        [sys.executable, "-m", "tests.service.template"],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(template.communicate)
    return template


def _answer_until_forked():
    """Returns only in a fork, with the request that it was made for."""
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            reply = os.waitstatus_to_exitcode(status) if ended else None
        elif reply := os.fork():
            while os.getpgid(reply) != reply:  # so that killing its group cannot miss it
                time.sleep(0.001)
        else:
            os.setsid()
            return request
        print(json.dumps(reply), flush=True)
    sys.exit()


def _become_wmdp(arguments, environment, out, err):
    for number, (file, mode) in enumerate(((os.devnull, "r"), (out, "a"), (err, "a"))):
        with Path(file).open(mode) as stream:
            os.dup2(stream.fileno(), number)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["wmdp", *arguments]
    # The process that solvers are forked from would load the engine again. Before there are any
    # threads, it can be a fork too.
    resource_tracker.ensure_running()
    with patch.object(util, "spawnv_passfds", _fork_in_place_of_a_new_python):
        forkserver.ensure_running()
    importlib.import_module("service.cli").main()


def _fork_in_place_of_a_new_python(program, arguments, kept):
    if pid := os.fork():
        return pid
    for number in set(range(3, 256)) - set(kept):
        os.closerange(number, number + 1)
    try:
        exec(arguments[arguments.index("-c") + 1], {})
    finally:
        sys.exit()


if __name__ == "__main__":
    gc.disable()
    warm_up()  # or each server would begin to compile what is not cached
    for module in LOADED:
        importlib.import_module(module)
    scripted.install()
    gc.freeze()
    gc.enable()
    _become_wmdp(**_answer_until_forked())
