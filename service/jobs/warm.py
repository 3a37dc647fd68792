"""Imported once, by the process from which every child is forked, so that children start warm."""

import importlib

from service import logs
from wmdp_engine.certify import warm_up

logs.configure("warning")
for module in ("cli", "jobs.exporting", "jobs.intake", "jobs.solving"):
    importlib.import_module(f"service.{module}")
importlib.import_module("wmdp.audit.verification")
warm_up()
