"""The statistics behind a pair's sigmoid, on made-up decision values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, logit

from widemargin.engine.predict.platt import cautious_platt, fit_logistic
from widemargin.training.calibration.alignment import fold_shifts
from widemargin.training.calibration.sigmoids import effective_count


def fold_shift(diagonal, *fits):
    return fold_shifts(np.array([0, len(diagonal)]), diagonal, *fits)[0]


def scores(seed, n_rows=200, gap=1.0):
    rng = np.random.default_rng(seed)
    positive = rng.random(n_rows) < rng.uniform(0.2, 0.8)
    return rng.normal(np.where(positive, gap, -gap)), positive


def logistic(values, targets):
    return fit_logistic(values, targets / len(values), (1 - targets) / len(values))


def cautious(held_out, trained, positive, n_observed=None):
    count = len(positive)
    weights, prior = np.ones(count), positive.mean()
    return cautious_platt(
        held_out, trained, positive, weights, prior, 4 / count, n_observed or count
    )


@pytest.mark.parametrize("gap", [-1, 0, 0.3, 2, 30])
@pytest.mark.parametrize("seed", range(4))
def test_the_best_sigmoid_matches_a_general_optimiser(seed, gap):
    values, positive = scores(seed, gap=gap)
    targets = np.where(positive, 0.99, 0.02)

    def loss(point):
        logits = point[0] * values + point[1]
        residual = expit(logits) - targets
        total = np.sum(np.logaddexp(0, logits) - targets * logits)
        return total, [residual @ values, residual.sum()]

    best = minimize(loss, [1, 0], jac=True, bounds=[(0, None), (None, None)], tol=1e-15).x
    assert_allclose(logistic(values, targets), best, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1e12, 1e300])
@pytest.mark.parametrize("shift", [0, 1e6])
def test_scale_and_shift_leave_the_probabilities(scale, shift):
    values, positive = scores(1)
    moved = (values + shift) * scale
    logits = np.polyval(cautious(values, values, positive), values)
    assert_allclose(np.polyval(cautious(moved, moved, positive), moved), logits, atol=1e-7)


@pytest.mark.parametrize("values", [[0, 0, 0], [7, 7, 7], [1, -1, -2], [1, 1 + 2e-16, 1 + 2e-16]])
def test_useless_values_give_the_odds_of_the_classes(values):
    found = logistic(np.array(values, float), np.array([0.1, 0.9, 0.8]))
    assert found == (0, pytest.approx(logit(0.6)))


def test_less_evidence_gives_a_flatter_sigmoid():
    values, positive = scores(0, gap=0.3)
    many, some, few = (cautious(values, values, positive, count) for count in (1e6, 50, 5))
    assert many[0] > some[0] > 0
    assert few == (0, pytest.approx(logit(positive.mean())))


def test_tiny_held_out_values_need_strong_evidence_to_get_a_steep_sigmoid():
    def slope(n_rows):
        values, positive = scores(0, n_rows)
        return cautious(1e-6 * values, np.where(positive, 1.0, -1.0), positive)[0]

    assert slope(30) < 100
    assert slope(1000) > 1e6


def test_a_sigmoid_that_the_training_values_refute_is_flattened():
    values, positive = scores(0, 2000, gap=2)
    slope, offset = cautious(values, values[::-1].copy(), positive)
    assert slope < 0.1
    assert expit(offset) == pytest.approx(positive.mean(), abs=0.02)


@pytest.mark.parametrize("pull", [0, 0.4, 1])
def test_a_folds_shift_ignores_own_terms_and_the_odd_neighbour(pull):
    rng = np.random.default_rng(0)
    diagonal, coef, scores = rng.uniform(1, 2, 200), rng.normal(size=200), rng.normal(size=200)
    fold_coef = np.where(np.arange(200) % 5, 1.25 * coef, 0)
    fold_scores = scores - 0.3 - pull * (coef - fold_coef) * diagonal
    fold_scores[:10] += 0.5
    shift = fold_shift(diagonal, coef, scores, fold_coef, fold_scores)
    assert shift == pytest.approx(0.3, abs=1e-4)


def test_rows_count_by_how_evenly_they_share_the_weight():
    assert effective_count(np.full(7, 1e-9)) == pytest.approx(7)
    assert effective_count(np.array([1e12, 1e12, 1, 1])) == pytest.approx(2)
