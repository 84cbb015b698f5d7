"""The solver on problems posed directly, against their optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine_views import KERNELS, SHAPES, TEAM, around, gram_and_twin, random_rows
from widemargin.engine.kept import plan
from widemargin.engine.kept.cache import CachedGram
from widemargin.engine.solver.active_set import ActiveSet
from widemargin.engine.solver.problem import Outcome, Problem
from widemargin.engine.solver.rounds import Budget
from widemargin.engine.solver.selection import choose_working_set
from widemargin.engine.solver.solver import Solver

BUDGET = Budget(2**26)


def random_problem(rows, sides=1, n_groups=1, regularized=False, tol=1e-5):
    """Boxes that hold zero, some with it on an edge, and a start anywhere in them."""
    rng, count = np.random.default_rng(len(rows)), sides * len(rows)
    lo, hi = rng.uniform(0.1, 1, (2, count)) * [[-1], [1]] * (rng.random((2, count)) < 0.7)
    start = rng.uniform(lo, hi) * (rng.random(count) < 0.1)
    variables = np.array([rng.normal(size=count), start, lo, hi])
    groups = rng.integers(n_groups, size=count).astype(np.uint8)
    return Problem(rows, variables, groups, tol, n_groups, regularized)


def solved(problem, gram, K):
    """The solution, once all that it claims has been checked."""
    p, start, lo, hi = given = problem.variables.copy()
    solution = Solver(problem, gram, BUDGET, TEAM).solve()
    assert_array_equal(problem.variables, given)
    assert solution.outcome == Outcome.SOLVED and solution.violation <= problem.tol
    beta, sides = solution.beta, len(p) // len(problem.rows)
    assert (lo <= beta).all() and (beta <= hi).all()
    assert_array_equal(solution.coef, beta.reshape(-1, sides).sum(axis=1))
    scores = K[np.ix_(problem.rows, problem.rows)] @ solution.coef
    assert (np.abs(scores - solution.bounded_scores[0]) <= solution.bounded_scores[1] + 1e-11).all()
    bias = beta.sum() if problem.regularized else 0
    objective = p @ beta - (scores @ solution.coef + bias**2) / 2
    assert solution.objective == pytest.approx(objective, rel=1e-5)
    for group, level in enumerate(solution.multipliers):
        members = problem.groups == group
        drift = level - bias if problem.regularized else (beta - start) @ members
        assert abs(drift) < 1e-10
        pull = p - scores.repeat(sides) - level
        blocked = np.where(pull > 0, beta == hi, beta == lo)
        assert np.abs(pull[members & ~blocked]).max(initial=0) <= problem.tol
    return solution


@pytest.mark.parametrize("n_rows", [45, 500])
@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize(("n_groups", "regularized"), [(1, False), (2, False), (1, True)])
@pytest.mark.parametrize("name", KERNELS)
def test_any_boxes_and_groups_on_some_of_the_rows(name, n_groups, regularized, sides, n_rows):
    gram, K = gram_and_twin(random_rows(n_rows * 3 // 2, 5), name)
    rows = np.flatnonzero(np.arange(len(K)) % 3)
    solved(random_problem(rows, sides, n_groups, regularized), gram, K)


@pytest.mark.parametrize("regularized", [False, True])
@pytest.mark.parametrize("shape", ["dense", "sparse", "sliced"])
@pytest.mark.parametrize("name", ["rbf", "linear", "poly"])
def test_lines_on_demand_give_what_a_whole_block_gives(name, shape, regularized):
    for n_rows in *around(32, 64), 448:
        gram, K = gram_and_twin(random_rows(n_rows, *SHAPES[shape]), name)
        problem = random_problem(np.arange(n_rows), regularized=regularized, tol=1e-8)
        assert gram.cheap_lines
        lazy = solved(problem, gram, K)
        gram.cheap_lines = False
        assert_allclose(K @ lazy.coef, K @ solved(problem, gram, K).coef, atol=1e-6)


@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize(("n_groups", "regularized"), [(1, False), (2, False), (1, True)])
@pytest.mark.parametrize("keeping", ["STORE", "STORE_FLOAT32", "CACHE"])
def test_kept_values_of_wide_rows(keeping, n_groups, regularized, sides):
    """The lines are too many for a block to keep copies of them."""
    source, K = gram_and_twin(random_rows(1700, 120), "rbf")
    everything, rows = np.arange(len(K)), np.flatnonzero(np.arange(len(K)) % 50)
    if keeping == "CACHE":
        gram = CachedGram(source, rows, 1000)
    else:
        gram = plan.stored_classes(source, plan.Storage[keeping], everything, [0, len(K)], 0, TEAM)
    solution = solved(random_problem(rows, sides, n_groups, regularized, 1e-3), gram, K)
    assert keeping == "CACHE" or solution.kernel_values < K.size / 10


def test_unused_lines_are_never_computed():
    X = random_rows(1000, 2)
    signs = np.where(np.arange(len(X)) % 2, 1.0, -1.0)
    gram, K = gram_and_twin(X + 3 * signs[:, None], "rbf")
    variables = np.array([signs, 0 * signs, np.minimum(signs, 0), np.maximum(signs, 0)])
    problem = Problem(np.arange(len(X)), variables, np.zeros(len(X), np.uint8), 1e-3)
    assert solved(problem, gram, K).kernel_values < K.size / 3


def test_known_scores_at_the_optimum_leave_nothing_to_do():
    gram, K = gram_and_twin(random_rows(600, 5), "rbf")
    problem = random_problem(np.arange(len(K)))
    first = solved(problem, gram, K)
    problem.variables[1], problem.bounded_scores, problem.tol = (
        first.beta,
        first.bounded_scores,
        2 * problem.tol,
    )
    again = solved(problem, gram, K)
    assert again.steps == again.kernel_values == 0


@pytest.mark.parametrize("n_groups", [1, 2])
@pytest.mark.parametrize("share_free", [0.1, 1])
def test_ties_do_not_crowd_the_worst_violators_out_of_a_working_set(share_free, n_groups):
    rng, rows = np.random.default_rng(0), np.arange(1000)
    p, beta = rng.choice([-1.0, 1.0], len(rows)), np.where(rng.random(len(rows)) < share_free, 1, 2)
    p[-4:], beta[-4:] = [2, 2, -2, -2], 1
    variables, groups = np.array([p, beta, 0 * p, 2 + 0 * p]), (rows % n_groups).astype(np.uint8)
    active = ActiveSet(rows, variables, np.zeros((2, len(rows))), groups, n_groups)
    active.survey()
    chosen = choose_working_set(active, 40, rows[:10].copy(), 0)
    assert len(set(chosen)) == len(chosen) == 40 and set(rows[-4:]) <= set(chosen)
