"""The count of cores, on trees of files laid out as Linux shows them."""

import os

import pytest

from wmdp_engine.trusted.cores import usable_cores

VERSION_2 = "30 23 0:26 / {}/all rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
VERSION_1 = "37 36 0:33 {root} {{}}/cpu ro,nosuid - cgroup cgroup rw,cpu,cpuacct"
MEMORY = "38 36 0:34 / {}/memory ro,nosuid - cgroup cgroup rw,memory"


def old_quota(group, microseconds):
    return {f"{group}/cpu.cfs_quota_us": microseconds, f"{group}/cpu.cfs_period_us": 100_000}


MACHINES = {
    "no control groups": ("", [], {}, 16),
    "no limit": ("0::/", [VERSION_2], {"all/cpu.max": "max 100000"}, 16),
    "a container": ("0::/", [VERSION_2], {"all/cpu.max": "300000 100000"}, 3),
    "part of a core": ("0::/", [VERSION_2], {"all/cpu.max": "10000 100000"}, 1),
    "a core and a half": ("0::/", [VERSION_2], {"all/cpu.max": "75000 50000"}, 2),
    "more than its affinity": ("0::/", [VERSION_2], {"all/cpu.max": "6400000 100000"}, 16),
    "a limit further up": (
        "0::/pod/app",
        [VERSION_2],
        {"all/pod/app/cpu.max": "max 100000", "all/pod/cpu.max": "400000 100000"},
        4,
    ),
    "a neighbour's limit": ("0::/ours", [VERSION_2], {"all/theirs/cpu.max": "1000 1000"}, 16),
    "version 1 with no limit": (
        "2:cpu,cpuacct:/",
        [VERSION_1.format(root="/")],
        old_quota("cpu", -1),
        16,
    ),
    "version 1 in a container": (
        "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f",
        [MEMORY, VERSION_1.format(root="/docker/1f")],
        old_quota("cpu", 200_000),
        2,
    ),
    "both versions": (
        "3:cpuset:/\n2:cpu,cpuacct:/system.slice/wmdp.service\n0::/",
        [VERSION_2, VERSION_1.format(root="/")],
        old_quota("cpu/system.slice/wmdp.service", 500_000),
        5,
    ),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_the_count_is_the_least_of_the_affinity_and_the_quotas(machine, tmp_path, monkeypatch):
    groups, mounts, files, cores = MACHINES[machine]
    if groups:
        mountinfo = "\n".join(mount.format(tmp_path) for mount in mounts)
        files = files | {"cgroup": groups, "mountinfo": mountinfo}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert usable_cores(tmp_path) == cores
