"""A slice of the sweep of random problems, and proof that its judge can say no."""

from dataclasses import replace

import numpy as np
import pytest

import sweep
from problems import FORMS, rows_and_targets


@pytest.mark.parametrize("first", range(0, 150, 25))
def test_a_slice(first):
    verdicts = {seed: sweep.judge(sweep.draw(seed))[:2] for seed in range(first, first + 25)}
    assert {seed: found for seed, found in verdicts.items() if found[0] in sweep.FAULTS} == {}
    assert sum(verdict == "solved" for verdict, _ in verdicts.values()) > 15


@pytest.mark.parametrize("form", FORMS)
def test_the_judge_rejects_a_model_that_is_off(form):
    case = sweep.Case(*rows_and_targets(FORMS[form]["task"], 500), FORMS[form])
    model = case.train()
    assert sweep.fault_in(model, case) is None
    loose = replace(case.train(max_iter=60), params=model.params)
    assert "violation" in sweep.fault_in(loose, case)
    assert "decision values" in sweep.fault_in(
        replace(model, intercept=model.intercept + 0.01), case
    )
    swollen = model.dual_coef + 0.1 * np.eye(1, len(model.support), model.dual_coef.argmax())
    assert "infeasible" in sweep.fault_in(replace(model, dual_coef=swollen), case)


@pytest.mark.parametrize(("seed", "verdict"), [(1604, "solved"), (1617, "solved")])
def test_huge_weights_with_nu(seed, verdict):
    case = sweep.draw(seed)
    assert "nu" in case.keywords and case.keywords["sample_weight"].max() > 1e7
    assert sweep.judge(case)[0] == verdict


def test_float32_is_given_up_once_a_round_is_fitting_its_rounding():
    case = sweep.draw(4384)
    assert case.keywords["degree"] == 7 and "far rows" in case.traits
    assert "max_iter" not in case.train(max_iter=2_000_000).report.reason
