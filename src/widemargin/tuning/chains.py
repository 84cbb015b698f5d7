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
from widemargin.core.inputs import to_public
from widemargin.core.settings import Settings
from widemargin.core.splits import Split
from widemargin.engine.predict import votes
from widemargin.engine.runtime.team import Team
from widemargin.model.model import Model
from widemargin.training.assembly import assemble
from widemargin.training.calibration.calibrator import Calibrator
from widemargin.training.fitting import Desk, Fitter, Shared
from widemargin.training.formulations import Machine
from widemargin.training.train import encode
from widemargin.training.training_set import TrainingSet
from widemargin.training.warm_start import growth, restart

from .scoring import Scorer, accuracy, call_scorer, r_squared
from .sharing import FoldGram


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
    machines: dict[int, Machine] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)


def run_chain(material: Material, chain: Chain, shared: Shared | None, team: Team) -> list[Trial]:
    """A trial for each of the chain's cells. `shared` holds the kernel values of all the rows."""
    try:
        fold = _Fold(material, chain, shared, team)
    except ValueError as error:
        return [Trial(failure=str(error)) for _ in chain.cells]
    fold.fitter.each_pair(fold.walk, team)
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
            shared = Shared(FoldGram(shared.gram, self.merged[data.order]), shared.spread)
        self.fitter = Fitter(data, walk[0], team, shared)
        calibrates = walk[0].probability and material.scorer is not None
        self.stages = [
            _Stage(settings, Calibrator(self.fitter, material.seed) if calibrates else None)
            for settings in walk
        ]

    def walk(self, pair: int, team: Team) -> None:
        """Solve one pair at every C, on one desk so that its cached kernel values serve all."""
        desk, last = self.fitter.desk(pair), None
        for stage in self.stages:
            started = time.perf_counter()
            try:
                last = stage.machines[pair] = self._step(desk, last, stage.settings, team)
                if stage.calibrator is not None:
                    stage.calibrator.add(pair, desk, last, team)
            except ValueError as error:
                stage.failures[pair], last = str(error), None
            stage.seconds.append(time.perf_counter() - started)

    def _step(self, desk: Desk, last: Machine | None, settings: Settings, team: Team) -> Machine:
        """The machine at the next C, from the `last` that `desk` solved."""
        solution = desk.solution
        if last is None or solution is None:
            return self.fitter.solve(desk, self.fitter.formulate(desk.part, settings), team)
        sizes = np.abs(solution.beta).reshape(len(solution.coef), -1).T
        if (
            settings.nu is None
            and not last.reason
            and (sizes < last.unit * desk.part.weights).all()
        ):
            # No variable is held back by its bound, so a higher bound changes nothing.
            return replace(last, unit=settings.C, steps=0, rounds=0, kernel_values=0)
        form = self.fitter.formulate(desk.part, settings)
        factor = growth(solution.coef, desk.part, last.unit, settings)
        restart(form.problem, factor * solution.beta, factor * solution.sums, desk.gram, team)
        return self.fitter.solve(desk, form, team)

    def judge(self, stage: _Stage, team: Team) -> Trial:
        trial = Trial(fit_seconds=sum(stage.seconds))
        if stage.failures:
            trial.failure = stage.failures[min(stage.failures)]
            return trial
        machines = [stage.machines[pair] for pair in range(len(stage.machines))]
        trial.violation = max(machine.violation for machine in machines)
        trial.steps = sum(machine.steps for machine in machines)
        trial.shortfall = next((machine.reason for machine in machines if machine.reason), "")
        started = time.perf_counter()
        try:
            trial.score = self._score(stage, machines, team)
        except ValueError as error:
            trial.failure = str(error)
        trial.score_seconds = time.perf_counter() - started
        return trial

    def _score(self, stage: _Stage, machines: list[Machine], team: Team) -> float:
        material = self.material
        test = self.test[material.weights[self.test] > 0]
        if not len(test):
            raise ValueError("A fold has no test row with a weight above zero.")
        truth, weights = None if material.y is None else material.y[test], material.weights[test]
        if material.scorer is not None:
            model = self._model(stage, machines, self.fields, team)
            given = weights if material.weighted else None
            return call_scorer(material.scorer, model, self._shown(test), truth, given)
        if self.shared is None:
            model = self._model(stage, machines, {}, team)
            predicted = model.predict(self.matrix[test], threads=team.threads)
        else:
            predicted = self._read_predictions(machines, self.merged[test], team)
        assert truth is not None
        return (r_squared if stage.settings.task == "regress" else accuracy)(
            truth, predicted, weights
        )

    def _model(
        self, stage: _Stage, machines: list[Machine], fields: dict[str, Any], team: Team
    ) -> Model:
        calibration = stage.calibrator and stage.calibrator.finish(machines, team)
        model = assemble(
            self.fitter, machines, sum(stage.seconds), calibration=calibration, **fields
        )
        return replace(model, params={**model.params, "C": stage.settings.C})

    def _shown(self, rows: Array) -> Any:
        """Test rows in the form that the user gave them."""
        if self.material.table is not None:
            return self.material.table[rows]
        if (frame := self.material.frame) is not None:
            return getattr(frame, "iloc", frame)[rows]
        return to_public(self.matrix[rows])

    def _read_predictions(self, machines: list[Machine], targets: Array, team: Team) -> Array:
        gram, classes = self.fitter.gram, self.fitter.data.classes
        assert isinstance(gram, FoldGram)
        values = np.empty((len(machines), len(targets)))
        for line, machine in zip(values, machines, strict=True):
            sums, _ = gram.whole.sums(gram.places[machine.rows], machine.coef, targets, True, team)
            line[:] = sums[0] + machine.intercept
        if classes is None:
            return values[0]
        if len(classes) == 2:
            return classes[(values[0] >= 0).astype(np.intp)]
        return classes[votes.winners(values, np.zeros(len(targets)), len(classes))]
