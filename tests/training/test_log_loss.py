"""The log loss of fresh rows, where calibration is hardest."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import widemargin as wm
from benchmarks import calibration
from widemargin.engine import many
from widemargin.training.calibration import common_factor
from widemargin.training.calibration import held_out as folds


@pytest.fixture(params=["small pairs", "general solver"])
def either_path(request, monkeypatch):
    if request.param == "general solver":
        monkeypatch.setattr(many, "MOST_VARIABLES", 0)


def fresh_loss(X, y, n_rows, **keywords):
    """Train on the first rows, and judge on the rest."""
    model = wm.train(X[:n_rows], y[:n_rows], probability=True, warn=False, **keywords)
    return log_loss(y[n_rows:], model.predict_proba(X[n_rows:]))


def prior_loss(y):
    shares = np.bincount(y) / len(y)
    return -shares @ np.log(shares)


def toy(n_rows, n_features=5, noise=0.5, threshold=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, (X[:, 0] + X[:, 1] + noise * rng.normal(size=n_rows) > threshold).astype(int)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("standardized", "gamma", "most"), [(False, "auto", 0.67), (True, 1, 0.5)])
def test_a_nearly_diagonal_kernel_on_breast_cancer(standardized, gamma, most):
    X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    if standardized:
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    model = wm.train(X, y, gamma=gamma, probability=True)
    assert log_loss(y_test, model.predict_proba(X_test)) < most


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
@pytest.mark.parametrize("standardized", [False, True])
def test_no_cell_is_much_worse_than_scikit_learns(name, standardized, monkeypatch):
    split = calibration.Split.of(*calibration.BUNDLED[name](None), standardized)
    grid = calibration.GRID[::3]
    most = calibration.allowed(calibration.peer_log_losses(split, grid))
    np.testing.assert_array_less(calibration.our_log_losses(split, grid), most)
    monkeypatch.setattr(many, "MOST_VARIABLES", 0)
    np.testing.assert_array_less(calibration.our_log_losses(split, grid), most)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(
    "keywords",
    [
        {"C": 1e-4},
        {"C": 1e-4, "class_weight": "balanced"},
        {"gamma": 1e-7, "class_weight": "balanced"},
        {"C": 1e-3, "bias": "regularized", "gamma": 1},
    ],
    ids=str,
)
def test_values_that_barely_vary_still_tell_the_classes_apart(keywords):
    X, y = toy(2400, threshold=0.7)
    assert fresh_loss(X, y, 400, **keywords) < 0.8 * prior_loss(y)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("n_rows", "threshold"), [(30, 0), (60, 150), (300, 50)])
@pytest.mark.parametrize(
    "keywords",
    [
        {"C": 1000},
        {"gamma": 10},
        {"gamma": 10, "bias": "regularized"},
        {"kernel": "linear", "C": 100},
        {"kernel": "poly", "C": 100, "class_weight": "balanced"},
        {"kernel": "linear", "nu": 0.05},
        {"C": 1000, "max_iter": 40},
        {"kernel": "linear", "C": 1000, "max_iter": 300},
    ],
    ids=str,
)
def test_noise_gets_about_the_prior(n_rows, threshold, keywords):
    X, y = toy(n_rows + 1000, 40, noise=100, threshold=threshold)
    assert fresh_loss(X, y, n_rows, **keywords) < calibration.allowed(prior_loss(y))


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("weight", [5, 1e6, 2.5])
def test_heavy_weights_are_no_evidence_about_fresh_rows(weight):
    X, y = toy(1200, noise=100)
    found = fresh_loss(X, y, 200, C=100, gamma=1, sample_weight=weight)
    assert found < calibration.allowed(prior_loss(y))


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("flipped", [0, 0.1])
def test_a_source_that_repeats_its_rows_is_learnt_row_by_row(flipped):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(3000, 2))
    y = (X.sum(axis=1) % 2) ^ (rng.random(3000) < flipped)
    best = prior_loss((np.arange(10) < 1) * 1) if flipped else 0
    assert fresh_loss(X, y, 1000, gamma=30) < best + 0.06


@pytest.mark.parametrize(("noise", "most"), [(0.5, 0.35), (100, 0.72)])
def test_folds_that_are_not_solved_leave_a_safe_sigmoid(noise, most, monkeypatch):
    monkeypatch.setattr(many, "MOST_VARIABLES", 0)
    monkeypatch.setattr(folds, "_STEPS_A_ROW", 0)
    monkeypatch.setattr(folds, "_LEAST_STEPS", -(10**9))
    X, y = toy(1300, 5 if noise < 1 else 150, noise)
    assert fresh_loss(X, y, 300, kernel="linear") < most


def test_values_that_vary_too_little_for_float32_are_recomputed():
    X, y = toy(1600, 3, noise=0.1)
    keywords = {"kernel": "sigmoid", "gamma": "auto", "coef0": 10, "bias": "regularized"}
    assert fresh_loss(X, y, 600, C=0.1, **keywords) < 0.8 * prior_loss(y)


@pytest.mark.usefixtures("either_path")
def test_noise_that_a_hyperplane_can_only_just_separate_seems_no_better_when_held_out():
    slopes = []
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(100, 70))
        model = wm.train(X, np.arange(100) % 2, kernel="linear", C=100, probability=True)
        slopes.append(model.calibration.slope[0])
    assert np.count_nonzero(slopes) <= 5


def test_many_classes_are_not_timid(monkeypatch):
    X, y = make_classification(
        3000, 20, n_informative=15, n_classes=30, n_clusters_per_class=1, class_sep=2.5,
        flip_y=0, random_state=0,
    )  # fmt: skip

    def loss_and_timidity():
        found = wm.train(X[:1200], y[:1200], C=10, probability=True).predict_proba(X[1200:])
        accuracy = np.mean(found.argmax(axis=1) == y[1200:])
        return log_loss(y[1200:], found), accuracy - found.max(axis=1).mean()

    loss, timidity = loss_and_timidity()
    monkeypatch.setattr(common_factor, "_MOST_SAMPLE", 0)
    plain_loss, plain_timidity = loss_and_timidity()
    assert loss < 0.8 * plain_loss
    assert abs(timidity) < 0.4 * plain_timidity
