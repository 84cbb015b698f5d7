import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import widemargin as wm
from quadratic import dual_optimum
from widemargin import textbook
from widemargin.textbook import (
    chequerboard,
    kernel_svm_rbf,
    kernelGauss,
    kernelLinear,
    svm_classify,
    svm_train,
    svmPredict,
    svmSeparation,
    svmTrain,
)

DATA, KNOWNS = chequerboard(2, 0.1, seed=0)
QUERIES = chequerboard(1, seed=1)[0]


def gauss(A, B, sigma):
    return np.exp(-cdist(A, B, "sqeuclidean") / (2 * sigma**2))


def laplace(a, b, rate):
    a -= b  # Textbook code often works in place.
    return np.exp(-rate * np.abs(a).sum())


MEAN = np.array([0.4, 0.6])
KERNELS = [
    (kernelGauss, (0.1,), lambda A, B: gauss(A, B, 0.1)),
    (kernelGauss, (), lambda A, B: gauss(A, B, 1.0)),
    (kernelLinear, (MEAN,), lambda A, B: (A - MEAN) @ (B - MEAN).T),
    (kernelLinear, [0.5], lambda A, B: (A - 0.5) @ (B - 0.5).T),
    (laplace, (3,), lambda A, B: np.exp(-3 * cdist(A, B, "cityblock"))),
]


@pytest.mark.parametrize(("function", "params", "twin"), KERNELS)
def test_first_recipe_reaches_scipys_optimum(function, params, twin):
    K = twin(DATA, DATA)
    assert function(DATA[0].copy(), DATA[1].tolist(), *params) == pytest.approx(K[0, 1])
    supports, steps, kernelArray = svmTrain(KNOWNS, DATA, function, params, limit=2)
    np.testing.assert_allclose(kernelArray, K + 1, atol=1e-12)
    assert kernelArray.dtype == np.float64 and isinstance(steps, int) and 0 < steps < 500

    coef = supports * KNOWNS
    optimum, _ = dual_optimum(K, KNOWNS, 2, "regularized")
    assert supports.sum() - coef @ (K + 1) @ coef / 2 == pytest.approx(optimum, rel=1e-6)
    margins = KNOWNS * ((K + 1) @ coef)
    assert supports.min() >= 0 and supports.max() <= 2 and not supports[margins > 1.001].any()
    assert svmSeparation(KNOWNS, supports, kernelArray) == pytest.approx(100 * np.mean(margins > 0))

    expected = (twin(QUERIES, DATA) + 1) @ coef
    batch = svmPredict(QUERIES, DATA, KNOWNS, supports, function, params)
    np.testing.assert_allclose(batch, expected, atol=1e-11)
    single = [svmPredict(query, DATA, KNOWNS, supports, function, params) for query in QUERIES]
    np.testing.assert_allclose(single, expected, atol=1e-11)
    assert type(single[0]) is float


@pytest.mark.parametrize("relax", [0.5, 1, 1.9])
def test_relax_leaves_the_optimum_alone(relax):
    supports = svmTrain(KNOWNS, DATA, kernelGauss, (0.1,), relax=relax)[0]
    expected = dual_optimum(gauss(DATA, DATA, 0.1), KNOWNS, 1, "regularized")[1]
    np.testing.assert_allclose(supports, expected, atol=1e-2)


def test_max_steps_warns_when_it_cuts_the_fit_short():
    data, knowns = chequerboard(120, seed=0)
    with pytest.warns(wm.ConvergenceWarning, match="maxSteps"):
        assert svmTrain(knowns, data, kernelGauss, (0.1,), maxSteps=1)[1] == 1


def test_prediction_follows_arguments_changed_in_place():
    data, knowns, supports = DATA.copy(), KNOWNS.copy(), np.linspace(-1, 1, len(DATA))
    for array, value in [(data, 0.3), (knowns, 1), (supports, 0.7), (supports, 0), (data, 0.5)]:
        array[20:] = value
        expected = (gauss(QUERIES[:1], data, 0.2)[0] + 1) @ (knowns * np.maximum(supports, 0))
        result = svmPredict(QUERIES[0], data, knowns, supports, kernelGauss, (0.2,))
        assert result == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("n_support", [0, 1, 255, 256, 257, 600])  # around the chunk's size
@pytest.mark.parametrize("n_features", [1, 9])
def test_single_queries_and_batches_match_numpy_far_from_the_origin(n_support, n_features):
    random = np.random.default_rng(n_support)
    data, queries = (1e6 + random.normal(size=(count, n_features)) for count in (600, 3))
    knowns = random.choice([-1.0, 1.0], 600)
    supports = random.uniform(0.1, 1, 600) * (random.permutation(600) < n_support)
    for function, param, K in [
        (kernelGauss, 2, gauss(queries, data, 2)),
        (kernelLinear, 1e6, (queries - 1e6) @ (data - 1e6).T),
    ]:
        arguments, expected = (
            (data, knowns, supports, function, (param,)),
            (K + 1) @ (knowns * supports),
        )
        np.testing.assert_allclose(svmPredict(queries, *arguments), expected, atol=1e-10)
        assert svmPredict(queries[0], *arguments) == pytest.approx(expected[0], abs=1e-10)


TABLE = np.column_stack([DATA, KNOWNS])
FORMS = {
    "lists": (DATA.tolist(), KNOWNS.astype(int).tolist()),
    "column slices": (TABLE[:, :2], TABLE[:, 2]),
    "a column of labels": (np.asfortranarray(DATA), TABLE[:, 2:].astype(np.int8)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("function", "params"), [(kernelGauss, (0.1,)), (laplace, (3,))])
def test_any_form_of_input_gives_one_result_and_is_left_alone(form, function, params):
    def results(data, knowns):
        supports, _, kernelArray = svmTrain(knowns, data, function, params)
        return (
            supports,
            svmSeparation(knowns, supports.tolist(), kernelArray.tolist()),
            svmPredict(data[3], data, knowns, supports.tolist(), function, params),
            svm_classify(data, svm_train(data, knowns, 1, 10)).ravel(),
        )

    before = copy.deepcopy(FORMS[form])
    np.testing.assert_equal(results(*FORMS[form]), results(DATA, KNOWNS))
    np.testing.assert_equal(FORMS[form], before)
    assert DATA.flags.writeable and KNOWNS.flags.writeable


def test_a_matrix_too_large_for_memory_is_refused():
    data, knowns = chequerboard(80_000, seed=0)
    with pytest.raises(MemoryError, match=r"2,000,000 by 2,000,000.*wm\.train"):
        svmTrain(knowns, data, kernelGauss, (0.1,))


def test_kernel_svm_rbf_takes_points_in_columns():
    np.testing.assert_allclose(kernel_svm_rbf(DATA.T, QUERIES.T, 2), gauss(DATA, QUERIES, 2))


@pytest.mark.parametrize(("sigma", "C"), [(1, 1), (0.5, 10), (0.3, 1000)])
def test_second_recipe_agrees_with_scipy_and_scikit_learn(sigma, C):
    def in_units(rows):
        return np.column_stack([rows * [1000, 0.01] + [5000, -3], np.full(len(rows), 7.0)])

    X, queries = in_units(DATA), in_units(QUERIES)
    SVM = svm_train(X, KNOWNS, sigma, C)
    peer = make_pipeline(StandardScaler(), SVC(C=C, gamma=0.5 / sigma**2, tol=1e-9)).fit(X, KNOWNS)
    Z = SVM["scale"] * (X + SVM["shift"])
    np.testing.assert_allclose(Z, peer[0].transform(X), atol=1e-10)

    index, coef = SVM["support_vector_index"], SVM["alpha_hat"]
    assert index.tolist() == sorted(peer[1].support_) and (SVM["sigma"], SVM["C"]) == (sigma, C)
    np.testing.assert_array_equal(SVM["support_vector"], X[index])
    objective = np.abs(coef).sum() - coef @ gauss(Z[index], Z[index], sigma) @ coef / 2
    assert objective == pytest.approx(dual_optimum(gauss(Z, Z, sigma), KNOWNS, C, "free")[0], 1e-6)
    assert SVM["bias"] == pytest.approx(peer[1].intercept_[0], abs=2e-3)

    before = copy.deepcopy(SVM)
    for _ in range(2):
        np.testing.assert_array_equal(svm_classify(queries, SVM), peer.predict(queries))
    np.testing.assert_equal(SVM, before)


def test_shapes_follow_the_labels():
    column, flat = svm_train(DATA, KNOWNS[:, None], 1, 10), svm_train(DATA, KNOWNS, 1, 10)
    count = len(flat["support_vector"])
    assert (column["alpha_hat"].shape, flat["alpha_hat"].shape) == ((1, count), (count,))
    assert svm_classify(QUERIES, column).shape == (25, 1)
    assert svm_classify(QUERIES, flat).shape == (25,)
    assert svm_classify(QUERIES[0], flat).shape == (1,)


def test_a_dictionary_made_elsewhere_works_and_a_score_of_zero_is_positive():
    SVM = {
        "support_vector": [[0, 0], [4, 0]],
        "alpha_hat": [[1, -1]],
        "shift": [[-2, 0]],
        "scale": [[0.5, 1]],
        "sigma": 1,
        "bias": np.zeros((1, 1)),
    }
    assert svm_classify([[1, 0], [3, 0]], SVM).tolist() == [[1], [-1]]
    assert svm_classify([[3, 0]], SVM | {"alpha_hat": [0, 0]}).tolist() == [1]


ONES = np.ones(len(DATA))
WITH_NAN = np.where(np.arange(len(DATA))[:, None] == 7, np.nan, DATA)


def train_first(knowns=KNOWNS, data=DATA, function=kernelGauss, params=(0.1,), **options):
    return svmTrain(knowns, data, function, params, **options)


def predict_first(query=(0, 0), data=DATA, knowns=KNOWNS, supports=ONES, params=(0.1,)):
    return svmPredict(query, data, knowns, supports, kernelGauss, params)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train_first(np.maximum(KNOWNS, 0)), r"labels \+1 and -1.* has 0\.0"),
        (lambda: train_first(["a"] * 50), r"row 0 .* has 'a'"),
        (lambda: train_first(KNOWNS[1:]), r"50 in all.*\(49,\)"),
        (lambda: train_first(data=WITH_NAN), "NaN at row 7"),
        (lambda: train_first(params=(0,)), "sigma must be above 0"),
        (lambda: train_first(params=(1e-200,)), "sigma"),
        (lambda: train_first(limit=0), "limit"),
        (lambda: train_first(maxSteps=0), "maxSteps"),
        (lambda: train_first(relax=2), "relax"),
        (lambda: train_first(function=kernelLinear, params=([1, 2, 3],)), "mean"),
        (lambda: train_first(function=lambda a, b: np.nan, params=()), "kernelFunc"),
        (lambda: predict_first((0, 0, 0)), "3 features.* 2"),
        (lambda: predict_first((0, np.inf)), "query"),
        (lambda: predict_first(data=WITH_NAN), "NaN at row 7"),
        (lambda: predict_first(knowns=2 * KNOWNS), r"\+1 and -1"),
        (lambda: predict_first(knowns=KNOWNS[1:]), "knowns"),
        (lambda: predict_first(supports=ONES[1:]), "supports"),
        (lambda: predict_first(supports=WITH_NAN[:, 0]), "nan at position 7"),
        (lambda: predict_first(params=(-1,)), "sigma"),
        (lambda: svmSeparation(KNOWNS, ONES, DATA), "square"),
        (lambda: kernelGauss([0], [1], np.nan), "sigma"),
        (lambda: kernelGauss([0], [1, 2]), "1 and 2"),
        (lambda: kernel_svm_rbf(DATA, QUERIES, 1), r"X\.T"),
        (lambda: kernel_svm_rbf(DATA, DATA, 0), "sigma"),
        (lambda: svm_train(DATA, KNOWNS + 2, 1, 1), r"\+1 and -1"),
        (lambda: svm_train(DATA, KNOWNS, -1, 1), "sigma"),
        (lambda: svm_train(DATA, KNOWNS, 1, 0), "C"),
        (lambda: svm_classify(DATA, {"sigma": 1}), "alpha_hat"),
        (lambda: svm_classify(TABLE, svm_train(DATA, KNOWNS, 1, 1)), "3 features"),
        (lambda: chequerboard(0), "points"),
        (lambda: chequerboard(spread=-1), "spread"),
    ],
)
def test_bad_values_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": 0.1}, r"\(0\.1,\)"),
        ({"params": (1, 2)}, "one parameter"),
        ({"params": ("wide",)}, "sigma"),
        ({"function": "rbf"}, "kernelFunc"),
        ({"data": sparse.csr_array(DATA)}, "sparse"),
    ],
)
def test_wrong_types_are_named(options, message):
    with pytest.raises(TypeError, match=message):
        train_first(**options)


def test_chequerboard_has_a_cross_in_the_middle():
    data, knowns = chequerboard(3, spread=0, seed=0)
    board = np.zeros((5, 5))
    np.add.at(board, tuple(np.rint(6 * data.T).astype(int) - 1), knowns)
    picture = ["".join({3: "+", -3: "-"}[total] for total in row) for row in board]
    assert picture == ["+-+-+", "-+-+-", "+---+", "-+-+-", "+-+-+"]
    np.testing.assert_equal(chequerboard(seed=1), chequerboard(seed=1))
    assert (chequerboard(seed=1)[1] != chequerboard(seed=2)[1]).any()


@pytest.mark.parametrize(("spread", "expected"), [(0.2, 67), (0.05, 88)])
def test_chequerboard_accuracy(spread, expected):
    scores = []
    for seed in range(5):
        data, knowns = chequerboard(spread=spread, seed=seed)
        supports, _, kernelArray = svmTrain(knowns, data, kernelGauss, (0.1,))
        scores.append(svmSeparation(knowns, supports, kernelArray))
    assert np.mean(scores) == pytest.approx(expected, abs=3)


def test_star_import_gives_both_recipes():
    names = {}
    exec("from widemargin.textbook import *", names)
    assert names["svmTrain"] is textbook.svmTrain and names["svm_train"] is textbook.svm_train


@pytest.mark.parametrize("recipe", ["regularized_bias", "free_bias"])
def test_examples_run(recipe, capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / f"recipe_{recipe}.py")
    score = capsys.readouterr().out.split("data: ")[1].split("%")[0]
    assert 85 < float(score) <= 100
