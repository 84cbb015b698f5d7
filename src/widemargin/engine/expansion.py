"""Sums of kernel values over fixed rows, for any queries: the work of prediction."""

from __future__ import annotations

import numpy as np

from .csr import Array
from .grams import FeatureGram, slabs
from .rows import Rows
from .team import Team
from .tiles import Pack, Summing, Terms


class Expansion:
    """Rows `segments[s]:segments[s + 1]` join sum `outputs[s, r]` with coefficients `coef[r]`."""

    def __init__(self, rows: Rows, coef: Array, segments: Array, outputs: Array) -> None:
        self.gram, self.coef, self.segments, self.outputs = (
            FeatureGram(rows),
            coef,
            segments,
            outputs,
        )
        self.n_outputs = int(outputs.max()) + 1
        self._packs: dict[bool, list[tuple[Pack, Terms]]] = {}

    def can_screen(self) -> bool:
        largest = float(np.abs(self.coef).max(initial=0))
        return 1e-9 < largest < 1e12 and self.gram.allows_float32

    def sums(self, queries: Rows, index: Array, team: Team) -> Array:
        """In float64: a row for each sum and a column for each of the queries `index`."""
        return self._run(queries, index, True, team)

    def screen(self, queries: Rows, team: Team) -> tuple[Array, Array]:
        """The sums in float32, and for each query a bound on their errors."""
        out = self._run(queries, np.arange(queries.n_rows), False, team)
        rounding = self.gram.rounding(False)
        magnitudes = (
            out[-1] + rounding.floor(self.coef) if rounding.relative else self._noise().sum()
        )
        with np.errstate(all="ignore"):
            errors = rounding.factor_of(queries) * magnitudes
        return out[:-1], np.where(np.isfinite(out).all(axis=0), errors, np.inf)

    def packs(self, precise: bool) -> list[tuple[Pack, Terms]]:
        """The rows in slabs. In float32 one more sum, the last, weighs the errors of the rest."""
        if precise not in self._packs:
            rows, coef, outputs = self.gram.rows, self.coef, self.outputs
            if not precise and self.gram.rounding(False).relative:
                coef = np.vstack([coef, self._noise()])
                outputs = np.column_stack([outputs, np.full(len(outputs), self.n_outputs)])
            packs = []
            for part in slabs(rows, rows.n_rows):
                pack = Pack(rows, np.arange(rows.n_rows)[part], precise)
                segments = np.clip(self.segments - part.start, 0, pack.n_rows)
                packs.append((pack, Terms(coef[:, part], segments, outputs, precise)))
            self._packs[precise] = packs
        return self._packs[precise]

    def _noise(self) -> Array:
        return np.abs(self.coef).max(axis=0) * self.gram.rounding(False).noise

    def _run(self, queries: Rows, index: Array, precise: bool, team: Team) -> Array:
        out = np.zeros((self.n_outputs + (not precise), len(index)))
        for pack, terms in self.packs(precise):
            team.run(Summing(pack, terms, queries, index, out))
        return out
