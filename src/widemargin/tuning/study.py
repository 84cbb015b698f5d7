"""One search: check the data and the grid, run the chains, and refit the best cell."""

from __future__ import annotations

import inspect
import time
import warnings
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from widemargin.core.inputs import check_rows, check_targets, check_weights, column_names
from widemargin.core.kernels import tables_are_standardized
from widemargin.core.report import ConvergenceWarning
from widemargin.core.resources import resolve_threads
from widemargin.core.settings import ParameterError, Settings, check_progress
from widemargin.core.splits import resolve_seed
from widemargin.engine.runtime.team import Team
from widemargin.model.model import Model
from widemargin.training.progress import Meter
from widemargin.training.train import encode, train
from widemargin.training.training_set import TrainingSet

from .chains import Chain, Material, Trial
from .folds import resolve_folds
from .grid import AXES, Grid, completed, read_axes, spell
from .positive import choose_positive
from .result import Search
from .schedule import MemoryPlan, bare_fitter, run_here, run_on_cluster
from .scoring import Scoring, default_scoring

_SETTINGS = {item.name for item in fields(Settings)}


class Study:
    """A search under way. After an interrupted `run`, `result` has the cells that were finished."""

    def __init__(
        self,
        X: Any,
        y: Any,
        folds: Any,
        scoring: Scoring | None,
        keywords: dict[str, Any],
        *,
        positive: Any = None,
        defaults: dict[str, Any] | None = None,
    ) -> None:
        """`defaults` take the place of `train`'s for the axes that are not searched."""
        self._started = time.perf_counter()
        call = inspect.signature(train).bind(X, y, **keywords)
        call.apply_defaults()
        self._options = options = call.arguments
        defaults = defaults or {}
        self._keywords = defaults | {
            name: value for name, value in keywords.items() if name not in AXES or value is not None
        }
        wanted = {name: value for name, value in keywords.items() if name in _SETTINGS}
        if options["prepare"] and tables_are_standardized(wanted.get("kernel")):
            wanted["standardize"] = True
        check_progress(options["progress"])
        settings, given = read_axes(wanted)
        self._scoring = scoring = scoring or default_scoring(settings.task)
        with Team(resolve_threads(options["threads"])) as team:
            self._material = self._gather(settings, folds, scoring.scorer, team)
            data = self._material.data
            probe = bare_fitter(data, replace(settings, gamma="scale", degree=1), team)
        self._positive = choose_positive(positive, scoring, settings.task, data)
        if scoring.scorer is not None and scoring.takes_positive:
            scorer = partial(scoring.scorer, positive=self._positive)
            self._material = replace(self._material, scorer=scorer)
        self.grid = Grid(completed(given, settings, data, probe.kernel.gamma, probe.gram))
        learns = settings.standardize or "scale" in self.grid.axes.get("gamma", ())
        self._plan = MemoryPlan.choose(self._material, settings, probe.gram, learns)
        self._settings = replace(settings, memory=self._plan.chain_megabytes, **defaults)
        self._trials: dict[tuple[int, int], Trial] = {}

    def _gather(self, settings: Settings, folds: Any, scorer: Any, team: Team) -> Material:
        X, y, sample_weight = (self._options[name] for name in ("X", "y", "sample_weight"))
        table, model_fields = None, {"feature_names": column_names(X)}
        if self._options["prepare"]:
            from widemargin.preparation import as_table, drop_unlabelled

            table, y, sample_weight, _ = drop_unlabelled(X := as_table(X), y, sample_weight)
            if len(table) < len(X) and not isinstance(folds, int | np.integer):
                raise ValueError(
                    "Some rows have no target, so folds of your own would not match the rows that "
                    "are left. Drop those rows first, or give folds as a number."
                )
            X, _ = encode(table, check_weights(sample_weight, len(table)))
        matrix = check_rows(X)
        weights = check_weights(sample_weight, len(matrix))
        data = TrainingSet.build(matrix, y, weights, replace(settings, class_weight=None), team)
        if settings.task == "regress":
            y = check_targets(y, len(matrix))
        elif y is not None and len(y := np.asarray(y).ravel()) != len(matrix):
            raise ValueError(f"X has {len(matrix)} rows but y has {len(y)}. They must match.")
        seed = resolve_seed(self._options["random_state"])
        shows_frame = scorer is not None and model_fields["feature_names"] and table is None
        return Material(
            data=data,
            table=table,
            frame=X if shows_frame else None,
            fields=model_fields,
            y=y,
            weights=weights,
            weighted=sample_weight is not None,
            splits=resolve_folds(
                folds, np.empty((len(matrix), 0)) if table is not None else X, y, data, seed
            ),
            scorer=scorer,
            seed=seed,
        )

    def run(self, client: Any = None) -> None:
        """Fit and score every cell on every fold."""
        if not (client is None or hasattr(client, "scatter")):
            raise ParameterError(f"client must be a distributed.Client or None, not {client!r}.")
        material, threads = self._material, self._options["threads"]
        settings = [replace(self._settings, **cell) for cell in self.grid.cells]
        kernels = [
            [
                Chain(fold, walk, [settings[cell] for cell in walk])
                for walk in walks
                for fold in range(len(material.splits))
            ]
            for walks in self.grid.walks()
        ]
        numbers = {chain: at for at, chain in enumerate(c for chains in kernels for c in chains)}
        with Meter(self._options["progress"], len(numbers), "searching") as meter:

            def record(chain: Chain, trials: list[Trial]) -> None:
                for cell, trial in zip(chain.cells, trials, strict=True):
                    self._trials[cell, chain.fold] = trial
                meter.finish(numbers[chain], max(trial.violation for trial in trials))

            if client is None:
                run_here(material, kernels, self._plan, resolve_threads(threads), record)
            else:
                threads = resolve_threads(1 if threads is None else threads)
                run_on_cluster(client, material, kernels, self._plan, threads, record)

    def result(self, model: Model | None = None) -> Search:
        """The search as it stands."""
        folds = range(len(self._material.splits))
        trials = [
            [self._trials.get((cell, fold)) or Trial() for fold in folds]
            for cell in range(len(self.grid.cells))
        ]
        seconds = time.perf_counter() - self._started
        return Search(self.grid, trials, self._scoring.name, seconds, model, self._positive)

    def conclude(
        self, refit: bool = True, slow: type[Warning] | None = ConvergenceWarning
    ) -> Search:
        """Refit, and warn of cells that went wrong. `slow` is for fits that stopped short."""
        model = self._refit() if refit else None
        search, total = self.result(model), len(self.grid.cells)
        failures, shortfalls = search.failures, search.shortfalls
        if len(failures) == total:
            raise ValueError(f"No setting could be scored. {_first(failures)}")
        if failures:
            message = f"{len(failures)} of {total} settings have no score. {_first(failures)}"
            warnings.warn(message, stacklevel=3)
        if shortfalls and slow is not None:
            message = f"{len(shortfalls)} of {total} settings stopped short. {_first(shortfalls)}"
            warnings.warn(message, slow, stacklevel=3)
        return search

    def _refit(self) -> Model | None:
        """The best cell that can be solved on all the rows. Any before it lose their scores."""
        keywords: dict[str, Any] = {**self._keywords, "random_state": self._material.seed}
        if callable(keywords.get("progress")):
            keywords["progress"] = False  # it has been told that the work is done
        for cell in self.result().ranking:
            try:
                return train(
                    self._options["X"], self._options["y"], **keywords | self.grid.cells[cell]
                )
            except ValueError as error:
                self._trials[cell, 0] = Trial(failure=f"The fit on all the rows failed. {error}")
        return None


def _first(problems: list[tuple[dict[str, Any], str]]) -> str:
    cell, message = problems[0]
    return f"With {spell(cell)}: {message}" if cell else message
