"""How many cores this process can keep busy. No bound depends on the answer."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(process: Path = Path("/proc/self")) -> int:
    """The cores of its affinity, or fewer under a container's CPU limit, which is rounded up."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [allowed or 1]
    with suppress(OSError, ValueError):  # only Linux has control groups
        for group in _control_groups(process):
            # Most groups have no such file, or say "max" or -1.
            with suppress(OSError, ValueError):
                if (quota := _quota(group)) > 0:
                    limits.append(math.ceil(quota))
    return min(limits)


def _control_groups(process: Path) -> Iterator[Path]:
    """The folders of the process's groups and of those above them, whose quotas bind it too."""
    paths = {}
    for line in (process / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in (process / "mountinfo").read_text(errors="replace").splitlines():
        _, _, _, root, mounted_at, *_, kind, _, options = line.split(" ")
        if kind in paths and (kind == "cgroup2" or "cpu" in options.split(",")):
            # A container is often shown only its own part of the tree.
            below = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else Path()
            yield from (Path(mounted_at, group) for group in (below, *below.parents))


def _quota(group: Path) -> float:
    if (group / "cpu.max").exists():
        time, period = (group / "cpu.max").read_text().split()
    else:
        time, period = ((group / f"cpu.cfs_{name}_us").read_text() for name in ("quota", "period"))
    return int(time) / int(period)
