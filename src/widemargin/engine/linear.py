"""The linear kernel, which needs no kernel rows."""

from __future__ import annotations

import numpy as np

from .csr import Array
from .grams import FeatureGram
from .team import Team


class LinearGram(FeatureGram):
    """The linear kernel. Sums go through the weight vector, at a cost linear in the rows."""

    allows_float32 = False

    def sums(
        self, rows: Array, coef: Array, targets: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        out, offsets = np.empty((2, len(targets))), self.rows.offsets
        out[0] = self.rows.project(targets, self.rows.combine(rows, coef)[None], team)[0]
        out[0] += (coef * offsets[rows]).sum() + coef.sum() * offsets[targets]
        return self.bound(out, self.weigh(rows, coef, True), targets, True), 0
