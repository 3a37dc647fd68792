"""Running the release that wrote format 1, from a checkout of its commit."""

import subprocess
import sys
from pathlib import Path

COMMIT = "974f1edf41988dbc8332ab69c866dd240455d263"


def require_release(checkout):
    """The folder, if it holds exactly the release."""
    checkout = Path(checkout).resolve()

    def git(*arguments):
        return subprocess.run(["git", "-C", checkout, *arguments], capture_output=True, text=True)

    head, changes = git("rev-parse", "HEAD"), git("status", "--porcelain")
    if not (checkout / ".git").exists() or not head.stdout.startswith(COMMIT) or changes.stdout:
        sys.exit(
            f"{checkout} is not a clean checkout of the release; make one with "
            f"`git worktree add FOLDER {COMMIT}`"
        )
    return checkout


def python_in(source):
    """A command that runs Python, and its children, on that source and not on today's."""
    return ["env", "-C", str(source), f"PYTHONPATH={source}", sys.executable]


def wmdp_in(source):
    return [*python_in(source), "-m", "service.cli"]
