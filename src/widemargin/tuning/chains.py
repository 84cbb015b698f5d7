"""A chain fits one fold with one kernel at each C in turn, each fit starting from the last.

A fold is the whole data with no weight on its test rows. Rows without weight play no part in a
fit, so nothing is learnt from them: no encoding, scaling, gamma, class weight or default epsilon.
"""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.class_pairs import pair_table
from widemargin.core.inputs import to_public
from widemargin.core.settings import Settings
from widemargin.core.splits import Split
from widemargin.engine.kept.stored_grams import SubsetGram
from widemargin.engine.predict import votes
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import Solutions, repeated
from widemargin.model.model import Model
from widemargin.training.assembly import assemble
from widemargin.training.calibration.calibrator import Calibrator
from widemargin.training.fitting import Fitter, Shared
from widemargin.training.machines import Machines, MachineTable
from widemargin.training.pair_sets import PairSet
from widemargin.training.train import encode
from widemargin.training.training_set import TrainingSet
from widemargin.training.warm_start import growth

from .scoring import Scorer, accuracy, call_scorer, r_squared

_VALUES_AT_A_TIME = 2**20  # decision values or kernel values, while test rows are scored
_Solved = tuple[Solutions, Machines]


@dataclass(frozen=True, eq=False)
class Material:
    """What all the chains of a search read, and none changes."""

    data: TrainingSet
    """Of all the rows, without class weights."""
    table: Any
    """The table that each fold encodes for itself, or None."""
    frame: Any
    """The data frame that the rows came from, for a scorer to see, or None."""
    fields: dict[str, Any]
    y: Any
    weights: Array
    weighted: bool
    splits: list[Split]
    scorer: Scorer | None
    seed: int


@dataclass(frozen=True, eq=False)
class Chain:
    fold: int
    cells: list[int]
    settings: list[Settings]
    """Those of each cell, by rising C."""


@dataclass(eq=False)
class Trial:
    """One cell on one fold."""

    score: float = math.nan
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    violation: float = 0.0
    steps: int = 0
    failure: str = ""
    """Why there is no score."""
    shortfall: str = ""
    """Why the fit stopped before it reached `tol`."""


@dataclass(eq=False)
class _Stage:
    """One C of a chain, while its pairs are solved."""

    settings: Settings
    calibrator: Calibrator | None
    table: MachineTable
    seconds: list[float] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)


def run_chain(material: Material, chain: Chain, shared: Shared | None, team: Team) -> list[Trial]:
    """A trial for each of the chain's cells. `shared` holds the kernel values of all the rows."""
    try:
        fold = _Fold(material, chain, shared, team)
    except ValueError as error:
        return [Trial(failure=str(error)) for _ in chain.cells]
    fold.fitter.each_set(fold.walk, team)
    return [fold.judge(stage, team) for stage in fold.stages]


class _Fold:
    def __init__(self, material: Material, chain: Chain, shared: Shared | None, team: Team) -> None:
        self.material, self.shared = material, shared
        fit, self.test = material.splits[chain.fold]
        weights = material.weights * np.bincount(fit, minlength=len(material.weights))
        self.matrix, self.fields = material.data.matrix, material.fields
        if material.table is not None:
            self.matrix, self.fields = encode(material.table, weights)
        data = TrainingSet.build(self.matrix, material.y, weights, chain.settings[0], team)
        walk = [settings.for_target(data.target_scale) for settings in chain.settings]
        if shared is not None:
            self.merged = material.data.merged_rows()
            self.view = SubsetGram(shared.gram, self.merged[data.order])
            shared = Shared(self.view, shared.variation)
        # The largest C needs the most precision, so it decides how kernel values are kept.
        self.fitter = Fitter(data, walk[-1], team, shared)
        calibrates = walk[0].probability and material.scorer is not None
        self.stages = [
            _Stage(
                settings,
                Calibrator(self.fitter, material.seed) if calibrates else None,
                self.fitter.new_table(),
            )
            for settings in walk
        ]

    def walk(self, pairs: PairSet, team: Team) -> None:
        """Solve some pairs at every C, so that the kernel values that they cache serve all."""
        last, last_C = None, math.nan
        for stage in self.stages:
            started = time.perf_counter()
            try:
                last = solutions, machines = self._step(pairs, last, last_C, stage.settings, team)
                stage.table.put(pairs.indices, pairs.cells, machines)
                if stage.calibrator is not None:
                    stage.calibrator.add(pairs, solutions, machines, team)
            except ValueError as error:
                stage.failures[int(pairs.indices[0])], last = str(error), None
            last_C = stage.settings.C
            stage.seconds.append(time.perf_counter() - started)

    def _step(
        self, pairs: PairSet, last: _Solved | None, last_C: float, settings: Settings, team: Team
    ) -> _Solved:
        """The solutions and machines at the next C, from the `last`."""
        if last is None:
            return self.fitter.solve(pairs, self.fitter.formulate(pairs, settings), team)
        solutions, machines = last
        sizes = np.abs(solutions.beta).reshape(len(solutions.coef), -1).T
        converged = not any(remark.reason for remark in machines.remarks.values())
        if settings.nu is None and converged and (sizes < last_C * pairs.weights).all():
            # No variable is held back by its bound, so a higher bound changes nothing.
            unit, steps = np.full_like(machines.unit, settings.C), np.zeros_like(machines.steps)
            totals = machines.totals._replace(rounds=0, kernel_values=0)
            return solutions, replace(machines, unit=unit, steps=steps, totals=totals)
        form = self.fitter.formulate(pairs, settings)
        factors = repeated(growth(solutions.coef, pairs, last_C, settings), pairs.starts)
        form.batch.restart(
            factors.repeat(len(sizes)) * solutions.beta, factors * solutions.bounded_scores
        )
        return self.fitter.solve(pairs, form, team)

    def judge(self, stage: _Stage, team: Team) -> Trial:
        trial, table = Trial(fit_seconds=sum(stage.seconds)), stage.table
        if stage.failures:
            trial.failure = stage.failures[min(stage.failures)]
            return trial
        trial.violation, trial.steps = table.totals().violation, int(table.steps.sum())
        if short := table.stopped_short():
            trial.shortfall = table.remarks[min(short)].reason
        started = time.perf_counter()
        try:
            trial.score = self._score(stage, team)
        except ValueError as error:
            trial.failure = str(error)
        trial.score_seconds = time.perf_counter() - started
        return trial

    def _score(self, stage: _Stage, team: Team) -> float:
        material = self.material
        test = self.test[material.weights[self.test] > 0]
        if not len(test):
            raise ValueError("A fold has no test row with a weight above zero.")
        truth, weights = None if material.y is None else material.y[test], material.weights[test]
        if material.scorer is not None:
            model = self._model(stage, self.fields, team)
            given = weights if material.weighted else None
            return call_scorer(material.scorer, model, self._shown(test), truth, given)
        if self.shared is None:
            model = self._model(stage, {}, team)
            predicted = model.predict(self.matrix[test], threads=team.threads)
        else:
            predicted = self._read_predictions(stage.table, self.merged[test], team)
        assert truth is not None
        return (r_squared if stage.settings.task == "regress" else accuracy)(
            truth, predicted, weights
        )

    def _model(self, stage: _Stage, fields: dict[str, Any], team: Team) -> Model:
        calibration = stage.calibrator and stage.calibrator.finish(stage.table, team)
        model = assemble(
            self.fitter, stage.table, sum(stage.seconds), calibration=calibration, **fields
        )
        return replace(model, params={**model.params, "C": stage.settings.C})

    def _shown(self, rows: Array) -> Any:
        """Test rows in the form that the user gave them."""
        if self.material.table is not None:
            return self.material.table[rows]
        if (frame := self.material.frame) is not None:
            return getattr(frame, "iloc", frame)[rows]
        return to_public(self.matrix[rows])

    def _read_predictions(self, table: MachineTable, targets: Array, team: Team) -> Array:
        """For these rows of the shared matrix."""
        whole, places, classes = self.view.whole, self.view.places, self.fitter.data.classes
        if classes is None or len(classes) == 2:
            rows, coef = table.terms(0)
            sums, _ = whole.sums(places[rows], coef, targets, True, team)
            values: Array = sums[0] + table.intercept[0]
            return values if classes is None else classes[(values >= 0).astype(np.intp)]
        pair_of, winners = pair_table(len(classes)), []
        support = np.flatnonzero(table.coef.any(axis=0))
        by_class = np.split(support, support.searchsorted(table.class_starts[1:-1]))
        step = max(1, _VALUES_AT_A_TIME // max(len(table), len(support)))
        for start in range(0, len(targets), step):
            columns = whole.order[targets[start : start + step]]
            values = table.intercept[:, None].repeat(len(columns), axis=1)
            for code, rows in enumerate(by_class):
                team.stop.check()
                block = whole.matrix[np.ix_(self.view.order[rows], columns)]
                # Unlike a BLAS product, this adds its terms in one order on any number of threads.
                values[pair_of[code]] += np.einsum("lr,rt->lt", table.coef[:, rows], block)
            winners.append(votes.winners(values, np.zeros(len(columns)), len(classes)))
        return classes[np.concatenate(winners)]
