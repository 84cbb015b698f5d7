"""Newton steps, on problems where SMO crawls. They are taken only if their factor has room."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from working_sets import SUMS, Dual, optimiser, rbf, two_classes

ROOM = 2**24  # bytes
each_sum = pytest.mark.parametrize("sums", SUMS)


def noisy_classes(size, n_features=2):
    rng = np.random.default_rng(size)
    X = rng.normal(size=(size, n_features))
    return X, np.sign(X[:, 0] + rng.normal(size=size))


def unbounded(size, sums, condition=1e6):
    """An ill-conditioned problem whose bounds are out of reach, and its exact optimum."""
    rng = np.random.default_rng(size)
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    K = axes * np.geomspace(1, 1 / condition, size) @ axes.T
    n_groups, regularized = SUMS[sums]
    far = np.full(size, 1e3)
    dual = Dual((K + K.T) / 2, 0 * far, 0 * far, -far, far, size // n_groups, regularized)
    # At the optimum the gradient is zero, or else one number throughout each group.
    optimum = rng.normal(size=size)
    for level, group in enumerate([] if regularized else dual.groups, 1):
        optimum[group] -= optimum[group].mean()
        dual.p[group] = level
    dual.p += (dual.K + regularized) @ optimum
    return dual, optimum


def solved_faster(dual, target, factor, dtype=np.float64):
    """The solution, once SMO alone has failed to find it in `factor` times the steps."""
    result = optimiser(dual, dtype)(target, spare_bytes=ROOM)
    dual.assert_solved(result, target)
    assert not optimiser(dual, dtype)(target, max_steps=factor * result.steps).reached
    return result.beta


@each_sum
@pytest.mark.parametrize("size", [5, 6, 7, 47, 48, 49, 97, 150])
def test_with_no_bound_in_the_way_it_lands_on_the_optimum(size, sums):
    """The sizes lie about the edges of the bands in which the Hessian is factored."""
    dual, optimum = unbounded(size, sums, condition=1e6 if size > 7 else 1e7)
    assert_allclose(solved_faster(dual, 1e-11, 10), optimum, atol=1e-4)


@each_sum
@pytest.mark.parametrize("size", [60, 200])
def test_at_a_large_C_variables_meet_their_bounds_on_the_way(size, sums):
    X, y = noisy_classes(size)
    dual = two_classes(rbf(X, 0.5), y, 1e4, sums)
    beta = solved_faster(dual, 1e-6, 10)
    assert dual.n_free(beta) >= 10 and np.count_nonzero(np.abs(beta) == 1e4) >= 3


@each_sum
def test_a_singular_hessian_sends_variables_to_their_bounds(sums):
    X, y = noisy_classes(120, 3)
    dual = two_classes(X @ X.T, y, 1e4, sums)
    # No more stay free than the kernel's rank and the sums can hold in place.
    assert dual.n_free(solved_faster(dual, 1e-6, 10)) <= 3 + len(dual.groups)


@each_sum
def test_repeated_rows_do_not_spoil_the_factor(sums):
    X, y = noisy_classes(40)
    solved_faster(two_classes(rbf(np.tile(X, (3, 1)), 0.5), np.tile(y, 3), 1e4, sums), 1e-6, 10)


@each_sum
def test_a_float32_block_gains_too(sums):
    X, y = noisy_classes(100)
    K = rbf(X, 0.5).astype(np.float32).astype(np.float64)
    solved_faster(two_classes(K, y, 300, sums), 1e-3, 2, np.float32)


@each_sum
@pytest.mark.parametrize("dip", [0, 1e-4], ids=["definite", "indefinite"])
def test_every_step_is_feasible_and_none_lowers_the_objective(dip, sums):
    X, y = noisy_classes(60)
    dual = two_classes(rbf(X, 0.5) - dip * np.eye(60), y, 1e4, sums)
    result = optimiser(dual)(1e-6, spare_bytes=ROOM)
    dual.assert_solved(result, 1e-6)
    before = dual.start
    for steps in np.unique(np.geomspace(1, result.steps, 80).astype(int)):
        beta = optimiser(dual)(1e-6, max_steps=steps, spare_bytes=ROOM).beta
        dual.assert_feasible(beta)
        assert dual.objective(beta) >= dual.objective(before) * (1 - 1e-10)
        before = beta


def test_a_factor_that_does_not_fit_is_not_made():
    dual, _ = unbounded(97, "one group")
    optimise = optimiser(dual)
    assert dual.n_free(optimise(1e-11, max_steps=3000).beta) == 97
    cramped = optimise(1e-11, max_steps=9000, spare_bytes=8 * 97**2 - 1)
    assert_array_equal(cramped.beta, optimiser(dual)(1e-11, max_steps=9000).beta)
    assert not cramped.reached and optimise(1e-11, max_steps=15000, spare_bytes=ROOM).reached


def test_where_smo_is_quick_no_newton_step_is_taken():
    dual, _ = unbounded(400, "one group", condition=1.5)
    roomy = optimiser(dual)(0.01, spare_bytes=ROOM)
    dual.assert_solved(roomy, 0.01)
    assert_array_equal(roomy.beta, optimiser(dual)(0.01).beta)


def test_newton_steps_keep_to_the_step_limit():
    X, y = noisy_classes(60)
    dual = two_classes(rbf(X, 0.5), y, 1e4)
    for steps in range(1, 200):
        assert optimiser(dual)(1e-6, max_steps=steps, spare_bytes=ROOM).steps <= steps
