"""The limits that Linux control groups put on this process, as containers, Slurm and systemd do.

A group is a folder, and a limit on it binds every group below it. So the limit in force is the
tightest on the way from the process's own group up to the root.
"""

from os.path import isdir
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNTS = Path("/sys/fs/cgroup")

# Version 2 kills a group at memory.max and throttles it from memory.high. Version 1 has the last.
_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def memory_limits() -> list[int]:
    """Each limit on this process's memory, in bytes."""
    groups = _groups("memory")
    return [limit for group in groups for name in _MEMORY_FILES for limit in _numbers(group / name)]


def core_limits() -> list[int]:
    """Each limit on this process's CPU time, in cores, rounded up."""
    limits = []
    for group in _groups("cpu"):
        # A group may run for `quota` microseconds in each `period`. Version 1 has a file for each.
        numbers = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(numbers) == 2:
            quota, period = numbers
            limits.append(-(-quota // period))
    return limits


def _groups(controller: str) -> list[Path]:
    """The folders of this process's group, and of those above it, that `controller` may limit."""
    groups = []
    for line in _read(MEMBERSHIP).splitlines():
        # Version 2 has one line, "0::/path". Version 1 has many, such as "3:cpu,cpuacct:/path",
        # and a mount for each, which goes by that list of controllers or by any one of them.
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups += _lineage(MOUNTS, path)
        elif controller in controllers.split(","):
            mount = MOUNTS / controllers
            groups += _lineage(mount if isdir(mount) else MOUNTS / controller, path)
    return groups


def _lineage(mount: Path, path: str) -> list[Path]:
    """The folders from `mount` down to the group at `path`."""
    names = PurePosixPath(path).parts[1:]
    # A container may have its own group mounted as the root, while the path still starts at the
    # host's root. Its leading names then have no folders.
    while names and (names[0] == ".." or not isdir(mount.joinpath(*names))):
        names = names[1:]
    return [mount.joinpath(*names[:depth]) for depth in range(len(names) + 1)]


def _numbers(file: Path) -> list[int]:
    """The numbers in a group's file. "max" and -1 mean no limit, and are left out."""
    return [int(word) for word in _read(file).split() if word.isdecimal()]


def _read(file: Path) -> str:
    """A file's text, or none where the system has no such file."""
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""
