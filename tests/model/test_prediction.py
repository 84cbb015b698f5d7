"""Prediction against plain NumPy, and the promise that a row does not depend on its batch."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import oracle
import widemargin as wm
from made_up import CASES, made_up_model, queries_for
from widemargin.core.kernels import Kernel
from widemargin.engine.predict import votes
from widemargin.engine.predict.expansion import Expansion
from widemargin.model import predictor as prediction
from widemargin.training.coefficient_layout import all_pairs


@pytest.fixture
def panels(monkeypatch):
    """Gives a copy of a model that takes even one row by the route of large batches."""

    def copy(model):
        with monkeypatch.context() as patch:
            patch.setattr(Expansion, "few_queries", lambda self, precise: 0)
            model = replace(model)
            assert model._predictor is not None
        return model

    return copy


def naive_values(model, X):
    """The decision values, and the sizes of their terms."""
    X = oracle.dense(X)
    if model.kernel.name == "precomputed":
        block = X[:, model.support]
    else:
        block = oracle.kernel_block(model, X, model.vectors)
    n_rows = model.support.max(initial=0) + 1
    coef = np.array([coef[model.support] for coef, _ in oracle.machines(model, n_rows)]).T
    return block @ coef + model.intercept, (np.abs(block) + 1) @ np.abs(coef) + 1


def naive_winners(values, n_classes):
    votes = np.zeros((len(values), n_classes), int)
    for column, (first, second) in zip(values.T, all_pairs(n_classes), strict=True):
        votes[:, first] += column > 0
        votes[:, second] += column <= 0
    return votes.argmax(axis=1)


def naive_predictions(model, values):
    if model.task == "regress":
        return values[:, 0]
    if model.task == "outliers":
        return np.where(values[:, 0] > 0, 1, -1)
    if len(model.classes) == 2:
        return model.classes[(values[:, 0] >= 0).astype(int)]
    return model.classes[naive_winners(values, len(model.classes))]


def pair_values(model, X, **options):
    return model.decision_function(X, shape="ovo", **options).reshape(np.shape(X)[0], -1)


@pytest.mark.parametrize("case", CASES)
def test_values_match_numpy_and_labels_follow_them(case):
    model = made_up_model(**CASES[case])
    X = queries_for(model, 150)
    values, (expected, sizes) = pair_values(model, X), naive_values(model, X)
    assert (np.abs(values - expected) <= 1e-10 * sizes).all()
    assert_array_equal(model.predict(X), naive_predictions(model, values))


@pytest.mark.parametrize("case", CASES)
def test_bits_do_not_depend_on_the_batch(case, panels):
    model = made_up_model(**CASES[case])
    X, in_panels = queries_for(model, 70), panels(model)
    calls = [pair_values, wm.Model.predict, wm.Model.decision_function]
    for call in calls + [wm.Model.predict_proba] * (model.calibration is not None):
        whole = call(in_panels, X)
        for twin, size in (model, 1), (model, 7), (model, 70), (in_panels, 33):
            parts = [call(twin, X[start : start + size]) for start in range(0, 70, size)]
            assert np.concatenate(parts).tobytes() == whole.tobytes()


@pytest.mark.parametrize("case", CASES)
def test_bits_do_not_depend_on_the_layout(case, panels):
    model = made_up_model(**CASES[case])
    X = oracle.dense(queries_for(model, 9)).astype(np.float32).astype(np.float64)
    wide_indices, stored_zeros = sparse.csr_array(X), sparse.csr_matrix(np.where(X, X, np.pi))
    wide_indices.indices = wide_indices.indices.astype(np.int64)
    stored_zeros.data[stored_zeros.data == np.pi] = 0
    unaligned = np.empty(X.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(X.shape)
    unaligned[:] = X
    layouts = [
        *(X.astype(np.float32), X.astype(">f8"), X.tolist(), unaligned),
        *(np.asfortranarray(X), X[::-1, ::-1].copy()[::-1, ::-1], np.ma.masked_array(X)),
        *(sparse.csr_matrix(X), sparse.csr_array(X, dtype=np.float32), sparse.csc_matrix(X)),
        *(wide_indices, stored_zeros),
    ]
    expected = pair_values(model, X)
    for twin in model, panels(model):
        for rows in layouts:
            assert_array_equal(pair_values(twin, rows), expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_bits_do_not_depend_on_threads_or_on_the_split_of_a_long_input(kernel, monkeypatch):
    model = made_up_model(kernel, n_vectors=300, n_features=60, n_classes=6)
    X = queries_for(model, 9000)
    values, labels = pair_values(model, X, threads=1), model.predict(X, threads=1)
    monkeypatch.setattr(prediction, "_BATCH_VALUES", 2**16)
    for twin in model, replace(model):
        assert_array_equal(pair_values(twin, X, threads=3), values)
        assert_array_equal(twin.predict(X, threads=3), labels)


@pytest.mark.parametrize("target", wm.build_info()["targets"][1:])
def test_bits_do_not_depend_on_the_batch_on_other_targets(target):
    tests = f"{Path(__file__)}::test_bits_do_not_depend_on_the_batch"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests],
        env=os.environ | {"WIDEMARGIN_SIMD": target},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
def test_labels_are_those_of_float64_within_float32s_error(kernel, n_classes, layout, panels):
    size = 600 if kernel == "rbf" else 130  # Enough for single rows to be screened too.
    model = made_up_model(kernel, n_classes=n_classes, layout=layout, n_vectors=size)
    ends = oracle.dense(queries_for(model, 400)).reshape(2, 200, -1)
    near, far = ends[:, model.predict(ends[0]) != model.predict(ends[1])]
    label = model.predict(near)
    for _ in range(36):
        middle = (near + far) / 2
        same = (model.predict(middle) == label)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    X, in_panels = np.vstack([near, far]), panels(model)
    values = naive_values(model, X)[0]
    assert in_panels._predictor.expansion.can_screen
    assert len(X) > 20 and np.abs(values).min(axis=1).max() < 1e-8
    labels = naive_predictions(model, pair_values(model, X))
    assert_array_equal(in_panels.predict(X), labels)
    assert_array_equal([model.predict(row[None])[0] for row in X], labels)
    clear = np.abs(values).min(axis=1) > 1e-13
    assert_array_equal(in_panels.predict(X)[clear], naive_predictions(model, values)[clear])


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("scale", [1e4, 1e15, 1e30, 1e45])
def test_labels_of_rows_beyond_float32s_range(kernel, scale, panels):
    model = made_up_model(kernel)
    X = queries_for(model, 40) * scale
    assert_array_equal(panels(model).predict(X), naive_predictions(model, pair_values(model, X)))


@pytest.mark.parametrize("n_classes", [3, 4, 7])
def test_a_winner_is_named_only_if_no_error_could_change_it(n_classes):
    rng = np.random.default_rng(n_classes)
    values = rng.integers(-3, 4, (len(all_pairs(n_classes)), 2000)).astype(float)
    exact = votes.winners(values, np.zeros(2000), n_classes)
    assert_array_equal(exact, naive_winners(values.T, n_classes))
    screened = votes.winners(values, np.full(2000, 1.5), n_classes)
    named = screened >= 0
    assert 50 < named.sum() < 1950
    for _ in range(20):
        shaken = values + rng.uniform(-1.49, 1.49, values.shape)
        assert_array_equal(naive_winners(shaken.T, n_classes)[named], screened[named])


def test_one_against_rest_is_scikit_learns():
    from sklearn.utils.multiclass import _ovr_decision_function

    values = np.random.default_rng(0).integers(-2, 3, (50, 10)) / 3
    assert_allclose(votes.one_against_rest(values), _ovr_decision_function(values < 0, -values, 5))


@pytest.mark.parametrize("task, label", [("classify", "b"), ("outliers", -1)])
def test_a_value_of_exactly_zero(task, label, panels):
    model = replace(made_up_model(task=task, n_vectors=0), intercept=np.zeros(1))
    for twin in model, panels(model):
        assert twin.predict(np.ones((1, model.n_features))).tolist() == [label]


@pytest.mark.parametrize("case", CASES)
def test_the_cases_reach_the_code_that_they_are_named_for(case):
    kind = type(made_up_model(**CASES[case])._predictor.chooser).__name__
    assert (kind == "Screen") == case.startswith(("screened", "deep"))
    assert (kind == "WeightedSums") == (case.startswith("linear") and "too-wide" not in case)
    assert (kind == "Polynomial") == case.startswith("poly-folded")


def test_sums_too_noisy_for_float32_are_not_screened():
    model = made_up_model(n_vectors=1100)
    noisy = replace(model, dual_coef=model.dual_coef * 1e6, intercept=model.intercept * 1e6)
    assert model._predictor.expansion.can_screen and not noisy._predictor.expansion.can_screen
    assert_array_equal(noisy.predict(X := queries_for(model, 300)), model.predict(X))


def test_equal_support_vectors_are_evaluated_once():
    model = made_up_model(**CASES["repeated"])
    owners = np.repeat(np.arange(len(model.classes)), model.n_support)
    in_use = np.column_stack([model.vectors, owners])[model.dual_coef.any(axis=0)]
    distinct = len(np.unique(in_use, axis=0))
    assert model._predictor.rows.n_rows == distinct < len(model.support)


@pytest.mark.parametrize("n_rows", [1, 300])
@pytest.mark.parametrize("bad, name", [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("case", CASES)
def test_values_that_are_not_finite_are_named(case, bad, name, n_rows):
    model = made_up_model(**CASES[case])
    X = oracle.dense(queries_for(model, n_rows))
    X[-1, -1] = bad
    for rows in X, sparse.csr_matrix(X):
        with pytest.raises(ValueError, match=f"{name} at row {n_rows - 1}, feature {len(X.T) - 1}"):
            model.predict(rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", ["dense", "sparse", "wide"])
def test_a_row_whose_length_overflows_is_simply_far_away(layout, panels):
    model = made_up_model(layout=layout)
    X = np.full((1, model.n_features), 1e200)
    for twin in model, panels(model):
        assert_array_equal(twin.decision_function(X), model.intercept)
        assert_array_equal(twin.predict(X), naive_predictions(model, model.intercept[None]))


@pytest.mark.parametrize("kernel, size", [("poly", 1e200), ("linear", 1e308)])
def test_overflow_is_refused(kernel, size, panels):
    model = made_up_model(kernel)
    for twin in model, panels(model):
        with pytest.raises(ValueError, match="so large"):
            twin.predict(np.full((1, model.n_features), size))


@pytest.mark.parametrize(
    "X, message",
    [
        (np.ones((1, 4)), "4 features"),
        (np.ones((1, 6)), "6 features"),
        (sparse.csr_matrix(np.ones((1, 4))), "4 features"),
        (np.ones(5), "2D"),
        (np.ones((0, 5)), "0 sample"),
        (np.ones((1, 5), complex), "Complex"),
        (np.ones((1, 5), "datetime64[s]"), "numbers"),
        (np.ma.masked_equal(np.eye(5), 1), "NaN"),
    ],
)
def test_bad_rows_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        made_up_model(n_features=5).predict(X)


@pytest.mark.parametrize("threads", [0, 1.5, "2", True])
def test_bad_thread_counts_are_refused_for_one_row_too(threads):
    with pytest.raises(ValueError, match="threads"):
        made_up_model(n_features=5).predict(np.ones((1, 5)), threads=threads)


def test_unsorted_and_repeated_sparse_entries():
    model = made_up_model(n_features=5)
    X = sparse.csr_matrix(([1.0, 2.0, 0.5], [3, 0, 3], [0, 3]), shape=(1, 5))
    assert_array_equal(pair_values(model, X), pair_values(model, [[2, 0, 0, 1.5, 0]]))
    assert X.indices.tolist() == [3, 0, 3]


def test_a_callable_kernel_matches_the_built_in_one():
    model = made_up_model("linear", n_classes=3)
    called = replace(model, kernel=Kernel("callable", function=lambda A, B: A @ B.T))
    X = queries_for(model, 40)
    assert_allclose(pair_values(called, X), pair_values(model, X), atol=1e-10)
    assert_array_equal(called.predict(X[:1]), model.predict(X[:1]))


@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("linear")])
def test_coef_gives_the_linear_values(case):
    model = made_up_model(**CASES[case])
    X = oracle.dense(queries_for(model, 20))
    at_zero = pair_values(model, np.zeros((1, model.n_features)))
    assert_allclose(X @ model.coef.T + at_zero, pair_values(model, X), atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_a_large_mean_that_standardising_takes_away_costs_no_digits(kernel):
    model = made_up_model(kernel, standardize=True, offset=1e12, n_vectors=900, n_features=4)
    X = model.vectors[:30] + 0.5
    assert_allclose(pair_values(model, X), naive_values(model, X)[0], rtol=1e-9)


def test_many_threads_share_a_fresh_model():
    model = made_up_model(n_vectors=3000, n_classes=3)
    X = queries_for(model, 400)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda row: pair_values(model, row[None]), X))
    assert_array_equal(np.vstack(rows), pair_values(replace(model), X))


def test_a_model_that_has_predicted_pickles_as_before():
    model = made_up_model()
    before, X = pickle.dumps(model), queries_for(model, 1)
    values = pair_values(model, X)
    assert model.capsule is not None and pickle.dumps(model) == before
    assert_array_equal(pair_values(pickle.loads(before), X), values)
