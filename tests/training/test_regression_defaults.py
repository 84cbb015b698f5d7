"""A regression's default C, epsilon and tolerance follow its target."""

import json
import warnings

import numpy as np
import pytest
from sklearn import svm
from sklearn.model_selection import GridSearchCV, KFold

import widemargin as wm
from command_helpers import write_rows
from long_fits import sample
from oracle import kkt_violation
from widemargin.training.target_scale import TargetMoments

X, Y = sample("regress", 450)
FORMS = [{}, {"nu": 0.4}, {"kernel": "linear"}, {"bias": "regularized"}]


def regress(y, **keywords):
    return wm.train(X, y, task="regress", **keywords)


def test_prices_in_dollars_are_learnt():
    prices = 200_000 + 90_000 * Y
    model = wm.train(X[:300], prices[:300], task="regress", prepare=True)
    assert np.var(model.predict(X[300:]) - prices[300:]) < 0.25 * np.var(prices)


def test_the_model_records_the_numbers_used():
    weights = np.arange(len(Y)) % 3
    y = np.where(weights > 0, Y / 50, 1e9)
    deviation = np.repeat(y, weights).std()
    params = regress(y, sample_weight=weights).params
    assert (params["C"], params["epsilon"]) == pytest.approx((deviation, deviation / 10))
    assert params["tol"] == 1e-3
    assert regress(y, sample_weight=weights, nu=0.5).params["C"] == params["C"]
    given = regress(y, sample_weight=weights, C=2).params
    assert (given["C"], given["epsilon"]) == (2, params["epsilon"])
    assert wm.train(X, Y > 0).params["C"] == wm.train(X, task="outliers").params["C"] == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_the_units_of_the_target_do_not_matter(form):
    expected = regress(Y, **form).predict(X)
    for unit in 1e-6, 1e6:
        np.testing.assert_allclose(regress(unit * Y, **form).predict(X) / unit, expected, atol=5e-3)


def test_a_small_target_tightens_the_tolerance_though_C_is_given():
    y = 1e-4 * Y
    assert kkt_violation(regress(y, C=1e-3, epsilon=1e-5), X, y) <= 1e-3 * y.std()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[0.0], [0.1], [1e9 / 7], [0.3, 0.1 + 0.2]])
def test_a_constant_target_counts_as_one(values):
    y = np.resize(values, len(X))
    model = regress(y, sample_weight=np.abs(Y))
    assert (model.params["C"], model.params["epsilon"]) == (1, 0.1)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, 1e9), (1e-200, 0), (1e200, 0)])
def test_moments_pool_without_cancelling_or_overflowing(unit, offset):
    weights, parts = np.abs(X[:, 0]), np.split(np.argsort(Y), [1, 100])
    expected = unit * np.sqrt(np.cov(Y, aweights=weights, ddof=0))
    y = unit * Y + offset
    pooled = TargetMoments.pooled([TargetMoments.of(y[part], weights[part]) for part in parts])
    for moments in pooled, TargetMoments.of(y, weights):
        assert moments.scale == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_start_in_other_units_ends_at_the_same_model():
    start = regress(Y)
    for unit in 1e-4, 1e4:
        found = regress(unit * Y, start=start).predict(X) / unit
        np.testing.assert_allclose(found, start.predict(X), atol=5e-3)


def test_each_fold_takes_epsilon_from_its_own_training_rows():
    y, folds = np.where(np.arange(len(Y)) < 150, 1e-2, 1e-4) * Y, list(KFold(3).split(X))
    keywords = {"task": "regress", "C": 1e-3, "gamma": 0.2}
    search = wm.tune(X, y, folds=folds, scoring=lambda m, *_: m.params["epsilon"], **keywords)
    np.testing.assert_allclose(search.fold_scores.ravel(), [y[fit].std() / 10 for fit, _ in folds])
    assert search.model.params == wm.train(X, y, **keywords).params


def test_a_search_scores_the_same_in_any_units():
    small, plain = (
        wm.tune(X, unit * Y, task="regress", C=[unit, 5 * unit], gamma=0.2, folds=2)
        for unit in (1e-6, 1)
    )
    np.testing.assert_allclose(small.scores, plain.scores, atol=1e-3)


def test_the_estimators_keep_the_defaults_of_scikit_learn():
    y = 20 * Y
    for ours, peer in (wm.SVR(), svm.SVR()), (wm.NuSVR(), svm.NuSVR()):
        np.testing.assert_allclose(ours.fit(X, y).predict(X), peer.fit(X, y).predict(X), atol=0.01)
    ours = wm.SVRCV(Cs=[1, 10], gammas=[0.2], cv=2).fit(X, y)
    peer = GridSearchCV(svm.SVR(), {"C": [1, 10], "gamma": [0.2]}, cv=2).fit(X, y)
    assert (ours.best_params_, ours.model_.params["epsilon"]) == (peer.best_params_, 0.1)
    assert ours.best_score_ == pytest.approx(peer.best_score_, abs=1e-4)
    for name in "C", "epsilon":
        with pytest.raises(ValueError, match=f"{name} must be .*, not None"):
            wm.SVR(**{name: None}).fit(X, y)


def test_the_command_follows_the_target(command):
    write_rows("prices.svm", X, 1000 * Y)
    params = json.loads(command("train prices.svm --task regress --no-score --json").out)["params"]
    assert (params["C"], params["epsilon"]) == pytest.approx((1000 * Y.std(), 100 * Y.std()))


def test_a_fill_value_among_the_targets_is_pointed_out():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = X[:, 0] + X[:, 1]
    y[7] = -9999
    with pytest.warns(UserWarning, match="such as -9999.*default epsilon"):
        wm.train(X, y, task="regress")
    with warnings.catch_warnings(action="error"):
        wm.train(X, y, task="regress", C=1, epsilon=0.1)
        wm.train(X, np.exp(X[:, 0]), task="regress")
