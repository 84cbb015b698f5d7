"""Pairs that are solved together, against the general solver as their twin."""

import tracemalloc

import numpy as np
import pytest

import widemargin as wm
from oracle import kkt_violation
from widemargin.engine import many
from widemargin.engine.solver.solver import Solver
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
    monkeypatch.setattr(many, "SMALL_PROBLEM_COST", 1000.0)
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


@pytest.fixture
def solved_alone(monkeypatch):
    """The number of rows in each problem that reaches the general solver."""
    sizes, solve = [], Solver.solve

    def counted(solver):
        sizes.append(len(solver.problem.rows))
        return solve(solver)

    monkeypatch.setattr(Solver, "solve", counted)
    return sizes


def gaussian(A, B):
    return np.exp(-np.square(A[:, None] - B).sum(axis=2) / 8)


FORMS = [
    {"nu": 0.85},
    {"bias": "regularized"},
    {"task": "regress"},
    {"task": "regress", "nu": 0.4},
    {"task": "regress", "bias": "regularized"},
    {"task": "outliers", "nu": 0.3},
]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", gaussian])
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_every_form_and_source_takes_the_quick_path(form, kernel, solved_alone, monkeypatch):
    X, y, weights = classes(300, 4, 10)
    X = gaussian(X, X) if kernel == "precomputed" else X + 3
    keywords = {"kernel": kernel, "tol": 1e-6, "sample_weight": weights, **form}
    together = wm.train(X, y, **keywords)
    assert not solved_alone and together.report.converged and together.report.violation <= 1e-6
    monkeypatch.setattr(many, "MOST_VARIABLES", 0)
    apart = wm.train(X, y, **keywords)
    assert solved_alone
    np.testing.assert_allclose(together.report.objective, apart.report.objective, rtol=1e-5)
    np.testing.assert_allclose(together.intercept, apart.intercept, atol=1e-3)


def test_float32_values_and_long_functions_are_stored_for_small_pairs(solved_alone):
    X, y, _ = classes(500, 4, 25)
    wm.train(gaussian(X, X).astype(np.float32), y, kernel="precomputed")
    assert wm.train(X, y, kernel=gaussian).report.kernel_values <= 1.25 * len(X) ** 2
    assert not solved_alone


@pytest.mark.parametrize("cap", [{"max_iter": 10**12}, {"max_rounds": 1}])
def test_a_cap_that_is_not_met_changes_nothing(cap, solved_alone):
    X, y, _ = classes(300, 4, 10)
    free, capped = wm.train(X, y), wm.train(X, y, **cap)
    assert not solved_alone and capped.report.steps == free.report.steps
    np.testing.assert_array_equal(capped.dual_coef, free.dual_coef)


def test_a_cap_that_is_met_is_kept_on_the_quick_path(solved_alone):
    X, y, _ = classes(300, 4, 10)
    with pytest.warns(wm.ConvergenceWarning, match="max_iter=3.*44 more pairs"):
        report = wm.train(X, y, max_iter=3).report
    assert not solved_alone and set(report.steps) == {3} and report.violation > 1e-3


def test_a_large_class_takes_only_its_own_pairs_off_the_quick_path(solved_alone):
    X, _, _ = classes(900, 4, 2)
    y = np.maximum(np.arange(900) - 800, 0) // 10
    assert kkt_violation(wm.train(X, y), X, y) <= 1e-3
    assert solved_alone == [820] * 9


def test_starts_checkpoints_folds_and_searches_take_the_quick_path(solved_alone, tmp_path):
    X, y, _ = classes(300, 4, 10)
    model = wm.train(X, y, probability=True, checkpoint=tmp_path / "fit")
    assert sum(wm.train(X, y, checkpoint=tmp_path / "fit").report.steps) == 0
    assert sum(wm.train(X, y, start=model).report.steps) < sum(model.report.steps) / 10
    wm.tune(X, y, C=[1, 10], gamma=[0.1, 0.3], folds=3)
    assert not solved_alone


def test_a_pair_takes_little_more_memory_than_its_coefficients():
    X, y, _ = classes(1500, 4, 500)
    tracemalloc.start()
    try:
        model = wm.train(X, y, memory=5, threads=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * model.dual_coef.nbytes
