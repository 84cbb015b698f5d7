"""wm.tune, against a plain loop over train."""

import itertools
import pickle
import threading
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.metrics import accuracy_score, f1_score, log_loss, make_scorer, r2_score
from sklearn.model_selection import KFold

import widemargin as wm
from oracle import kkt_violation
from widemargin.core.limits import MAX_SEARCH_CELLS
from widemargin.tuning import Study

RNG = np.random.default_rng(0)
N = 600
NARROW = RNG.standard_normal((N, 4)) * [1, 1, 3, 0.5] + [0, 0, 5, 0]
# Many features make kernel values costly enough to share.
WIDE = np.hstack([NARROW, 0.1 * RNG.standard_normal((N, 400))])
SIGNAL = NARROW[:, 0] * NARROW[:, 1] + NARROW[:, 3] + 0.3 * RNG.standard_normal(N)
TWO = np.where(SIGNAL > 0.3, "yes", "no")
THREE = np.digitize(SIGNAL, [-0.5, 0.7])
WEIGHTS = RNG.integers(0, 4, N).astype(float)
FOLDS = list(KFold(3).split(NARROW))


def part(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def plain_scores(X, y, axes, score=None, folds=FOLDS, sample_weight=None, **keywords):
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    metric = r2_score if keywords.get("task") == "regress" else accuracy_score
    score = score or (lambda model, X, y, w: metric(y, model.predict(X), sample_weight=w))
    scores = []
    for values, (fit, test) in itertools.product(itertools.product(*axes.values()), folds):
        cell = keywords | dict(zip(axes, values))
        model = wm.train(part(X, fit), y[fit], sample_weight=weights[fit], **cell)
        scores.append(score(model, part(X, test), y[test], weights[test]))
    return np.reshape(scores, [*map(len, axes.values()), -1])


def mean_value(model, X, y, sample_weight=None):
    """A score that any leak or error moves, however small."""
    values = model.decision_function(X).reshape(len(y), -1)
    return np.average(np.abs(values).sum(axis=1), weights=sample_weight)


GRID = {"C": [10, 0.3, 2], "gamma": [0.05, 0.4]}
CASES = {
    "two classes": (TWO, GRID, {}),
    "three classes": (THREE, GRID, {"sample_weight": WEIGHTS, "class_weight": "balanced"}),
    "class without weight": (THREE, GRID, {"class_weight": {1: 0}}),
    "scale": (TWO, {"C": [1, 5], "gamma": ["scale", "auto"]}, {"sample_weight": WEIGHTS}),
    "standardize": (TWO, GRID, {"standardize": True, "bias": "regularized"}),
    "nu": (TWO, {"gamma": [0.3], "nu": [0.4, 0.6]}, {}),
    "linear": (TWO, {"C": [0.01, 0.1]}, {"kernel": "linear"}),
    "poly": (TWO, {"C": [1], "degree": [2, 3], "gamma": [0.02]}, {"kernel": "poly", "coef0": 1}),
    "regress": (
        SIGNAL,
        {"C": [0.3, 2], "epsilon": [0.1, 0.4], "gamma": [0.2]},
        {"task": "regress"},
    ),
    "nu regress": (SIGNAL, {"C": [0.3, 2], "gamma": [0.2]}, {"task": "regress", "nu": 0.4}),
}


@pytest.mark.parametrize("X", [NARROW, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("case", CASES)
def test_scores_are_those_of_separate_fits(X, case):
    y, axes, keywords = CASES[case]
    keywords = keywords | {"tol": 1e-6}
    search = wm.tune(X, y, folds=FOLDS, **axes, **keywords)
    assert search.axes == {name: tuple(values) for name, values in axes.items()}
    expected = plain_scores(X, y, axes, **keywords)
    np.testing.assert_allclose(search.fold_scores, expected, atol=1e-5)
    assert search.best_score == search.scores.max()
    refitted = wm.train(X, y, **keywords | search.best)
    np.testing.assert_array_equal(search.model.dual_coef, refitted.dual_coef)


@pytest.mark.parametrize(
    "X", [NARROW, WIDE, sparse.csr_matrix(WIDE)], ids=["narrow", "wide", "csr"]
)
@pytest.mark.parametrize("case", ["three classes", "scale", "standardize"])
def test_nothing_is_learnt_from_the_test_rows(X, case):
    y, axes, keywords = CASES[case]
    keywords = keywords | {"tol": 1e-6, "folds": FOLDS[:1]}
    search = wm.tune(X, y, scoring=mean_value, refit=False, **axes, **keywords)
    expected = plain_scores(X, y, axes, mean_value, **keywords)
    np.testing.assert_allclose(search.fold_scores, expected, rtol=1e-5)
    assert search.model is None


def test_each_fold_prepares_a_table_for_itself():
    table = pd.DataFrame(NARROW, columns=list("abcd"), copy=True)
    table.loc[::7, "a"] = np.nan
    table.loc[:199, "a"] += 4  # would move the value that fills the gaps
    table["kind"] = np.where(np.arange(N) < 100, "only in the first fold", TWO[::-1])
    axes, keywords = {"C": [1], "gamma": ["scale", 0.1]}, {"prepare": True, "tol": 1e-6}
    for scoring, score in (mean_value, mean_value), (None, None), ("accuracy", None):
        search = wm.tune(table, TWO, folds=FOLDS, scoring=scoring, **axes, **keywords)
        expected = plain_scores(table, TWO, axes, score, **keywords)
        np.testing.assert_allclose(search.fold_scores, expected, rtol=1e-5)
    assert search.model.encoding is not None


def test_rows_of_a_table_without_a_target_are_left_out():
    table, y = pd.DataFrame(NARROW[:90], columns=list("abcd")), TWO[:90].astype(object)
    y[:10] = None
    found, expected = (wm.tune(table[n:], y[n:], prepare=True, C=1, gamma=1) for n in (0, 10))
    np.testing.assert_array_equal(found.fold_scores, expected.fold_scores)
    with pytest.raises(ValueError, match="Some rows have no target"):
        wm.tune(table, y, prepare=True, folds=KFold(3))


@pytest.mark.parametrize("memory", [None, 2])
def test_a_kernel_scores_the_same_however_it_is_given(memory):
    def rbf(a, b):
        calls.add(threading.get_ident())
        return np.exp(0.4 * a @ b.T - 0.2 * (a**2).sum(axis=1)[:, None] - 0.2 * (b**2).sum(axis=1))

    calls, keywords = set(), {"C": [1, 10], "folds": FOLDS, "tol": 1e-6, "memory": memory}
    expected = wm.tune(NARROW, THREE, gamma=0.2, **keywords).scores[:, 0]
    for X, kernel in (NARROW, rbf), (rbf(NARROW, NARROW), "precomputed"):
        for scoring in None, "accuracy":
            search = wm.tune(X, THREE, kernel=kernel, scoring=scoring, threads=2, **keywords)
            np.testing.assert_allclose(search.scores, expected)
    assert calls == {threading.get_ident()}


@pytest.mark.parametrize("X", [NARROW, WIDE[:, :100]], ids=["narrow", "wide"])
def test_every_fit_is_solved_to_tol(X):
    fit = FOLDS[0][0]
    weights = np.isin(np.arange(N), fit).astype(float)
    search = wm.tune(
        X,
        TWO,
        C=np.logspace(-2, 3, 8),
        gamma=0.3,
        folds=FOLDS[:1],
        scoring=lambda model, *_: kkt_violation(model, X, TWO, weights),
    )
    assert search.scores.max() <= 1e-3


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_walk_with_every_variable_at_its_bound_keeps_the_middle_intercept(class_weight):
    X, y = NARROW[:300], np.arange(300) % (3 if class_weight else 2) > 0
    axes = {"C": np.logspace(-3, -1, 7), "gamma": [0.1]}
    keywords = {"class_weight": class_weight, "tol": 1e-8, "folds": list(KFold(3).split(X))}

    def intercept(model, *_):
        return model.intercept[0]

    search = wm.tune(X, y, scoring=intercept, **axes, **keywords)
    expected = plain_scores(X, y, axes, intercept, **keywords)
    np.testing.assert_allclose(search.fold_scores, expected, atol=1e-6)


def test_a_walk_rests_once_no_variable_is_at_its_bound():
    X, y = NARROW[:150], NARROW[:150, 0] > 0
    axes, folds = {"C": [1, 1e5, 1e6, np.inf], "gamma": [0.2]}, list(KFold(2).split(X))
    search = wm.tune(X, y, folds=folds, scoring=mean_value, tol=1e-6, **axes)
    assert [trials[0].steps > 0 for trials in search.trials] == [True, True, False, False]
    expected = plain_scores(X, y, axes, mean_value, folds, tol=1e-6)
    np.testing.assert_allclose(search.fold_scores, expected, rtol=1e-4)


def test_walking_up_C_saves_steps():
    costs, (fit, _) = [0.1, 0.2, 0.4, 0.8], FOLDS[0]
    search = wm.tune(NARROW, TWO, C=costs, gamma=0.1, folds=FOLDS[:1])
    cold = [wm.train(NARROW[fit], TWO[fit], C=C, gamma=0.1).report.steps[0] for C in costs]
    assert sum(trial.steps for [trial] in search.trials) < 0.9 * sum(cold)


@pytest.mark.parametrize("X", [NARROW, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("memory", [None, 3])
def test_the_bits_do_not_depend_on_the_threads(X, memory):
    keywords = GRID | {"task": "regress", "folds": 3, "memory": memory, "refit": False}
    one, many = (wm.tune(X, SIGNAL, threads=threads, **keywords) for threads in (1, 5))
    np.testing.assert_array_equal(one.fold_scores, many.fold_scores)


def test_values_are_shared_only_where_costly_and_the_same_in_every_fold():
    def shares(X, **keywords):
        return Study(X, TWO, 3, None, GRID | keywords)._plan.shares

    assert shares(WIDE)
    assert not shares(NARROW)
    for keywords in {"standardize": True}, {"gamma": "scale"}, {"memory": 3}:
        assert not shares(WIDE, **keywords)
    assert not shares(WIDE, kernel="linear", gamma=None)


@pytest.mark.parametrize("n_features", [4, 150])
def test_a_search_keeps_within_memory(n_features):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((2500, n_features)), rng.integers(2, size=2500)  # a 50 MB kernel
    tracemalloc.start()
    wm.tune(X, y, C=[1, 3], gamma=1 / n_features, folds=4, memory=8, threads=4, refit=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20 + 3 * X.nbytes


def test_counted_folds_are_seeded_stratified_and_skip_rows_without_weight():
    def folds(X, y, **keywords):
        seen = []
        wm.tune(
            X,
            y,
            C=1,
            gamma=1,
            threads=1,
            scoring=lambda _, *rows: seen.append(rows) or 0,
            **keywords,
        )
        return seen

    first, kept = folds(NARROW, THREE), WEIGHTS > 0
    np.testing.assert_array_equal(np.sort(np.vstack([X for X, _ in first]), 0), np.sort(NARROW, 0))
    assert np.ptp([np.bincount(y) for _, y in first], axis=0).max() <= 1
    np.testing.assert_equal(first, folds(NARROW, THREE))
    assert not np.array_equal(first[0][0], folds(NARROW, THREE, random_state=1)[0][0])
    np.testing.assert_equal(
        folds(NARROW, THREE, sample_weight=kept), folds(NARROW[kept], THREE[kept])
    )


def test_scikit_learn_scorers_and_splitters():
    axes, keywords = {"C": [1, 10], "gamma": [0.2]}, {"tol": 1e-6, "probability": True}
    scorers = {
        "neg_log_loss": lambda model, X, y, _: -log_loss(y, model.predict_proba(X)),
        make_scorer(f1_score, pos_label="yes"): lambda model, X, y, _: f1_score(
            y, model.predict(X), pos_label="yes"
        ),
    }
    frame = pd.DataFrame(NARROW, columns=list("abcd"))
    for scoring, score in scorers.items():
        search = wm.tune(frame, TWO, folds=KFold(3), scoring=scoring, **axes, **keywords)
        expected = plain_scores(frame, TWO, axes, score, **keywords)
        np.testing.assert_allclose(search.fold_scores, expected, rtol=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_scorer_sees_a_frame_and_only_the_weights_that_it_takes(library):
    frame = library.DataFrame(dict(zip("abcd", NARROW.T)))
    axes, keywords = {"C": [1], "gamma": [0.2]}, {"task": "regress", "sample_weight": WEIGHTS + 1}
    search = wm.tune(frame, SIGNAL, folds=FOLDS, scoring="neg_max_error", **axes, **keywords)
    expected = plain_scores(
        NARROW, SIGNAL, axes, lambda model, X, y, _: -abs(model.predict(X) - y).max(), **keywords
    )
    np.testing.assert_allclose(search.fold_scores, expected, atol=0.01)


def test_outliers_need_a_scoring():
    truth = np.where(np.abs(NARROW[:, 0]) > 2, -1, 1)
    with pytest.raises(ValueError, match="no score of its own"):
        wm.tune(NARROW, task="outliers")
    search = wm.tune(NARROW, truth, task="outliers", nu=[0.05, 0.9], gamma=0.1, scoring="accuracy")
    assert search.best == {"gamma": 0.1, "nu": 0.05}


def test_the_default_grid_follows_the_units_of_the_data():
    X, y = NARROW[:90], SIGNAL[:90]
    plain, scaled = (wm.tune(a * X, b * y, task="regress", folds=2) for a, b in [(1, 1), (10, 100)])
    for name, factor in {"C": 100, "epsilon": 100, "gamma": 0.01}.items():
        np.testing.assert_allclose(scaled.axes[name], np.multiply(plain.axes[name], factor))
    np.testing.assert_allclose(scaled.scores, plain.scores, atol=0.01)
    assert list(wm.tune(X, y, task="regress", C=[1], folds=2).axes) == ["C", "gamma"]
    assert list(wm.tune(X, y > 0, nu=0.5, folds=2).axes) == ["gamma"]
    plain, scaled = (wm.tune(a * X, y > 0, kernel="linear", folds=2) for a in (1, 100))
    np.testing.assert_allclose(scaled.axes["C"], np.divide(plain.axes["C"], 1e4))


def test_the_result_names_ties_and_edges():
    def peaked(model, X, y):
        return 1 - abs(np.log10(model.params["C"]) - 1)

    search = wm.tune(NARROW[:60], TWO[:60], C=[100, 10, 1], gamma=[2, 1], scoring=peaked)
    assert (search.best, search.edges) == ({"C": 10, "gamma": 2}, {"gamma": "highest"})
    assert repr(search) == f"<Search: cells 6, folds 5, best score 1 at {search.best}>"
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).scores, search.scores)


@pytest.mark.parametrize(
    ("axes", "shape", "labels"),
    [
        ({"C": [1, 2, 3], "epsilon": [0.1, 0.2], "gamma": [1, "scale"]}, (3, 2), ("gamma", "C")),
        ({"C": range(1, 30), "gamma": 1}, (1, 29), ("C", "")),
        ({"C": 1, "gamma": 1}, (1, 1), ("", "")),
    ],
)
def test_the_heat_map_shows_the_plane_of_the_best_cell(axes, shape, labels):
    search = wm.tune(NARROW[:40], SIGNAL[:40], task="regress", folds=2, **axes)
    ax = search.plot(Figure().subplots())
    ax.figure.canvas.draw()
    plane = ax.images[0].get_array()
    assert (plane.shape, (ax.get_xlabel(), ax.get_ylabel())) == (shape, labels)
    column, row = (round(corner + 0.5) for corner in ax.patches[0].get_xy())
    assert plane[row, column] == search.best_score


@pytest.mark.parametrize(
    ("X", "keywords", "reason"),
    [
        (NARROW, {"kernel": "linear", "C": [1, np.inf]}, "With C=inf: .*not separable"),
        (NARROW, {"nu": [0.4, 0.99], "gamma": 1}, "nu=0.99: The specified nu is infeasible"),
        (WIDE, {"kernel": "poly", "C": 1, "gamma": 0.02, "degree": [2, 9000]}, "not finite"),
    ],
)
def test_a_cell_that_cannot_be_solved_costs_only_itself(X, keywords, reason):
    with pytest.warns(UserWarning, match=f"1 of 2 settings have no score.*{reason}"):
        search = wm.tune(X[:90], TWO[:90], **keywords)
    assert np.isnan(search.scores).ravel().tolist() == [False, True]
    assert [cell for cell, _ in search.failures] == [search.grid.cells[1]]
    assert search.model.report.converged


def test_a_best_cell_that_fails_on_all_the_rows_gives_way_to_the_next():
    X, y = np.arange(8.0)[:, None], np.array([0, 0, 0, 1, 1, 1, 1, 0])
    folds = [([0, 2, 3, 5], [1, 4])]
    with pytest.warns(UserWarning, match="With C=inf: The fit on all the rows failed"):
        search = wm.tune(X, y, kernel="linear", C=[np.inf, 1], folds=folds)
    assert search.best["C"] == search.model.params["C"] == 1


def test_fits_that_stop_short_are_scored_and_reported():
    keywords = GRID | {"max_iter": 5, "refit": False}
    with pytest.warns(wm.ConvergenceWarning, match="6 of 6 settings stopped short.*max_iter"):
        search = wm.tune(NARROW, TWO, **keywords)
    assert np.isfinite(search.scores).all()
    with warnings.catch_warnings(action="error"):
        wm.tune(NARROW, TWO, warn=False, **keywords)


def test_a_class_with_fewer_rows_than_folds():
    y = np.append("rare", TWO[1:60])
    with pytest.warns(UserWarning, match=r"Class 'rare' has fewer rows \(1\) than") as caught:
        assert np.isfinite(wm.tune(WIDE[:60], y, **GRID).scores).all()
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="No setting could be scored"):
        wm.tune(NARROW[:60], y == "rare", **GRID)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"C": []}, "The grid is empty: there is no value of C"),
        ({"C": [1, -1]}, "C must be a number above 0, not -1"),
        ({"nu": [0.5, None]}, "must not include None"),
        ({"gamma": [[1, 2]]}, "gamma must be"),
        ({"C": itertools.count(1)}, f"the limit is {MAX_SEARCH_CELLS:,}"),
        ({"kernel": ["rbf", "linear"]}, "kernel must be one of"),
        ({"folds": 1}, "folds must be an integer of 2 or more"),
        ({"folds": "5"}, "folds must be an integer of 2 or more"),
        ({"folds": 61}, "60 rows cannot fill 61 folds"),
        ({"folds": []}, "There are no folds"),
        ({"folds": [1, 2]}, "Fold 0 must be a pair"),
        ({"folds": [([0, 1], [])]}, "Fold 0 needs"),
        ({"folds": [([0, 1], [60])]}, "Fold 0 must list rows of X by position"),
        ({"scoring": 3}, "scoring must be"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": "neg_log_loss"}, "probability=True"),
        ({"scoring": lambda *_: np.nan}, "The score is NaN"),
        ({"refit": "no"}, "refit must be True or False"),
        ({"client": "localhost"}, "client must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        wm.tune(NARROW[:60], TWO[:60], **{"C": 1, "gamma": 1} | keywords)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("gamma", {"kernel": lambda A, B: A @ B.T}),
        ("gamma", {"kernel": "linear"}),
        ("gamma", {"kernel": "precomputed"}),
        ("degree", {}),
        ("degree", {"kernel": "sigmoid"}),
        ("coef0", {}),
        ("epsilon", {}),
        ("epsilon", {"task": "regress", "nu": [0.3, 0.5]}),
        ("epsilon", {"task": "outliers", "scoring": "accuracy"}),
        ("C", {"nu": 0.5}),
        ("C", {"task": "outliers", "scoring": "accuracy"}),
    ],
)
def test_values_of_a_setting_that_does_nothing_are_refused(name, keywords):
    X, y = NARROW[:30] @ NARROW[:30].T / 100, np.resize([-1, 1], 30)
    with pytest.raises(ValueError, match=f"^{name} does nothing here"):
        wm.tune(X, y, **keywords, **{name: [1, 2, 3]})
    assert wm.tune(X, y, folds=2, **keywords, **{name: [1]}).model is not None


def test_an_unknown_keyword_is_named():
    with pytest.raises(TypeError, match="'Cs'"):
        wm.tune(NARROW, TWO, Cs=[1])


def test_progress_rises_to_one():
    seen = []
    wm.tune(NARROW, TWO, **GRID, folds=3, progress=seen.append)
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions)
    assert 0 < fractions[0] < fractions[-1] == 1


def test_an_interrupted_study_keeps_its_finished_cells():
    def interrupt(progress):
        if progress.fraction > 0.6:
            raise KeyboardInterrupt

    threads = threading.active_count()
    study = Study(NARROW, TWO, FOLDS, None, GRID | {"progress": interrupt, "threads": 1})
    with pytest.raises(KeyboardInterrupt):
        study.run()
    scores, whole = study.result().scores, wm.tune(NARROW, TWO, folds=FOLDS, **GRID).scores
    assert np.isnan(scores).sum() == 3
    np.testing.assert_array_equal(scores[~np.isnan(scores)], whole[~np.isnan(scores)])
    assert threading.active_count() == threads


def test_a_cluster_gives_the_same_bits():
    from distributed import Client, LocalCluster

    def broken(model, X, y):
        raise RuntimeError("a fault in the scorer")

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        table = pd.DataFrame(NARROW, columns=list("abcd"))
        for X, more in (NARROW, {}), (WIDE, {}), (table, {"prepare": True}):
            keywords = GRID | more | {"task": "regress", "folds": 3}
            here, there = (wm.tune(X, SIGNAL, client=each, **keywords) for each in (None, client))
            np.testing.assert_array_equal(there.fold_scores, here.fold_scores)
        with pytest.raises(RuntimeError, match="a fault in the scorer"):
            wm.tune(NARROW, TWO, **GRID, scoring=broken, client=client)


def test_the_linear_grid_reaches_features_in_small_units():
    X = np.random.default_rng(0).standard_normal((150, 5))
    search = wm.tune(X * [1000, 1, 1, 1, 1], X[:, 1] + X[:, 2] > 0, kernel="linear", folds=3)
    assert search.best_score > 0.93


@pytest.mark.parametrize("function", [wm.train, wm.tune])
def test_progress_is_a_flag_or_a_function(function):
    with pytest.raises(ValueError, match=r"^progress must be"):
        function(NARROW, TWO, progress="no")
