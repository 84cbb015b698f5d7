"""What a search found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.model.model import Model

from .chains import Trial
from .grid import Axes, Grid
from .heat_map import draw_heat_map


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The scores of a grid of settings, and the best one's model."""

    grid: Grid
    trials: list[list[Trial]]
    """For each cell of the grid, its outcome on each fold."""
    scoring: str
    """The name of the score."""
    seconds: float
    model: Model | None = None
    """The best settings, trained on all the rows. None with `refit=False`."""
    positive: Any = None
    """The positive class, if the score has one or it was given. Otherwise None."""

    @property
    def axes(self) -> Axes:
        """The values tried for each setting, in the order of the axes of `scores`."""
        return self.grid.axes

    @cached_property
    def fold_scores(self) -> Array:
        """`scores` before the mean, with one more axis for the folds."""
        scores = [[trial.score for trial in trials] for trials in self.trials]
        return np.reshape(scores, (*self.grid.shape, -1))

    @property
    def scores(self) -> Array:
        """Each cell's mean score over the folds, or NaN if it lacks one."""
        return np.asarray(self.fold_scores.mean(axis=-1))

    @property
    def ranking(self) -> list[int]:
        """The cells that have a score, best first. Ties keep the order of the grid."""
        scores = self.scores.ravel()
        order = np.argsort(-scores, kind="stable")
        return list(order[~np.isnan(scores[order])].tolist())

    @property
    def best(self) -> dict[str, Any]:
        """The best cell, as keywords for `train`."""
        return dict(self.grid.cells[self.ranking[0]])

    @property
    def best_score(self) -> float:
        return float(self.scores.flat[self.ranking[0]])

    @property
    def edges(self) -> dict[str, str]:
        """The settings whose best value is the "lowest" or "highest" of several that were tried."""
        edges = {}
        for name, best in self.best.items():
            numbers = {value for value in self.axes[name] if not isinstance(value, str)}
            if len(numbers) > 1 and best in (min(numbers), max(numbers)):
                edges[name] = "lowest" if best == min(numbers) else "highest"
        return edges

    @property
    def failures(self) -> list[tuple[dict[str, Any], str]]:
        """The cells that could not be solved or scored, each with the reason."""
        return self._problems("failure")

    @property
    def shortfalls(self) -> list[tuple[dict[str, Any], str]]:
        """The cells with a fit that stopped before it reached `tol`, each with the reason."""
        return self._problems("shortfall")

    def plot(self, ax: Any = None) -> Any:
        """Draw a heat map of the scores on `ax`, or on a new pyplot figure. Returns the axes.

        Of more than two settings that vary, the others are held at their best values.
        """
        return draw_heat_map(self.axes, self.scores, self.ranking[0], self.scoring, ax)

    def _problems(self, kind: str) -> list[tuple[dict[str, Any], str]]:
        messages = ([getattr(trial, kind) for trial in trials] for trials in self.trials)
        return [
            (cell, next(filter(None, said)))
            for cell, said in zip(self.grid.cells, messages, strict=True)
            if any(said)
        ]

    def __repr__(self) -> str:
        size = f"cells {len(self.trials):,}, folds {len(self.trials[0]):,}"
        if not self.ranking:
            return f"<Search: {size}, no score>"
        about = "" if self.positive is None else f", positive class {self.positive!r}"
        return f"<Search: {size}{about}, best {self.scoring} {self.best_score:.4g} at {self.best}>"
