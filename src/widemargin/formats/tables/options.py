"""What the reader of a text table is told about the file."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Precedent:
    """How a model's training file was read. It settles what a file to predict leaves in doubt."""

    width: int | None = None
    """The number of columns, if the file had no header."""
    target: str | None = None
    row_numbers: bool | None = None
    """Whether that file began with row numbers, which were left out. None if that is not known."""
    decimal: str | None = None
    separator: str | None = None
    """If given, `decimal` holds only for files with this separator."""
    verbatim: tuple[str, ...] = ()
    """Columns whose categories the model knows with their single quotes or commas."""


@dataclass(frozen=True)
class TableOptions:
    """How a text file is written."""

    separator: str | None = None
    """None chooses among comma, semicolon, tab, bar and runs of blanks."""
    decimal: str | None = None
    """"." or ",". None takes the one that the numbers show."""
    encoding: str = "utf-8"
    skip_rows: int = 0
    """Lines to pass over unread. A title or comments need not be counted."""
    header: bool | None = None
    """Whether the first line has the names. None expects so, unless it looks like data."""
    footer: bool | None = None
    """Whether the last row is totals or a note, to be left out. None refuses one that looks so."""
    precedent: Precedent = Precedent()

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"--separator must be one character or tab, not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if not 0 <= self.skip_rows < 2**31:
            raise ValueError(f"--skip-rows must be a number of lines, not {self.skip_rows}.")
        try:
            "".encode(self.encoding)
        except (LookupError, UnicodeError):
            raise ValueError(
                f"--encoding {self.encoding!r} is not known. Try utf-8, utf-16 or cp1252."
            ) from None
