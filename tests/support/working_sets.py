"""Working sets on explicit kernel blocks, and the mathematics that judges their answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.engine.gram.blocks import Block, block_bytes
from widemargin.engine.runtime.jobs import Stop
from widemargin.engine.solver.smo import WorkingSet

# The number of groups, and whether the bias is regularised.
SUMS = {"one group": (1, False), "two groups": (2, False), "regularized": (1, True)}


class Result(NamedTuple):
    beta: np.ndarray
    reached: bool
    steps: int


def working_set(dual, dtype=np.float64):
    size, precise = len(dual.p), dtype == np.float64
    # The memory starts as NaNs, so that a read of padding that was not cleared shows.
    block = Block(np.arange(size), precise, np.full(block_bytes(size, precise), 255, np.uint8))
    block.values()[:, :size] = dual.K
    block.seal()
    table = np.array([dual.p - dual.K @ dual.start, dual.start, dual.lo, dual.hi])
    bias = dual.start.sum() if dual.regularized else np.nan
    return WorkingSet(block, table, dual.split, bias, dual.gap(dual.start) or 1.0)


def optimiser(dual, dtype=np.float64):
    """A function that optimises `dual`. Each call goes on from where the last one stopped."""
    work, size = working_set(dual, dtype), len(dual.p)

    def optimise(target, max_steps=10**6, max_cost=np.inf, relax=1.0, spare_bytes=0):
        beta, reached = work.optimise(target, max_steps, max_cost, relax, spare_bytes, Stop())
        return Result(beta[:size].copy(), reached, work.steps)

    return optimise


@dataclass
class Dual:
    """Maximise p.beta - beta'K beta / 2 over lo <= beta <= hi.

    The variables before `split` keep their sum, and so do the rest. With a regularised bias the
    kernel is K + 1, and no sum is kept.
    """

    K: np.ndarray
    p: np.ndarray
    start: np.ndarray
    lo: np.ndarray
    hi: np.ndarray
    split: int
    regularized: bool = False

    @property
    def groups(self):
        return [part for part in np.split(np.arange(len(self.p)), [self.split]) if len(part)]

    def gradient(self, beta):
        return self.p - (self.K + self.regularized) @ beta

    def objective(self, beta):
        return beta @ (self.p + self.gradient(beta)) / 2

    def ends(self, beta):
        """The gradients of the variables that can rise, and of those that can fall."""
        gradient = self.gradient(beta)
        rise = np.where(beta < self.hi, gradient, -np.inf)
        return rise, np.where(beta > self.lo, gradient, np.inf)

    def gap(self, beta):
        """The KKT violation. Where K is positive semidefinite, zero proves the optimum."""
        rise, fall = self.ends(beta)
        if self.regularized:
            return max(rise.max(), 0) - min(fall.min(), 0)
        return max(0, *(rise[group].max() - fall[group].min() for group in self.groups))

    def n_free(self, beta):
        return np.count_nonzero((self.lo < beta) & (beta < self.hi))

    def assert_feasible(self, beta):
        assert (self.lo <= beta).all() and (beta <= self.hi).all()
        for group in [] if self.regularized else self.groups:
            assert abs((beta - self.start)[group].sum()) <= 1e-11 * max(np.abs(beta).sum(), 1)

    def assert_solved(self, result, target):
        """The gap is measured afresh, so it has a little room for the drift of the gradients."""
        assert result.reached
        self.assert_feasible(result.beta)
        assert self.gap(result.beta) <= 1.1 * target


def rbf(X, gamma):
    return np.exp(-gamma * np.square(X[:, None] - X).sum(axis=2))


def boxes(K, sums="one group", seed=0):
    """Any gradient, in boxes of which some have zero on an edge, from a start partly inside."""
    rng, size = np.random.default_rng(seed), len(K)
    n_groups, regularized = SUMS[sums]
    lo, hi = rng.uniform(0.1, 1, (2, size)) * [[-1], [1]]
    edge = rng.integers(3, size=size)
    lo[edge == 0], hi[edge == 1] = 0, 0
    start = rng.uniform(lo, hi) * (rng.random(size) < 0.3)
    split = size if n_groups == 1 else 2 * size // 5
    return Dual(K, rng.normal(size=size), start, lo, hi, split, regularized)


def two_classes(K, y, C, sums="one group"):
    """The dual of C classification, for labels of -1 and 1."""
    n_groups, regularized = SUMS[sums]
    lo, hi = C * np.minimum(y, 0), C * np.maximum(y, 0)
    return Dual(K, y, np.zeros(len(y)), lo, hi, len(y) // n_groups, regularized)
