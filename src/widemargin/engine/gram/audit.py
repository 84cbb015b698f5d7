"""Tests likely error bounds against the true errors of some of their sums."""

from __future__ import annotations

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.runtime.team import Team

from .grams import FeatureGram, Gram
from .matrices import store

# The audit takes the sums with the largest bounds, which is where rows that round alike have the
# most weight, and sums at even steps. Rows are in the order of a hash, so those are at random.
_LARGEST, _SAMPLED = 16, 32
AUDITED_SUMS = _LARGEST + _SAMPLED
# Each true error must be within this share of its bound, so that the bounds have room for the
# errors that were not seen.
_ALLOWED_SHARE = 0.25


def passes_audit(
    gram: Gram, rows: Array, coef: Array, columns: Array, bounded_sums: Array, team: Team
) -> bool:
    """`bounded_sums` has coef @ K[rows][:, columns] in its first row, and bounds in its second."""
    source, (sums, bounds) = gram.source, bounded_sums
    assert isinstance(source, FeatureGram)  # Only a built-in kernel has likely bounds.
    largest = np.argsort(bounds, kind="stable")[-_LARGEST:]
    sampled = np.arange(_SAMPLED) * len(columns) // _SAMPLED
    audited = np.union1d(largest, sampled)
    # The many rows go in the panels, which the threads share.
    values = np.empty((len(audited), len(rows)))
    store(source.rows, columns[audited], source.rows, rows, values, team)
    values *= coef
    errors = np.abs(values.sum(axis=1) - sums[audited])
    return bool((errors <= _ALLOWED_SHARE * bounds[audited]).all())
