"""The cores and the memory that this process may use."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

MEGABYTE = 2**20


def resolve_threads(threads: int | None) -> int:
    """None means every usable core; -1 does too, -2 all but one, and so on."""
    if threads is None:
        return _usable_cores()
    if isinstance(threads, bool) or not hasattr(threads, "__index__") or threads == 0:
        raise ValueError(
            f"threads (n_jobs) must be a nonzero integer, or None for every core, not {threads!r}."
        )
    return min(int(threads), 1024) if threads > 0 else max(1, _usable_cores() + 1 + threads)


def resolve_memory(megabytes: float | None) -> float:
    """In bytes. None means the smaller of 2,000 MB and a quarter of what is available."""
    if megabytes is None:
        return min(2000 * MEGABYTE, available_memory() / 4)
    return min(megabytes * MEGABYTE, available_memory())


def _usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = min(len(affinity(0)) if affinity else os.cpu_count() or 1, _core_quota())
    # joblib and Dask give each worker process its share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(share)) if share.isdecimal() else cores)


@cache
def _core_quota() -> int:
    quota = _control_group("cpu.max") or (
        _control_group("cpu/cpu.cfs_quota_us") + _control_group("cpu/cpu.cfs_period_us")
    )
    return -(-quota[0] // quota[1]) if len(quota) == 2 else sys.maxsize


@cache
def available_memory() -> int:
    """The bytes of the machine, or of the container or address space if that has fewer."""
    if sys.platform == "win32":
        import ctypes

        kilobytes = ctypes.c_ulonglong(8 * 2**20)  # stands if the firmware does not say
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += _control_group("memory.max") + _control_group("memory/memory.limit_in_bytes")
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _control_group(name: str) -> list[int]:
    """The numbers in a Linux control group's file. "max" and -1 mean no limit, and are left out."""
    with suppress(OSError):
        words = Path("/sys/fs/cgroup", name).read_text().split()
        return [int(word) for word in words if word.isdecimal()]
    return []
