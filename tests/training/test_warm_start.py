"""train(start=model): the same answer, for less work."""

import numpy as np
import pytest
from scipy import sparse

import widemargin as wm
from oracle import kkt_violation
from widemargin.core.settings import Settings
from widemargin.engine.kept.stored_grams import StoredGram
from widemargin.engine.runtime.team import Team
from widemargin.training.formulations import Formulation

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1200, 4))
SIGNAL = X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * RNG.standard_normal(len(X))
FORMS = {
    "classes": (SIGNAL > 0, {"C": 3}),
    "many classes": (np.digitize(SIGNAL, [-0.7, 0.7]), {"C": 3}),
    "regularized": (SIGNAL > 0, {"C": 3, "bias": "regularized"}),
    "nu": (SIGNAL > 0, {"nu": 0.5}),
    "regression": (SIGNAL, {"task": "regress", "C": 1}),
    "nu regression": (SIGNAL, {"task": "regress", "C": 1, "nu": 0.4}),
    "outliers": (None, {"task": "outliers", "nu": 0.3}),
}


def steps(model):
    return sum(model.report.steps)


def assert_same_optimum(warm, cold, X, y):
    assert kkt_violation(warm, X, y) <= 1e-3
    assert warm.report.objective == pytest.approx(cold.report.objective, rel=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_a_start_saves_steps(form):
    y, keywords = FORMS[form]
    keywords = keywords | {"gamma": 0.2}
    cold = wm.train(X, y, **keywords)
    knob = "C" if "C" in keywords else "nu"
    starts = [
        (cold, 0.1),
        (wm.train(X[:1180], None if y is None else y[:1180], **keywords), 0.9),
        (wm.train(X, y, **keywords | {knob: keywords[knob] * 0.97}), 0.9),
        (wm.train(X, y, **keywords | {knob: keywords[knob] * 1.03}), 0.9),
    ]
    for start, share in starts:
        warm = wm.train(X, y, start=start, **keywords)
        assert_same_optimum(warm, cold, X, y)
        assert steps(warm) < share * steps(cold)


def test_rows_are_matched_by_value_in_any_order_and_layout():
    y = FORMS["many classes"][0]
    cold, order = wm.train(X, y), RNG.permutation(len(X))
    warm = wm.train(sparse.csr_matrix(X[order]), y[order], start=cold)
    assert steps(warm) < 0.1 * steps(cold)


def test_a_precomputed_kernel_is_matched_by_position():
    K, y = X[:500] @ X[:500].T, SIGNAL[:500] > 0
    cold = wm.train(K, y, kernel="precomputed")
    assert steps(wm.train(K, y, kernel="precomputed", start=cold)) < 0.1 * steps(cold)
    smaller = wm.train(K[:300, :300], y[:300], kernel="precomputed", start=cold)
    assert kkt_violation(smaller, K[:300, :300], y[:300]) <= 1e-3


@pytest.mark.parametrize("seed", range(12))
def test_a_misleading_start_still_ends_at_the_optimum(seed):
    rng = np.random.default_rng(seed)

    def draw():
        rows = rng.choice(400, 250, replace=False)
        y = (SIGNAL[rows] > rng.uniform(-0.5, 0.5)) + 2 * (X[rows, 3] > rng.choice([0.5, 9]))
        form = [{"C": 10 ** rng.uniform(-2, 2)}, {"nu": 0.1}, {"bias": "regularized"}]
        return X[rows], y, form[rng.integers(3)] | {"gamma": 10 ** rng.uniform(-0.5, 0.5)}

    old_X, old_y, old = draw()
    new_X, new_y, new = draw()
    warm = wm.train(new_X, new_y, start=wm.train(old_X, old_y, **old), **new)
    assert_same_optimum(warm, wm.train(new_X, new_y, **new), new_X, new_y)


def test_a_start_that_cannot_fit_is_refused():
    model = wm.train(X[:50], SIGNAL[:50] > 0)
    with pytest.raises(ValueError, match="start must be a Model with task='regress'"):
        wm.train(X[:50], SIGNAL[:50], task="regress", start=model)
    with pytest.raises(ValueError, match="trained on 4 features, but X has 3"):
        wm.train(X[:50, :3], SIGNAL[:50] > 0, start=model)
    with pytest.raises(ValueError, match="start must be a Model"):
        wm.train(X[:50], SIGNAL[:50] > 0, start="model.wm")


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_restart_is_feasible_and_carries_true_scores(task):
    rng, rows = np.random.default_rng(1), np.arange(60)
    K, weights = X[:60] @ X[:60].T, rng.uniform(0.5, 2, 60)
    settings = Settings(task=task, C=0.7, epsilon=0.1)
    batch = Formulation(settings, rows, np.sign(SIGNAL[:60]), weights, 1.0).batch
    _, _, lo, hi = batch.variables
    beta = (lo + hi) * rng.choice([0, 0.3, 1 - 2e-16, 1, 2], len(lo))

    def scores(beta):
        return K @ beta.reshape(60, -1).sum(axis=1)

    batch.restart(beta, np.array([scores(beta), np.zeros(60)]))
    problem = batch.scored_problem(0, StoredGram(K, rows), Team())
    start = problem.variables[1]
    assert ((lo <= start) & (start <= hi)).all()
    assert start.sum() == pytest.approx(0, abs=1e-12)
    assert not ((start != lo + hi) & np.isclose(start, lo + hi, rtol=1e-14, atol=0)).any()
    np.testing.assert_allclose(problem.bounded_scores[0], scores(start), atol=1e-11)
