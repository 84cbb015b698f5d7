"""Hashing, merging, moments and compression, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin.core.arrays import Csr
from widemargin.core.settings import Settings
from widemargin.engine.rows.scans import column_moments, compress, first_of_equals, hash_rows
from widemargin.engine.rows.table import Table
from widemargin.engine.runtime.team import Team
from widemargin.training.training_set import TrainingSet

TEAM = Team()
LAYOUTS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].astype(np.float32)[::-1, ::-1],
    "csr": Csr.from_dense,
    "csr32": lambda X: Csr.from_dense(X.astype(np.float32)),
}


@pytest.fixture(params=LAYOUTS)
def layout(request):
    return LAYOUTS[request.param]


def small_numbers(n_rows, n_features, seed=0):
    """Few enough that rows recur, with zeros of both signs."""
    return np.random.default_rng(seed).choice([-2, -0.0, 0, 0, 0.5, 2], (n_rows, n_features))


def n_distinct(*columns):
    return len(np.unique(np.column_stack(columns) + 0.0, axis=0))


def test_hashes_are_equal_just_where_rows_and_targets_are(layout):
    X, targets = small_numbers(5000, 5), small_numbers(5000, 1, seed=1).ravel()
    hashes = hash_rows(Table(layout(X)), targets, TEAM)
    assert_array_equal(hashes, hash_rows(Table(X + 0.0), targets + 0.0, TEAM))
    codes = np.unique(hashes, return_inverse=True)[1]
    assert n_distinct(codes) == n_distinct(X, targets) == n_distinct(X, targets, codes) < len(X)


def test_rows_with_the_same_hash_are_still_compared(layout):
    X, targets = small_numbers(2000, 2), np.arange(2000) // 3 % 2.0
    order = np.random.default_rng(1).permutation(len(X))
    found = first_of_equals(Table(layout(X)), targets, np.zeros(len(X), np.uint64), order)
    differs = np.diff(np.column_stack([X, targets])[order], axis=0).any(axis=1)
    assert_array_equal(found, np.append(True, differs))


@pytest.mark.parametrize("task", ["classify", "regress", "outliers"])
def test_equal_rows_merge_in_an_order_of_their_own(task, layout):
    rng = np.random.default_rng(2)
    X, weights = small_numbers(600, 3), rng.integers(4, size=600).astype(float)
    y = rng.integers(1 if task == "outliers" else 3, size=600)
    table, totals = np.column_stack([X, y]), {}
    for row, weight in zip(table[weights > 0].tolist(), weights[weights > 0]):
        totals[tuple(row)] = totals.get(tuple(row), 0) + weight

    def merged(order, layout):
        data = TrainingSet.build(
            layout(X[order]), y[order], weights[order], Settings(task=task), TEAM
        )
        return list(zip(map(tuple, table[order[data.order]].tolist()), data.weights))

    rows = merged(np.arange(len(X)), layout)
    assert sorted(rows) == sorted(totals.items())
    assert rows == merged(rng.permutation(len(X)), np.asarray)


@pytest.mark.parametrize("n_rows", [1, 50, 30_000])
def test_moments(n_rows, layout):
    rng = np.random.default_rng(3)
    offsets = np.array([0, 2.0**20, 0, -3])
    X = small_numbers(n_rows + 9, 4) * [1, 1, 0, 1] + offsets
    order, weights = rng.permutation(len(X))[:n_rows], rng.uniform(0.01, 5, n_rows)
    mean, variance = column_moments(Table(layout(X)), order, weights, offsets + 0.5, TEAM)
    near = (X - offsets)[order]
    expected = np.average(near, axis=0, weights=weights)
    assert_allclose(mean, expected + offsets, rtol=1e-15, atol=1e-12)
    assert_allclose(variance, np.average((near - expected) ** 2, 0, weights), atol=1e-12)


@pytest.mark.parametrize("centre", [[0, 0, 0, 0, 0], [2, 0, 0.5, 0, -7], [1, 1, 1, 1, 1]])
def test_compression_keeps_just_the_entries_off_the_centre(centre, layout):
    X, centre, scale = small_numbers(3000, 5), np.array(centre, float), np.linspace(0.1, 3, 5)
    order = np.random.default_rng(4).permutation(len(X))[:2500]
    found = compress(Table(layout(X)), order, centre, scale, TEAM)
    expected = Csr.from_dense((X[order] - centre) * scale)
    for name in "data", "indices", "indptr", "shape":
        assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)
