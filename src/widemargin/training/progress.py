"""Tells a callback or a bar how a fit is going."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.report import Progress
from widemargin.engine.solver.problem import Problem
from widemargin.engine.solver.solver import Solver

_SEED_WORK = 0.22  # of a solve, spent on a sample or on the scores of a given start
_EARLY_WORK = 1 / 3  # of the rest, spent while most variables find their bounds
_SOLVED_FRACTION = 0.99  # Just short of 1, which is kept for the very end.


class Estimate:
    """The share of a solve's work that is done. The constants are fitted to traces of long fits.

    After the seed, the gap falls about linearly with the work while variables go to their bounds,
    and then geometrically while the free ones settle.
    """

    def __init__(self) -> None:
        self._base: float | None = None
        self._widest = 0.0

    def update(self, problem: Problem, gap: float, seed: float | None) -> float:
        """While only a sample is being solved, `seed` is its support vectors over all rows."""
        if seed is not None or self._base is None:
            self._base = _SEED_WORK if seed is not None or problem.variables[1].any() else 0.0
        if seed is not None:
            return min(1.5 * seed, _SEED_WORK)
        if not 0 < gap < math.inf:
            return self._base
        self._widest = widest = max(self._widest, gap)
        late = min(math.log(widest / gap) / math.log(max(widest / problem.tol, 2)), 1)
        descent = _EARLY_WORK * (1 - gap / widest) + (1 - _EARLY_WORK) * late
        return self._base + (0.99 - self._base) * descent


def pair_costs(class_starts: Array, pairs: Array) -> Array:
    """The relative work of each pair's problem: its rows times about its support vectors."""
    sizes = np.diff(class_starts).astype(float)
    first, second = sizes[np.transpose(pairs)]
    costs: Array = (first + second) * np.sqrt(first * second)
    return costs


def open_bar(**options: Any) -> Any:
    """A tqdm bar that starts no thread."""
    from tqdm.auto import tqdm

    class Bar(tqdm):
        # tqdm's monitor is a thread that would outlive the call, and warn if it had no room. It
        # redraws bars that have learnt to skip updates, and with miniters=0 this one skips none.
        monitor_interval = 0

    return Bar(miniters=0, **options)


class Meter:
    """The progress of some solves, which any threads may report. Use it with `with`.

    `costs` is the relative work of each, or just their number.
    """

    def __init__(
        self,
        progress: bool | Callable[[Progress], object],
        costs: int | Array,
        activity: str = "training",
    ) -> None:
        self._activity = activity
        self._callback = progress if callable(progress) else self._draw if progress else None
        if self._callback is not None:
            self._costs = np.ones(costs) if isinstance(costs, int) else np.asarray(costs)
            self._fractions = np.zeros(len(self._costs))
            self._done, self._total, self._unfinished = 0.0, self._costs.sum(), len(self._costs)
        self._started = time.perf_counter()
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Meter:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def gauge(self, index: int) -> Callable[[Problem, float, float | None], None] | None:
        """What to call after each round of a solve, with the arguments of `Estimate.update`."""
        if self._callback is None:
            return None
        estimate = Estimate()
        return lambda problem, gap, seed: self._report(
            index, estimate.update(problem, gap, seed), gap
        )

    def watcher(self, index: int) -> Callable[[Solver], None] | None:
        if (gauge := self.gauge(index)) is None:
            return None

        def watch(solver: Solver) -> None:
            # The whole has no support vector until its sample is solved.
            whole = solver.all
            seed = None if whole.n_support else np.count_nonzero(solver.beta()) / whole.n_rows
            gauge(solver.problem, solver.gap, seed)

        return watch

    def solved(self, index: int | Array, violation: float) -> None:
        """These solves have ended, but the rest of their set, and any calibration, have not."""
        self._report(index, _SOLVED_FRACTION, violation)

    def finish(self, index: int | Array, violation: float) -> None:
        self._report(index, 1.0, violation)

    def _report(self, index: int | Array, fraction: float, violation: float) -> None:
        if self._callback is None:
            return
        with self._lock:
            gains = np.maximum(fraction - self._fractions[index], 0)
            self._fractions[index] = np.maximum(self._fractions[index], fraction)
            self._done += float((gains * self._costs[index]).sum())
            self._unfinished -= int(np.count_nonzero(gains)) if fraction == 1 else 0
            done = float(min(self._done / self._total, 1.0)) if self._unfinished else 1.0
            self._callback(Progress(done, violation, time.perf_counter() - self._started))

    def _draw(self, progress: Progress) -> None:
        if self._bar is None:
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
            self._bar = open_bar(desc=self._activity, total=1.0, bar_format=layout, smoothing=0)
        self._bar.set_postfix_str(f"violation {progress.violation:.2g}", refresh=False)
        self._bar.update(progress.fraction - self._bar.n)
