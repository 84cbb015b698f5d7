"""Fits of wide rows, which end in float32 with likely error bounds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alike
import oracle
import widemargin as wm
from problems import FORMS, rows_and_targets
from widemargin.engine import many
from widemargin.engine.gram import matrices
from widemargin.engine.gram.audit import passes_audit
from widemargin.engine.solver import solver


@pytest.fixture
def audits(monkeypatch):
    """What each audit found."""
    found = []

    def audit(*arguments):
        found.append(passes_audit(*arguments))
        return found[-1]

    for module in many, solver:
        monkeypatch.setattr(module, "passes_audit", audit)
    return found


def wide(task="classify", n_classes=2):
    X, y = rows_and_targets(task, 1500, 260, n_classes)
    return X.astype(np.float32), y


def assert_proved(model, X, y):
    assert model.report.converged
    assert oracle.kkt_violation(model, X, y) <= model.report.violation + 1e-9
    assert model.report.violation <= model.params["tol"]


@pytest.mark.parametrize("memory", [5, 500])
@pytest.mark.parametrize("form", FORMS)
def test_every_formulation_at_any_thread_count(form, memory):
    X, y = wide(FORMS[form]["task"])
    one, three = (wm.train(X, y, memory=memory, threads=count, **FORMS[form]) for count in (1, 3))
    assert_proved(one, X, y)
    assert_array_equal(one.dual_coef, three.dual_coef)


@pytest.mark.parametrize("memory", [3, 500])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_classes_with_probabilities_at_any_thread_count(kernel, memory, audits):
    X, y = wide(n_classes=9)
    keywords = {"kernel": kernel, "C": 10, "memory": memory, "probability": True}
    one, three = (wm.train(X, y, threads=count, **keywords) for count in (1, 3))
    assert_proved(one, X, y)
    assert_array_equal(one.predict_proba(X[:50]), three.predict_proba(X[:50]))
    assert audits and all(audits)


@pytest.mark.parametrize("n_classes", [2, 9])
def test_float32_values_that_are_worse_than_their_bounds_are_caught(n_classes, audits, monkeypatch):
    """Each stored value is rounded to about twelve bits, as if a whole row had rounded alike."""
    store = matrices.store_mirrored

    def coarse(rows, index, first, n_columns, out, team):
        store(rows, index, first, n_columns, out, team)
        if out.dtype == np.float32:
            square = out[: len(index), : len(index)]
            square[:] = np.round(square * 2**12) / 2**12

    monkeypatch.setattr(matrices, "store_mirrored", coarse)
    X, y = wide(n_classes=n_classes)
    model = wm.train(X, y, C=30)
    assert not all(audits)
    assert oracle.kkt_violation(model, X, y) <= model.params["tol"]


def test_a_failed_audit_of_the_other_support_vectors_also_leads_to_float64(monkeypatch):
    """They are recomputed, for the objective's sake, after the rows in doubt have passed."""
    verdicts = iter([True, False])
    monkeypatch.setattr(solver, "passes_audit", lambda *arguments: next(verdicts))
    monkeypatch.setattr(solver.ScoreErrors, "spoil", lambda *arguments: True)
    X, y = rows_and_targets("classify", 4500, 120)[0], np.arange(4500) % 2
    model = wm.train(X, y, C=3, sample_weight=(weights := np.where(np.arange(4500) % 5, 1, 0.01)))
    assert next(verdicts, None) is None
    # A likely bound would add at least 0.18 tol.
    assert model.report.violation < oracle.kkt_violation(model, X, y, weights) + 5e-5


def test_a_slice_of_the_problems_whose_errors_agree():
    outcomes = [alike.outcome(alike.draw(seed)) for seed in range(1, 31)]
    assert {ending for ending, _ in outcomes} == {"solved"}
    assert sum(found == "audits passed" for _, found in outcomes) >= 5


class TestReadingInPlace:
    """Noisy labels make most rows support vectors, so the whole matrix is stored."""

    X, y = rows_and_targets("classify", 4500, 120)[0], np.arange(4500) % 2

    def test_progress_is_reported_on_the_way(self):
        seen = []
        model = wm.train(self.X, self.y, C=10, progress=seen.append)
        assert len(seen) > sum(model.report.steps) / 1000 > 4
        assert seen[-2].violation < seen[0].violation / 100

    def test_rounds_are_capped(self):
        report = wm.train(self.X, self.y, max_rounds=2, warn=False).report
        assert not report.converged and report.rounds == 2 and sum(report.steps) == 2000

    def test_an_interrupted_fit_keeps_its_steps(self, tmp_path):
        def interrupt(progress):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            wm.train(self.X, self.y, checkpoint=tmp_path / "fit", progress=interrupt)
        resumed, fresh = (
            wm.train(self.X, self.y, checkpoint=path) for path in (tmp_path / "fit", None)
        )
        assert resumed.report.converged
        assert sum(resumed.report.steps) < sum(fresh.report.steps) - 500
