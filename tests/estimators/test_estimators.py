import inspect
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.exceptions
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

import widemargin as wm
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
every_estimator = pytest.mark.parametrize("Estimator", ESTIMATORS)
IRIS, SPECIES = load_iris(return_X_y=True)


def blobs(n_classes=3, n_rows=90):
    rng = np.random.default_rng(n_classes)
    y = np.arange(n_rows) % n_classes
    return rng.normal(size=(n_rows, 6)) + 2 * np.eye(6)[y], y


def values(estimator, X):
    return getattr(estimator, "decision_function", estimator.predict)(X)


def dense(array):
    return array.toarray() if sparse.issparse(array) else array


def theirs(Estimator):
    return getattr(sklearn.svm, Estimator.__name__)


@every_estimator
def test_parameters_and_tags_are_scikit_learns(Estimator):
    ours, expected = Estimator().get_params(), theirs(Estimator)().get_params()
    added = {"n_jobs", "standardize", "warm_start"} | (
        {"bias"} if Estimator in (SVC, SVR) else set()
    )
    assert set(ours) == set(expected) | added
    assert {name for name in expected if ours[name] != expected[name]} <= {
        "cache_size",
        "probability",
    }
    for kernel in ("rbf", "precomputed"):
        tags = get_tags(theirs(Estimator)(kernel=kernel))
        tags.input_tags.sparse = kernel == "rbf"  # scikit-learn 1.6.0 leaves this one unset
        assert get_tags(Estimator(kernel=kernel)) == tags
    assert inspect.signature(Estimator.fit).parameters.keys() == {"self", "X", "y", "sample_weight"}
    X, y = blobs()
    assert not hasattr(Estimator(**expected).fit(X, y), "predict_proba")


@every_estimator
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_fitted_attributes_are_scikit_learns(Estimator, n_classes, kernel, layout):
    X, y = blobs(n_classes)
    X = (X @ X.T + 1) ** 2 / 50 if kernel == "precomputed" else layout(X + 3)
    if not is_classifier(Estimator()):
        y = y + np.sin(np.arange(len(y)))
    ours = Estimator(kernel=kernel, tol=1e-8).fit(X, y)
    expected = theirs(Estimator)(kernel=kernel, tol=1e-8).fit(X, y)
    exact = ["classes_", "n_support_", "support_", "fit_status_", "n_features_in_", "shape_fit_"]
    close = ["support_vectors_", "dual_coef_", "intercept_", "coef_", "class_weight_", "offset_"]
    for name in exact + close:
        assert hasattr(ours, name) == hasattr(expected, name), name
        if hasattr(ours, name):
            found, wanted = getattr(ours, name), getattr(expected, name)
            assert sparse.issparse(found) == sparse.issparse(wanted), name
            assert np.shape(found) == np.shape(wanted), name
            assert np.asarray(dense(found)).dtype == np.asarray(dense(wanted)).dtype, name
            # scikit-learn rounds kernel values to float32.
            assert_allclose(dense(found), dense(wanted), rtol=2e-3, atol=2e-3, err_msg=name)
    assert np.shape(ours.n_iter_) == np.shape(expected.n_iter_)
    assert_allclose(values(ours, X), values(expected, X), atol=2e-3)


@every_estimator
def test_nothing_is_fitted_before_fit(Estimator):
    for name in ("support_", "dual_coef_", "intercept_", "n_iter_", "report_", "model_", "coef_"):
        assert not hasattr(Estimator(kernel="linear"), name)
    with pytest.raises(NotFittedError):
        Estimator().predict(IRIS)


@every_estimator
def test_model_and_report(Estimator, tmp_path):
    fitted = Estimator().fit(IRIS, SPECIES)
    assert fitted.report_.converged and fitted.report_.violation <= fitted.tol
    fitted.model_.save(tmp_path / "model.wm")
    assert_array_equal(wm.load(tmp_path / "model.wm").predict(IRIS), fitted.predict(IRIS))


@every_estimator
def test_pickle_joblib_and_clone(Estimator, tmp_path):
    fitted = Estimator(gamma=0.3, standardize=True).fit(IRIS, SPECIES)
    expected = values(fitted, IRIS)
    joblib.dump(fitted, tmp_path / "model")
    for copy in (
        pickle.loads(pickle.dumps(fitted)),
        joblib.load(tmp_path / "model"),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        clone(fitted).fit(IRIS, SPECIES),
    ):
        assert_array_equal(values(copy, IRIS), expected)


@every_estimator
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_standardize_equals_a_pipeline(Estimator, kernel):
    X, y = blobs()
    X = X * [1, 10, 100, 0.1, 1, 1] + 5
    if Estimator is OneClassSVM and kernel == "linear":
        kernel = "poly"  # centred rows surround the origin, and no plane parts them from it
    pipeline = make_pipeline(StandardScaler(), Estimator(kernel=kernel, tol=1e-8)).fit(X, y)
    ours = Estimator(kernel=kernel, tol=1e-8, standardize=True).fit(X, y)
    assert_allclose(values(ours, X), values(pipeline, X), atol=1e-6)
    assert_array_equal(ours.support_vectors_, X[ours.support_])


@pytest.mark.parametrize("estimator", [SVC(decision_function_shape="ovo"), SVR()], ids=repr)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("bias", ["free", "regularized"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_coef_and_intercept_give_the_values(estimator, standardize, bias, layout):
    fitted = clone(estimator).set_params(kernel="linear", standardize=standardize, bias=bias)
    found = values(fitted.fit(layout(IRIS), SPECIES), IRIS).reshape(len(IRIS), -1)
    assert_allclose(IRIS @ dense(fitted.coef_).T + fitted.intercept_, found, atol=1e-9)


def test_coef_of_very_wide_rows_stays_sparse():
    X = sparse.csr_array((IRIS.ravel(), [0, 7, 10**6, 10**7] * 150, np.arange(0, 601, 4)))
    coef = SVC(kernel="linear").fit(X, SPECIES).coef_
    assert coef.shape == (3, 10**7 + 1)
    expected = SVC(kernel="linear").fit(IRIS, SPECIES).coef_
    assert_allclose(coef.sorted_indices().data.reshape(3, 4), expected, atol=1e-7)


def test_grid_search_over_a_pipeline_agrees_with_scikit_learn():
    grid = {"svc__C": [0.1, 1, 10], "svc__gamma": [0.03, 1]}
    ours, expected = (
        GridSearchCV(make_pipeline(StandardScaler(), Machine()), grid).fit(IRIS, SPECIES)
        for Machine in (SVC, sklearn.svm.SVC)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_precomputed_folds_are_cut_both_ways():
    scores = cross_val_score(SVC(kernel="precomputed"), IRIS @ IRIS.T, SPECIES)
    assert_array_equal(scores, cross_val_score(SVC(kernel="linear"), IRIS, SPECIES))


def test_calibrated_classifier_agrees_with_scikit_learn():
    ours, expected = (
        CalibratedClassifierCV(Machine(tol=1e-6), ensemble=False).fit(IRIS, SPECIES)
        for Machine in (SVC, sklearn.svm.SVC)
    )
    assert_allclose(ours.predict_proba(IRIS), expected.predict_proba(IRIS), atol=1e-3)


@pytest.mark.parametrize(("Bag", "Estimator"), [(BaggingClassifier, SVC), (BaggingRegressor, SVR)])
def test_bagging_in_worker_threads(Bag, Estimator):
    alone = Bag(Estimator(), random_state=0).fit(IRIS, SPECIES)
    with joblib.parallel_config("threading"):
        together = Bag(Estimator(), random_state=0, n_jobs=2).fit(IRIS, SPECIES)
        assert_allclose(together.predict(IRIS), alone.predict(IRIS))
    assert alone.score(IRIS, SPECIES) > 0.9


@every_estimator
@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(Estimator, Frame):
    frame = Frame(dict(zip("abcd", IRIS.T)))
    fitted = Estimator().fit(frame, pd.Series(SPECIES))
    assert_array_equal(fitted.feature_names_in_, list("abcd"))
    assert_array_equal(values(fitted, frame), values(Estimator().fit(IRIS, SPECIES), IRIS))
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(Frame(dict(zip("bacd", IRIS.T))))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        fitted.predict(IRIS)
    assert not hasattr(fitted.fit(IRIS, SPECIES), "feature_names_in_")


@pytest.mark.parametrize("dtype", ["str", "object", "category", "string"])
def test_text_labels_in_a_series(dtype):
    names = pd.Series(np.array(["b", "a", "c"])[SPECIES], dtype=dtype)
    fitted = SVC(class_weight={"a": 2}).fit(IRIS, names)
    assert list(fitted.classes_) == ["a", "b", "c"]
    assert_array_equal(fitted.class_weight_, [2, 1, 1])
    assert fitted.score(IRIS, names) > 0.9


def letters(texts):
    return np.array([[text.count(letter) for letter in "abc"] for text in texts], float)


def letter_kernel(first, second):
    return letters(first) @ letters(second).T


@every_estimator
@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_callable_kernel_on_strings(Estimator, container, monkeypatch):
    monkeypatch.setattr("widemargin.estimators.objects.BLOCK_VALUES", 200)
    rng = np.random.default_rng(0)
    y = np.arange(30) % 2
    texts = ["".join(rng.choice(list("aabc" if label else "abcc"), 40)) for label in y]
    ours = Estimator(kernel=letter_kernel, tol=1e-8).fit(container(texts), y)
    expected = Estimator(kernel="linear", tol=1e-8).fit(letters(texts), y)
    ours = pickle.loads(pickle.dumps(ours))
    assert_allclose(values(ours, container(texts)), values(expected, letters(texts)), atol=1e-5)
    assert list(ours.support_vectors_) == [texts[row] for row in ours.support_]


def test_a_callable_kernel_gets_arrays_of_its_own():
    # chi2_kernel refuses read-only arrays.
    assert SVC(kernel=chi2_kernel).fit(IRIS, SPECIES).score(IRIS, SPECIES) > 0.95


def test_a_callable_kernel_sees_frames_integers_and_missing_values_as_given():
    expected = SVC(kernel="linear").fit(IRIS, SPECIES).predict(IRIS)
    gram = IRIS @ IRIS.T
    frame = pd.DataFrame(IRIS, columns=list("abcd")).assign(note="text")
    padded = np.c_[IRIS, np.full(len(IRIS), np.nan)]
    for X, kernel in [
        (frame, lambda A, B: A[list("abcd")].to_numpy() @ B[list("abcd")].to_numpy().T),
        (np.arange(len(IRIS))[:, None], lambda A, B: gram[A, B.T]),
        (padded, lambda A, B: A[:, :4] @ B[:, :4].T),
        (IRIS.reshape(-1, 2, 2), lambda A, B: np.einsum("ijk,ljk->il", A, B)),
    ]:
        assert_array_equal(SVC(kernel=kernel).fit(X, SPECIES).predict(X), expected)


@pytest.mark.parametrize("category", [wm.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning])
def test_either_filter_catches_the_one_convergence_warning(category):
    with pytest.warns(category, match="max_iter") as caught:
        stopped = SVC(max_iter=2).fit(IRIS, SPECIES)
    assert [warning.filename for warning in caught] == [__file__]
    assert stopped.fit_status_ == 1 and not stopped.report_.converged


BAD_PARAMETERS = {
    "C": [0, -1, np.nan, "1", None],
    "nu": [0, 1.1, np.nan, "half", None],
    "epsilon": [-1, np.inf, None],
    "kernel": ["gauss", "callable", 3, None],
    "degree": [-1, 2.5, "3"],
    "gamma": [-1, np.inf, "big", None],
    "coef0": [np.inf, "0"],
    "tol": [0, -1, np.nan],
    "shrinking": ["yes"],
    "probability": ["yes", None],
    "cache_size": [0, -5, "big"],
    "class_weight": ["even", 3],
    "verbose": [-1, "loud"],
    "max_iter": [-2, 1.5],
    "decision_function_shape": ["all", None],
    "break_ties": ["yes"],
    "random_state": ["seed", -1],
    "bias": ["none"],
    "standardize": ["yes"],
    "warm_start": ["yes"],
    "n_jobs": [0, 1.5, "all"],
}


@every_estimator
def test_bad_parameters_are_named(Estimator):
    for name in Estimator().get_params():
        for value in BAD_PARAMETERS[name]:
            with pytest.raises(ValueError, match=rf"\b{name}\b") as caught:
                Estimator(**{name: value}).fit(IRIS, SPECIES)
            assert isinstance(caught.value, TypeError)  # scikit-learn's error is both


@every_estimator
def test_a_failed_fit_leaves_the_earlier_one(Estimator):
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    fitted = Estimator().fit(frame, SPECIES)
    before = dict(vars(fitted))
    X, y = blobs(4)
    with pytest.raises(ValueError, match="NaN"):
        fitted.fit(X * np.nan, y)
    with warnings.catch_warnings(action="error"), pytest.raises(wm.ConvergenceWarning):
        fitted.set_params(max_iter=1).fit(X, y)
    fitted.set_params(max_iter=-1)
    assert vars(fitted).keys() == before.keys()
    assert all(getattr(fitted, name) is value for name, value in before.items())


@pytest.mark.parametrize("Estimator", [SVC, SVR])
def test_warm_start_reaches_the_same_optimum_in_fewer_steps(Estimator):
    X, y = blobs(n_rows=400)
    warm = Estimator(C=3, tol=1e-6, warm_start=True).fit(X[:395], y[:395])
    for C in (3, 3.01):
        cold = Estimator(C=C, tol=1e-6).fit(X, y)
        warm.set_params(C=C).fit(X, y)
        assert_allclose(values(warm, X), values(cold, X), atol=1e-4)
        assert np.sum(warm.n_iter_) < np.sum(cold.n_iter_)


@every_estimator
def test_warm_start_on_other_data(Estimator):
    X, y = blobs(4)
    warm = Estimator(tol=1e-8, warm_start=True).fit(IRIS, SPECIES).fit(X, y)
    assert_allclose(values(warm, X), values(Estimator(tol=1e-8).fit(X, y), X), atol=1e-6)


def test_verbose_shows_a_bar(capsys):
    SVC().fit(IRIS, SPECIES)
    assert capsys.readouterr() == ("", "")
    SVC(verbose=2).fit(IRIS, SPECIES)
    assert "%" in capsys.readouterr().err


@pytest.mark.parametrize("Estimator", [SVC, NuSVC])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities(Estimator, n_classes):
    X, y = make_classification(2400, n_informative=8, n_classes=n_classes, random_state=0)
    X, y, queries, truth = X[:400], y[:400], X[400:], y[400:]
    with warnings.catch_warnings(action="error"):
        ours = Estimator(probability=True).fit(X, y)
        found = ours.predict_proba(queries)
        assert ours.probA_.shape == ours.probB_.shape == ours.intercept_.shape
    assert_array_equal(ours.predict(queries), Estimator().fit(X, y).predict(queries))
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(ours.predict_log_proba(queries), np.log(found))
    expected = CalibratedClassifierCV(theirs(Estimator)(), ensemble=False).fit(X, y)
    assert log_loss(truth, found) <= 1.02 * log_loss(truth, expected.predict_proba(queries))
    if n_classes == 2:
        libsvm_values = -ours.decision_function(queries)
        assert_allclose(found[:, 0], expit(-(ours.probA_ * libsvm_values + ours.probB_)), atol=1e-6)


def test_random_state_seeds_the_folds():
    def slopes(seed):
        return SVC(probability=True, random_state=seed).fit(*blobs()).probA_.tolist()

    assert slopes(None) == slopes(None) != slopes(1)
    assert slopes(np.random.RandomState(3)) == slopes(np.random.RandomState(3))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="older scikit-learn")
@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
@pytest.mark.parametrize("name", ["SVC", "NuSVR", "OneClassSVM"])
def test_sparse_attributes_have_the_interface_of_the_fit(name, interface):
    rows, labels = sparse.csr_matrix(np.eye(4) + 1), [0, 0, 1, 1]
    with sklearn.config_context(sparse_interface=interface):
        fitted = getattr(wm, name)(kernel="linear").fit(rows, labels)
    kinds = {type(each) for each in (fitted.support_vectors_, fitted.dual_coef_, fitted.coef_)}
    assert kinds == {sparse.csr_array if interface == "sparray" else sparse.csr_matrix}
