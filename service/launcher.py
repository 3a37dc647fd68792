"""The start of the `wmdp` program. It imports only the standard library until it has to.

`wmdp verify` and `wmdp audit` exit with 1 to say "not valid". But Python also exits with 1 when an
import fails, and OpenBLAS when it is short of memory, which no handler can catch. So these commands
run in a child, and the program exits with 1 only if that child says so in a way of its own.
"""

import atexit
import gc
import os
import signal
import sys
import traceback
from typing import NoReturn

INVALID, NOT_CHECKED = 1, 2

_CHECKS = ("verify", "audit")
_CHILD_FOUND_INVALID = 111
_INTERRUPTED = 128 + signal.SIGINT
# The program's exit code, for each of the child's that is deliberate.
_EXIT_CODES = {
    0: 0,
    _CHILD_FOUND_INVALID: INVALID,
    NOT_CHECKED: NOT_CHECKED,
    _INTERRUPTED: _INTERRUPTED,
}


def main() -> None:
    atexit.register(gc.freeze)  # or Python would walk every object once more as it ends
    if len(sys.argv) > 1 and sys.argv[1] in _CHECKS and hasattr(os, "fork"):
        sys.exit(_check_in_child())
    from service import cli

    cli.main()


def not_checked(cause: str) -> int:
    """Say that there is no verdict, and give the exit code for that."""
    print(
        f"error: the check could not be made, so nothing was found valid or invalid: {cause}",
        file=sys.stderr,
    )
    return NOT_CHECKED


def crashed(error: BaseException) -> int:
    if isinstance(error, MemoryError):
        return not_checked("there is too little memory; free some, or use a larger machine")
    traceback.print_exception(error)
    return not_checked(f"{type(error).__name__}, which is shown above")


def _check_in_child() -> int:
    try:
        child = os.fork()
    except OSError as error:
        return crashed(error)
    if not child:
        _check()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the child as well
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: os.kill(child, number))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code in _EXIT_CODES:
        return _EXIT_CODES[code]
    if code == -signal.SIGKILL:
        return not_checked("it was killed, as happens when there is too little memory")
    return not_checked(f"it exited with {code}" if code > 0 else f"it was ended by signal {-code}")


def _check() -> NoReturn:
    try:
        from service import cli

        cli.main()
    except SystemExit as end:
        sys.exit(_CHILD_FOUND_INVALID if end.code == INVALID else end.code)
    except Exception as error:
        sys.exit(crashed(error))
    sys.exit(0)
