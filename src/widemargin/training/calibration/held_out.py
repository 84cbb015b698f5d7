"""The decision values that a class pair's rows get while they are held out.

Taking out a row that is no support vector changes nothing, so its training value is its held-out
value already, and as a rule only the support vectors are dealt into folds. But where they crowd
the rest, a fold is a very different model, and the rest would be flattered by comparison. Then
they are dealt too.

Each fold starts from the full solution. As it feeds a sigmoid and no prediction, it is solved near
the margin only, and roughly unless the whole fit is tiny. The folds of all the pairs of a set are
one batch.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.grams import Gram
from widemargin.engine.kept.plan import Use, planned_gram
from widemargin.engine.many import most_variables, solve_batch
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import Solutions, repeated, totals
from widemargin.engine.solver.problem import Problem, Solution
from widemargin.engine.solver.rounds import Budget
from widemargin.engine.solver.small_problems import SOLVED
from widemargin.engine.solver.solver import Solver
from widemargin.engine.solving import solve
from widemargin.training.fitting import Fitter
from widemargin.training.formulations import Formulation
from widemargin.training.machines import Machines
from widemargin.training.pair_sets import PairSet

from .alignment import fold_shifts
from .dealing import deal, fold_rows, near_the_margin
from .pair_values import PairValues
from .sigmoids import LEAST_ROWS

_TOLERANCE = 0.15  # of the margin, or of the values' deviation if that is less
_CROWDED_SHARE = 0.4  # of the rows. Labels that are pure noise give a half or more.
_ROWS_A_FEATURE = 50
# A fold may take this many steps for each of its rows, on top of the steps of the whole fit.
_STEPS_A_ROW, _LEAST_STEPS = 200, 10_000
# Diagonal values come from blocks of so many rows. Larger ones waste values, and smaller Python.
_DIAGONAL_BLOCK = 128
# A diagonal value is centred among so many rows, of which about so many stand for their middle.
_CENTRING_BLOCK, _LANDMARKS = 64, 8
# Rounding starts to show in the scores when its bound, which is generous, is this many deviations.
_COARSE_BOUND = 10


class _Traits(NamedTuple):
    """What a pair's folds need to know of its own solution. Each array has an entry for a pair."""

    n_rows: Array
    n_support: Array
    unit: Array
    steps: Array
    deviation: Array
    """Of the scores."""
    needs_float64: Array
    """Whether the scores vary too little for the float32 in which `Solver` keeps them."""
    in_primal: Array
    """Whether the model needed the primal method. The kernel's values would not do for a fold."""


class FoldSolver:
    """Holds out the rows of any pairs of `fitter`, dealing them in the order of their `ranks`."""

    def __init__(self, fitter: Fitter, ranks: Array) -> None:
        self._fitter, self._ranks = fitter, ranks
        self._centred: Array = np.full(len(ranks), np.nan)
        n_rivals = len(fitter.data.class_weights) - 1
        # Coupling averages the errors of many pairs, so fewer folds do for each.
        self.n_folds = 5 if n_rivals == 1 else 3 if n_rivals < 9 else 2
        # A hyperplane cannot bend towards any one of many more rows than it has features.
        linear, n_features = fitter.kernel.name == "linear", fitter.data.matrix.shape[1]
        self._too_many_to_overfit = _ROWS_A_FEATURE * (n_features + 1) if linear else math.inf

    def values(
        self, pairs: PairSet, solutions: Solutions, machines: Machines, team: Team
    ) -> PairValues:
        """Training values stand in for held-out ones where folds cannot be had or tell no more."""
        starts, coef, positive = pairs.starts, machines.coef, pairs.targets > 0
        sums, traits = _scores_and_traits(pairs, solutions, machines, team)
        intercepts = repeated(machines.intercept, starts)
        trained = sums[0] + intercepts
        held_out, n_positive = trained.copy(), np.add.reduceat(positive, starts[:-1], dtype=np.intp)
        has_folds = np.minimum(n_positive, traits.n_rows - n_positive) >= LEAST_ROWS
        has_folds &= (traits.n_support > 0) & (traits.n_support < self._too_many_to_overfit)
        if has_folds.any():
            is_near = near_the_margin(starts, pairs.targets * trained, pairs.targets, coef)
            near = (is_near & repeated(has_folds, starts)).nonzero()[0]
            narrowed = replace(
                pairs,
                indices=pairs.indices[has_folds],
                starts=np.append(near.searchsorted(starts[:-1][has_folds]), len(near)),
                rows=pairs.rows[near],
                cells=pairs.cells[near],
                targets=pairs.targets[near],
                weights=pairs.weights[near],
            )
            own = _Traits(*(values[has_folds] for values in traits))
            scores = self._held_out_scores(narrowed, own, coef[near], sums.take(near, 1), team)
            held_out[near] = scores + intercepts[near]
        sizes = self._term_sizes(pairs, traits, coef, team)
        return PairValues(starts, pairs.rows, positive, coef, trained, held_out, traits.unit, sizes)

    def _term_sizes(self, pairs: PairSet, traits: _Traits, coef: Array, team: Team) -> Array:
        """Estimated from at most one block of each pair's support vectors."""
        # The values of a machine with its own weights do not go through the kernel.
        counts = traits.n_support * ~traits.in_primal
        support = np.flatnonzero((coef != 0) & repeated(counts > 0, pairs.starts))
        owners, steps = np.arange(len(counts)).repeat(counts), counts // _DIAGONAL_BLOCK + 1
        if steps.max() > 1:
            ranks = np.arange(len(support)) - (counts.cumsum() - counts)[owners]
            sampled = ranks % steps[owners] == 0
            support, owners = support[sampled], owners[sampled]
        diagonal = self._diagonal(pairs.rows[support], team)
        return steps * np.bincount(owners, np.abs(coef[support] * diagonal), len(counts))

    def _diagonal(self, rows: Array, team: Team) -> Array:
        """The kernel's value between each of these rows and itself."""
        if self._fitter.kernel.spec.unit_diagonal:
            return np.ones(len(rows))
        distinct = np.flatnonzero(np.bincount(rows))
        diagonal, block = np.empty(len(self._ranks)), np.empty((_DIAGONAL_BLOCK, _DIAGONAL_BLOCK))
        for start in range(0, len(distinct), _DIAGONAL_BLOCK):
            some = distinct[start : start + _DIAGONAL_BLOCK]
            self._fitter.gram.block(some, block, team)
            diagonal[some] = block.diagonal()[: len(some)]
        return diagonal[rows]

    def _centred_diagonals(self, rows: Array, team: Team) -> Array:
        """`_centred_diagonal` for these rows. Each row is measured once, in a block that its number
        alone decides, so that a pair's result owes nothing to the other pairs of its set."""
        if self._fitter.kernel.spec.unit_diagonal:
            return np.ones(len(rows))
        known, n_rows = self._centred, len(self._ranks)
        n_blocks = math.ceil(n_rows / _CENTRING_BLOCK)
        edges = np.arange(n_blocks + 1) * n_rows // n_blocks
        block = np.empty((_CENTRING_BLOCK, _CENTRING_BLOCK))
        for k in np.unique(edges.searchsorted(rows[np.isnan(known[rows])], "right")).tolist():
            some = np.arange(edges[k - 1], edges[k])
            self._fitter.gram.block(some, block, team)
            known[some] = _centred_diagonal(block[: len(some), : len(some)])
        return known[rows]

    def deal(self, starts: Array, rows: Array, signs: Array, coef: Array, crowded: Array) -> Array:
        """Each row's fold, or -1."""
        owners = repeated(np.arange(len(crowded)), starts)
        shuffled = np.argsort(owners * len(self._ranks) + self._ranks[rows])
        return deal(starts, shuffled, signs, coef, crowded, self.n_folds)

    def _held_out_scores(
        self, near: PairSet, traits: _Traits, coef: Array, sums: Array, team: Team
    ) -> Array:
        """For the rows `near` the margins, whose own coefficients and scores are given.

        From a pair's first fold that is not solved, they are NaN.
        """
        starts, rows, gram, budget = near.starts, near.rows, near.gram, near.budget
        crowded, in_primal = traits.n_support > _CROWDED_SHARE * traits.n_rows, traits.in_primal
        folds = self.deal(starts, rows, near.targets, coef, crowded)
        if len(near.indices) == 1 and not in_primal[0]:
            gram = planned_gram(gram, Use.FOLDS, rows, budget.n_bytes, team)
        diagonal, in_dual = np.zeros(len(rows)), repeated(~in_primal, starts)
        diagonal[in_dual] = self._centred_diagonals(rows[in_dual], team)
        max_steps = traits.steps + _STEPS_A_ROW * np.diff(starts) + _LEAST_STEPS
        max_steps = np.minimum(max_steps, budget.max_steps)
        # The rows that stay take over the weight of those that leave. Otherwise, at a small C, the
        # folds' values would be smaller than the model's, and the sigmoid too steep.
        dealt_share = np.where(crowded, 1.0, traits.n_support / traits.n_rows)
        boost = repeated(1 / (1 - dealt_share / self.n_folds), starts)
        # A nu solution is also that of the C problem whose C is its bound.
        settings = replace(self._fitter.settings, nu=None, C=1.0)
        bounds = repeated(traits.unit, starts) * (boost * near.weights)
        # If the values vary by less than the solver resolves, it stops at one of many points that
        # look alike to it. A fold must then start from zero, as the model did, to resemble it.
        tolerance = _TOLERANCE * np.minimum(1.0, traits.deviation)
        warmth = boost * repeated((tolerance >= settings.solver_tol) & ~in_primal, starts)
        scores, going = np.where(folds < 0, sums[0], np.nan), np.ones(len(crowded), bool)

        def solve_folds(first: int, count: int) -> None:
            """Each pair's next `count` folds lie side by side, and so share their kernel lines."""
            owners = np.arange(len(crowded)).repeat(count)
            fold_starts, places, held = fold_rows(starts, folds, first, count)
            # Pinned at zero by a weight of zero, a row still has its score kept.
            signs, weights = near.targets[places], np.where(held, 0.0, bounds[places])
            batch = Formulation(settings, rows[places], signs, weights, 1, None, fold_starts).batch
            if not budget.polish:
                batch.tol = np.maximum(batch.tol, tolerance[owners])
            batch.restart((warmth * coef)[places], (warmth * sums).take(places, axis=1))

            def solve_one(k: int, problem: Problem, budget: Budget, team: Team) -> Solution:
                if in_primal[owners[k]]:
                    return solve(problem, gram, budget, team)
                found = Solver(problem, gram, budget, team).solve()
                if traits.needs_float64[owners[k]]:
                    found.bounded_scores = _precise_sums(found.coef, problem.rows, gram, team)
                return found

            limits = max_steps[owners], in_primal[owners]
            found = solve_batch(batch, gram, budget, team, near.at_once, solve_one, *limits)
            solved = found.status == SOLVED
            for k, solution in found.singles.items():
                solved[k] |= in_primal[owners[k]] and solution.is_sound
            solved = np.logical_and.accumulate(solved.reshape(-1, count) & going[:, None], axis=1)
            going[:] = solved[:, -1]
            model = diagonal[places], coef[places], sums[0][places]
            shifts = fold_shifts(fold_starts, *model, found.coef, found.bounded_scores[0])
            shifted = found.bounded_scores[0] + repeated(
                np.where(solved.ravel(), shifts, np.nan), fold_starts
            )
            scores[places[held]] = shifted[held]

        # Folds that are too large for the quick path gain nothing from sharing a batch.
        is_large = len(crowded) == 1 and len(rows) > most_variables(gram, budget)
        count = 1 if is_large else self.n_folds
        for first in range(0, folds.max() + 1, count):
            if going.any():
                solve_folds(first, count)
        return scores


def _scores_and_traits(
    pairs: PairSet, solutions: Solutions, machines: Machines, team: Team
) -> tuple[Array, _Traits]:
    """The machines' own scores, above their error bounds, and what else their folds go by."""
    starts, n_rows = pairs.starts, np.diff(pairs.starts)
    sums = solutions.bounded_scores * (
        1.0 if machines.scale is None else repeated(machines.scale, starts)
    )
    centred = sums[0] - repeated(totals(sums[0], starts) / n_rows, starts)
    deviation = np.sqrt(totals(centred * centred, starts) / n_rows)
    needs_float64, in_primal = np.zeros((2, len(n_rows)), bool)
    for k, solution in solutions.singles.items():
        part, in_primal[k] = slice(starts[k], starts[k + 1]), solution.weights is not None
        if pairs.gram.allows_float32 and sums[1, part].max() > _COARSE_BOUND * deviation[k]:
            sums[:, part] = _precise_sums(machines.coef[part], pairs.rows[part], pairs.gram, team)
            needs_float64[k], deviation[k] = True, sums[0, part].std()
    n_support = np.add.reduceat(machines.coef != 0, starts[:-1], dtype=np.intp)
    unit, steps = machines.unit, machines.steps
    return sums, _Traits(n_rows, n_support, unit, steps, deviation, needs_float64, in_primal)


def _centred_diagonal(block: Array) -> Array:
    """Roughly the diagonal that the kernel would have with its origin amid the rows.

    The origin changes no model, so it must not change a probability. The squared distance
    K[i, i] + K[j, j] - 2 K[i, j] does not depend on it. From the middle of the rows, that is about
    the sum of their diagonal values, and half its median is a typical such value.
    """
    own, step = block.diagonal(), max(1, len(block) // _LANDMARKS)
    distances = np.sort(own[:, None] + own[::step] - 2 * block[:, ::step], axis=1)
    typical = distances[:, distances.shape[1] // 2]
    centred: Array = typical - np.sort(typical)[len(typical) // 2] / 2
    return centred


def _precise_sums(coef: Array, rows: Array, gram: Gram, team: Team) -> Array:
    """The scores of these rows and their error bounds, worked out afresh in float64."""
    support = coef.nonzero()[0]
    return gram.sums(rows[support], coef[support], rows, True, team)[0]
