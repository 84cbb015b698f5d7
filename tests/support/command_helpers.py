"""Running the command in this process, on generated LIBSVM files."""

from pathlib import Path
from typing import NamedTuple

from widemargin.cli import main


class Result(NamedTuple):
    out: str
    err: str


class Command:
    """Call it with a line to run one that must succeed."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line, *more, status=0):
        try:
            found = main([*line.split(), *more])
        except SystemExit as stop:
            found = stop.code
        result = Result(*self.capsys.readouterr())
        assert found == status, result.err
        return result

    def error(self, line, *more, status=1):
        """The one line that a failing command prints."""
        (message,) = self(line, *more, status=status).err.splitlines()
        return message


def write_rows(name, X, y, base=1, keep_zeros=False):
    lines = (
        " ".join([str(label), *(f"{j + base}:{x}" for j, x in enumerate(row) if x or keep_zeros)])
        for label, row in zip(y, X)
    )
    Path(name).write_text("\n".join(lines) + "\n")
