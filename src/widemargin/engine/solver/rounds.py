"""One round of the solver: how large a working set to take, its block, and its optimum."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.blocks import Block, block_bytes
from widemargin.engine.gram.grams import Gram
from widemargin.engine.runtime import costs
from widemargin.engine.runtime.team import Team

from .active_set import ActiveSet
from .policy import FLOAT32_DEPTH, FLOAT64_DEPTH
from .smo import WorkingSet

WHOLE_SIZE = 400
"""A problem with no more variables than this is one working set, in float64."""
# An active set of up to 2500 variables is one working set too, in either precision, if its kernel
# lines can come on demand and under a quarter are free. Most lines are then never computed.
_LAZY_SIZE, _LAZY_VARIABLES_PER_FREE = 2500, 4
# Where all the values are stored, the whole problem is one working set that reads them in place.
# A step then waits for two long lines, which beats gathering blocks as long as each line is read
# only a few times: once for a support vector, and so many more times for a free one. That is
# checked after each stretch of steps, which counts as a round.
_READS_PER_FREE, _STRETCH = 8, 1000

# A round costs its size squared for the block, and its size times the rows to update the gradients.
# Larger working sets take fewer rounds. The usual size is a 24th of the rows, kept between 512
# and 1024, but no more than a quarter of the variables.
_ROWS_PER_PLACE, _USUAL_SIZES, _VARIABLES_PER_PLACE = 24, (512, 1024), 4
# It grows to hold the free variables and half as many again. The cap on that is 18 sqrt(rows), kept
# between 4096 and 12288.
_SIZE_PER_FREE, _SIZE_PER_ROOT_OF_ROWS, _LARGEST_SIZES = 1.5, 18, (4096, 12288)
# Where rows are kept, each round has a pass over them all, so fewer and larger ones are better.
_KEPT_ROWS_PER_PLACE, _KEPT_USUAL_SIZES, _KEPT_SIZE_PER_FREE = 8, (512, 2048), 2.0
_KEPT_GROWTH = 6  # The memory of their first block has room for so many times its bytes.

# A working set's own gradients drift, so a round is limited in length and in depth. The effort
# that it may take (see costs.pyx) grows by this factor with each round that is cut short.
_EFFORT_GROWTH = 4
# Polishing aims at this share of the target.
_POLISH_SHARE = 1e-7

_LEAST_BYTES = 4 * 2**20  # A whole problem's block and Newton step need this much.
_NO_MEMORY = np.empty(0, np.uint8)


@dataclass(frozen=True)
class Budget:
    """What one solve may use."""

    n_bytes: float
    max_steps: int = 2**62
    max_rounds: int = 2**62
    relax: float = 1.0
    """The factor on the one-variable steps of a regularised bias."""
    polish: bool = False
    """Go on well past `tol` while that is cheap."""

    def after(self, steps: int, rounds: int = 0) -> Budget:
        """What is left once so much has been done."""
        return replace(self, max_steps=self.max_steps - steps, max_rounds=self.max_rounds - rounds)


def stages(target: float, cost: float, polish: bool) -> list[tuple[float, float]]:
    """The gap to aim for in a working set and the cost to give up at; then those of polishing."""
    if polish:
        return [(target, cost), (target * _POLISH_SHARE, costs.POLISH_COST)]
    return [(target, cost)]


class Rounds:
    """Optimises the working sets of a problem of this size, and counts the work."""

    def __init__(self, gram: Gram, budget: Budget, team: Team, whole: ActiveSet) -> None:
        self.gram, self.budget, self.team = gram, budget, team
        self.count = self.steps = self.kernel_values = 0
        self.is_whole = whole.n_variables <= WHOLE_SIZE
        if gram.keeps_rows:
            usual = _clip(whole.n_rows // _KEPT_ROWS_PER_PLACE, *_KEPT_USUAL_SIZES)
        else:
            usual = _clip(whole.n_rows // _ROWS_PER_PLACE, *_USUAL_SIZES)
        usual = min(usual, whole.n_variables // _VARIABLES_PER_PLACE)
        self._usual_size = WHOLE_SIZE if self.is_whole else usual
        self._size_per_free = _KEPT_SIZE_PER_FREE if gram.keeps_rows else _SIZE_PER_FREE
        self._n_rows = whole.n_rows
        self._n_bytes = max(budget.n_bytes, _LEAST_BYTES)
        self._memory = _NO_MEMORY  # of the block, kept from round to round
        self._float32_effort = costs.FIRST_FLOAT32_EFFORT
        self._may_read_in_place = not self.is_whole

    def size(self, active: ActiveSet, precise: bool) -> int:
        """The next working set's size. It grows with the free variables, which are coupled and
        converge slowly unless they are in one working set."""
        if self._suits_lazy(active, precise) or self.reads_in_place(precise):
            return active.n_variables
        largest = _clip(_SIZE_PER_ROOT_OF_ROWS * math.sqrt(self._n_rows), *_LARGEST_SIZES)
        return min(self.room(active, precise), int(largest))

    def room(self, active: ActiveSet, precise: bool) -> int:
        """That size, with no cap but the memory."""
        wanted = max(self._size_per_free * active.n_free, self._usual_size)
        return int(min(wanted, self._size_for_memory(precise)))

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
        if precise:
            effort, depth = costs.FULL_EFFORT, FLOAT64_DEPTH
        else:
            effort, depth = self._float32_effort, FLOAT32_DEPTH
        max_cost = costs.ROUND_BASE_COST + effort * len(chosen) ** 2
        beta, reached = self._run(work, max(target, active.gap * depth), max_cost)
        if not reached:
            self._float32_effort = min(_EFFORT_GROWTH * self._float32_effort, costs.FULL_EFFORT)
        self.count += 1
        self.steps += work.steps
        if lazy:
            self.kernel_values += block.n_filled * len(rows)
        moved_rows, changes = active.assign(chosen, beta)
        return moved_rows, changes, reached

    def reads_in_place(self, precise: bool) -> bool:
        return self._may_read_in_place and self.gram.stores(precise)

    def in_place(self, active: ActiveSet, target: float, precise: bool) -> Iterator[float]:
        """Narrow the gap of all the active variables, while reading in place pays. After each round
        it assigns them and yields their gap. It leaves their scores to the caller."""
        # In the stored order, and for a regression one side after the other, lines are long runs.
        places = np.argsort(self.gram.stored_places(active.rows), kind="stable")
        by_side = active.variables_of(places).reshape(active.n_rows, -1).T.ravel()
        chosen, rows, table, split = active.arrange(by_side)
        block = self.gram.stored_block(rows, precise)
        work = WorkingSet(block, table, split, active.bias, active.gap)
        target = max(target, active.gap * (FLOAT64_DEPTH if precise else FLOAT32_DEPTH))
        budget, earlier_steps, reached = self.budget, self.steps, False
        while self._may_read_in_place and not reached and self.count < budget.max_rounds:
            limit = min(work.steps + _STRETCH, budget.max_steps - earlier_steps)
            beta, reached = work.optimise(target, limit, math.inf, budget.relax, 0, self.team.stop)
            active.assign(chosen, beta)
            self.count, self.steps = self.count + 1, earlier_steps + work.steps
            worth = active.n_support + _READS_PER_FREE * active.n_free
            can_go_on = work.steps == limit and self.steps < budget.max_steps
            self._may_read_in_place = reached or (can_go_on and work.steps < worth)
            yield work.gap()

    def _run(self, work: WorkingSet, target: float, max_cost: float) -> tuple[Array, bool]:
        """The working set's beta, and whether it reached `target`. Polishing need not succeed."""
        relax, stop = self.budget.relax, self.team.stop
        max_steps = min(self.budget.max_steps - self.steps, Budget.max_steps)
        spare_bytes = self._n_bytes - len(self._memory)
        results = [
            work.optimise(gap, max_steps, cost, relax, spare_bytes, stop)
            for gap, cost in stages(target, max_cost, self.budget.polish and self.is_whole)
        ]
        return results[0]  # Its beta is a view, which polishing has updated.

    def _size_for_memory(self, precise: bool) -> float:
        """The size whose block takes half the memory. The rest is for a Newton step."""
        return math.sqrt(self._n_bytes / 2 / (8 if precise else 4))

    def _suits_lazy(self, active: ActiveSet, precise: bool) -> bool:
        return (
            self.gram.cheap_lines
            and _LAZY_VARIABLES_PER_FREE * active.n_free < active.n_variables <= _LAZY_SIZE
            and active.n_variables <= self._size_for_memory(precise)
        )

    def _block(self, rows: Array, precise: bool, lazy: bool) -> Block:
        n_bytes = block_bytes(len(rows), precise)
        if n_bytes > len(self._memory):
            # Working sets tend to grow, so a full block gets room for that.
            growth = _KEPT_GROWTH if self.gram.keeps_rows else 2
            room = n_bytes if lazy else max(n_bytes, int(min(growth * n_bytes, self._n_bytes / 2)))
            self._memory = _NO_MEMORY  # so that the old memory is gone before the new comes
            self._memory = np.empty(room, np.uint8)
        if lazy:
            return self.gram.lazy_block(rows, precise, self._memory)
        block = Block(rows, precise, self._memory)
        self.kernel_values += self.gram.block(rows, block.values(), self.team)
        block.seal()
        return block


def _clip(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)
