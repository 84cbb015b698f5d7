"""The descent's decisions, seen through the kernel values that it asks for."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin.engine.gram.grams import Gram
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.active_set import ActiveSet
from widemargin.engine.solver.problem import Outcome, Problem
from widemargin.engine.solver.rounds import Budget
from widemargin.engine.solver.selection import choose_working_set
from widemargin.engine.solver.solver import Solver

TOL = 1e-3


class Request(NamedTuple):
    """For the sum over `rows` of their kernel values with each of `targets`."""

    rows: np.ndarray
    targets: np.ndarray
    precise: bool


class FakeGram(Gram):
    """The kernel F F', which records its requests and spoils its sums by known amounts.

    `noise` is the most that a sum is off by in float32, and in float64. Its stated bound is
    `caution` times that.
    """

    allows_float32 = True

    def __init__(self, features, noise=(1e-7, 0), caution=1):
        self.features, self.noise, self.caution = features, noise, caution
        self.rng, self.requests, self.block_types = np.random.default_rng(0), [], []

    def block(self, rows, out, team):
        self.block_types.append(out.dtype)
        out[: len(rows), : len(rows)] = self.features[rows] @ self.features[rows].T
        return len(rows) ** 2

    def sums(self, rows, coef, targets, precise, team):
        assert len(self.requests) < 2000, "The descent is going round in circles."
        self.requests.append(Request(rows.copy(), targets.copy(), bool(precise)))
        noise = np.full(len(targets), self.noise[bool(precise)])
        values = self.features[targets] @ (coef @ self.features[rows])
        values += noise * self.rng.uniform(-1, 1, len(targets))
        return np.array([values, self.caution * noise + 1e-12]), len(rows) * len(targets)


def descend(gram, y, start=0, watch=None, max_steps=10**6, max_rounds=1000):
    """Solve C classification at C = 1. `watch` is given all the variables after each round."""
    variables = np.array([y, start + 0 * y, np.minimum(y, 0), np.maximum(y, 0)])
    problem = Problem(np.arange(len(y)), variables, np.zeros(len(y), np.uint8), TOL)
    watcher = watch and (lambda solver: watch(solver.beta()))
    return Solver(problem, gram, Budget(2**26, max_steps, max_rounds), Team(), watcher).solve()


def surveyed(variables, sums, groups, level=np.nan):
    active = ActiveSet(np.arange(sums.shape[1]), variables, sums, groups, groups.max() + 1, level)
    active.survey()
    return active


def two_classes(n_rows):
    """Random Fourier features of points in a plane, and labels that overlap a little."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2))
    features = np.cos(X @ rng.normal(size=(2, 12)) + rng.uniform(0, 7, 12)) / np.sqrt(6)
    return features, np.sign(X[:, 0] + 0.15 * rng.normal(size=n_rows))


def true_violation(features, y, beta):
    gradient = y - features @ (beta @ features)
    return gradient[beta < np.maximum(y, 0)].max() - gradient[beta > np.minimum(y, 0)].min()


def assert_honest(solution, gram, y, outcome=Outcome.SOLVED):
    """Whatever the outcome, the variables are feasible and every stated bound holds."""
    beta, features = solution.beta, gram.features
    assert solution.outcome == outcome
    assert abs(beta.sum()) < 1e-9 and (y * beta >= 0).all() and (y * beta <= 1).all()
    assert true_violation(features, y, beta) <= solution.violation
    assert (solution.violation <= TOL) == (outcome == Outcome.SOLVED)
    scores, errors = solution.bounded_scores
    assert (np.abs(scores - features @ (beta @ features)) <= errors).all()


def solved(n_rows, **options):
    """The gram with its record of an honest solve, and the solution."""
    features, y = two_classes(n_rows)
    gram = FakeGram(features, **options)
    solution = descend(gram, y)
    assert_honest(solution, gram, y)
    return gram, solution


def test_a_small_problem_is_one_round_in_float64():
    gram, solution = solved(400)
    assert solution.rounds == 1 and gram.block_types == [np.float64]
    assert [request.precise for request in gram.requests] == [True]


def test_small_errors_need_no_float64():
    gram, _ = solved(1500)
    assert np.float64 not in gram.block_types
    assert not any(request.precise for request in gram.requests)


def test_a_kernel_that_float32_cannot_hold_is_never_asked_for_it():
    features, y = two_classes(1500)
    gram = FakeGram(features)
    gram.allows_float32 = False
    assert_honest(descend(gram, y), gram, y)
    assert np.float32 not in gram.block_types and all(request.precise for request in gram.requests)


def test_a_large_problem_solves_a_sample_and_then_updates_the_rest_in_one_pass():
    gram, _ = solved(6000)
    in_sample = [(request.targets % 3 == 0).all() for request in gram.requests]
    assert in_sample[0] and len(gram.requests[0].targets) == 2000
    catching_up = gram.requests[in_sample.index(False)]
    assert (catching_up.rows % 3 == 0).all()
    assert_array_equal(catching_up.targets, np.flatnonzero(np.arange(6000) % 3))


@pytest.mark.parametrize("why", ["few rows", "costly values", "a warm start"])
def test_no_sample_is_taken_with(why):
    features, y = two_classes(4000 if why == "few rows" else 6000)
    gram, start = FakeGram(features), np.zeros(len(y))
    if why == "costly values":
        gram.value_cost = 50.0
    if why == "a warm start":
        start[[y.argmax(), y.argmin()]] = 1, -1
    descend(gram, y, start, max_rounds=1)
    assert not any((request.targets % 3 == 0).all() for request in gram.requests)


def test_it_shrinks_to_the_rows_near_the_margin_and_widens_again():
    gram, solution = solved(4000)
    sizes = np.array([len(request.targets) for request in gram.requests])
    assert sizes[0] == 4000 and np.median(sizes) < 2000
    narrowest = gram.requests[sizes.argmin()].targets
    distances = np.abs(np.abs(solution.bounded_scores[0] + solution.multipliers[0]) - 1)
    assert np.median(distances[narrowest]) < np.median(distances) / 2
    # The rows that were left out catch up only at the end.
    last = gram.requests[-1]
    assert len(last.targets) > 2000 and not np.isin(last.rows, last.targets).any()


def test_the_objective_rises_with_every_round_of_a_sample_and_of_shrunk_problems():
    features, y = two_classes(6000)
    seen = []
    solution = descend(FakeGram(features), y, watch=seen.append)
    assert len(seen) == solution.rounds > 3
    assert_array_equal(seen[-1], solution.beta)
    objectives = [y @ beta - np.square(beta @ features).sum() / 2 for beta in seen]
    assert (np.diff(objectives) > 0).all()
    assert solution.objective == pytest.approx(objectives[-1], rel=1e-5)


def test_only_the_rows_in_doubt_are_recomputed():
    gram, solution = solved(3000, noise=(1e-6, 0), caution=1000)
    (refresh,) = [request for request in gram.requests if request.precise]
    assert np.float64 not in gram.block_types
    assert_array_equal(refresh.rows, np.flatnonzero(solution.beta))
    free = np.flatnonzero((solution.beta != 0) & (np.abs(solution.beta) != 1))
    assert set(free) <= set(refresh.targets) and len(refresh.targets) < len(refresh.rows) / 2


@pytest.mark.parametrize("caution", [1, 300])
@pytest.mark.parametrize("noise", [1e-2, 1e-1])
def test_it_turns_to_float64_for_good_when_rounding_blocks_progress(noise, caution):
    gram, solution = solved(1500, noise=(noise, 0), caution=caution)
    precise = [dtype == np.float64 for dtype in gram.block_types]
    assert not precise[0] and precise[-1] and precise == sorted(precise)
    assert solution.objective == pytest.approx(solved(1500)[1].objective, rel=1e-2)


@pytest.mark.parametrize("n_rows", [300, 1500])
def test_it_gives_up_when_float64_is_too_coarse_too(n_rows):
    features, y = two_classes(n_rows)
    gram = FakeGram(features, noise=(1e-2, 1e-2))
    solution = descend(gram, y)
    assert_honest(solution, gram, y, Outcome.OUT_OF_PRECISION)
    assert true_violation(features, y, solution.beta) < 0.2


def test_sums_that_are_not_numbers_end_the_descent_without_a_claim():
    features, y = two_classes(1500)
    solution = descend(FakeGram(features, noise=(np.nan, np.nan)), y)
    assert solution.outcome == Outcome.OUT_OF_PRECISION
    assert solution.violation == solution.duality_gap == np.inf


@pytest.mark.parametrize("n_rows", [300, 1500, 6000])
@pytest.mark.parametrize("max_steps", [0, 1, 25])
def test_it_stops_at_the_cap_on_steps_with_every_row_up_to_date(max_steps, n_rows):
    features, y = two_classes(n_rows)
    gram = FakeGram(features)
    solution = descend(gram, y, max_steps=max_steps)
    assert_honest(solution, gram, y, Outcome.OUT_OF_STEPS)
    assert solution.steps == max_steps


@pytest.mark.parametrize("max_rounds", [1, 2, 4])
def test_it_stops_at_the_cap_on_rounds_with_every_row_up_to_date(max_rounds):
    features, y = two_classes(6000)
    gram = FakeGram(features)
    solution = descend(gram, y, max_rounds=max_rounds)
    assert_honest(solution, gram, y, Outcome.OUT_OF_ROUNDS)
    assert solution.rounds == max_rounds


def test_a_fit_that_is_solved_on_its_last_allowed_round_is_solved():
    features, y = two_classes(1500)
    gram = FakeGram(features)
    assert_honest(descend(gram, y, max_rounds=solved(1500)[1].rounds), gram, y)


class Variables:
    """An active set of 200 rows at a random point, beside the NumPy terms of its passes."""

    def __init__(self, sides, n_groups, share_free):
        rng, count = np.random.default_rng(sides + 2 * n_groups), 200 * sides
        self.lo, self.hi = rng.uniform(0.1, 1, (2, count)) * [[-1], [1]]
        self.beta = np.where(rng.random(count) < 0.5, self.lo, self.hi)
        self.free = rng.random(count) < share_free
        self.beta[self.free] /= 2
        self.groups = rng.integers(n_groups, size=count).astype(np.uint8)
        self.members = [self.groups == group for group in range(n_groups)]
        self.p = rng.normal(size=count)
        self.bounded_scores = np.array([rng.normal(size=200), rng.random(200)])
        scores, self.errors = self.bounded_scores.repeat(sides, axis=1)
        self.gradient = self.p - scores
        self.rise = np.where(self.beta < self.hi, self.gradient, -np.inf)
        self.fall = np.where(self.beta > self.lo, self.gradient, np.inf)
        self.top = np.array([self.rise[members].max() for members in self.members])
        self.bottom = np.array([self.fall[members].min() for members in self.members])
        self.multipliers = (self.top + self.bottom) / 2
        if share_free:
            self.multipliers = np.array([self.gradient[self.free & m].mean() for m in self.members])
        self.table = np.array([self.p, self.beta, self.lo, self.hi])
        self.active = surveyed(self.table, self.bounded_scores, self.groups)

    def by_row(self, values):
        return values.reshape(200, -1)


@pytest.fixture(params=[(1, 1, 0.3), (1, 2, 0), (2, 1, 0), (2, 2, 0.3)], ids=str)
def twin(request):
    return Variables(*request.param)


def test_a_survey_finds_the_extremes_the_gap_and_the_multipliers(twin):
    active, n_groups = twin.active, len(twin.members)
    assert_array_equal(active.top[:n_groups], twin.top)
    assert_array_equal(active.bottom[:n_groups], twin.bottom)
    assert_allclose(active.multipliers[:n_groups], twin.multipliers)
    widest = (twin.top - twin.bottom).argmax()
    assert active.gap == twin.top[widest] - twin.bottom[widest]
    ends = (twin.rise == twin.top[widest]) | (twin.fall == twin.bottom[widest])
    assert active.gap_error == twin.errors[ends].min()
    assert active.n_free == twin.free.sum()


@pytest.mark.parametrize("level", [-50.0, 0.1, 50.0])
def test_a_regularized_bias_counts_as_one_more_free_variable(level):
    twin = Variables(1, 1, 0.3)
    active = surveyed(twin.table, twin.bounded_scores, twin.groups, level)
    assert active.gap == max(twin.top[0], level) - min(twin.bottom[0], level)
    assert active.multipliers[0] == level
    assert active.objective() == pytest.approx(twin.active.objective() - level**2 / 2)


def test_the_worst_extremes_allow_for_every_error(twin):
    highest, lowest = twin.rise + twin.errors, twin.fall - twin.errors
    expected = [(highest[members].max(), lowest[members].min()) for members in twin.members]
    assert_allclose(twin.active.worst_extremes(), expected)


def test_a_slack_is_the_distance_from_violating_the_multiplier(twin):
    level = twin.multipliers[twin.groups]
    slacks = twin.by_row(np.minimum(level - twin.rise, twin.fall - level)).min(axis=1)
    assert_allclose(twin.active.slacks(), slacks, atol=1e-12)


@pytest.mark.parametrize(("margin", "small"), [(0, 0), (1.5, 0), (1.5, 0.5)])
def test_a_row_is_in_doubt_if_a_large_error_could_make_it_an_extreme(twin, margin, small):
    distances = np.minimum(twin.top[twin.groups] - twin.rise, twin.fall - twin.bottom[twin.groups])
    in_doubt = (distances < twin.errors + margin) & (twin.errors > small)
    expected = np.flatnonzero(twin.by_row(in_doubt).any(axis=1))
    assert 0 < len(expected) < 200
    assert_array_equal(twin.active.doubtful(margin, small), expected)


@pytest.mark.parametrize("trust", [0, 0.1])
def test_the_duality_gap_is_the_loss_that_the_variables_do_not_account_for(twin, trust):
    pull = twin.gradient - twin.multipliers[twin.groups] + trust * twin.errors * [[-1], [1]]
    gaps = np.maximum(twin.lo * pull, twin.hi * pull) - twin.beta * pull
    assert twin.active.duality_gap(twin.multipliers, trust) == pytest.approx(gaps.max(axis=0).sum())


def test_a_working_set_has_violators_the_worst_among_them_and_the_last_free_variables(twin):
    previous = np.arange(100)
    chosen = choose_working_set(twin.active, 40, previous, 1)
    assert len(set(chosen)) == len(chosen) == 40
    kept = previous[twin.free[previous]][:20]
    assert_array_equal(chosen[40 - len(kept) :], kept)
    violates = (twin.rise > twin.bottom[twin.groups]) | (twin.fall < twin.top[twin.groups])
    assert violates[chosen].all()
    ends = (twin.rise == twin.top[twin.groups]) | (twin.fall == twin.bottom[twin.groups])
    assert set(np.flatnonzero(ends)) <= set(chosen)
    assert_array_equal(choose_working_set(twin.active, 40, previous, 1), chosen)
