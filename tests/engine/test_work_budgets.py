"""Budgets on counted work, so that a change which doubles the work of a fit fails.

Each budget is about 1.4 times the most that was counted with WIDEMARGIN_SIMD set to scalar, avx2
and avx512, or a little more where a change in the last bits of the data moves the count that far.
A failure shows the counts. Lower a budget when a change saves work.

Steps differ the most among targets: with wider vectors SMO is cheaper, so more of its steps are
taken before a Newton step pays.
"""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

import widemargin
from problems import rows_and_targets
from raw_columns import with_column
from widemargin.engine.solver.solver import Solver
from widemargin.tuning import schedule


class Work(NamedTuple):
    kernel_values: int
    steps: int
    rounds: int


@pytest.fixture
def all_solves(monkeypatch):
    """The work of each solve and stored matrix, since a report leaves out that of the folds."""
    works, solve, store = [], Solver.solve, schedule.stored

    def counted_solve(solver):
        solution = solve(solver)
        works.append(Work(solution.kernel_values, solution.steps, solution.rounds))
        return solution

    def counted_store(*arguments):
        gram = store(*arguments)
        works.append(Work(gram.computed, 0, 0))
        return gram

    monkeypatch.setattr(Solver, "solve", counted_solve)
    monkeypatch.setattr(schedule, "stored", counted_store)
    return works


def assert_within(work, budget):
    assert all(np.less_equal(work, budget)), f"{work} is over the budget of {budget}."
    # Work that is no longer counted would pass any budget.
    assert all(np.sign(work) == np.sign(budget)), f"{work} leaves something uncounted."


def classes(n_rows, n_features=4, n_classes=2):
    return rows_and_targets("classify", n_rows, n_features, n_classes)


def trend(n_rows):
    return rows_and_targets("regress", n_rows)


def sparse_classes():
    X, y = rows_and_targets("classify", 2000, 1000, density=0.01)
    return sparse.csr_array(X), y


def one_hot_and_age():
    rng, (n_rows, n_levels) = np.random.default_rng(0), (5000, 2500)
    codes = rng.integers(n_levels, size=(n_rows, 8)) + n_levels * np.arange(8)
    one_hot = sparse.csr_array((np.ones(codes.size), codes.ravel(), 8 * np.arange(n_rows + 1)))
    age = rng.integers(17, 90, (n_rows, 1))
    y = one_hot @ rng.normal(size=one_hot.shape[1]) + (age[:, 0] - 50) / 10 > 0
    return sparse.hstack([one_hot, age], "csr"), y


def principal_components():
    """The first outweighs the rest, and the last third are only rounding."""
    X, y = classes(1000, 1200)
    return X * np.where(np.arange(1200) < 800, 10 / np.arange(1, 1201), 1e-14), y


# The data and the keywords of each fit.
FITS = {
    "small pairs": (lambda: classes(1200, n_classes=4), {}),
    "many classes": (lambda: classes(900, n_classes=30), {}),
    "large pairs": (lambda: classes(2400, n_classes=3), {}),
    "one working set": (lambda: trend(190), {"task": "regress"}),
    "lines on demand": (lambda: classes(2000), {}),
    "seeded and shrunk": (lambda: classes(12_000), {}),
    "large C": (lambda: classes(3000), {"C": 1e4}),
    "regularized bias": (lambda: classes(5000), {"bias": "regularized"}),
    "polynomial": (lambda: classes(3000), {"kernel": "poly", "coef0": 1}),
    "nu classification": (lambda: classes(6000), {"nu": 0.3}),
    "regression": (lambda: trend(5000), {"task": "regress"}),
    "nu regression": (lambda: trend(3000), {"task": "regress", "nu": 0.4}),
    "outliers": (lambda: (trend(6000)[0], None), {"task": "outliers", "nu": 0.2}),
    "cached rows": (lambda: classes(2000, 250), {}),
    "stored matrix": (lambda: classes(900, 250, n_classes=3), {}),
    "stored in float32": (lambda: classes(2000, 250, n_classes=8), {}),
    "read in place": (lambda: (classes(4500, 120)[0], np.arange(4500) % 2), {}),
    "sparse": (sparse_classes, {}),
    "linear, in the primal": (lambda: classes(5000, 20), {"kernel": "linear"}),
    "linear, in the dual": (lambda: classes(500, 600), {"kernel": "linear"}),
    "linear, age among one-hot columns": (one_hot_and_age, {"kernel": "linear"}),
    "linear, principal components": (principal_components, {"kernel": "linear"}),
    "linear, raw column": (lambda: with_column("milliseconds", 2000), {"kernel": "linear"}),
}
BUDGETS = {
    "small pairs": Work(950_000, 2_100, 9),
    "many classes": Work(1_500_000, 35_000, 610),
    "large pairs": Work(5_600_000, 2_300, 20),
    "one working set": Work(100_000, 600, 1),
    "lines on demand": Work(2_500_000, 700, 1),
    "seeded and shrunk": Work(52_000_000, 3_600, 23),
    "large C": Work(20_000_000, 130_000, 24),
    "regularized bias": Work(12_000_000, 1_700, 6),
    "polynomial": Work(3_800_000, 1_600, 6),
    "nu classification": Work(23_000_000, 400, 8),
    "regression": Work(56_000_000, 17_000, 49),
    "nu regression": Work(26_000_000, 11_000, 31),
    "outliers": Work(15_000_000, 180, 5),
    "cached rows": Work(7_800_000, 3_900, 14),
    "stored matrix": Work(570_000, 2_900, 5),
    "stored in float32": Work(2_800_000, 22_000, 40),
    "read in place": Work(14_500_000, 5_500, 6),
    "sparse": Work(22_000_000, 3_900, 16),
    "linear, in the primal": Work(0, 19, 0),
    "linear, in the dual": Work(240_000, 1_400, 17),
    "linear, age among one-hot columns": Work(0, 20, 0),
    "linear, principal components": Work(700_000, 800, 2),
    "linear, raw column": Work(0, 56, 0),
    "probability": Work(7_700_000, 1_600, 13),
    "search": Work(11_000_000, 8_100, 34),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_keeps_to_its_budget(name):
    make, keywords = FITS[name]
    report = widemargin.train(*make(), threads=1, memory=256, **keywords).report
    assert report.converged
    assert_within(Work(report.kernel_values, sum(report.steps), report.rounds), BUDGETS[name])


def test_calibration_keeps_to_its_budget(all_solves):
    widemargin.train(*classes(3000), probability=True, threads=1, memory=256)
    assert_within(Work(*map(sum, zip(*all_solves))), BUDGETS["probability"])


def test_a_search_keeps_to_its_budget(all_solves):
    grid = {"C": [0.5, 2, 8, 32], "gamma": [0.3, 1]}
    widemargin.tune(*classes(1500), folds=3, refit=False, threads=1, memory=256, **grid)
    assert_within(Work(*map(sum, zip(*all_solves))), BUDGETS["search"])


def test_a_cap_that_is_not_met_changes_nothing():
    X, y = classes(5000, 20)
    free, capped = (widemargin.train(X, y, kernel="linear", max_iter=cap) for cap in (-1, 10**12))
    assert free.report.steps == capped.report.steps
    np.testing.assert_array_equal(free.dual_coef, capped.dual_coef)


@pytest.mark.parametrize("n_rows", [300, 401, 800, 2500])
def test_a_callable_kernel_is_asked_for_no_more_than_its_matrix(n_rows):
    asked = []

    def kernel(first, second):
        asked.append(len(first) * len(second))
        return np.exp(first @ second.T / 8)

    assert widemargin.train(*classes(n_rows), kernel=kernel).report.converged
    assert sum(asked) <= n_rows**2
