"""The cores and the memory that this process may use."""

import os
import sys
from contextlib import suppress
from functools import cache
from itertools import pairwise

from . import control_groups

if sys.platform != "win32":
    import resource

MEGABYTE = 2**20
# The address space that a thread takes on Linux: 8 MB of stack, and a 64 MB heap from glibc.
_THREAD_BYTES = 72 * MEGABYTE


def resolve_threads(threads: int | None) -> int:
    """None means every usable core; -1 does too, -2 all but one, and so on."""
    if threads is None:
        threads = -1
    if isinstance(threads, bool) or not hasattr(threads, "__index__") or threads == 0:
        raise ValueError(
            f"threads (n_jobs) must be a nonzero integer, or None for every core, not {threads!r}."
        )
    wanted = min(int(threads), 1024) if threads > 0 else _usable_cores() + 1 + int(threads)
    return min(wanted, _threads_with_room()) if wanted > 1 else 1


def resolve_memory(megabytes: float | None) -> float:
    """In bytes. None means the smaller of 2,000 MB and a quarter of what is available."""
    if megabytes is None:
        return min(2000 * MEGABYTE, available_memory() / 4)
    return min(megabytes * MEGABYTE, available_memory())


def _threads_with_room() -> int:
    """Under `ulimit -v`, threads get half of the address space left, and the work the rest."""
    if sys.platform != "linux":
        return sys.maxsize
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return sys.maxsize
    used = 0
    with suppress(OSError), open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    return 1 + max(limit - used, 0) // (2 * _THREAD_BYTES)


def _usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = min(len(affinity(0)) if affinity else os.cpu_count() or 1, _core_quota())
    # joblib and Dask give each worker process its share of the cores through this variable. It
    # may list a count for each level of nesting, and the first is for the outermost.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if share.isdecimal() and not _dask_left_its_share(share):
        cores = min(cores, int(share))
    return max(1, cores)


def _dask_left_its_share(share: str) -> bool:
    """Whether OMP_NUM_THREADS is only what Dask meant for the workers that this process started.

    Dask hands its settings to a worker process by writing them into the parent's environment,
    where they stay. It keeps a value that the user has set, so a 1 may be either's. But os.environ
    lists variables in the order of their creation, and Dask creates this one right after
    MALLOC_TRIM_THRESHOLD_. One that the user had already set comes earlier.
    """
    # Dask also writes this seed, which shows that it has started a worker.
    if "distributed" not in sys.modules or os.environ.get("PYTHONHASHSEED") != "6640":
        return False
    from multiprocessing import parent_process

    if parent_process() is not None:  # In a worker, the share is meant for this very process.
        return False
    written = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ")
    names = "MALLOC_TRIM_THRESHOLD_", "OMP_NUM_THREADS"
    values = os.environ.get(names[0]), share
    unchanged = values == tuple(str(written.get(name)) for name in names)
    return unchanged and names in pairwise(os.environ)


@cache
def _core_quota() -> int:
    return min(control_groups.core_limits(), default=sys.maxsize)


@cache
def available_memory() -> int:
    """The bytes of the machine, or fewer if a control group or `ulimit` allows fewer."""
    if sys.platform == "win32":
        import ctypes

        kilobytes = ctypes.c_ulonglong(8 * 2**20)  # stands if the firmware does not say
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += control_groups.memory_limits()
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)
