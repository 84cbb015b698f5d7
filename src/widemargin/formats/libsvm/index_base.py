"""Whether a LIBSVM file's indices start at 0 or at 1.

The format does not say. LIBSVM's own files start at 1 and scikit-learn's at 0, and zeros are left
out, so a file that never uses index 0 may be either. A wrong guess moves every column by one.
"""

from __future__ import annotations

import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from tempfile import SpooledTemporaryFile

import numpy as np

from widemargin.core.arrays import Csr
from widemargin.model.model import Model

from .text import Chunk, LibsvmError

_COMMENT = re.compile(r"#\s*Column indices are (zero|one)-based", re.IGNORECASE)
# Rows that wait for a later row to show the base move from memory to disk at this size.
_MOST_BYTES_HELD = 2**26
# A feature that no support vector has is out of place in a file once this many rows have it, and
# as large a share of the support vectors would be this many too. Chance gives that under 1 in 100.
_TELLING_COUNT = 5


def base_in_comment(line: str) -> int | None:
    """The base, if this is the comment in which scikit-learn's dump_svmlight_file states it."""
    match = _COMMENT.match(line.strip())
    return None if match is None else int(match[1].lower() == "one")


@dataclass
class BaseFinder:
    """Finds which index of a file to predict is the model's first feature."""

    model: Model
    recorded: int | None
    """The base of the model's training file, if it had one."""
    stated: int | None
    """The base that this file's comment states."""
    uses_zero: bool = False
    """Whether the rows read so far use index 0."""
    highest: int = -1
    """The highest index in the rows read so far."""

    n_rows: int = 0
    n_early_rows: int = 0
    """The rows so far that use the index `_first_used`."""

    @property
    def n_features(self) -> int:
        return self.model.n_features

    @cached_property
    def _first_used(self) -> int:
        """The first feature that some support vector has, counting from 0."""
        vectors = self.model.vectors
        used = vectors.indices if isinstance(vectors, Csr) else np.flatnonzero(vectors.any(axis=0))
        return int(used.min()) if len(used) else 0

    def settle(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, int]]:
        """Each chunk with the base. Chunks are held back for as long as it is in doubt."""
        given = None
        for chunk in chunks:
            base = self._base_after(chunk)
            if base is not None and given not in (None, base):
                raise self._refusal(chunk)
            if base is None:
                # Standard input cannot be read twice. Only this process sees the pickled rows.
                with SpooledTemporaryFile(_MOST_BYTES_HELD) as held:
                    n_held = 0
                    while base is None:
                        pickle.dump(chunk, held)
                        n_held += 1
                        if (following := next(chunks, None)) is None:
                            raise self._refusal(chunk)
                        chunk = following
                        base = self._base_after(chunk)
                    held.seek(0)
                    for _ in range(n_held):
                        yield pickle.load(held), base
            given = base
            yield chunk, base

    def _base_after(self, chunk: Chunk) -> int | None:
        """The base, given these rows too, or None if only further rows could show it."""
        self.uses_zero = self.uses_zero or not chunk.pairs.indices.all()
        self.highest = max(self.highest, int(chunk.pairs.indices.max(initial=-1)))
        # The model's features have the indices 0 to d - 1, or else 1 to d.
        fits = [self.highest < self.n_features, not self.uses_zero]
        if self.stated is not None:
            return self._base_given_comment(self.stated, fits[self.stated], chunk)
        if self.recorded is not None:
            # A file may have features that training lacked. But one that would have none under
            # the other base may as well be numbered in that way.
            fits[1] = fits[1] and self.highest <= self.n_features
            if self.recorded == 1 and all(fits) and self._starts_early(chunk):
                return None
            in_doubt = fits[1 - self.recorded] and not fits[self.recorded]
            return None if in_doubt else self.recorded
        if not any(fits):
            raise self._refusal(chunk)
        return None if all(fits) else fits.index(True)

    def _starts_early(self, chunk: Chunk) -> bool:
        """Whether the rows start one index before the support vectors do, if the base is 1.

        That gives away a zero-based file of data whose first columns are empty, as in images.
        """
        self.n_rows += len(chunk)
        self.n_early_rows += int(np.count_nonzero(chunk.pairs.indices == self._first_used))
        expected_in_model = self.n_early_rows / self.n_rows * len(self.model.support)
        return min(self.n_early_rows, expected_in_model) >= _TELLING_COUNT

    def _base_given_comment(self, stated: int, fits: bool, chunk: Chunk) -> int:
        if fits or stated == self.recorded or (stated, self.recorded) == (0, None):
            return stated
        # A zero-based training file that never used index 0 may have been recorded as one-based.
        # Its last index is then d, and a file of the same kind must be read in the same way.
        if self.recorded == 1 and self.highest == self.n_features:
            return 1
        raise self._refusal(chunk)

    def _refusal(self, chunk: Chunk) -> LibsvmError:
        if self.uses_zero:
            indices = f"its indices run from 0 to {self.highest:,}"
        elif self.highest >= self.n_features:
            indices = f"its indices reach {self.highest:,} and never use 0"
        else:
            indices = f"it uses neither index 0 nor index {self.n_features:,}"
        model = f"the model has {self.n_features:,} features"
        if self.recorded is not None:
            model += f", numbered from {self.recorded}"
        return LibsvmError(
            chunk.path,
            None,
            f"{indices}, and {model}, so it is not clear which index is the first feature. Pass "
            "--index-base 0 (as scikit-learn writes) or --index-base 1 (as LIBSVM does) to "
            "'widemargin predict'.",
        )
