"""Output files that appear whole or not at all."""

import errno
import io
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar

FilePath: TypeAlias = str | os.PathLike[str]
Result = TypeVar("Result")

RETRY_PAUSES = (0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.6)
"""Seconds between attempts on a file that is out of reach, about one in all."""


class _Stream(io.BufferedWriter):
    """Refuses to seek, or zipfile would go back to mend a header and append it instead."""

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        raise io.UnsupportedOperation("seek")


@contextmanager
def replacing(path: FilePath, *, patient: bool = True) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` once the block ends without an error.

    A symbolic link is followed, and an existing file keeps its permissions. A device or a pipe,
    which cannot be replaced, is written directly. Unless `patient` is False, a file that is held
    by another program is given a moment to come free.
    """
    check_writable(path)
    if _is_stream(path):
        with _Stream(io.FileIO(path, "ab")) as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if patient:
            patiently(lambda: os.replace(draft, target))
        else:
            os.replace(draft, target)
    except OSError as error:
        if error.filename == os.fspath(draft) or error.errno in (errno.ENOSPC, errno.EFBIG):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        # Whatever held up the draft may still hold it. That error is the one to report.
        with suppress(OSError):
            patiently(lambda: draft.unlink(missing_ok=True))


def patiently(action: Callable[[], Result]) -> Result:
    """Call `action`, and again after each of a few pauses for as long as it raises OSError.

    On Windows, a file cannot be replaced or deleted while a virus scanner or an indexer is
    reading it. Network drives have passing errors of their own.
    """
    for pause in RETRY_PAUSES:
        with suppress(OSError):
            return action()
        time.sleep(pause)
    return action()


def check_writable(path: FilePath) -> None:
    """Raise the OSError that writing `path` would, so that it can come before long work."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        problem = errno.EISDIR
    elif _is_stream(path):
        return
    elif not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Its folder does not exist", os.fspath(path))
    elif not all(os.access(item, os.W_OK) for item in (target.parent, target) if item.exists()):
        problem = errno.EACCES
    else:
        return
    raise OSError(problem, os.strerror(problem), os.fspath(path))


def _is_stream(path: FilePath) -> bool:
    # /dev/stdout leads to a regular file when output is redirected, yet must not be replaced.
    if os.path.dirname(path) in ("/dev", "/dev/fd"):
        return os.path.exists(path)
    return os.path.exists(path) and not os.path.isfile(path)
