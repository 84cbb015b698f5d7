"""SMO on explicit blocks, against the optimality conditions, a NumPy twin and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from quadratic import dual_optimum
from widemargin.engine.runtime.jobs import Stop
from widemargin.engine.solver.active_set import ActiveSet, kkt_violation
from working_sets import SUMS, Dual, boxes, optimiser, rbf, two_classes, working_set

TARGETS = {np.float32: 1e-3, np.float64: 1e-9}
each_precision = pytest.mark.parametrize("dtype", TARGETS)
each_sum = pytest.mark.parametrize("sums", SUMS)


def points(size, n_features=5, seed=0):
    return np.random.default_rng(seed).normal(size=(size, n_features))


def second_order_step(dual, beta):
    """One step of Fan, Chen and Lin's method, in the group whose gap is widest."""
    rise, fall = dual.ends(beta)
    group = max(dual.groups, key=lambda group: rise[group].max() - fall[group].min())
    i = group[rise[group].argmax()]
    partners = group[fall[group] < rise[i]]
    slopes = rise[i] - fall[partners]
    curvatures = dual.K[i, i] + dual.K[partners, partners] - 2 * dual.K[i, partners]
    best = (slopes**2 / curvatures).argmax()
    j = partners[best]
    step = min(slopes[best] / curvatures[best], dual.hi[i] - beta[i], beta[j] - dual.lo[j])
    moved = beta.copy()
    moved[[i, j]] += step, -step
    return moved


@each_precision
@each_sum
def test_blocks_of_every_size_about_a_vector_are_solved(sums, dtype):
    for size in 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130:
        dual = boxes(rbf(points(size), 0.4), sums, seed=size)
        dual.assert_solved(optimiser(dual, dtype)(TARGETS[dtype]), TARGETS[dtype])


@each_precision
@pytest.mark.parametrize(("sums", "bias"), [("one group", "free"), ("regularized", "regularized")])
def test_the_optimum_is_that_of_a_general_optimiser(sums, bias, dtype):
    X = points(24)
    K, y = rbf(X, 0.3), np.sign(X[:, 0] + X[:, 1] ** 2 - 1)
    dual = two_classes(K, y, 2.0, sums)
    objective, alpha = dual_optimum(K, y, 2.0, bias)
    beta = optimiser(dual, dtype)(1e-5).beta
    assert dual.objective(beta) == pytest.approx(objective, rel=1e-8)
    assert_allclose(y * beta, alpha, atol=1e-3)


@each_precision
@pytest.mark.parametrize("sums", ["one group", "two groups"])
def test_the_first_step_takes_the_pair_of_best_second_order_gain(sums, dtype):
    unlike_first_order = 0
    for seed in range(20):
        X = points(70, 3, seed)
        dual = boxes(X @ X.T + 0.1 * np.eye(len(X)), sums, seed)
        beta = optimiser(dual, dtype)(1e-6, max_steps=1).beta
        assert_allclose(beta, second_order_step(dual, dual.start), atol=1e-5)
        j, fall = (beta - dual.start).argmin(), dual.ends(dual.start)[1]
        unlike_first_order += fall[j] > fall[dual.groups[int(j >= dual.split)]].min()
    assert unlike_first_order >= 5


@pytest.mark.parametrize("relax", [0.5, 1, 1.5])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_regularized_bias_lets_one_variable_step_alone(sign, relax):
    p, zeros = np.array([0.0, 2.0 * sign, 0.0]), np.zeros(3)
    # Only the middle variable can move, and its curvature is 3 + 1.
    dual = Dual(3 * np.eye(3), p, zeros, -np.abs(p), np.abs(p), 3, regularized=True)
    assert_allclose(optimiser(dual)(1e-9, max_steps=1, relax=relax).beta, relax * p / 4)


@each_precision
@each_sum
def test_every_step_is_feasible_and_raises_the_objective(sums, dtype):
    dual = boxes(rbf(points(50), 0.4), sums)
    optimise, before = optimiser(dual, dtype), dual.start
    for steps in range(1, 61):
        result = optimise(1e-6, max_steps=steps)
        assert result.steps == steps and not result.reached
        assert 1 <= np.count_nonzero(result.beta != before) <= 2
        dual.assert_feasible(result.beta)
        assert dual.objective(result.beta) > dual.objective(before)
        before = result.beta


def test_the_long_steps_of_a_slow_run_still_raise_the_objective():
    X = points(40, 2)
    dual = two_classes(rbf(X, 0.3), np.sign(points(40, seed=1)[:, 0]), 1e4)
    optimise = optimiser(dual)
    results = [optimise(1e-9, max_steps=steps) for steps in range(1, 800)]
    assert not results[-1].reached
    assert (np.diff([dual.objective(result.beta) for result in results]) > 0).all()


@each_precision
def test_a_cost_limit_stops_a_call_and_the_next_has_its_own(dtype):
    dual = boxes(rbf(points(130), 0.4))
    optimise = optimiser(dual, dtype)
    assert optimise(1e-3, max_cost=0).steps == 0
    first, second = optimise(1e-3, max_cost=5000), optimise(1e-3, max_cost=5000)
    assert not second.reached and second.steps == 2 * first.steps > 0
    dual.assert_solved(optimise(1e-3), 1e-3)


@each_sum
def test_a_run_in_parts_ends_where_a_whole_run_does(sums):
    dual = boxes(rbf(points(50), 0.4), sums)
    optimise = optimiser(dual)
    assert_array_equal(optimise(1e-9, max_steps=0).beta, dual.start)
    assert not optimise(1e-9, max_steps=17).reached
    assert_array_equal(optimise(1e-9).beta, optimiser(dual)(1e-9).beta)


@each_sum
def test_it_stops_at_the_first_step_that_meets_the_target(sums):
    dual = boxes(rbf(points(50), 0.4), sums)
    result = optimiser(dual)(0.01)
    assert dual.gap(result.beta) <= 0.01
    assert dual.gap(optimiser(dual)(0.01, max_steps=result.steps - 1).beta) > 0.01
    again = optimiser(replace(dual, start=result.beta))(0.01)
    assert again.reached and again.steps == 0


@each_precision
@each_sum
@pytest.mark.parametrize("every", [1, 3])
def test_pinned_variables_stay_put_whatever_their_gradient(every, sums, dtype):
    dual, pinned = boxes(rbf(points(40), 0.4), sums), slice(None, None, every)
    dual.lo[pinned] = dual.hi[pinned] = dual.start[pinned]
    dual.p[pinned] *= 1e6
    result = optimiser(dual, dtype)(TARGETS[dtype])
    dual.assert_solved(result, TARGETS[dtype])
    assert_array_equal(result.beta[pinned], dual.start[pinned])


def test_a_variable_within_rounding_of_its_bound_is_put_on_it():
    # The step is the second variable's room, 0.3, and the first has 0.1 + 0.2, a hair more.
    lo, hi = np.array([0, -0.3]), np.array([0.1 + 0.2, 0])
    dual = Dual(np.eye(2), np.array([1.0, -1.0]), np.zeros(2), lo, hi, 2)
    assert_array_equal(optimiser(dual)(1e-6).beta, [hi[0], lo[1]])


AWKWARD_BLOCKS = {
    "zero": lambda X: np.zeros((len(X), len(X))),
    "constant": lambda X: np.ones((len(X), len(X))),
    "rank two": lambda X: X[:, :2] @ X[:, :2].T,
    "repeated rows": lambda X: rbf(X[np.arange(len(X)) // 3], 0.4),
    "indefinite": lambda X: np.tanh(X @ X.T - 1),
    "negative definite": lambda X: -rbf(X, 0.4),
}


@each_precision
@each_sum
@pytest.mark.parametrize("name", AWKWARD_BLOCKS)
def test_singular_and_indefinite_blocks_end_at_a_stationary_point(name, sums, dtype):
    dual = boxes(AWKWARD_BLOCKS[name](points(45)), sums)
    result = optimiser(dual, dtype)(TARGETS[dtype])
    dual.assert_solved(result, TARGETS[dtype])
    assert dual.objective(result.beta) > dual.objective(dual.start)


@each_precision
@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_the_units_of_the_kernel_do_not_matter(scale, dtype):
    dual = boxes(rbf(points(50), 0.4))
    scaled = replace(dual, K=scale * dual.K, p=scale * dual.p)
    plain, result = optimiser(dual, dtype)(1e-3), optimiser(scaled, dtype)(1e-3 * scale)
    assert result.steps == plain.steps
    assert_allclose(result.beta, plain.beta, atol=1e-9)


def test_float32_keeps_its_digits_for_the_differences_among_gradients():
    dual = boxes(rbf(points(50), 0.4), "two groups")
    dual.p += np.where(np.arange(50) < dual.split, 1e8, -1e8)
    dual.assert_solved(optimiser(dual, np.float32)(1e-3), 1e-3)


@each_sum
@pytest.mark.parametrize("max_steps", [0, 10, 10**6])
def test_a_working_set_certifies_its_variables_as_an_active_set_does(sums, max_steps):
    dual, rows, (n_groups, regularized) = (
        boxes(rbf(points(50), 0.4), sums),
        np.arange(50),
        SUMS[sums],
    )
    work, errors = working_set(dual), np.linspace(0, 0.01, 50)
    beta = work.optimise(1e-6, max_steps, np.inf, 1.0, 0, Stop())[0][:50]
    bias = beta.sum() if regularized else np.nan
    variables, groups = np.array([dual.p, beta, dual.lo, dual.hi]), np.uint8(rows >= dual.split)
    active = ActiveSet(rows, variables, np.array([dual.K @ beta, errors]), groups, n_groups, bias)
    active.survey()
    found, extremes = work.certificate(dual.p, errors), active.worst_extremes()
    assert_allclose(np.transpose([found["top"], found["bottom"]])[:n_groups], extremes, atol=1e-12)
    assert_allclose(found["multipliers"][:n_groups], active.multipliers[:n_groups], atol=1e-12)
    assert found["gap"] == pytest.approx(active.gap)
    assert found["violation"] == pytest.approx(kkt_violation(extremes, bias))
    assert found["objective"] == pytest.approx(dual.objective(beta))
    assert work.certificate(dual.p, errors * np.nan)["violation"] == np.inf
