"""The start that a sample gives the nu forms."""

import numpy as np
import pytest

import widemargin as wm
from oracle import kkt_violation
from widemargin.engine.solver import seeding


@pytest.mark.parametrize("task", ["classify", "outliers"])
def test_a_seeded_nu_fit_reaches_the_same_optimum_with_less_work(task, monkeypatch):
    random, y = np.random.default_rng(0), np.arange(6000) % 2
    X, weights = random.normal(size=(6000, 3)) + y[:, None], random.uniform(0.5, 2, 6000)
    keywords = {"task": task, "nu": 0.6, "sample_weight": weights}
    seeded = wm.train(X, y, **keywords)
    monkeypatch.setattr(seeding, "_LEAST_ROWS", len(X))
    plain = wm.train(X, y, **keywords)
    assert kkt_violation(seeded, X, y, weights) <= 1e-3
    np.testing.assert_allclose(seeded.decision_function(X), plain.decision_function(X), atol=0.02)
    assert seeded.report.kernel_values < plain.report.kernel_values
