"""Solves the class pairs of a fit together, when all are small."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.settings import Settings
from widemargin.engine.gram.blocks import Block, block_bytes
from widemargin.engine.gram.grams import FeatureGram, SharedGram
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.pairs import Pairs
from widemargin.engine.solver.problem import Problem
from widemargin.engine.solver.rounds import stages

from .formulations import Machine
from .pair_values import PairValues

MOST_ROWS = 700
"""Of a pair. Above this, float32 gains more than Python costs."""
_AT_A_TIME = 4096
_MOST_COST = 1e8  # cycles, after which a pair is left to the general solver


@dataclass(frozen=True, eq=False)
class Folds:
    """How to hold out rows for calibration, and where their decision values go."""

    shuffled: Array
    """The rows of each class, in the order that they are dealt."""
    count: int
    least_rows: int
    crowded_share: float
    """If more of a pair's rows than this are support vectors, all its rows are dealt."""
    roughness: float
    record: Callable[[int, PairValues], None]
    """Takes a pair's index and its values."""


def suits(settings: Settings) -> bool:
    plain = settings.task == "classify" and settings.nu is None and settings.bias == "free"
    return plain and settings.max_iter < 0 and settings.max_rounds is None


def solve_pairs(
    gram: FeatureGram | SharedGram,
    class_starts: Array,
    pairs: list[tuple[int, int]],
    weights: Array,
    settings: Settings,
    polish: bool,
    folds: Folds | None,
    team: Team,
    at_once: int,
) -> Iterator[Machine | None]:
    """A machine for each pair (+1 class, -1 class), or None if it needs the general solver."""
    rounding = (gram.source if isinstance(gram, SharedGram) else gram).rounding(True)
    goes = np.array(stages(Problem.aim * settings.tol, _MOST_COST, polish))
    C, tol, starts = settings.C, settings.tol, class_starts.tolist()
    if folds is not None and polish:
        folds = replace(folds, roughness=0.0)

    def new_block(rows: Array) -> Block:
        return gram.lazy_block(rows, True, np.empty(block_bytes(len(rows), True), np.uint8))

    for first in range(0, len(pairs), _AT_A_TIME):
        some = np.array(pairs[first : first + _AT_A_TIME], np.intp)
        job = Pairs(class_starts, some, C * weights, goes, rounding, new_block, folds)
        team.run(job, at_once)
        for index, result in enumerate(job.results.tolist(), first):
            level, objective, violation, term_size, start, count, steps, n_values = result
            if not violation <= tol:
                yield None
                continue
            if folds is not None:
                sides = [np.arange(starts[code], starts[code + 1]) for code in pairs[index]]
                rows = np.concatenate(sides)
                positive = np.arange(len(rows)) < len(sides[0])
                part = slice(start, start + len(rows))
                found = job.all_coef[part], job.trained[part], job.held_out[part]
                folds.record(index, PairValues(rows, positive, *found, C, term_size))
            part = slice(start, start + count)
            rows, coef = job.rows[part].copy(), job.coef[part].copy()
            values = 0 if isinstance(gram, SharedGram) else n_values
            yield Machine(rows, coef, level, C, 1.0, objective, violation, steps, 1, values, "")
