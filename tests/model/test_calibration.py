import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from widemargin.model.probabilities import PROBABILITY_FLOOR, Calibration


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
