"""The lines that LIBSVM's data files and model files share, read in chunks."""

from __future__ import annotations

import codecs
import lzma
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple, TextIO

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.atomic import FilePath
from widemargin.core.limits import MAX_LINE_CHARACTERS

from .parser import LineError, parse_lines

CHUNK_CHARACTERS = 2**20
DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}

_SEVERAL_LABELS = re.compile(r"\s*(\d+(?:, ?\d+)+)\s+(?:\d+|qid):")


class LibsvmError(ValueError):
    """A fault in LIBSVM text, with its place."""

    def __init__(self, path: FilePath, line: int | None, cause: str) -> None:
        super().__init__(os.fspath(path), line, cause)
        self.line = line

    def __str__(self) -> str:
        path, line, cause = self.args
        return f"{path}: {cause}" if line is None else f"{path}, line {line}: {cause}"


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a file."""

    path: FilePath
    lines: Array
    """The line of each row, counting from 1."""
    leading: Array
    """The numbers before each row's pairs: a label (NaN if none), or coefficients."""
    pairs: Csr
    """Column j holds what the file gives for index j, zeros included."""

    def __len__(self) -> int:
        return len(self.lines)

    def refuse(self, faulty: Array, cause: str) -> None:
        """Raise an error at the first faulty row, if there is one."""
        if faulty.any():
            raise LibsvmError(self.path, int(self.lines[faulty.argmax()]), cause)

    def columns(self, start: int, stop: int) -> Csr:
        """The nonzero entries with an index from `start` up to `stop`."""
        data, indices, indptr = self.pairs.data, self.pairs.indices, self.pairs.indptr
        kept = (indices >= start) & (indices < stop) & (data != 0)
        if not kept.all():
            data, indices = data[kept], indices[kept]
            indptr = np.concatenate([[0], np.cumsum(kept, dtype=np.int64)])[indptr]
        return Csr(data, indices - np.int32(start), indptr, (len(self), stop - start))


class Source(NamedTuple):
    """The text of a chunk."""

    text: str
    first_line: int

    def first_words(self, lines: Array) -> list[str]:
        texts = self.text.split("\n") if len(lines) else []
        return [texts[line - self.first_line].split("#")[0].split(None, 1)[0] for line in lines]


@contextmanager
def open_text(path: FilePath, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Open text with any line ending, decompressing it if its name says so."""
    module = import_module(DECOMPRESSORS.get(os.path.splitext(path)[1].lower(), "io"))
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        # Stray bytes are harmless in a comment, and the parser names them anywhere else.
        with module.open(path, "rt", encoding=encoding, errors="replace") as file:
            yield file
    except (EOFError, LookupError, UnicodeError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, KeyError | IndexError):
            raise
        raise LibsvmError(path, None, f"it cannot be read: {error}.") from error


def read_line(file: TextIO, path: FilePath, number: int, begun: int = 0) -> str:
    """Read the rest of line `number`, of which `begun` characters have been read."""
    rest = file.readline(MAX_LINE_CHARACTERS + 1 - begun)
    if begun + len(rest) > MAX_LINE_CHARACTERS:
        cause = f"this line is past the limit of {MAX_LINE_CHARACTERS:,} characters."
        raise LibsvmError(path, number, cause)
    return rest


def read_chunks(
    file: TextIO, path: FilePath, *, first_line: int = 1, n_leading: int = 1, begun: str = ""
) -> Iterator[tuple[Chunk, Source]]:
    """Parse the rest of a file. Each chunk has rows, and comes with the text that they are from.

    `begun` is text that has been read from the file, and is still to be parsed.
    """
    while text := begun + file.read(CHUNK_CHARACTERS):
        begun = ""
        last_line = first_line + text.count("\n")
        text += read_line(file, path, last_line, len(text) - text.rfind("\n") - 1)
        try:
            lines, leading, values, indices, indptr = parse_lines(
                text if text.endswith("\n") else text + "\n", n_leading
            )
        except LineError as error:
            line, cause = error.args
            if labels := _SEVERAL_LABELS.match(text.split("\n")[line]):
                cause = (
                    f"found {labels[1][:40]!r}, but a row has one label: multi-label LIBSVM files "
                    "are not read. Write a file for each label, or use a decimal point if this is "
                    "one number."
                )
            raise LibsvmError(path, first_line + line, cause) from None
        if len(lines):
            pairs = Csr(values, indices, indptr, (len(lines), int(indices.max(initial=0)) + 1))
            yield Chunk(path, lines + first_line, leading, pairs), Source(text, first_line)
        first_line = last_line + 1


def stack(chunks: Sequence[Chunk], base: int = 1) -> tuple[Matrix, int]:
    """The rows of some chunks, and the index of their first column: 0 if it is used, or `base`.

    They are dense unless that would take over twice the memory.
    """
    base = min((int(chunk.pairs.indices.min(initial=base)) for chunk in chunks), default=base)
    stop = max([base + 1, *(chunk.pairs.shape[1] for chunk in chunks)])
    n_rows = sum(map(len, chunks))
    n_entries = sum(np.count_nonzero(chunk.pairs.data) for chunk in chunks)
    parts = (chunk.columns(base, stop) for chunk in chunks)
    row = 0
    if 8 * n_rows * (stop - base) <= 2 * (12 * n_entries + 8 * n_rows):
        dense = np.zeros((n_rows, stop - base))
        for part in parts:
            dense[row + part.entry_rows(), part.indices] = part.data
            row += len(part)
        return dense, base
    data, indices = np.empty(n_entries), np.empty(n_entries, np.int32)
    indptr = np.zeros(n_rows + 1, np.int64)
    for part in parts:
        entries = slice(indptr[row], indptr[row] + len(part.data))
        data[entries], indices[entries] = part.data, part.indices
        indptr[row : row + len(part) + 1] = entries.start + part.indptr
        row += len(part)
    return Csr(data, indices, indptr, (n_rows, stop - base)), base
