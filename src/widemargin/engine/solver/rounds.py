"""One round of the solver: how large a working set to take, its block, and its optimum."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.blocks import Block, block_bytes
from widemargin.engine.gram.grams import Gram
from widemargin.engine.runtime.team import Team

from .active_set import ActiveSet
from .smo import WorkingSet

WHOLE_SIZE = 400
"""A problem with no more variables than this is one working set, in float64."""
_LAZY_SIZE = 2500  # so is one of this many, if its kernel lines can come on demand
_SIZE_PER_FREE = 1.5
_LEAST_BYTES = 4 * 2**20  # a whole problem's block and Newton step
_NO_MEMORY = np.empty(0, np.uint8)


@dataclass(frozen=True)
class Budget:
    """What one solve may use."""

    n_bytes: float
    max_steps: int = 2**62
    max_rounds: int = 2**62
    relax: float = 1.0
    polish: bool = False
    """Go on well past `tol` while that is cheap."""

    def after(self, steps: int, rounds: int = 0) -> Budget:
        """What is left once so much has been done."""
        return replace(self, max_steps=self.max_steps - steps, max_rounds=self.max_rounds - rounds)


def stages(target: float, cost: float, polish: bool) -> list[tuple[float, float]]:
    """The gap to aim for in a working set and the cost to give up at; then those of polishing."""
    return [(target, cost), (target * 1e-7, 2e5)][: 1 + polish]


class Rounds:
    """Optimises the working sets of a problem of this size, and counts the work."""

    def __init__(self, gram: Gram, budget: Budget, team: Team, whole: ActiveSet) -> None:
        self.gram, self.budget, self.team = gram, budget, team
        self.count = self.steps = self.kernel_values = 0
        self.is_whole = whole.n_variables <= WHOLE_SIZE
        usual = min(max(512, whole.n_rows // 24), 1024, whole.n_variables // 4)
        self._least = WHOLE_SIZE if self.is_whole else usual
        # A round costs its size squared for the block, and its size times the rows to update.
        self._most = min(max(4096, 18 * math.sqrt(whole.n_rows)), 12288)
        self._n_bytes = max(budget.n_bytes, _LEAST_BYTES)
        self._memory = _NO_MEMORY
        # It starts low, since a long float32 round may be fitting the block's rounding.
        self._float32_effort = 125.0

    def size(self, active: ActiveSet, precise: bool) -> int:
        """Coupled free variables converge slowly unless they are in one working set."""
        if self._suits_lazy(active, precise):
            return active.n_variables
        wanted = min(max(self._least, _SIZE_PER_FREE * active.n_free), self._most)
        return int(min(wanted, self._fitting_size(precise)))

    def optimise(
        self, active: ActiveSet, chosen: Array, target: float, precise: bool
    ) -> tuple[Array, Array, bool]:
        """Narrow the gap among the sorted variables `chosen` to `target`.

        Returns the rows whose coefficients changed, the changes, and whether it got there.
        """
        chosen, rows, table, split = active.arrange(chosen)
        lazy = self._suits_lazy(active, precise)
        block = self._block(rows, precise, lazy)
        work = WorkingSet(block, table, split, active.bias, active.gap)
        budget, stop = self.budget, self.team.stop
        steps = min(budget.max_steps - self.steps, Budget.max_steps)
        spare = self._n_bytes - len(self._memory)
        # The block's own gradients drift, so a round is kept to a sane length and depth.
        cost = 3e7 + (2000.0 if precise else self._float32_effort) * len(chosen) ** 2
        target = max(target, active.gap * (1e-13 if precise else 1e-4))
        (beta, reached), *_ = [
            work.optimise(gap, steps, most, budget.relax, spare, stop)
            for gap, most in stages(target, cost, budget.polish and self.is_whole)
        ]
        if not reached:
            self._float32_effort = min(4 * self._float32_effort, 2000.0)
        self.count += 1
        self.steps += work.steps
        self.kernel_values += lazy * block.n_filled * len(rows)
        return *active.assign(chosen, beta), reached

    def _fitting_size(self, precise: bool) -> float:
        return math.sqrt(self._n_bytes / 2 / (8 if precise else 4))

    def _suits_lazy(self, active: ActiveSet, precise: bool) -> bool:
        return (
            self.gram.cheap_lines
            and 4 * active.n_free < active.n_variables <= _LAZY_SIZE
            and active.n_variables <= self._fitting_size(precise)
        )

    def _block(self, rows: Array, precise: bool, lazy: bool) -> Block:
        n_bytes = block_bytes(len(rows), precise)
        if n_bytes > len(self._memory):
            room = n_bytes if lazy else max(n_bytes, min(2 * n_bytes, int(self._n_bytes / 2)))
            self._memory = _NO_MEMORY  # so that the old memory is gone before the new comes
            self._memory = np.empty(room, np.uint8)
        if lazy:
            return self.gram.lazy_block(rows, precise, self._memory)
        block = Block(rows, precise, self._memory)
        self.kernel_values += self.gram.block(rows, block.values(), self.team)
        block.seal()
        return block
