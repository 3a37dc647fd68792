"""Prints a line `FILE CHECK` for each check of each acceptance file in a folder."""

import importlib
import sys
from pathlib import Path

folder = Path(sys.argv[1])
sys.path.insert(0, str(folder))
for file in sorted(folder.glob("*.py")):
    for check in getattr(importlib.import_module(file.stem), "CHECKS", ()):
        print(file, check if isinstance(check, str) else check.__name__)
