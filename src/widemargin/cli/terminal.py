"""What the command prints. Text from users' files never reaches the terminal as control codes."""

import json
import math
import os
import stat
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TextIO


def inert(text: str) -> str:
    """`text` with control and invisible characters spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines to standard output, or to `file`."""
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    for line in lines:
        print(inert(line).encode(encoding, "backslashreplace").decode(encoding), file=file)
    file.flush()


def note(*lines: str) -> None:
    """Print lines to standard error."""
    say(*lines, file=sys.stderr)


def is_standard_output(path: str | None) -> bool:
    """Whether `path` is the file or pipe behind standard output. A device does not count."""
    try:
        named, own = os.stat(path or ""), os.fstat(sys.stdout.fileno())
    except OSError:
        return False
    return os.path.samestat(named, own) and not stat.S_ISCHR(own.st_mode)


def shows_progress(quiet: bool) -> bool:
    return sys.stderr.isatty() and not quiet


def progress_bar(shown: bool, **options: Any) -> AbstractContextManager[Any]:
    """A tqdm bar that appears only for slow work and leaves no trace, or else None."""
    if not shown:
        return nullcontext()
    from widemargin.training.progress import open_bar

    return open_bar(leave=False, delay=0.5, **options)


def say_json(value: Any) -> None:
    print(to_json(value))


def to_json(value: Any) -> str:
    """Strict JSON on one line. It has no infinity or NaN, so those become null."""
    return json.dumps(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def aligned(rows: Sequence[Sequence[str]], *, numbers: bool = False) -> list[str]:
    """The lines of a table. With `numbers`, all columns but the first align to the right."""
    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if numbers and place else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
