"""The cores and memory that a fit takes by default, under the limits that others set."""

import json
import os
import subprocess
import sys

import pytest

from widemargin.core import control_groups, resources
from widemargin.core.resources import MEGABYTE, resolve_memory, resolve_threads

UNLIMITED = 9223372036854771712  # how version 1 spells no limit on memory
SLURM = "slurm/uid_7/job_42"

# For each case: /proc/self/cgroup, the files under /sys/fs/cgroup, and the cores and MB allowed.
GROUPS = {
    "version 2, on the group": (
        "0::/system.slice/fit.service",
        {
            "system.slice/fit.service/memory.max": 400 * MEGABYTE,
            "system.slice/fit.service/cpu.max": "250000 100000",
            "system.slice/other.service/memory.max": MEGABYTE,
            "system.slice/other.service/cpu.max": "100000 100000",
        },
        (3, 400),
    ),
    "version 2, tighter above the group": (
        "0::/job/step/task",
        {
            "job/memory.max": 200 * MEGABYTE,
            "job/step/memory.max": 800 * MEGABYTE,
            "job/step/cpu.max": "20000 10000",
            "job/step/task/memory.max": "max",
            "job/step/task/cpu.max": "max 100000",
        },
        (2, 200),
    ),
    "version 2, throttled": (
        "0::/a b",
        {"a b/memory.high": 80 * MEGABYTE, "a b/memory.max": "max", "a b/cpu.max": "1000 100000"},
        (1, 80),
    ),
    "version 2, a container": (
        "0::/",
        {"memory.max": 400 * MEGABYTE, "cpu.max": "400000 100000"},
        (4, 400),
    ),
    "version 1": (
        f"5:memory:/{SLURM}/step_0\n3:cpu,cpuacct:/{SLURM}\n2:cpuset:/x\n1:name=systemd:/\n0::/",
        {
            "memory/memory.limit_in_bytes": UNLIMITED,
            f"memory/{SLURM}/memory.limit_in_bytes": 600 * MEGABYTE,
            f"memory/{SLURM}/step_0/memory.limit_in_bytes": UNLIMITED,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            f"cpu,cpuacct/{SLURM}/cpu.cfs_quota_us": 500000,
            f"cpu,cpuacct/{SLURM}/cpu.cfs_period_us": 100000,
        },
        (5, 600),
    ),
    "version 1, a container that sees the host's paths": (
        "5:memory:/docker/f00d/inner\n3:cpuacct,cpu:/docker/f00d",
        {
            "memory/memory.limit_in_bytes": 800 * MEGABYTE,
            "memory/inner/memory.limit_in_bytes": 120 * MEGABYTE,
            "cpu/cpu.cfs_quota_us": 200000,
            "cpu/cpu.cfs_period_us": 100000,
        },
        (2, 120),
    ),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Eight cores, and no control group until one is written into this folder."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(control_groups, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(control_groups, "MOUNTS", tmp_path / "mounts")
    for name in "_core_quota", "available_memory":  # without their caches
        monkeypatch.setattr(resources, name, getattr(resources, name).__wrapped__)
    return tmp_path


@pytest.mark.skipif(sys.platform == "win32", reason="Windows asks the firmware for the memory")
@pytest.mark.parametrize("case", GROUPS)
def test_the_tightest_limit_on_the_way_to_the_root_holds(case, machine):
    membership, files, (cores, megabytes) = GROUPS[case]
    (machine / "cgroup").write_text(f"{membership}\n")
    for name, content in files.items():
        file = machine / "mounts" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{content}\n")
    assert resolve_threads(None) == cores
    assert resolve_memory(None) == megabytes * MEGABYTE / 4
    assert resolve_memory(10**6) == megabytes * MEGABYTE


@pytest.mark.parametrize("membership", [None, "0::/not/mounted\n", "0::/../../outside\n"])
def test_groups_that_cannot_be_seen_limit_nothing(membership, machine):
    if membership:
        (machine / "cgroup").write_text(membership)
    assert resolve_threads(None) == 8 and control_groups.memory_limits() == []


@pytest.mark.parametrize(
    ("value", "cores"), [("1", 1), ("3", 3), ("64", 8), (" 4,2", 4), ("", 8), ("many", 8)]
)
def test_omp_num_threads_caps_only_the_default(value, cores, machine, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert (resolve_threads(None), resolve_threads(6)) == (cores, 6)


WITH_DASK = """
import json, os
from distributed import Client

os.sched_getaffinity = lambda _: range(8)
start, found = dict(os.environ), {}


def local_client():
    options = dict(host="127.0.0.1", scheduler_kwargs={"dashboard_address": "127.0.0.1:0"})
    return Client(n_workers=1, threads_per_worker=1, dashboard_address=None, **options)


def cores():
    from widemargin.core import resources

    resources._core_quota = lambda: 8
    return resources.resolve_threads(None)


with local_client() as client:
    found["open"], found["worker"] = cores(), client.submit(cores).result()
found["closed"] = cores()
os.environ["OMP_NUM_THREADS"] = "3"
found["set after"] = cores()

os.environ.clear()
os.environ.update(start, OMP_NUM_THREADS="1")
with local_client():
    found["set before"] = cores()
print(json.dumps(found))
"""


def test_the_share_that_dask_leaves_behind_is_not_the_user_s():
    # Other tests' clusters have left their variables in this process.
    left = ("_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED")
    clean = {name: value for name, value in os.environ.items() if not name.endswith(left)}
    output = subprocess.check_output([sys.executable, "-c", WITH_DASK], env=clean, timeout=200)
    expected = {"open": 8, "worker": 1, "closed": 8, "set after": 3, "set before": 1}
    assert json.loads(output) == expected
