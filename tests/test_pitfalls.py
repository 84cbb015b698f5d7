"""Small inputs on which SVM libraries are known to fail their users."""

import gc
import multiprocessing
import signal
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import BaggingClassifier

import widemargin as wm
from oracle import kkt_violation
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from widemargin.core.limits import MAX_CLASSES

IRIS, SPECIES = load_iris(return_X_y=True)
every_estimator = pytest.mark.parametrize("Estimator", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
pytestmark = pytest.mark.filterwarnings("error::widemargin.ConvergenceWarning")


def column(*numbers):
    return np.array(numbers, float)[:, None]


def values(estimator, X):
    return getattr(estimator, "decision_function", estimator.predict)(X)


def dot(first, second):
    return first @ second.T


def noisy(n_rows, n_features=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, 0] + rng.normal(size=n_rows) > 0


class TestWeights:
    @every_estimator
    @pytest.mark.parametrize("gamma", [1, "scale"])
    def test_a_weight_equals_copies(self, Estimator, gamma):
        X, y, weights = column(0, 1, 2, 3), np.array([0, 1, 0, 1]), [3, 1, 1, 1]
        balanced = [{"class_weight": "balanced"}] if Estimator in (SVC, NuSVC) else []
        for options in [{}, *balanced]:
            weighted = Estimator(gamma=gamma, **options).fit(X, y, weights)
            copied = Estimator(gamma=gamma, **options).fit(X.repeat(weights, 0), y.repeat(weights))
            assert_allclose(values(weighted, X), values(copied, X), atol=1e-9)

    def test_a_class_without_weight_is_never_predicted(self):
        fitted = SVC(kernel="linear").fit(column(0, 5, 10), [0, 1, 2], [0, 1, 1])
        assert_array_equal(fitted.predict(column(0, 5, 10)), [1, 1, 2])

    def test_support_counts_rows_without_weight(self):
        fitted = SVC(kernel="linear", C=100)
        fitted.fit(column(*range(6)), [0, 0, 0, 1, 1, 1], [0, 1, 1, 1, 1, 1])
        assert_array_equal(fitted.support_, [2, 3])

    def test_bagging_a_callable_kernel(self):
        called, built_in = (
            BaggingClassifier(SVC(kernel=kernel), random_state=0).fit(IRIS, SPECIES)
            for kernel in (dot, "linear")
        )
        assert called.score(IRIS, SPECIES) == built_in.score(IRIS, SPECIES) > 0.95

    def test_class_weights_count_in_the_nu_form(self):
        X, y = IRIS[50:], SPECIES[50:]
        by_class = values(NuSVC(nu=0.2, class_weight={1: 1, 2: 5}).fit(X, y), X)
        assert np.abs(by_class - values(NuSVC(nu=0.2).fit(X, y), X)).max() > 0.1
        gamma = 1 / (4 * X.var())
        by_row = NuSVC(nu=0.2, gamma=gamma).fit(X, y, np.where(y == 2, 5, 1))
        assert_allclose(by_class, values(by_row, X), atol=1e-6)

    @every_estimator
    @pytest.mark.parametrize(("weight", "word"), [(np.nan, "nan"), (-2, "-2"), (np.inf, "inf")])
    def test_a_bad_weight_is_named(self, Estimator, weight, word):
        weights = np.ones(len(IRIS))
        weights[17] = weight
        with pytest.raises(ValueError, match=rf"(?i)sample_weight(?=.*{word})(?=.*\b17\b)"):
            Estimator().fit(IRIS, SPECIES, weights)

    @pytest.mark.parametrize("weight", [np.nan, -2, np.inf])
    def test_a_bad_class_weight_is_named(self, weight):
        with pytest.raises(ValueError, match="class_weight"):
            SVC(class_weight={1: weight}).fit(IRIS, SPECIES)


class TestArrays:
    @pytest.mark.parametrize(("kernel", "shift"), [("rbf", 1e8), ("linear", 1e4)])
    def test_an_offset_costs_no_accuracy(self, kernel, shift):
        plain = SVC(kernel=kernel).fit(IRIS, SPECIES)
        shifted = SVC(kernel=kernel).fit(IRIS + shift, SPECIES)
        assert_array_equal(shifted.predict(IRIS + shift), plain.predict(IRIS))

    @staticmethod
    def assert_same_model_and_untouched(X):
        parts = [X.data.copy(), X.indices.copy(), X.indptr.copy()]
        expected = SVC().fit(sparse.csr_array(IRIS), SPECIES)
        assert_array_equal(values(SVC().fit(X, SPECIES), X), values(expected, IRIS))
        for after, before in zip([X.data, X.indices, X.indptr], parts):
            assert_array_equal(after, before, strict=True)

    def test_wide_indices(self):
        X = sparse.csr_array(IRIS)
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
        self.assert_same_model_and_untouched(X)

    @pytest.mark.parametrize("writeable", [True, False])
    def test_unsorted_indices(self, writeable):
        X = sparse.csr_array((IRIS[:, ::-1].ravel(), [3, 2, 1, 0] * 150, np.arange(0, 601, 4)))
        for part in (X.data, X.indices, X.indptr):
            part.flags.writeable = writeable
        self.assert_same_model_and_untouched(X)

    def test_duplicate_entries_are_summed(self):
        halves = np.repeat(IRIS / 2, 2), [0, 0, 1, 1, 2, 2, 3, 3] * 150, np.arange(0, 1201, 8)
        self.assert_same_model_and_untouched(sparse.csr_array(halves))

    @every_estimator
    @pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
    def test_dense_and_sparse_mix(self, Estimator, layout):
        X = np.where(IRIS > 1.5, IRIS, 0)
        layouts = [X, sparse.csr_array(X).asformat(layout)]
        expected = values(Estimator().fit(X, SPECIES), X)
        for rows in layouts:
            fitted = Estimator().fit(rows, SPECIES)
            for queries in layouts:
                assert_allclose(values(fitted, queries), expected, atol=1e-7)

    @pytest.mark.parametrize("dtype", [np.float32, np.uint8])
    def test_narrow_input_is_not_widened(self, dtype):
        rng = np.random.default_rng(0)
        y = np.arange(30_000) % 2
        X = (rng.integers(0, 20, (len(y), 200)) + 200 * y[:, None]).astype(dtype)
        tracemalloc.start()
        try:
            accuracy = np.mean(SVC(cache_size=4, n_jobs=1).fit(X, y).predict(X) == y)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert accuracy == 1
        assert peak < 8 * X.size

    @every_estimator
    @pytest.mark.parametrize("layout", [np.asarray, np.ndarray.tolist, sparse.csc_array])
    @pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "inf")])
    def test_a_bad_value_is_located(self, Estimator, layout, value, word):
        X = IRIS.copy()
        X[41, 2] = value
        message = f"{word}.* row 41, feature 2"
        with pytest.raises(ValueError, match=message):
            Estimator().fit(layout(X), SPECIES)
        with pytest.raises(ValueError, match=message):
            Estimator().fit(IRIS, SPECIES).predict(layout(X))

    @every_estimator
    def test_no_rows_and_the_wrong_width(self, Estimator):
        with pytest.raises(ValueError, match="no rows"):
            Estimator().fit(IRIS[:0], SPECIES[:0])
        with pytest.raises(ValueError, match=r"\b3 features.*\b4 features"):
            Estimator().fit(IRIS, SPECIES).predict(IRIS[:, :3])


def fit_noisy():
    X, y = noisy(3000)
    return SVC(n_jobs=2).fit(X, y).decision_function(X)


class TestModels:
    def test_probabilities_from_two_rows_agree_with_the_labels(self):
        fitted = SVC(probability=True).fit(column(0, 5), [0, 1])
        assert_array_equal(fitted.predict(column(0, 5)), [0, 1])
        assert np.all(np.diag(fitted.predict_proba(column(0, 5))) > 0.6)

    @pytest.mark.parametrize("nu", [1e-6, 1e-3, 0.01, 0.3])
    def test_one_class_flags_at_most_nu(self, nu):
        X, _ = noisy(1000, 2)
        assert np.sum(OneClassSVM(nu=nu).fit_predict(X) == -1) <= nu * len(X)

    def test_one_class_on_identical_rows(self):
        assert_array_equal(OneClassSVM().fit_predict(np.full((5, 2), 0.3)), np.ones(5))

    def test_one_class_with_every_row_a_support_vector(self):
        fitted = OneClassSVM(nu=1).fit(IRIS)
        assert_array_equal(fitted.dual_coef_, np.ones((1, len(IRIS))))
        assert np.isfinite(fitted.intercept_).all()
        assert fitted.predict(IRIS[:1] + 100) == -1

    def test_an_infeasible_nu_is_refused_before_any_kernel_work(self):
        X, y = column(*range(10)), [0] * 9 + [1]
        with pytest.raises(ValueError, match=r"nu.*\b0\.2\b"):
            NuSVC(nu=0.5, kernel=lambda A, B: pytest.fail("The kernel was called.")).fit(X, y)
        assert NuSVC(nu=0.2).fit(X, y).report_.converged

    def test_a_callable_kernel_keeps_and_uses_only_support_vectors(self):
        sizes = []

        def counted(first, second):
            sizes.append(len(first) * len(second))
            return dot(first, second)

        fitted = SVC(kernel=counted).fit(IRIS, SPECIES)
        assert_array_equal(fitted.support_vectors_, IRIS[fitted.support_])
        sizes.clear()
        fitted.predict(IRIS[:7])
        assert sum(sizes) == 7 * len(fitted.support_) < 7 * 40

    @every_estimator
    def test_new_parameters_wait_for_the_next_fit(self, Estimator):
        fitted = Estimator().fit(IRIS, SPECIES)
        before = values(fitted, IRIS)
        for kernel in ("linear", "precomputed", dot):
            fitted.set_params(kernel=kernel, gamma=9, standardize=True)
            assert_array_equal(values(fitted, IRIS), before)
            assert not hasattr(fitted, "coef_")

    def test_a_class_for_every_row(self):
        with pytest.raises(ValueError, match=f"{MAX_CLASSES:,}.*regress"):
            SVC().fit(column(*range(47_000)), np.arange(47_000))

    def test_memory_is_flat_over_many_fits(self):
        def resident_after(n_fits):
            for _ in range(n_fits):
                SVC().fit(IRIS[::3], SPECIES[::3]).predict(IRIS[:1])
            gc.collect()
            return psutil.Process().memory_info().rss

        settled = resident_after(200)
        assert resident_after(2000) - settled < 1e6

    @pytest.mark.parametrize("n_classes", [2, 6])
    def test_ctrl_c_ends_a_long_fit(self, n_classes):
        X, _ = noisy(60_000)
        y = np.random.default_rng(1).integers(n_classes, size=len(X))
        fitted = SVC(C=1e4, n_jobs=2, cache_size=100)
        threads = threading.active_count()
        timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            fitted.fit(X, y)
        timer.join()
        assert not hasattr(fitted, "model_")
        assert threading.active_count() <= threads

    def test_a_kernel_that_raises(self):
        calls = []

        def failing(first, second):
            calls.append(None)
            if len(calls) >= 3:
                raise KeyError("no such pair")
            return dot(first, second)

        threads = threading.active_count()
        with pytest.raises(KeyError, match="no such pair"):
            SVC(kernel=failing, n_jobs=2).fit(*noisy(5000))
        assert len(calls) <= 4
        assert threading.active_count() <= threads

    @pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
    @pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
    def test_fit_fork_fit(self):
        expected = fit_noisy()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(fit_noisy).get(timeout=120), expected)

    def test_fits_from_several_threads(self):
        expected = fit_noisy()
        with ThreadPoolExecutor(3) as pool:
            for task in [pool.submit(fit_noisy) for _ in range(3)]:
                assert_array_equal(task.result(timeout=120), expected)


class TestNeverHang:
    @pytest.mark.parametrize("estimator", [SVC(C=100), NuSVR()], ids=repr)
    def test_unscaled_data_with_a_linear_kernel(self, estimator):
        X, y = load_breast_cancer(return_X_y=True)
        estimator.set_params(kernel="linear").fit(X, y)
        assert kkt_violation(estimator.model_, X, y) <= estimator.tol
        assert np.sum(estimator.n_iter_) < 1e6

    def test_a_huge_constant_feature(self):
        X = [[1, 75_000], [2, 75_000]]
        with warnings.catch_warnings(record=True, action="always") as caught:
            fitted = SVC(kernel="poly", degree=2, gamma="auto").fit(X, [0, 1])
        explained = any("standardi" in str(warning.message) for warning in caught)
        assert explained or list(fitted.predict(X)) == [0, 1]

    def test_nu_with_nearly_equal_rows_of_opposite_classes(self):
        X = [[0.9, 0.5], [0.7, 0.5], [0.1, 0.5], [0.9, 0.9], [0.9, 0.6], [0.9001, 0.5]]
        fitted = NuSVC(kernel="poly", coef0=10, gamma="auto", nu=0.3, probability=True)
        fitted.fit(X, [0, 1, 1, 0, 1, 0])
        assert_allclose(fitted.predict_proba(X).sum(axis=1), 1)

    def test_a_hard_margin_on_inseparable_rows(self):
        X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
        with pytest.raises(ValueError, match=r"separa.*finite C"):
            SVC(kernel="linear", C=np.inf).fit(X, y)
        assert_array_equal(wm.train(X, y, C=np.inf).predict(X), y)
