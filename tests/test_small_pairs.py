"""Pairs that are solved together, against the general solver as their twin."""

import numpy as np
import pytest

import widemargin as wm
from oracle import kkt_violation
from widemargin import small_pairs


def classes(n_rows, n_features, n_classes, density=1.0):
    random = np.random.default_rng(n_rows)
    y = np.arange(n_rows) % n_classes
    X = random.normal(size=(n_rows, n_features)) + random.normal(size=(n_classes, n_features))[y]
    return X * (random.random(X.shape) < density), y, random.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize(
    "shape", [(63, 3, 2), (200, 4, 25), (300, 100, 4, 0.1), (240, 150, 6)], ids=str
)
def test_they_reach_the_general_solvers_optimum(shape, kernel, monkeypatch):
    X, y, weights = classes(*shape)
    keywords = {"kernel": kernel, "C": 3, "tol": 1e-8, "sample_weight": weights}
    together = wm.train(X, y, **keywords)
    monkeypatch.setattr(small_pairs, "MOST_ROWS", 0)
    apart = wm.train(X, y, **keywords)
    assert kkt_violation(together, X, y, weights) <= together.report.violation <= 1e-8
    np.testing.assert_allclose(together.report.objective, apart.report.objective, rtol=1e-9)
    values = [model.decision_function(X, shape="ovo") for model in (together, apart)]
    np.testing.assert_allclose(*values, atol=1e-5)


def test_a_pair_that_is_cut_short_goes_to_the_general_solver(monkeypatch):
    X, y, _ = classes(600, 4, 3)
    monkeypatch.setattr(small_pairs, "_MOST_COST", 1000.0)
    assert kkt_violation(wm.train(X, y, C=10), X, y) <= 1e-3


def test_threads_and_chunks_do_not_change_the_bits(monkeypatch):
    X, y, _ = classes(1500, 5, 20)
    one = wm.train(X, y, threads=1, probability=True)
    monkeypatch.setattr(small_pairs, "_AT_A_TIME", 70)
    three = wm.train(X, y, threads=3, probability=True)
    np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))
