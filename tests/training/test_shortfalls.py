"""A fit that rounding stops says whether its model is good, and is refused if it is useless."""

import numpy as np
import pytest
from scipy import sparse

import widemargin as wm
from oracle import duals, objectives
from problems import FORMS, rows_and_targets
from raw_columns import with_column
from widemargin.core.settings import Settings
from widemargin.engine.solver.problem import Outcome, Solution
from widemargin.engine.solver.solver import Solver
from widemargin.training.formulations import Formulation
from widemargin.training.shortfalls import unresolved


@pytest.mark.parametrize("form", FORMS)
def test_a_tolerance_beyond_float64_leaves_a_sound_model(form):
    X, y = rows_and_targets(FORMS[form]["task"], 150)
    with pytest.warns(wm.ConvergenceWarning, match="cannot resolve.*The model is sound"):
        model = wm.train(X, y, tol=1e-17, **FORMS[form])
    [(_, primal, lower)] = objectives(model, X, y)
    assert primal == pytest.approx(lower, rel=1e-6)


def test_weights_that_no_coefficients_can_prove_are_called_sound():
    X, y = with_column("milliseconds", 1000)
    in_milliseconds = wm.train(X, y, kernel="linear").decision_function(X)
    X[:, 5] *= 1e6
    with pytest.warns(wm.ConvergenceWarning, match="The model is sound"):
        model = wm.train(X, y, kernel="linear")
    np.testing.assert_allclose(model.decision_function(X), in_milliseconds, atol=2e-3)


@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("warn", [True, False])
def test_a_model_worse_than_a_constant_is_refused(task, layout, warn):
    X, y = with_column("ids", 300, task)
    with pytest.raises(
        ValueError, match=r"worse than a constant.*column 5.*1\.1e\+09.*Standardize"
    ):
        wm.train(layout(X), y, task=task, kernel="poly", gamma=1, warn=warn)


def test_the_refusal_names_a_data_frame_s_column():
    pandas = pytest.importorskip("pandas")
    X, y = with_column("ids", 300)
    with pytest.raises(ValueError, match=r"column 5 .*'customer'"):
        wm.train(pandas.DataFrame(X, columns=[*"abcde", "customer"]), y, kernel="poly", gamma=1)


def test_the_same_fill_value_in_two_columns_is_not_called_sound():
    X, y = with_column("none", 1000)
    X[:20, [0, 2]] = 1e20
    with pytest.warns(wm.ConvergenceWarning, match="may be poor.*as low as 0.*column 0"):
        wm.train(X, y, kernel="linear")


def test_a_cap_returns_a_model_however_bad():
    with pytest.warns(wm.ConvergenceWarning, match="max_iter=5"):
        wm.train(*with_column("ids", 300), kernel="poly", gamma=1, max_iter=5)


def test_a_model_between_a_constant_and_the_optimum_is_called_poor():
    solution = Solution(*[None] * 6, 40.0, Outcome.OUT_OF_PRECISION, 0, 0, 0, 60.0, 20.0)
    warning = unresolved(solution, lambda: 100.0, Settings(), lambda: "Blame column 2.")
    assert "may be poor: its objective is 60, and the optimum may be as low as 40" in warning
    assert "Blame column 2." in warning


def test_the_best_model_met_is_returned(monkeypatch):
    met, remember = [], Solver._remember

    def note_and_spoil(solver):
        remember(solver)
        met.append(solver._primal())
        solver.all.bounded_scores[0, ::2] += 0.3 * len(
            met
        )  # as if rounding had led the descent astray
        solver.all.bounded_scores[1] += 1e-9

    monkeypatch.setattr(Solver, "_remember", note_and_spoil)
    monkeypatch.setattr(Solver, "_refresh", lambda *_: None)
    X, y = rows_and_targets("regress", 150)
    model = wm.train(X, y, task="regress", tol=1e-17, warn=False)
    [(_, primal, _)] = objectives(model, X, y)
    assert primal == pytest.approx(met[0], rel=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_the_best_constant_is_no_worse_than_any_other(form, seed):
    X, y = rows_and_targets(FORMS[form]["task"], 30, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.8, 1.2, 30)
    [dual] = duals(wm.train(X, y, sample_weight=weights, **FORMS[form]), X, y, weights)
    settings = Settings(**FORMS[form] | {"epsilon": dual.params["epsilon"]})
    problem = Formulation(settings, np.arange(30), dual.targets, weights, 1.0).problem
    found = problem.constant_objective()
    if form in ("nu-svc", "one-class"):
        assert found == 0  # With no targets, a model of zeros has no loss.
    else:
        tries = np.linspace(-4, 4, 4001)
        least = min(dual.primal(np.full(30, value), 0.0, value) for value in tries)
        assert least - 0.05 <= found <= least + 1e-9
