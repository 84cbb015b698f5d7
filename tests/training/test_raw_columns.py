"""Timestamps, ids, amounts and fill values, as they are, must give the optimum."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn import svm
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss

import widemargin as wm
from oracle import assert_converged, duality_gap, kkt_violation, objectives
from raw_columns import COLUMNS, FILLS, with_column, words_and_times
from widemargin.model import hyperplanes

pytestmark = pytest.mark.filterwarnings("error")
FORMS = {
    "classify": {},
    "large C": {"C": 1e4},
    "nu": {"nu": 0.5},
    "regularized": {"bias": "regularized"},
    "standardized": {"standardize": True},
    "capped": {"max_iter": 10**7},
    "regress": {"task": "regress"},
    "nu regress": {"task": "regress", "nu": 0.4},
}


def score(model, X, y):
    predicted = model.predict(X)
    return (
        (predicted == y).mean() if model.task == "classify" else 1 - (predicted - y).var() / y.var()
    )


@pytest.mark.parametrize("n_rows", [150, 1000])  # either side of the dual solver's own problems
@pytest.mark.parametrize("column", [*COLUMNS, "one fill", "one netCDF fill", "many fills"])
@pytest.mark.parametrize("form", FORMS)
def test_a_linear_fit_reaches_the_optimum(form, column, n_rows):
    X, y = with_column(column, n_rows, FORMS[form].get("task", "classify"))
    model = wm.train(X, y, kernel="linear", **FORMS[form])
    assert_converged(model, X, y)
    assert score(model, X[1:], y[1:]) > 0.82


@pytest.mark.parametrize("column", ["seconds of a day", "milliseconds", "ids"])
@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_an_offset_changes_no_decision_value(column, task, layout):
    X, y = with_column(column, 1000, task)
    shifted = X - [0, 0, 0, 0, 0, COLUMNS[column](0)]
    model, twin = (wm.train(layout(rows), y, kernel="linear", task=task) for rows in (X, shifted))
    values = model.decision_function(X)
    assert_allclose(values, twin.decision_function(shifted), atol=2e-3)
    assert_allclose(values, X @ model.coef[0] + model.intercept[0], atol=1e-9)
    assert_array_equal(values, model.decision_function(sparse.csr_array(X)))
    assert_array_equal(values[:1], model.decision_function(X[:1]))


def test_the_report_names_the_test_that_was_passed(tmp_path):
    plain = wm.train(*with_column("none", 1000), kernel="linear").report
    assert (plain.criterion, plain.duality_gap) == ("violation", None)
    X, y = with_column("milliseconds", 1000)
    model = wm.train(X, y, kernel="linear")
    report = model.report
    assert report.criterion == "duality gap" and "relative duality gap" in str(report)
    assert duality_gap(model, X, y) <= report.duality_gap <= 1e-5
    assert 1e-3 < kkt_violation(model, X, y, dtype=np.longdouble) <= report.violation
    model.save(tmp_path / "model.wm")
    for twin in wm.load(tmp_path / "model.wm"), pickle.loads(pickle.dumps(model)):
        assert twin.report == report
        assert_array_equal(twin.decision_function(X), model.decision_function(X))
        assert_array_equal(twin.support_vectors, X[model.support])


def test_many_rows_with_a_wide_column():
    X, y = with_column("none", 20_000)
    X = np.column_stack([X, np.round(1e8 * np.random.default_rng(1).random(len(X)))])
    model = wm.train(X, y, kernel="linear")
    assert_converged(model, X, y)
    assert score(model, X, y) == pytest.approx(0.89, abs=0.01)


def test_cancer_with_its_ids():
    X, y = load_breast_cancer(return_X_y=True)
    ids = np.round(10 ** np.random.default_rng(0).uniform(4, 9, len(X)))
    X = np.column_stack([ids, X])
    estimator = wm.SVC(kernel="linear").fit(X, y)
    assert_converged(estimator.model_, X, y)
    assert estimator.score(X, y) > 0.95
    values = X @ estimator.coef_[0] + estimator.intercept_[0]
    assert_allclose(estimator.decision_function(X), values, atol=1e-9)


@pytest.mark.parametrize("C", [1e3, 1e4])
def test_prices_and_volumes_are_fitted_as_well_as_by_a_linear_programme(C):
    rng = np.random.default_rng(0)
    close = 300 + rng.normal(0, 3, 901).cumsum()
    prices = close[:-1, None] + rng.normal(0, 1.5, (900, 4)) * [1, 1, 1, 0]
    X, y = np.column_stack([prices, rng.lognormal(15, 0.4, 900)]), close[1:]
    model = wm.train(X, y, task="regress", kernel="linear", C=C, epsilon=0.1)
    assert_converged(model, X, y)
    # The dual of least absolute errors: the largest y.s with each s in [-1, 1] and [1, X]'s = 0.
    design = np.column_stack([np.ones(900), (X - X.mean(axis=0)) / X.std(axis=0)])
    least = -linprog(-y, A_eq=design.T, b_eq=np.zeros(6), bounds=(-1, 1)).fun / 900
    assert np.abs(model.predict(X) - y).mean() <= 1.01 * least


@pytest.mark.parametrize("C", [1, 1e12, np.inf])
def test_a_timestamp_that_parts_the_classes(C):
    X, _ = with_column("seconds of a year", 600)
    y = X[:, 5] > np.median(X[:, 5])
    model = wm.train(X, y, kernel="linear", C=C)
    assert model.report.converged
    assert (np.where(y, 1, -1) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-3)


def test_every_pair_of_many_classes_passes_the_gap_test():
    X, target = with_column("milliseconds", 600, "regress")
    y = np.digitize(target, [-1, 0, 1])
    X[y == 3, 2] += 100  # These pairs are separable, so float64 resolves their KKT conditions.
    model = wm.train(X, y, kernel="linear", C=100)
    assert model.report.criterion == "duality gap"
    assert_converged(model, X, y)


@pytest.mark.parametrize("too_many", [False, True])
def test_wide_sparse_rows_with_a_timestamp(too_many, monkeypatch, tmp_path):
    if too_many:
        monkeypatch.setattr(hyperplanes, "_MANY_WEIGHTS", 0)
    X, y = words_and_times(240, 30_000, n_classes=6)
    model = wm.train(X, y, kernel="linear")
    assert (model._predictor.expansion is not None) == too_many
    assert model.report.converged and score(model, X, y) == 1
    expected = X @ model.coef.T + model.intercept
    model.save(tmp_path / "wide.wm")
    assert (tmp_path / "wide.wm").stat().st_size < 300_000
    for each in model, wm.load(tmp_path / "wide.wm"):
        assert_allclose(each.decision_function(X, shape="ovo"), expected, atol=1e-9)
        assert_allclose(each.decision_function(X[:1], shape="ovo"), expected[:1], atol=1e-9)


def test_weights_that_would_dwarf_plain_rows_are_left_out(monkeypatch):
    X, y = words_and_times(240, 3000, n_classes=6)
    X = X[:, :-1]
    whole = wm.train(X, y, kernel="linear")
    monkeypatch.setattr(hyperplanes, "_MANY_WEIGHTS", 0)
    model = wm.train(X, y, kernel="linear")
    assert model.hyperplanes is None and whole.hyperplanes is not None
    assert_allclose(model.coef, whole.coef, atol=1e-12)
    assert_allclose(model.decision_function(X), whole.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("column", ["seconds of a year", "amounts", "one fill"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_the_default_search_is_not_led_astray_by_one_column(column, layout):
    X, y = with_column(column, 300)
    assert wm.tune(layout(X), y, kernel="linear").best_score > 0.86


def test_two_close_timestamps():
    X, y = with_column("milliseconds", 2000, "regress")
    delay = np.random.default_rng(1).integers(1000, size=len(X))
    X, y = np.column_stack([X, X[:, 5] + delay]), y + delay / 300
    model = wm.train(X, y, task="regress", kernel="linear", C=100)
    assert_converged(model, X, y)
    assert model.coef[0, 6] == pytest.approx(1 / 300, rel=0.05)


def test_one_large_entry_sends_only_its_own_pairs_to_the_primal_method():
    X, y = words_and_times(240, 30_000, n_classes=8)
    X = X[:, :-1].tolil()
    X[0, 0] = 1e9
    model = wm.train(X.tocsr(), y, kernel="linear")
    assert model.report.converged and model.report.kernel_values > 21 * 60 * 10
    assert (model.predict(X.tocsr()) == y).all()


def test_a_search_and_a_warm_start_take_raw_columns():
    X, y = with_column("milliseconds", 600)
    search = wm.tune(X, y, kernel="linear", C=[0.1, 10, 1000])
    assert (search.fold_scores.mean(axis=-1) > 0.86).all()
    assert_converged(wm.train(X, y, kernel="linear", start=search.model), X, y)


@pytest.mark.parametrize("column", ["milliseconds", "amounts", "one fill", "many huge fills"])
@pytest.mark.parametrize("n_rows", [100, 500])
def test_probabilities_take_raw_columns(column, n_rows):
    def fresh_loss(X, y):
        model = wm.train(X[:n_rows], y[:n_rows], kernel="linear", probability=True, warn=False)
        return log_loss(y[n_rows:], model.predict_proba(X[n_rows:]))

    X, y = with_column(column, 1500)
    assert fresh_loss(X, y) < fresh_loss(X[:, :3], y) + 0.04


def test_a_cap_stops_the_primal_method_too():
    with pytest.warns(wm.ConvergenceWarning, match="max_iter=3"):
        model = wm.train(*with_column("milliseconds", 600), kernel="linear", max_iter=3)
    assert model.report.steps == (3,)


@pytest.mark.parametrize("column", [*FILLS, "milliseconds"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("C", [1, 1e4])
def test_rbf_takes_fill_values(column, layout, C):
    X, y = with_column(column, 600)
    if layout is not np.array:
        X = np.column_stack([X, np.zeros((600, 20))])
    model = wm.train(layout(X), y, gamma=0.1, C=C)
    assert_converged(model, X, y)
    values = model.decision_function(X)
    assert_array_equal(values[:1], model.decision_function(X[:1]))
    [(dual, _, _)] = objectives(model, X, y)
    assert_allclose(values, dual.scores + model.intercept, atol=1e-7)


def test_rbf_with_a_fill_value_agrees_with_scikit_learn():
    X, y = with_column("one fill", 3000)
    model = wm.train(X, y, gamma=0.1)
    assert model.report.converged
    peer = svm.SVC(gamma=0.1).fit(X, y)
    assert_allclose(model.decision_function(X[1:]), peer.decision_function(X[1:]), atol=5e-3)
