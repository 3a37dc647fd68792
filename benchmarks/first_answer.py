"""How long a newcomer waits: `make demo` in a fresh clone, and then the warm commands.

The clone has its own environment, and uv an empty cache. Peak memory is that of all the demo's
processes together, with shared pages counted once, which needs Linux.
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

COMMANDS = ("--help", "check examples/inventory.json", "certify examples/inventory.json")
# These would lead the clone to this checkout's code, environment or caches.
_OURS = ("PYTHON", "VIRTUAL_ENV", "UV_PROJECT", "NUMBA_", "WMDP_")


def demo(clone: Path, environment: dict[str, str]) -> tuple[float, int]:
    """Seconds, and peak bytes."""
    start, peak = time.perf_counter(), 0
    make = psutil.Popen(["make", "demo"], cwd=clone, env=environment, stdout=subprocess.DEVNULL)
    while make.poll() is None:
        with suppress(psutil.Error):  # a process ended meanwhile
            family = make.children(recursive=True)
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        with suppress(psutil.TimeoutExpired):
            make.wait(0.5)
    if make.returncode:
        raise SystemExit("`make demo` failed")
    return time.perf_counter() - start, peak


def warm(command: str, clone: Path, environment: dict[str, str], runs: int) -> tuple[float, float]:
    """The median seconds, and seconds of processor time, after a first run."""
    program, times = [str(clone / ".venv/bin/wmdp"), *command.split()], []
    for _ in range(runs + 1):
        start, used = time.perf_counter(), _processor_seconds()
        subprocess.run(program, cwd=clone, env=environment, stdout=subprocess.DEVNULL, check=True)
        times.append((time.perf_counter() - start, _processor_seconds() - used))
    seconds, processor = map(statistics.median, zip(*times[1:], strict=True))
    return seconds, processor


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _disk_bytes(folder: Path) -> int:
    """A file that uv has linked from its cache counts once."""
    return 1024 * int(subprocess.check_output(["du", "-sk", folder]).split()[0])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.first_answer", description=__doc__)
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1])
    parser.add_argument("--commit", default="HEAD", help="uncommitted changes are not measured")
    parser.add_argument("--runs", type=int, default=5, help="of each warm command")
    options = parser.parse_args()
    named = ["git", "-C", options.checkout, "rev-parse", "--short", options.commit]
    commit = subprocess.check_output(named, text=True).strip()
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "wmdp")
        subprocess.run(["git", "clone", "-q", "--no-checkout", options.checkout, clone], check=True)
        subprocess.run(["git", "-C", clone, "checkout", "-q", "--detach", commit], check=True)
        environment = {name: x for name, x in os.environ.items() if not name.startswith(_OURS)}
        environment["UV_CACHE_DIR"] = str(Path(scratch, "downloads"))
        print(f"| at {commit} | time | |\n|---|---|---|", flush=True)
        seconds, peak = demo(clone, environment)
        sizes = f"{_disk_bytes(Path(scratch)) / 1e9:.2f} GB of disk, {peak / 1e9:.2f} GB of memory"
        print(f"| `make demo` | {seconds:.0f} s | {sizes} |", flush=True)
        for command in COMMANDS:
            seconds, processor = warm(command, clone, environment, options.runs)
            print(f"| `wmdp {command}` | {seconds:.2f} s | {processor:.2f} s of processor time |")


if __name__ == "__main__":
    main()
