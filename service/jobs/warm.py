"""Imported once, by the process from which every child is forked, so that children start warm."""

import importlib
import os

from service import logs
from service.jobs.compiling import load_engine
from service.loading import loading

logs.configure("warning")
with loading():
    for module in ("cli", "jobs.exporting", "jobs.intake", "jobs.solving"):
        importlib.import_module(f"service.{module}")
    importlib.import_module("wmdp.audit.verification")
    importlib.import_module("wmdp_engine.certify")
# With no writable home, matplotlib keeps its font list in a temporary folder. Make that once, here,
# or each child that draws would make its own, and leave it behind when it is killed.
if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111 (Path raises if there is none)
    importlib.import_module("matplotlib.font_manager")
load_engine()
