"""Computed kernel values against NumPy, and their error bounds against their true errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from engine_views import KERNELS, SHAPES, TEAM, around, gram_and_twin, gram_of, random_rows
from gram_checks import assert_block, assert_sums, some
from widemargin.core.arrays import Csr
from widemargin.core.kernels import Kernel, Scaling
from widemargin.engine.gram import matrices
from widemargin.engine.gram.audit import passes_audit

needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).eps > 1e-18, reason="long double is no wider than float64"
)


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", KERNELS)
def test_blocks_and_sums_either_side_of_each_tile_and_panel(name, shape, precise):
    gram, K = gram_and_twin(random_rows(260, *SHAPES[shape]), name)
    assert gram.rows.sparse == (shape != "dense")
    rng = np.random.default_rng(1)
    sizes = around(2, 6, 8, 16, 32, 48, 64, 96, 128, 256)
    for count, n_targets in zip(sizes, rng.permutation(sizes)):
        rows = some(rng, len(K), count)
        assert_block(gram, K, rows, precise)
        assert_sums(gram, K, rows, some(rng, len(K), n_targets), precise)


@pytest.mark.parametrize("density", [1, 0.2])
@pytest.mark.parametrize("n_features", around(2, 6, 16, 80, 160, 240, 512, 4096))
def test_either_side_of_each_slice_of_features(n_features, density):
    X = random_rows(70, n_features, density)
    X[::2, -1] = 0.5
    gram, K = gram_and_twin(X, "rbf")
    rows = np.arange(len(K))
    for precise in False, True:
        assert_block(gram, K, rows, precise)
        assert_sums(gram, K, rows, rows, precise)


@pytest.mark.parametrize("shape", ["dense", "sliced"])
@pytest.mark.parametrize("count", around(48, 192))
def test_either_side_of_each_slab(count, shape, monkeypatch):
    monkeypatch.setattr(matrices, "_PACK_ENTRIES", 1)
    monkeypatch.setattr(matrices, "_LONG_ROW", 0)
    gram, K = gram_and_twin(random_rows(count, *SHAPES[shape]), "rbf")
    assert len(list(matrices.slabs(gram.rows, count))) == -(-count // 48)
    rows = np.arange(count)
    for precise in False, True:
        assert_block(gram, K, rows, precise)
        assert_sums(gram, K, rows, rows[::7].copy(), precise)


@pytest.mark.parametrize("precise", [False, True])
def test_a_block_too_large_for_any_cache(precise):
    gram, K = gram_and_twin(random_rows(1801, 3), "rbf")
    assert_block(gram, K, np.arange(len(K)), precise)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", KERNELS)
def test_layout_and_type_change_no_bit(name, shape):
    X = random_rows(70, *SHAPES[shape]).astype(np.float32)
    X[:, 0] += 3
    rows, coef = np.arange(len(X)), np.linspace(-1, 1, len(X))
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    layouts = [X.astype(float), X, np.asfortranarray(X), strided, Csr.from_dense(X)]
    kernel = Kernel(name, 0.1, 2, 1.0)
    first, *rest = (gram_of(X, kernel).sums(rows, coef, rows, True, TEAM)[0] for X in layouts)
    for sums in rest[:3]:
        assert_array_equal(sums, first)
    assert_allclose(rest[3][0], first[0], rtol=0, atol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, Csr.from_dense])
@pytest.mark.parametrize("shape", ["dense", "sparse"])
@pytest.mark.parametrize("name", [name for name in KERNELS if Kernel(name).spec.may_standardize])
def test_standardized_rows(name, shape, layout):
    X = random_rows(90, *SHAPES[shape])
    scaling = Scaling(np.linspace(-0.2, 0.2, X.shape[1]), np.linspace(0.5, 2, X.shape[1]))
    kernel, Z = Kernel(name, 0.3, 2, 1.0), (X - scaling.mean) / scaling.deviation
    gram, K = gram_of(layout(X), kernel, scaling), oracle.kernel_values(kernel, Z, Z)
    rows = np.arange(len(X))
    for precise in False, True:
        assert_block(gram, K, rows, precise)
        assert_sums(gram, K, rows, rows, precise)


def awkward_rows(trait, shape):
    X = random_rows(150, *SHAPES[shape], seed=4)
    if trait == "offset":
        X[:, :3] += [1e6, -30, 1e3]
    elif trait == "far rows":
        # In close pairs, so that each has a kernel value that matters.
        X[:8, 0] += np.repeat([30, 1e2, 1e4, 1e7], 2)
    elif trait == "two clusters":
        X[:60, 0] += 25
    elif trait == "mixed lengths":
        X *= np.geomspace(1e-4, 20, len(X))[:, None]
    elif trait == "all alike":
        X = np.abs(X[:1]) * np.where(np.arange(len(X)) % 3, 1, 9)[:, None] + X * 1e-6
    return X


def true_sums_and_ours(name, trait, shape, precise):
    X = awkward_rows(trait, shape)
    gamma = 0.6 if name == "rbf" or trait != "offset" else 1e-12
    wide = X[:, X.any(axis=0)].astype(np.longdouble if precise else float)
    kernel, rows = Kernel(name, gamma, 4, -0.5), np.arange(len(X))
    gram, K = gram_of(X, kernel), oracle.kernel_values(kernel, wide, wide)
    rng = np.random.default_rng(5)
    # Errors can add up in a sum of like terms, and cannot cancel in a sum of one.
    for coef in np.ones(len(X)), rng.normal(size=len(X)), *np.eye(len(X))[[0, 2, 4, 6, 70, -1]]:
        yield coef @ K, gram.sums(rows, coef, rows, precise, TEAM)[0], gram


TRAITS = ["plain", "offset", "far rows", "two clusters", "mixed lengths", "all alike"]


@pytest.mark.parametrize("shape", ["dense", "sliced"])
@pytest.mark.parametrize("trait", TRAITS)
@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
def test_the_float32_bound_holds_wherever_float32_is_allowed(name, trait, shape):
    for exact, (sums, bounds), gram in true_sums_and_ours(name, trait, shape, False):
        assert gram.allows_float32 or trait != "plain"
        assert not gram.allows_float32 or (np.abs(sums - exact) <= bounds).all()


@needs_long_double
@pytest.mark.parametrize("trait", TRAITS)
@pytest.mark.parametrize("name", KERNELS)
def test_the_float64_estimate_is_a_sixteenth_of_a_bound(name, trait):
    for exact, (sums, estimates), _ in true_sums_and_ours(name, trait, "dense", True):
        assert (np.abs(sums - exact) <= 16 * estimates + 1e-25).all()


def test_a_far_row_leaves_float32_to_the_rest():
    X = random_rows(500, 5)
    X[:2] += 60
    gram, K = gram_and_twin(X, "rbf")
    assert gram.allows_float32
    assert K[0, 1] > 0.01
    assert_block(gram, K, np.arange(len(K)), False)


@pytest.mark.parametrize("density", [1, 0.2])
@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid", "tanimoto"])
def test_likely_bounds_are_far_tighter_than_strict_ones_and_still_hold(name, density):
    gram, K = gram_and_twin(np.abs(random_rows(700, 400, density)), name)
    rows, coef = np.arange(len(K)), np.random.default_rng(6).normal(size=len(K))
    (sums, likely), _ = gram.likely_sums(rows, coef, rows[::3].copy(), TEAM)
    (_, strict), _ = gram.sums(rows, coef, rows[::3].copy(), False, TEAM)
    assert gram.has_likely_bounds
    assert (np.abs(sums - coef @ K[:, ::3]) <= likely / 2).all() and (likely < strict / 20).all()


@pytest.mark.parametrize("spoilt", [None, "all", "largest"])
def test_the_audit_notices_errors_beyond_a_quarter_of_their_bounds(spoilt):
    gram, K = gram_and_twin(random_rows(600, 200), "rbf")
    rows, coef = np.arange(len(K)), np.random.default_rng(7).normal(size=len(K))
    bounds = np.where(rows == 77, 2e-5, 1e-5)
    shares = {None: 0.2, "all": 0.3, "largest": np.where(rows == 77, 0.3, 0)}[spoilt]
    bounded_sums = np.array([coef @ K + shares * bounds, bounds])
    assert passes_audit(gram, rows, coef, rows, bounded_sums, TEAM) == (spoilt is None)
