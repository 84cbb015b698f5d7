"""Tells a callback or a bar how a fit is going."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import Any

from .engine.solver import Solver
from .report import Progress


class Meter:
    """The progress of `n_problems` solves, which any threads may report. Use it with `with`."""

    def __init__(
        self,
        progress: bool | Callable[[Progress], object],
        n_problems: int,
        activity: str = "training",
    ) -> None:
        self._activity = activity
        self._callback = progress if callable(progress) else self._draw if progress else None
        self._fractions = [0.0] * n_problems
        self._total = 0.0
        self._started = time.perf_counter()
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Meter:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def watcher(self, index: int) -> Callable[[Solver], None] | None:
        if self._callback is None:
            return None
        widest = 0.0

        def watch(solver: Solver) -> None:
            nonlocal widest
            widest = max(widest, solver.gap)
            span = math.log(max(widest / solver.problem.tol, 2))
            self._report(index, min(math.log(widest / solver.gap) / span, 0.99), solver.gap)

        return watch

    def finish(self, index: int, violation: float) -> None:
        self._report(index, 1.0, violation)

    def _report(self, index: int, fraction: float, violation: float) -> None:
        if self._callback is None:
            return
        with self._lock:
            self._fractions[index] = max(fraction, self._fractions[index])
            done = math.fsum(self._fractions) / len(self._fractions)
            self._callback(Progress(done, violation, time.perf_counter() - self._started))

    def _draw(self, progress: Progress) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
            self._bar = tqdm(desc=self._activity, total=1.0, bar_format=layout, smoothing=0)
        self._bar.set_postfix_str(f"violation {progress.violation:.2g}", refresh=False)
        self._bar.update(progress.fraction - self._bar.n)
