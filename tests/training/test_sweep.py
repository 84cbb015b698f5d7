"""A slice of the sweep of random problems, and proof that its judge can say no."""

from dataclasses import replace

import numpy as np
import pytest

import judge
import sweep
import widemargin as wm
from problems import FORMS, rows_and_targets
from raw_columns import with_column
from widemargin.model.probabilities import Calibration


@pytest.mark.parametrize("first", [*range(0, 150, 25), sweep.TANIMOTO_SEEDS])
def test_a_slice(first):
    verdicts = {seed: sweep.judge(sweep.draw(seed))[:2] for seed in range(first, first + 25)}
    assert {seed: found for seed, found in verdicts.items() if found[0] in sweep.FAULTS} == {}
    assert sum(verdict == "solved" for verdict, _ in verdicts.values()) > 15


def test_a_gentle_slope_is_dropped_if_many_far_values_are_on_the_wrong_side():
    """This cubic kernel is indefinite, and a third of its decision values are in the thousands."""
    assert judge.fault_in_probabilities(sweep.draw(1996)) is None


@pytest.mark.parametrize("form", FORMS)
def test_the_judge_rejects_a_model_that_is_off(form):
    case = sweep.Case(*rows_and_targets(FORMS[form]["task"], 500), FORMS[form])
    model = case.train()
    assert judge.fault_in(model, case) is None
    loose = replace(case.train(max_iter=60), params=model.params)
    assert "violation" in judge.fault_in(loose, case)
    assert "decision values" in judge.fault_in(
        replace(model, intercept=model.intercept + 0.01), case
    )
    swollen = model.dual_coef + 0.1 * np.eye(1, len(model.support), model.dual_coef.argmax())
    assert "infeasible" in judge.fault_in(replace(model, dual_coef=swollen), case)


def with_planes(model, **changes):
    return replace(model, hyperplanes=replace(model.hyperplanes, **changes))


def test_the_judge_rejects_a_linear_model_whose_outputs_are_off():
    case = sweep.Case(*with_column("milliseconds", 500), {"task": "classify", "kernel": "linear"})
    model = case.train()
    assert model.report.criterion == "duality gap" and judge.fault_in(model, case) is None
    moved = with_planes(model, at_centre=model.hyperplanes.at_centre + 0.01)
    assert "decision values" in judge.fault_in(moved, case)
    # The margins stay as they were, but the coefficients no longer stand for the weights.
    swapped = model.dual_coef.copy()
    free = np.flatnonzero((swapped[0] > 0) & (swapped[0] < 1))[:2]
    swapped[0, free] += 1e-6, -1e-6
    assert "primal objective" in judge.fault_in(replace(model, dual_coef=swapped), case)


def test_the_judge_rejects_a_model_that_a_shift_has_changed():
    case = sweep.Case(*with_column("seconds of a day", 500), {"kernel": "linear"})
    case.X[:, :5] += 1000
    model = case.train()
    assert judge.fault_on_shifting(model, case) is None
    moved = with_planes(model, at_centre=model.hyperplanes.at_centre + 0.7)
    assert "shifting" in judge.fault_on_shifting(moved, case)


def test_the_judge_rejects_a_stopped_model_that_is_worse_than_a_constant():
    case = sweep.Case(*with_column("none", 300), {"task": "classify", "tol": 1e-17})
    model = case.train()
    assert "cannot resolve" in model.report.reason
    assert judge.fault_in_shortfall(model, case) is None
    assert "constant" in judge.fault_in_shortfall(replace(model, intercept=np.array([9.0])), case)


def test_the_judge_rejects_probabilities_that_are_too_sure(monkeypatch):
    case = sweep.Case(*with_column("none", 400), {"task": "classify", "kernel": "rbf"})
    assert judge.fault_in_probabilities(case) is None
    train, too_sure = wm.train, Calibration(np.array([500.0]), np.zeros(1))
    monkeypatch.setattr(wm, "train", lambda *a, **k: replace(train(*a, **k), calibration=too_sure))
    assert "log loss" in judge.fault_in_probabilities(case)


@pytest.mark.parametrize(("seed", "verdict"), [(1604, "solved"), (1617, "solved")])
def test_huge_weights_with_nu(seed, verdict):
    case = sweep.draw(seed)
    assert "nu" in case.keywords and case.keywords["sample_weight"].max() > 1e7
    assert sweep.judge(case)[0] == verdict


def test_float32_is_given_up_once_a_round_is_fitting_its_rounding():
    case = sweep.draw(4384)
    assert case.keywords["degree"] == 7 and "far rows" in case.traits
    assert "max_iter" not in case.train(max_iter=2_000_000).report.reason
