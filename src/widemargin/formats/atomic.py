"""Output files that appear whole or not at all."""

import errno
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


class _Stream(io.BufferedWriter):
    """Refuses to seek, or zipfile would go back to mend a header and append it instead."""

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        raise io.UnsupportedOperation("seek")


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` once the block ends without an error.

    A symbolic link is followed, and an existing file keeps its permissions. A device or a pipe,
    which cannot be replaced, is written directly.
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
        os.replace(draft, target)
    except OSError as error:
        if error.filename == os.fspath(draft) or error.errno in (errno.ENOSPC, errno.EFBIG):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)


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
