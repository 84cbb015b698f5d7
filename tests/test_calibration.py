import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit

from widemargin.calibration import PROBABILITY_FLOOR, Calibration, fit_sigmoid


def scores(seed, n_rows=200, gap=1.0):
    rng = np.random.default_rng(seed)
    positive = rng.random(n_rows) < rng.uniform(0.2, 0.8)
    return rng.normal(np.where(positive, gap, -gap)), positive, rng.integers(0, 5, n_rows)


def naive_sigmoid(values, positive):
    target = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    def loss(point):
        logit = point[0] * values + point[1]
        residual = expit(logit) - target
        return np.sum(np.logaddexp(0, logit) - target * logit), [residual @ values, residual.sum()]

    bounds = [(0, None), (None, None)]
    return minimize(loss, [1, 0], jac=True, bounds=bounds, tol=1e-15).x


def naive_coupling(logits, n_classes):
    first, second = np.triu_indices(n_classes, 1)
    wins = np.zeros((n_classes, n_classes))
    wins[first, second] = np.clip(expit(logits), PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    wins[second, first] = 1 - wins[first, second]
    system = np.ones((n_classes + 1, n_classes + 1))
    system[:-1, :-1] = np.diag((wins**2).sum(axis=0)) - wins * wins.T
    system[-1, -1] = 0
    return np.linalg.solve(system, np.eye(n_classes + 1)[-1])[:-1]


def plain_calibration(n_classes):
    n_pairs = n_classes * (n_classes - 1) // 2
    return Calibration(np.ones(n_pairs), np.zeros(n_pairs))


@pytest.mark.parametrize("gap", [-1, 0, 0.3, 2, 30])
@pytest.mark.parametrize("seed", range(4))
def test_sigmoid_matches_a_general_optimiser(seed, gap):
    values, positive, _ = scores(seed, gap=gap)
    assert_allclose(fit_sigmoid(values, positive), naive_sigmoid(values, positive), atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_weight_counts_as_copies(seed):
    values, positive, weights = scores(seed)
    values[weights == 0] = 1e300
    copies = fit_sigmoid(values.repeat(weights), positive.repeat(weights))
    assert_allclose(fit_sigmoid(values, positive, weights), copies, rtol=1e-10)


def test_weights_that_sum_to_one_do_not_flatten_the_sigmoid():
    values, positive, _ = scores(0)
    shares = np.full(len(values), 1 / len(values))
    assert_allclose(fit_sigmoid(values, positive, shares), fit_sigmoid(values, positive))


@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1e12, 1e300])
@pytest.mark.parametrize("shift", [0, 1e6])
def test_scale_and_shift_leave_the_probabilities(scale, shift):
    values, positive, _ = scores(1)
    moved = (values + shift) * scale
    logits = np.polyval(fit_sigmoid(values, positive), values)
    assert_allclose(np.polyval(fit_sigmoid(moved, positive), moved), logits, atol=1e-7)


@pytest.mark.parametrize("weight", [1, 1e3, 1e15])
def test_two_rows_reach_platts_targets(weight):
    slope, offset = fit_sigmoid(np.array([-1.0, 1.0]), np.array([0, 1]), np.full(2, weight))
    assert_allclose([slope, offset], [np.log(weight + 1), 0], atol=1e-8)


@pytest.mark.parametrize("values", [[0, 0, 0], [7, 7, 7], [1, -1, -2], [1, 1 + 2e-16, 1 + 2e-16]])
def test_useless_values_give_the_odds_of_the_classes(values):
    slope, offset = fit_sigmoid(np.array(values), np.array([False, True, True]))
    assert slope == 0
    assert expit(offset) == pytest.approx((1 / 3 + 3 / 4 + 3 / 4) / 3)


def test_one_class_or_no_rows():
    assert_allclose(fit_sigmoid(np.arange(3), np.ones(3, bool)), [0, np.log(4)], atol=1e-12)
    assert fit_sigmoid(np.empty(0), np.empty(0, bool)) == (0, 0)


def test_two_classes_follow_the_sigmoid():
    values = np.r_[-1e308, np.linspace(-12, 12, 1001), 1e308]
    found = Calibration(np.array([2.0]), np.array([0.5])).probabilities(values[:, None])
    assert_allclose(found[1:-1, 1], expit(2 * values[1:-1] + 0.5), atol=PROBABILITY_FLOOR * 1.01)
    assert_allclose(found.sum(axis=1), 1)
    assert np.all(np.diff(found[:, 1]) >= 0)
    assert found.min() == PROBABILITY_FLOOR


@pytest.mark.parametrize("n_classes", [3, 4, 10, 105])
@pytest.mark.parametrize("spread", [0, 1, 5, 1000])
@pytest.mark.parametrize("noise", [0, 1, 100])
def test_coupling_matches_a_direct_solve(n_classes, spread, noise):
    rng = np.random.default_rng(n_classes)
    first, second = np.triu_indices(n_classes, 1)
    strength = spread * rng.normal(size=(8, n_classes))
    logits = strength[:, first] - strength[:, second] + noise * rng.normal(size=(8, len(first)))
    found = plain_calibration(n_classes).probabilities(logits)
    assert_allclose(found, [naive_coupling(row, n_classes) for row in logits], atol=1e-12, rtol=0)
    assert found.min() > 0


def test_consistent_pairs_give_back_their_probabilities():
    truth = np.array([0.5, 0.1, 0.15, 0.25])
    first, second = np.triu_indices(4, 1)
    logits = np.log(truth[first] / truth[second])
    assert_allclose(plain_calibration(4).probabilities(logits[None]), [truth])


def test_a_row_does_not_depend_on_its_batch():
    values = np.random.default_rng(0).normal(size=(700, 435))
    calibration = plain_calibration(30)
    singly = [calibration.probabilities(row[None])[0] for row in values]
    assert_array_equal(calibration.probabilities(values), singly)


def test_mismatched_shapes_are_refused():
    with pytest.raises(ValueError, match="each pair"):
        plain_calibration(3).probabilities(np.zeros((1, 6)))
    with pytest.raises(ValueError, match="each pair"):
        Calibration(np.ones(2), np.ones(2)).probabilities(np.zeros((1, 2)))
    with pytest.raises(ValueError, match="same length"):
        fit_sigmoid(np.zeros(3), np.zeros(2, bool))
