"""Where a table starts in delimited text, and how its lines divide into cells.

Each separator is tried on the first lines, and the one that makes a table of them is taken.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from widemargin.preparation.cells import is_placeholder, tidy

from .clues import are_numbers, has_text, is_number, looks_like_names, unquote
from .index import are_increasing, distinct_whole_numbers
from .options import TableOptions

SAMPLE_LINES = 40

# In order of preference: a comma is the likeliest to be part of a cell.
_SEPARATORS = "\t;|,"
_BLANKS = " "
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\s]*', re.IGNORECASE)
_KEY_AND_VALUE = re.compile(r'"?#\s*\w[\w ]*:\s')
_QUOTED_CELL_OR_TAB = re.compile(r'"(?:\\"|[^"])*"|\t')
# Spaces that line columns up, or that part two numbers and cannot be marking thousands.
_SPACES_BETWEEN_CELLS = re.compile(r"\S  +\S|(?<!\S)-?\d+(\.\d+ -?\d| -?\d+\.\d)")


@dataclass(frozen=True)
class Layout:
    separator: str
    """A space stands for any run of spaces and tabs."""
    quote: str = '"'
    top: int = 0
    """The number of lines above the table."""
    has_row_names: bool = False
    """Whether each row has a first cell that the header has no name for, as R writes."""
    has_hash: bool = False
    """Whether the header begins with a # that is no name, as NumPy writes."""

    def split(self, lines: Iterable[str], strict: bool = False) -> Any:
        """A csv reader of the lines."""
        if self.separator == _BLANKS:
            lines = map(_with_spaces_only, lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=True,
            strict=strict,
        )

    def names(self, header: list[str]) -> list[str]:
        """One name for each column, given the cells of the header's line."""
        return [""] * self.has_row_names + _trimmed(header[self.has_hash :])


@dataclass(frozen=True)
class _Trial:
    """How well a layout suits the sample."""

    layout: Layout
    records: list[list[str]] = field(default_factory=list)
    """The table's records, from its first. There are none if it would have a single column."""
    is_sound: bool = False
    """Whether they all have one width, their quotes are in order, and any title is surely one."""

    @property
    def width(self) -> int:
        return len(self.records[0])

    @property
    def n_numeric_columns(self) -> int:
        rows = [row for row in self.records[1:] if _fits(row, self.width)] or self.records
        return sum(map(are_numbers, zip(*rows)))

    def merit(self) -> tuple[bool, bool, int]:
        agreeing = [_fits(row, self.width) for row in self.records]
        starts_well = all(agreeing[:3]) and 2 * sum(agreeing) > len(agreeing)
        return starts_well, starts_well and self.layout.top == 0, sum(agreeing)


def find_layout(sample: list[str], options: TableOptions) -> Layout:
    """The layout of a file that begins with these lines."""
    if sample and (stated := _EXCEL_SEPARATOR_LINE.fullmatch(sample[0])):
        layout = _best(sample[1:], options.separator or stated[1], options.header)
        return replace(layout, top=layout.top + 1)
    return _best(sample, options.separator, options.header)


def _best(sample: list[str], separator: str | None, header: bool | None) -> Layout:
    trial = _best_with_quote(sample, separator, header, '"')
    if not trial.is_sound and any("'" in line for line in sample):
        other = _best_with_quote(sample, separator, header, "'")
        trial = other if other.is_sound else trial
    return trial.layout


def _best_with_quote(
    sample: list[str], separator: str | None, header: bool | None, quote: str
) -> _Trial:
    if separator is not None:
        return _try(Layout(separator, quote), sample, header)
    trials = [_try(Layout(mark, quote), sample, header) for mark in _SEPARATORS]
    tables = [trial for trial in trials if trial.records]
    best = max(tables, key=lambda trial: (trial.merit(), trial.n_numeric_columns), default=None)
    # Spaces also occur within cells, so they divide a table only if every line agrees.
    blanks = _try(Layout(_BLANKS, quote), sample, header)
    is_table = blanks.is_sound and (len(blanks.records) > 1 or header is False)
    if is_table and (best is None or _blanks_do_better(blanks, best, sample)):
        return blanks
    if best is None:
        return trials[-1]
    return _rows_without_names(best, sample, header) or best


def _rows_without_names(trial: _Trial, sample: list[str], header: bool | None) -> _Trial | None:
    """The lines below the trial's title, if another separator makes plain rows of them all.

    A mark that is inside a cell of every row, as in `1.5,a;b,x`, also divides the rows evenly. It
    wins if it passes for a title what the true separator cannot, but it leaves fewer numbers.
    """
    if not (top := trial.layout.top):
        return None
    for mark in _SEPARATORS + _BLANKS:
        other = _try(Layout(mark, trial.layout.quote), sample[top:], header)
        if not other.is_sound or other.layout.top:
            continue
        has_names = looks_like_names(other.records[0], other.records[1:])
        if not has_names and other.n_numeric_columns > trial.n_numeric_columns:
            return replace(other, layout=replace(other.layout, top=top))
    return None


def _blanks_do_better(blanks: _Trial, other: _Trial, sample: list[str]) -> bool:
    """Whether a table that blanks divide well is one, though another separator occurs in it."""
    mark = other.layout.separator
    if mark == "\t":
        lines = sample[blanks.layout.top :]
        # Under names that tabs divide, an extra word in each row belongs to a cell.
        if blanks.layout.has_row_names and other.width >= blanks.width - 1:
            return False
        is_lined_up = blanks.width > other.width and any(map(_SPACES_BETWEEN_CELLS.search, lines))
        return is_lined_up or not other.is_sound
    # A cell with a space in it was quoted. The mark may belong there, or in a number such as 39,5.
    marked = (cell for row in blanks.records for cell in row if mark in cell)
    if all(" " in cell or (is_number(cell) and not cell.endswith(mark)) for cell in marked):
        return True
    needs_title = other.layout.top > blanks.layout.top
    return needs_title and blanks.n_numeric_columns > other.n_numeric_columns


def _try(layout: Layout, sample: list[str], header: bool | None) -> _Trial:
    try:
        starts, records = _records(layout, sample)
    except csv.Error:
        return _Trial(layout)
    if not records:
        return _Trial(layout)
    layout, first, is_sure = _find_start(layout, sample, starts, records, header)
    names = records[first] if header is False else layout.names(records[first])
    if len(names) < 2:
        return _Trial(layout)
    rows = records[first + 1 :]
    is_sound = is_sure and all(_fits(row, len(names)) for row in rows)
    is_sound = is_sound and _quotes_are_closed(layout, sample[layout.top :])
    return _Trial(layout, [names, *rows], is_sound)


def _records(layout: Layout, sample: list[str]) -> tuple[list[int], list[list[str]]]:
    """The records that have any text, and the number of lines above each."""
    starts, records = [], []
    reader, start = layout.split(sample), 0
    for cells in reader:
        if has_text(cells):
            starts.append(start)
            records.append([unquote(cell) if "'" in cell else cell for cell in cells])
        start = reader.line_num
    return starts, records


def _find_start(
    layout: Layout,
    sample: list[str],
    starts: list[int],
    records: list[list[str]],
    header: bool | None,
) -> tuple[Layout, int, bool]:
    """The layout with its start, the table's first record, and whether that is surely the first.

    Comments and lines of one cell are passed over freely. Wider ones might be a faulty header, so
    they are passed over only on the way to a line that looks like names, or if they cannot be rows.
    """
    titles: list[int] = []
    # A # that begins every line belongs to the values of the first column.
    hash_marks_comments = not all(cells[0].startswith("#") for cells in records)
    for place, cells in enumerate(records):
        below = records[place + 1 : place + 1 + SAMPLE_LINES]
        text = sample[starts[place]]
        found = replace(layout, top=starts[place] if place else 0)
        if hash_marks_comments and cells[0].startswith("#") and below:
            has_hash = cells[0] == "#" and layout.separator == _BLANKS and _heads(cells[1:], below)
            found = replace(found, has_hash=has_hash)
            if _is_comment(text, found.names(cells), below, header):
                continue
        elif header is not False and _lacks_row_names(cells, below, sample[starts[-1]]):
            found = replace(found, has_row_names=True)
        elif not _begins_table(cells, below, header):
            titles.append(place)
            continue
        if not titles or found.has_row_names:
            return found, place, True
        if header is not False and looks_like_names(found.names(cells), below):
            return found, place, True
        if header is False and all(_has_words(records[t], records[place:]) for t in titles):
            return found, place, True
        if all(_is_lone_text(records[title]) for title in titles):
            return found, place, header is False and layout.separator != _BLANKS
        break
    first = titles[0] if titles else 0
    return replace(layout, top=starts[first] if first else 0), first, False


def _begins_table(cells: list[str], below: list[list[str]], header: bool | None) -> bool:
    if header is not False:
        return _heads(_trimmed(cells), below)
    # A spreadsheet pads its title to the table's width.
    first_column = [row[0] for row in below]
    is_new_phrase = " " in cells[0].strip() and cells[0] not in first_column
    is_title = len(cells) > 1 and _is_lone_text(cells) and not any(cells[1:])
    return _heads(cells, below) and not (is_title and (is_new_phrase or are_numbers(first_column)))


def _has_words(line: list[str], rows: list[list[str]]) -> bool:
    """Whether the line has a word in the first column in which the rows have numbers."""
    above = (cell for cell, column in zip(line, zip(*rows)) if are_numbers(column))
    return _is_lone_text([next(above, "")])


def _is_comment(text: str, names: list[str], below: list[list[str]], header: bool | None) -> bool:
    """Whether a line that starts with # is a comment. It may also be the header, or a row."""
    if _KEY_AND_VALUE.match(text) or not _heads(names, below):
        return True
    if header is False:
        return text.startswith("# ")
    following = _trimmed(below[0])
    return following[0].startswith("# ") or looks_like_names(following, below[1:])


def _lacks_row_names(header: list[str], below: list[list[str]], last_line: str) -> bool:
    """Whether the rows each have one cell more than the header, and begin with their own name."""
    if len(header) < 2 or not all(header) or not below or looks_like_names(below[0], below[1:]):
        return False
    if 2 * sum(len(row) == len(header) + 1 for row in below) <= len(below):
        return False
    names = [row[0] for row in below]
    # A blank last cell in every row comes from a separator at the end of each line.
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in below):
        return False
    if not are_numbers(names):
        return last_line.startswith('"') or any(map(are_numbers, zip(*below)))
    numbers = distinct_whole_numbers(names)
    if numbers is None:
        return False
    # Other whole numbers may be a feature under a header that lacks its last name, or half of 39,5.
    return last_line.startswith('"') or _count_up(numbers)


def _count_up(numbers: list[int]) -> bool:
    return numbers[0] <= 1 and len(numbers) > 2 and are_increasing(numbers)


def _heads(names: list[str], below: list[list[str]]) -> bool:
    """Whether most of the later records have a cell for each name. Earlier ones may be titles."""
    later = below[len(below) // 2 :]
    return 2 * sum(_fits(row, len(names)) for row in later) >= len(later)


def _fits(row: list[str], width: int) -> bool:
    return len(row) >= width and not any(map(tidy, row[width:]))


def _is_lone_text(cells: list[str]) -> bool:
    return len(filled := list(filter(tidy, cells))) == 1 and not (
        is_number(filled[0]) or is_placeholder(filled[0])
    )


def _trimmed(cells: list[str]) -> list[str]:
    """Without the blank cells at the end."""
    cells = list(cells)
    while cells and not tidy(cells[-1]):
        cells.pop()
    return cells


def _quotes_are_closed(layout: Layout, lines: list[str]) -> bool:
    reader = layout.split(lines, strict=True)
    try:
        list(reader)
    except csv.Error:
        # The sample may end inside a cell of several lines.
        return len(lines) >= SAMPLE_LINES and reader.line_num == len(lines)
    return True


def _with_spaces_only(line: str) -> str:
    """A line that blanks divide, as the csv module reads it. R writes a quote in a cell as \\"."""
    if "\t" in line or '\\"' in line:
        line = _QUOTED_CELL_OR_TAB.sub(
            lambda match: " " if match[0] == "\t" else match[0][:-1].replace('\\"', '""') + '"',
            line,
        )
    return line.strip(" \r\n") + "\n"
