"""An engine that first does what a problem's `script` label says."""

import importlib
import os
import signal
import time
from pathlib import Path


def act(labels, progress):
    match labels.get("script"):
        case "hold":  # leave a file named by this process's id, and wait for one named "go"
            folder = Path(labels["folder"])
            (folder / str(os.getpid())).touch()
            progress("held", 0.25)
            while not (folder / "go").exists():
                time.sleep(0.01)
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hog":
            hoard = b"x" * (int(labels["mb"]) * 2**20)
            time.sleep(30)
            del hoard
        case "raise":
            raise ZeroDivisionError("a private detail")


def install():
    """Replace `certify` and `preflight` in this process, and so in all that are forked from it."""
    engine = importlib.import_module("wmdp_engine.certify")
    certify = engine.certify

    def scripted(problem, sources, progress):
        act(problem.labels, progress)
        return certify(problem, sources, progress)

    engine.certify = scripted

    checking = importlib.import_module("wmdp_engine.preflight")
    preflight = checking.preflight

    def held(problem):
        if problem.labels.get("script") == "hold the check":
            act(problem.labels | {"script": "hold"}, lambda *_: work(0.4))
        return preflight(problem)

    checking.preflight = held


def work(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
