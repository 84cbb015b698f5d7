"""The linear kernel: its sums, the proximal steps, and the fits that they start."""

import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer

import widemargin as wm
from oracle import assert_converged, kkt_violation
from widemargin.core.inputs import check_rows
from widemargin.core.kernels import Kernel
from widemargin.engine import many
from widemargin.engine.linear import proximal_path as linear_path
from widemargin.engine.linear.gram import LinearGram
from widemargin.engine.linear.newton_system import NewtonSystem
from widemargin.engine.linear.primal_rows import ExtendedRows, column_sizes
from widemargin.engine.linear.proximal_step import ProximalStep
from widemargin.engine.linear.watch import Watch
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.jobs import Stopped
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.problem import Problem
from widemargin.engine.solver.rounds import Budget
from widemargin.engine.solving import solve

FORMS = {
    "classify": {},
    "classify-regularized": {"bias": "regularized"},
    "classify-nu": {"nu": 0.5},
    "regress": {"task": "regress"},
    "regress-regularized": {"task": "regress", "bias": "regularized"},
    "regress-nu": {"task": "regress", "nu": 0.4},
    "outliers": {"task": "outliers", "nu": 0.2},
}
# Width and density: short and long dense rows, rows too long to pack, and sparse rows.
LAYOUTS = {"short": (5, 1.0), "long": (41, 1.0), "longer": (131, 1.0), "sparse": (60, 0.1)}


@pytest.fixture(autouse=True)
def without_the_path_for_small_problems(monkeypatch):
    monkeypatch.setattr(many, "MOST_VARIABLES", 0)


def make_rows(n_rows, width, density=1.0, seed=0):
    """Rows well off the origin, and a noisy linear target."""
    random = np.random.default_rng(seed)
    X = random.normal(1, 1, (n_rows, width)) * (random.random((n_rows, width)) < density)
    X[:, 0] += 3
    target = X @ random.normal(size=width)
    return X, (target - target.mean()) / target.std() + random.normal(0, 0.5, n_rows)


def make_text(n_rows, width, length=12):
    """Rows of unit length over a vocabulary with a few common words and many rare ones."""
    random = np.random.default_rng(0)
    words = (width ** random.random(n_rows * length)).astype(int) - 1
    places = np.repeat(np.arange(n_rows), length), words
    X = sparse.csr_matrix((np.log(words + 2.0), places), shape=(n_rows, width))
    X = sparse.csr_matrix(X.multiply(1 / np.sqrt(X.multiply(X).sum(axis=1))))
    return X, X @ random.normal(size=width) + random.normal(0, 0.3, n_rows) > 0


def fit(X, target, form, **keywords):
    """A model of this form, and the y that it was given."""
    y = {"classify": target > 0, "regress": target, "outliers": None}[form.split("-")[0]]
    return wm.train(X, y, kernel="linear", **FORMS[form], **keywords), y


def gram_of(X):
    """The kernel of X, and the centred rows that it works with."""
    geometry = SourceRows(check_rows(X), np.arange(len(X)), False)
    frame = geometry.transform(Kernel("linear"), None)
    return LinearGram(geometry.rows(frame, Team()), frame.lift), X - frame.centre


def problem_of(target, sides=1, n_groups=1, regularized=False):
    random = np.random.default_rng(1)
    count = sides * len(target)
    variables = np.zeros((4, count))
    variables[0], variables[2] = np.repeat(target, sides), -random.uniform(0.5, 2, count)
    variables[3] = random.uniform(0.5, 2, count)
    groups = (np.arange(count) % n_groups).astype(np.uint8)
    return Problem(np.arange(len(target)), variables, groups, 1e-3, n_groups, regularized)


def extended(centred, problem):
    sides = len(problem.groups) // len(centred)
    return np.hstack([np.repeat(centred, sides, axis=0), np.eye(problem.n_groups)[problem.groups]])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_rows", [7, 9000])  # alone, and in parts
@pytest.mark.parametrize("sides", [1, 2])
def test_extended_rows_match_numpy(layout, n_rows, sides):
    X, target = make_rows(n_rows, *LAYOUTS[layout])
    (gram, centred), problem = gram_of(X), problem_of(target, sides, sides)
    matrix, random = extended(centred, problem), np.random.default_rng(2)
    point, beta = random.normal(size=matrix.shape[1]), random.normal(size=len(matrix))
    packed, unpacked = (ExtendedRows(gram.rows, problem, room, Team()) for room in (1e9, 0))
    np.testing.assert_allclose(packed.scores(point), matrix @ point, atol=1e-11)
    np.testing.assert_allclose(packed.combine(beta), beta @ matrix, atol=1e-9)
    np.testing.assert_array_equal(packed.scores(point), unpacked.scores(point))
    np.testing.assert_array_equal(packed.combine(beta), unpacked.combine(beta))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_careful_sums_round_only_their_products(layout):
    X, target = make_rows(400, *LAYOUTS[layout])
    (gram, centred), problem = gram_of(X), problem_of(target, 2, 2)
    beta = np.random.default_rng(2).normal(size=800)
    beta[[0, 798]] = 1e18, -1e18  # A plain sum of the biases would lose every term between these.
    terms = beta[:, None] * extended(centred, problem)
    sums, sizes = ExtendedRows(gram.rows, problem, 0, Team()).combine_carefully(beta)
    np.testing.assert_allclose(sums, [math.fsum(column) for column in terms.T], rtol=1e-13)
    np.testing.assert_allclose(sizes, np.linalg.norm(terms, axis=0), rtol=1e-13)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_column_sizes_match_numpy(layout):
    gram, centred = gram_of(make_rows(50, *LAYOUTS[layout])[0])
    sample = np.arange(0, 50, 3)
    counts, exponents = column_sizes(gram.rows, sample)
    np.testing.assert_array_equal(counts, np.count_nonzero(centred[sample], axis=0))
    np.testing.assert_array_equal(exponents, np.frexp(centred[sample])[1].sum(axis=0))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_bytes", [0, 1e9])  # without a factor, and with one
@pytest.mark.parametrize(("n_groups", "regularized"), [(1, False), (2, False), (1, True)])
def test_proximal_steps_meet_their_optimality_conditions(layout, n_bytes, n_groups, regularized):
    X, target = make_rows(300, *LAYOUTS[layout])
    (gram, centred), problem = gram_of(X), problem_of(target, n_groups, n_groups, regularized)
    p, beta, lo, hi = problem.variables
    rows, matrix = ExtendedRows(gram.rows, problem, n_bytes, Team()), extended(centred, problem)
    point, residual, noise = np.zeros((3, rows.size))
    system = NewtonSystem(rows, gram.lift, hi - lo, regularized, X.shape[1], n_bytes)
    step = ProximalStep(system, problem.variables, point, residual, noise)
    everything = np.arange(len(p))
    for sigma, chosen in (0.02, everything), (0.1, everything), (0.3, everything[::3].copy()):
        expected = beta.copy()
        assert step.take(chosen, p - matrix @ point, sigma, 0.0, 1e-9, 1e-9, 10**6)
        step.predicts = True
        trial = expected + sigma * (hi - lo) * (p - matrix @ point)
        expected[chosen] = np.clip(trial, lo, hi)[chosen]
        np.testing.assert_allclose(beta, expected, atol=1e-10)
        coef = beta.reshape(len(X), -1).sum(axis=1)
        weights, biases = point[:-n_groups], point[-n_groups:]
        np.testing.assert_allclose(weights, coef @ X, atol=1e-7)
        sums = biases - gram.lift @ weights if regularized else 0.0
        np.testing.assert_allclose(np.bincount(problem.groups, beta), sums, atol=1e-8)
    assert system.factored == bool(n_bytes)


def test_watch_finds_the_violation_and_chooses_every_violator():
    X, target = make_rows(2000, 5)
    (gram, centred), problem = gram_of(X), problem_of(target)
    p, beta, lo, hi = problem.variables
    point = np.linspace(-0.2, 0.2, 6)
    gradient = p - extended(centred, problem) @ point
    beta[:], wrong = np.where(gradient > 0, hi, lo), np.arange(0, len(p), 53)
    beta[wrong] = 0
    watch = Watch(ExtendedRows(gram.rows, problem, 0, Team()), problem.variables, np.ones(len(p)))
    watch.update(point, False)
    watch.update(point, False)
    np.testing.assert_allclose(watch.gradient, gradient, atol=1e-13)
    assert watch.violation == pytest.approx(np.abs(gradient[wrong]).max())
    assert set(wrong) <= set(watch.chosen)
    held = np.delete(np.abs(gradient), watch.chosen)
    assert len(held) > 0.8 * len(p)
    assert held.min() > np.abs(gradient[np.setdiff1d(watch.chosen, wrong)]).max()


@pytest.mark.parametrize("offset", [0.0, 1e4])
def test_sums_are_within_their_bound_when_classes_cancel(offset):
    random = np.random.default_rng(0)
    signs = np.repeat([1.0, -1.0], 10_000)
    X = random.integers(0, 200, (len(signs), 2)) + 50.0 * signs[:, None] + offset
    X[0] = 1e6
    coef, targets = 0.7 * signs, np.arange(20)
    (sums, errors), _ = gram_of(X)[0].sums(np.arange(len(X)), coef, targets, True, Team())
    whole = X.astype(int).astype(object)
    exact = Fraction(0.7) * (whole[targets] @ (signs.astype(int) @ whole))
    assert all(abs(Fraction(s) - x) <= e for s, x, e in zip(sums, exact, errors, strict=True))
    assert (errors < 1e-15 * np.linalg.norm(X[targets], axis=1) * np.abs(X).sum() * 10).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reaches_the_solver_solved(form, layout):
    X, target = make_rows(1200, *LAYOUTS[layout])
    weights = np.random.default_rng(3).uniform(0.2, 3, len(X))
    model, y = fit(X, target, form, sample_weight=weights)
    assert kkt_violation(model, X, y, weights) <= 1e-3
    assert model.report.rounds <= 1


@pytest.mark.parametrize("form", FORMS)
def test_the_optimum_is_that_of_the_precomputed_kernel(form):
    X, target = make_rows(500, 4)
    model, y = fit(X, target, form, tol=1e-6)
    twin = wm.train(X @ X.T, y, kernel="precomputed", tol=1e-6, **FORMS[form])
    assert model.report.objective == pytest.approx(twin.report.objective, rel=1e-6)
    np.testing.assert_array_equal(model.support, twin.support)


@pytest.mark.parametrize("layout", ["short", "sparse"])
@pytest.mark.parametrize("form", FORMS)
def test_the_interior_point_method_reaches_the_same_optimum(form, layout, monkeypatch):
    X, target = make_rows(600, *LAYOUTS[layout])
    weights = np.random.default_rng(3).uniform(0.2, 3, len(X))
    twin, _ = fit(X, target, form, sample_weight=weights, tol=1e-7)
    monkeypatch.setattr(linear_path, "_MOST_FAILURES", 0)
    model, y = fit(X, target, form, sample_weight=weights)
    assert model.report.rounds <= 1 and kkt_violation(model, X, y, weights) <= 1e-3
    np.testing.assert_allclose(model.coef, twin.coef, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("bias", ["free", "regularized"])
def test_rare_raw_features_with_a_huge_cost(bias):
    random = np.random.default_rng(0)
    X = random.integers(1, 256, (1500, 200)) * (
        random.random((1500, 200)) < np.logspace(-3, 0, 200)
    )
    y = X @ random.normal(size=200) + random.normal(0, 400, 1500)
    y = y > np.median(y)
    assert_converged(wm.train(X, y, kernel="linear", C=1e4, bias=bias), X, y)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_data_is_solved_in_few_rounds(seed):
    random = np.random.default_rng(seed)
    width = int(random.choice([1, 3, 12]))
    X, target = make_rows(900, width, seed=seed)
    X = [
        X * 10 ** random.uniform(-3, 2, width),
        X * 1e-4,
        np.hstack([X, X, np.ones((len(X), 1))]),
        np.hstack([X, np.eye(30)[(30 * random.random(len(X)) ** 4).astype(int)]]),
        X / random.uniform(0.01, 1, (len(X), 1)),
    ][seed % 5]
    form = random.choice([form for form in FORMS if form != "classify-nu"])
    weights = np.exp(random.normal(size=len(X)))
    model, y = fit(X, target, form, C=10 ** random.uniform(-4, 3), sample_weight=weights)
    assert kkt_violation(model, X, y, weights) <= 1e-3
    assert model.report.rounds <= 8


@pytest.mark.parametrize("C", [1e3, 1e9, np.inf])
def test_separable_rows_get_the_widest_margin(C):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    X[:, 0] += np.sign(X[:, 0])
    X[:4] = [[1, 5], [1, -5], [-1, 5], [-1, -5]]
    model = wm.train(X, X[:, 0] > 0, kernel="linear", C=C)
    np.testing.assert_allclose(model.decision_function(X), X[:, 0], atol=5e-3)


@pytest.mark.parametrize("settings", [{"C": 100}, {"task": "regress", "nu": 0.5}])
def test_unscaled_cancer_reaches_the_optimum(settings):
    X, y = load_breast_cancer(return_X_y=True)
    model = wm.train(X, y, kernel="linear", **settings)
    assert kkt_violation(model, X, y) <= 1e-3
    assert model.report.rounds <= 2


@pytest.mark.parametrize("bias", ["free", "regularized"])
def test_overlapping_classes_have_no_hard_margin(bias):
    X, target = make_rows(2000, 20)
    for y in target > 0, (X[:, 1] - 1) * (X[:, 2] - 1) > 0:
        with pytest.raises(ValueError, match="finite C"):
            wm.train(X, y, kernel="linear", C=np.inf, bias=bias)


@pytest.mark.parametrize("C", [1, 100])
@pytest.mark.parametrize("bias", ["free", "regularized"])
def test_wide_text_is_solved_without_dense_rows(C, bias):
    X, y = make_text(4500, 50_000)
    tracemalloc.start()
    model = wm.train(X, y, kernel="linear", C=C, bias=bias, memory=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 35e6
    alpha, signs = np.zeros(len(y)), np.where(y, 1, -1)
    alpha[model.support] = np.abs(model.dual_coef[0])
    margins = signs * (X @ (X.T @ (signs * alpha)) + model.intercept[0])
    assert margins[alpha < C].min() >= 1 - 1e-3
    assert margins[alpha > 0].max() <= 1 + 1e-3


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("layout", ["long", "sparse"])
def test_threads_and_row_order_change_no_bit(layout, n_classes):
    X, target = make_rows(20_000, *LAYOUTS[layout])
    y = np.digitize(target, [0, 0.7, 1.4][: n_classes - 1])
    first = wm.train(X, y, kernel="linear", threads=1)
    second = wm.train(X[::-1], y[::-1], kernel="linear", threads=3)
    assert first.report.objective == second.report.objective
    np.testing.assert_array_equal(first.intercept, second.intercept)
    np.testing.assert_array_equal(np.sort(first.dual_coef), np.sort(second.dual_coef))


@pytest.mark.parametrize("form", FORMS)
def test_a_start_is_kept_if_solved_and_improved_if_not(form):
    X, target = make_rows(1500, 6)
    solved, y = fit(X, target, form)
    again, _ = fit(X, target, form, start=solved)
    np.testing.assert_allclose(again.dual_coef, solved.dual_coef, atol=1e-9)
    other, _ = fit(X[:700], target[:700], form, C=0.01)
    model, _ = fit(X, target, form, start=other)
    assert kkt_violation(model, X, y) <= 1e-3
    assert model.report.rounds <= 1


def test_the_approach_stops_when_told_and_leaves_the_start():
    X, target = make_rows(30_000, 30)
    team, problem = Team(), problem_of(target)
    team.stop.set()
    with pytest.raises(Stopped):
        solve(problem, gram_of(X)[0], Budget(0), team)
    assert not problem.variables[1].any()
