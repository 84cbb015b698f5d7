"""The header of a LIBSVM model file, read and checked."""

from collections.abc import Iterable
from typing import NoReturn, TextIO

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.atomic import FilePath
from widemargin.core.limits import MAX_CLASSES

from .text import LibsvmError, read_line

HEADER_KEYS = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
)
INT_MAX = 2**31 - 1


class Header:
    """The lines before "SV": a key and its values on each."""

    def __init__(self, file: TextIO, path: FilePath) -> None:
        self.path = path
        self.entries: dict[str, tuple[int, list[str]]] = {}
        self.n_lines = 0
        while line := read_line(file, path, self.n_lines + 1):
            self.n_lines += 1
            key, *words = line.split(None, MAX_CLASSES**2 // 2) or [""]
            if key == "SV" and not words:
                return
            if key in self.entries or (key and key not in HEADER_KEYS):
                raise LibsvmError(path, self.n_lines, f"{key[:40]!r} does not belong here.")
            if key:
                self.entries[key] = self.n_lines, words
        raise LibsvmError(path, None, "the model is cut short: it has no 'SV' line.")

    def refuse(self, key: str, needs: str) -> NoReturn:
        line = self.entries[key][0] if key in self.entries else None
        raise LibsvmError(self.path, line, f"the model needs '{key}' with {needs}.")

    def words(self, key: str) -> list[str]:
        return self.entries[key][1] if key in self.entries else []

    def choice(self, key: str, choices: Iterable[str]) -> str:
        if (word := " ".join(self.words(key))) not in choices:
            self.refuse(key, f"one of {', '.join(choices)}")
        return word

    def numbers(self, key: str, count: int = 1, finite: bool = True) -> Array:
        try:
            numbers = np.array([float(word) for word in self.words(key)])
        except ValueError:
            numbers = np.zeros(0)
        if len(numbers) != count or (finite and not np.isfinite(numbers).all()):
            self.refuse(key, "a finite number" if count == 1 else f"{count} finite numbers")
        return numbers

    def integers(self, key: str, low: int, high: int = INT_MAX, count: int = 1) -> Array:
        numbers = self.numbers(key, count)
        if ((numbers % 1 != 0) | (numbers < low) | (numbers > high)).any():
            self.refuse(key, f"only whole numbers from {low:,} to {high:,}")
        return numbers.astype(np.int64)
