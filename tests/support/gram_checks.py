"""Checks any `Gram` against the matrix that it stands for."""

import numpy as np
from numpy.testing import assert_allclose

from engine_views import TEAM
from widemargin.engine.gram.matrices import aligned_matrix


def some(rng, n_rows, count):
    return np.sort(rng.choice(n_rows, count, replace=False))


def assert_block(gram, K, rows, precise):
    out = aligned_matrix(len(rows), len(rows) + 3, np.float64 if precise else np.float32)
    out[:] = np.nan
    gram.block(rows, out, TEAM)
    error = (1e-13 if precise else 1e-5) * np.abs(K).max()
    assert_allclose(out[:, : len(rows)], K[np.ix_(rows, rows)], rtol=0, atol=error)
    assert np.isnan(out[:, len(rows) :]).all()


def assert_sums(gram, K, rows, targets, precise):
    """Returns the count of values computed."""
    coef = np.random.default_rng(len(rows)).normal(size=len(rows))
    (sums, bounds), computed = gram.sums(rows, coef, targets, precise, TEAM)
    size = np.abs(coef).sum() * np.abs(K).max()
    errors = np.abs(sums - coef @ K[np.ix_(rows, targets)])
    assert (errors <= (1e-13 * size if precise else bounds + 1e-13 * size)).all()
    assert (bounds <= (1e-11 if precise else 1e-2) * size).all()
    return computed
