"""Predictions as CSV or JSON, written a batch at a time."""

import re
from collections.abc import Sequence
from typing import Any, BinaryIO

from widemargin.core.arrays import Array

from .terminal import inert, to_json

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def csv_cell(text: str) -> str:
    """A cell that a spreadsheet shows as text, or as a number, but never runs as a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    # Spreadsheets in many countries split at semicolons.
    if not text or re.search(r'[",;\t\r\n]', text):
        return '"' + text.replace('"', '""') + '"'
    return text


class CsvResults:
    """A line for each row: the prediction, then any scores and probabilities."""

    def __init__(
        self, file: BinaryIO, names: Sequence[str] | None, header: Sequence[str] | None
    ) -> None:
        self.file = file
        self.cells = None if names is None else [self._cell(name) for name in names]
        self.pending = [] if header is None else [",".join(map(self._cell, header))]

    def write(self, predicted: Array, extras: dict[str, Array]) -> None:
        """`predicted` holds positions among the names, or numbers if there are none."""
        spell = repr if self.cells is None else self.cells.__getitem__
        columns = [map(spell, predicted.tolist())]
        for block in extras.values():
            columns += [map(repr, column) for column in block.T.tolist()]
        lines = [*self.pending, *map(",".join, zip(*columns, strict=True)), ""]
        self.file.write("\n".join(lines).encode(errors="backslashreplace"))
        self.file.flush()
        self.pending = []

    def finish(self, facts: dict[str, Any]) -> None:
        pass

    def _cell(self, text: str) -> str:
        return csv_cell(inert(text) if self.file.isatty() else text)


class JsonResults:
    """One object: "predictions", with an item for each row, and then the summary's facts."""

    def __init__(self, file: BinaryIO, names: Sequence[str] | None) -> None:
        self.file, self.names = file, names
        self.pending = '{"predictions": ['

    def write(self, predicted: Array, extras: dict[str, Array]) -> None:
        items = predicted.tolist()
        if self.names is not None:
            items = [self.names[place] for place in items]
        if extras:
            rows = zip(items, *extras.values(), strict=True)
            items = [dict(zip(("prediction", *extras), row, strict=True)) for row in rows]
        self.file.write((self.pending + to_json(items)[1:-1]).encode())
        self.pending = ", "

    def finish(self, facts: dict[str, Any]) -> None:
        self.file.write(f"], {to_json(facts)[1:]}\n".encode())
