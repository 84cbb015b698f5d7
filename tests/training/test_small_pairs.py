"""Pairs that are solved together, against the general solver as their twin."""

import numpy as np
import pytest

import widemargin as wm
from oracle import kkt_violation
from widemargin.engine import many
from widemargin.training import pair_sets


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
    monkeypatch.setattr(many, "MOST_VARIABLES", 0)
    apart = wm.train(X, y, **keywords)
    assert kkt_violation(together, X, y, weights) <= together.report.violation <= 1e-8
    np.testing.assert_allclose(together.report.objective, apart.report.objective, rtol=1e-9)
    values = [model.decision_function(X, shape="ovo") for model in (together, apart)]
    np.testing.assert_allclose(*values, atol=1e-5)


def test_a_pair_that_is_cut_short_goes_to_the_general_solver(monkeypatch):
    X, y, _ = classes(600, 4, 3)
    monkeypatch.setattr(many, "_MOST_COST", 1000.0)
    assert kkt_violation(wm.train(X, y, C=10), X, y) <= 1e-3


def test_threads_and_chunks_do_not_change_the_bits(monkeypatch):
    X, y, _ = classes(1500, 5, 20)
    one = wm.train(X, y, threads=1, probability=True)
    monkeypatch.setattr(pair_sets, "ROWS_A_SET", 10_000)
    three = wm.train(X, y, threads=3, probability=True)
    np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))


@pytest.mark.parametrize(
    ("n_features", "keywords"),
    [
        (1, {"kernel": "linear", "C": 10, "tol": 1e-11}),
        (2, {"kernel": "linear", "C": 10, "tol": 1e-11}),
        (3, {"C": 1e4, "gamma": 1e-3, "tol": 1e-8}),
    ],
    ids=str,
)
def test_a_pair_owes_nothing_to_the_pairs_before_it(n_features, keywords, monkeypatch):
    X, y, _ = classes(800, n_features, 10)

    def bits(threads):
        model = wm.train(X, y, probability=True, threads=threads, **keywords)
        found = model.dual_coef, model.intercept, model.calibration.slope, model.calibration.offset
        return [array.tobytes() for array in found]

    in_turn = bits(1)
    assert bits(4) == bits(4) == in_turn
    monkeypatch.setattr(pair_sets, "ROWS_A_SET", 100)  # Each pair gets a new working set.
    assert bits(1) == in_turn


@pytest.mark.parametrize("keywords", [{"C": 3}, {"gamma": 3}, {"kernel": "poly"}], ids=str)
def test_they_give_the_general_solvers_probabilities(keywords, monkeypatch):
    X, y, weights = classes(240, 4, 3)
    together = wm.train(X, y, probability=True, sample_weight=weights, **keywords)
    monkeypatch.setattr(many, "MOST_VARIABLES", 0)
    apart = wm.train(X, y, probability=True, sample_weight=weights, **keywords)
    np.testing.assert_allclose(together.predict_proba(X), apart.predict_proba(X), atol=0.01)
