"""The advice for something that is not a Model, followed to the letter."""

import re

import numpy as np
import pytest
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import widemargin as wm
from widemargin.plotting import plot_model

RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(80, 3))
X = PLAIN * [1, 100, 0.01] + [0, 500, 3]
AMOUNTS = np.exp(3 + 0.3 * (PLAIN[:, 0] + PLAIN[:, 2]))
CLASSES = np.digitize(AMOUNTS, [17, 24])
TOL = {"tol": 1e-8}


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def logged(estimator):
    return TransformedTargetRegressor(estimator, func=np.log, inverse_func=np.exp)


def advice_for(given):
    with pytest.raises(TypeError, match="export takes a widemargin Model") as refusal:
        wm.export(given, "unwritten.c")
    return str(refusal.value)


def follow(advice, fitted, y):
    """Run the code in the advice, and predict with the Model that it gives."""
    names = {"fitted": fitted, "X": X, "y": y, "widemargin": wm, "numpy": np}
    for statement in re.findall(r"`(\w+ = [^`]+)`", advice):
        exec(statement, names)
    assert isinstance(names["model"], wm.Model)
    return names.get("predictions", names["model"].predict(names.get("rows", X)))


@pytest.mark.parametrize(
    ("fitted", "y"),
    [
        (scaled(wm.SVC(C=3, **TOL)), CLASSES),
        (scaled(wm.NuSVC(nu=0.3, **TOL)), CLASSES),
        (scaled(wm.SVR(kernel="poly", **TOL)), AMOUNTS),
        (scaled(svm.SVC(gamma=2, **TOL)), CLASSES),
        (scaled(wm.SVCCV(Cs=[0.1, 30], gammas=[0.1], cv=2, **TOL)), CLASSES),
        (make_pipeline(StandardScaler(), "passthrough", wm.SVC(**TOL)), CLASSES),
        (GridSearchCV(scaled(wm.SVC(**TOL)), {"svc__C": [0.01, 30]}, cv=2), CLASSES),
        (logged(scaled(wm.SVR(**TOL))), AMOUNTS),
    ],
)
def test_a_standard_scaler_moves_into_the_model(fitted, y):
    advice = advice_for(fitted.fit(X, y))
    assert "standardize=True" in advice
    assert "rows = " not in advice
    np.testing.assert_allclose(follow(advice, fitted, y), fitted.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("fitted", "y"),
    [
        (wm.SVC(), CLASSES),
        (svm.SVC(gamma=0.001, **TOL), CLASSES),
        (svm.NuSVR(**TOL), AMOUNTS),
        (GridSearchCV(wm.SVC(), {"C": [0.01, 30]}, cv=2), CLASSES),
        (make_pipeline(MinMaxScaler(), wm.SVC()), CLASSES),
        (make_pipeline(MinMaxScaler(), svm.SVC(**TOL)), CLASSES),
        (make_pipeline(StandardScaler(with_std=False), wm.SVC()), CLASSES),
        (scaled(make_pipeline(PCA(2), wm.SVC())), CLASSES),
        (logged(wm.SVR()), AMOUNTS),
        (make_pipeline(MinMaxScaler(), logged(svm.SVR(**TOL))), AMOUNTS),
        (TransformedTargetRegressor(logged(wm.SVR()), transformer=MinMaxScaler((1, 9))), AMOUNTS),
    ],
)
def test_no_other_step_is_dropped(fitted, y):
    advice = advice_for(fitted.fit(X, y))
    np.testing.assert_allclose(follow(advice, fitted, y), fitted.predict(X), rtol=1e-4)


def test_a_wrapper_that_no_model_can_replace_gets_no_recipe():
    calibrated = CalibratedClassifierCV(wm.SVC(), cv=2).fit(X, CLASSES)
    for given in (calibrated, scaled(calibrated)):
        assert "would not predict as the whole does" in advice_for(given)
        assert "model_" not in advice_for(given)


def test_other_mistakes_get_their_own_advice():
    assert "widemargin.load" in advice_for("model.wm")
    assert "Fit it first" in advice_for(wm.SVC())
    assert "`model`" in advice_for(wm.tune(X, CLASSES, C=[1], gamma=[1]))
    assert "break_ties" in advice_for(wm.SVC(break_ties=True).fit(X, CLASSES))


def test_plots_and_dask_give_the_same_advice():
    from widemargin.dask import predict

    fitted = scaled(wm.SVC()).fit(X, CLASSES)
    for function in (plot_model, predict):
        with pytest.raises(TypeError, match="not Pipeline.*standardize=True"):
            function(fitted, X)
