"""SVCCV and SVRCV, against GridSearchCV."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from widemargin import SVC, SVCCV, SVRCV

X, Y = load_wine(return_X_y=True)
SCALED = StandardScaler().fit_transform(X)
CS, GAMMAS = [10, 0.1, 1], [0.01, "scale", 0.5]


def assert_same_results(ours, peer, atol=1e-9):
    for name, expected in peer.cv_results_.items():
        if name.endswith("_test_score"):
            np.testing.assert_allclose(ours.cv_results_[name], expected, atol=atol, err_msg=name)
    assert (ours.best_index_, ours.n_splits_) == (peer.best_index_, peer.n_splits_)
    assert ours.best_score_ == pytest.approx(peer.best_score_, abs=atol)


@pytest.mark.parametrize(
    "search",
    [
        {},
        {"scoring": "f1_macro", "cv": ShuffleSplit(2, random_state=0)},
        {"scoring": lambda model, X, y: -model.n_support_.sum() * model.C, "cv": 2},
    ],
)
def test_svccv_is_grid_search(search):
    same = {"class_weight": {0: 2}, "tol": 1e-8}
    ours = SVCCV(Cs=CS, gammas=GAMMAS, **same, **search).fit(SCALED, Y)
    peer = GridSearchCV(svm.SVC(**same), {"gamma": GAMMAS, "C": CS}, **search).fit(SCALED, Y)
    assert_same_results(ours, peer)
    assert list(ours.cv_results_) == list(peer.cv_results_)
    assert ours.cv_results_["params"] == peer.cv_results_["params"]
    assert ours.cv_results_["param_gamma"].tolist() == peer.cv_results_["param_gamma"].tolist()
    assert ours.best_params_ == peer.best_params_
    assert ours.best_estimator_.get_params() == SVC(**same, **peer.best_params_).get_params()
    assert ours.score(SCALED, Y) == pytest.approx(peer.score(SCALED, Y))
    restored = pickle.loads(pickle.dumps(ours.set_params(scoring=None)))
    for model in ours, ours.best_estimator_, restored:
        expected = peer.decision_function(SCALED)
        np.testing.assert_allclose(model.decision_function(SCALED), expected, atol=1e-5)


def test_standardize_is_a_pipeline():
    frame, groups = pd.DataFrame(X).add_prefix("x"), np.arange(len(X)) // 7
    ours = SVCCV(Cs=CS, gammas=GAMMAS, cv=GroupKFold(3), standardize=True, tol=1e-8)
    pipeline = make_pipeline(StandardScaler(), svm.SVC(tol=1e-8))
    peer = GridSearchCV(pipeline, {"svc__C": CS, "svc__gamma": GAMMAS}, cv=GroupKFold(3))
    assert_same_results(ours.fit(frame, Y, groups=groups), peer.fit(frame, Y, groups=groups))
    assert ours.feature_names_in_.tolist() == frame.columns.tolist()


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_svrcv_is_grid_search(scoring):
    X, y = load_diabetes(return_X_y=True)
    grid = {"C": [10, 100], "gamma": [3, 30], "epsilon": [1, 20]}
    ours = SVRCV(**{f"{name}s": grid[name] for name in grid}, scoring=scoring, cv=3, tol=1e-7)
    peer = GridSearchCV(svm.SVR(tol=1e-7), grid, scoring=scoring, cv=3).fit(X, y)
    assert_same_results(ours.fit(X, y), peer, atol=1e-4)
    assert ours.cv_results_["params"] == peer.cv_results_["params"]
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-3)


def test_a_failed_cell_ranks_last_and_a_failed_fit_changes_nothing():
    y = np.arange(len(X)) % 2
    with pytest.warns(UserWarning, match="1 of 2 settings have no score"):
        search = SVCCV(kernel="linear", Cs=[np.inf, 1], cv=2).fit(SCALED[:, :2], y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="The grid is empty"):
        search.set_params(Cs=[]).fit(SCALED, Y)
    with pytest.raises(ValueError, match="one scorer"):
        search.set_params(Cs=[1], scoring=["f1", "accuracy"]).fit(SCALED, Y)
    assert (search.best_params_, search.n_features_in_) == ({"C": 1}, 2)


@pytest.mark.parametrize("kind", [SVCCV, SVRCV])
def test_a_kernel_without_gamma_searches_none(kind):
    assert list(kind(kernel="linear", Cs=[1], cv=2).fit(SCALED, Y).best_params_) == ["C"]
    with pytest.raises(ValueError, match="gamma does nothing here"):
        kind(kernel="linear", gammas=GAMMAS).fit(SCALED, Y)


def test_fits_that_stop_short_warn_as_scikit_learn_does():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=CS, gammas=[1], max_iter=2).fit(SCALED, Y)
    assert "3 of 3 settings stopped short" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [SVCCV, SVRCV])
def test_scikit_learn_conventions(kind):
    results = check_estimator(kind(Cs=[1, 10], gammas=["scale"], cv=2), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed == {}
