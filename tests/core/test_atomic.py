"""Output files appear whole or not at all."""

import errno
import os
from contextlib import nullcontext

import pytest

from widemargin.core import atomic
from widemargin.core.atomic import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, modes and pipes")


def test_the_old_file_stays_until_the_new_one_is_complete(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"new", ["out"])


def test_errors_name_the_output_and_not_its_draft(tmp_path):
    for path, error in (
        (tmp_path / "no" / "out", FileNotFoundError),
        (tmp_path, IsADirectoryError),
    ):
        with pytest.raises(error) as caught, replacing(path):
            pass
        assert caught.value.filename == str(path)


@posix_only
def test_links_and_permissions_survive(tmp_path):
    path, link = tmp_path / ("long" * 63), tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


@posix_only
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with replacing(tmp_path / "pipe") as file:
        file.write(b"through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)


@pytest.mark.parametrize(("n_failures", "content"), [(2, b"new"), (3, b"old")])
def test_a_busy_file_is_given_a_moment(n_failures, content, tmp_path, monkeypatch):
    path, failures, replace = tmp_path / "out", iter(range(n_failures)), os.replace

    def busy(draft, target):
        if next(failures, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied", os.fspath(draft))
        replace(draft, target)

    monkeypatch.setattr(atomic, "RETRY_PAUSES", (0, 0))
    monkeypatch.setattr(os, "replace", busy)
    path.write_bytes(b"old")
    outcome = nullcontext() if content == b"new" else pytest.raises(PermissionError, match="out'$")
    with outcome, replacing(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), os.listdir(tmp_path)) == (content, ["out"])
