"""The rules that a local fit and a cluster share give the same answer, whole or in parts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin.engine.solver.policy import ScoreErrors, rows_to_keep
from widemargin.engine.solver.selection import Lottery


@pytest.mark.parametrize("n_parts", [2, 7, 300])
def test_the_parts_keep_as_many_rows_as_the_whole(n_parts):
    kept = n_parts * rows_to_keep(40, 0.5, n_parts)
    assert abs(kept - rows_to_keep(40 * n_parts, 0.5)) <= n_parts


def test_score_errors_add_up_over_parts():
    coef, errors = np.random.default_rng(0).normal(size=(2, 100))
    checked = np.arange(0, 50, 5)
    parts = [
        ScoreErrors.measure(coef[start:][:50], checked, errors[start + checked])
        for start in (0, 50)
    ]
    whole = ScoreErrors.measure(coef, np.arange(0, 100, 5), errors[::5])
    assert_allclose(np.sum(parts, axis=0), whole)


def test_errors_that_follow_the_coefficients_count_for_more_than_random_ones():
    coef, signs = np.random.default_rng(0).choice([-1.0, 1.0], (2, 10_000))
    checked = np.arange(400)
    assert ScoreErrors.measure(coef, checked, 1e-4 * coef[checked]).spoil(1e4)
    assert not ScoreErrors.measure(coef, checked, 1e-4 * signs[checked]).spoil(1e4)


@pytest.mark.parametrize("quota", [0, 1, 30, 500, 600])
def test_a_lottery_fills_its_quota_and_takes_the_worst(quota):
    violations = np.linspace(1, 0, 500)
    drawn = Lottery(1.0, 1.0, 0).draw(violations.copy(), quota, 0.0)
    assert len(set(drawn)) == len(drawn) == min(quota, 500)
    assert quota == 0 or drawn[0] == 0
    # Where every support vector is free, nothing is left to chance.
    assert_array_equal(Lottery(1.0, 0.0, 0).draw(violations, quota, 0.0), np.arange(len(drawn)))
