"""Calibrates a classifier while its class pairs are solved.

`held_out` finds the values that a pair's rows get while they are held out, and `sigmoids` fits the
pair's sigmoid to them. With more than two classes, `common_factor` then scales all the sigmoids.
"""

from __future__ import annotations

import math

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import Solutions
from widemargin.model.probabilities import Calibration
from widemargin.training.fitting import Fitter
from widemargin.training.machines import Machines, MachineTable
from widemargin.training.pair_sets import PairSet

from .common_factor import CommonFactor
from .held_out import FoldSolver
from .pair_values import PairValues
from .sigmoids import Sigmoid, SigmoidFitter

# A decision value's rounding error is at most about this share of the sizes of its terms.
_ROUNDING = 1e-14
# A linear model predicts from its weights, with far less error. Only a slope above this shows it.
_SAFE_LINEAR_SLOPE = 1000
# A polynomial's values have a long tail, so a fresh row's may be thousands of times any that was
# seen. Values that hardly vary are therefore not magnified by more than this.
_MOST_POLY_SLOPE = 1e6


class Calibrator:
    """Gathers a sigmoid for each pair of `fitter`, from any thread."""

    def __init__(self, fitter: Fitter, seed: int) -> None:
        ranks = np.random.default_rng(seed).permutation(len(fitter.data))
        self._folds, self._sigmoid_fitter = FoldSolver(fitter, ranks), SigmoidFitter(fitter.data)
        self._safe_slope = _SAFE_LINEAR_SLOPE if fitter.kernel.name == "linear" else 0
        long_tailed = "degree" in fitter.kernel.spec.parameters
        self._most_slope = _MOST_POLY_SLOPE if long_tailed else math.inf
        many = len(fitter.pairs) > 1
        self._common_factor = CommonFactor(fitter, ranks) if many else None
        self._pairs = fitter.pairs if many else fitter.pairs[:, ::-1]  # The +1 class comes first.
        self._sigmoids = np.zeros((len(Sigmoid._fields), len(fitter.pairs)))

    def add(self, pairs: PairSet, solutions: Solutions, machines: Machines, team: Team) -> None:
        """Calibrate these pairs, which have just been solved."""
        self._record(pairs.indices, self._folds.values(pairs, solutions, machines, team), team)

    def finish(self, table: MachineTable, team: Team) -> Calibration:
        """The calibration of the whole model, once every pair has been added."""
        sigmoids = Sigmoid(*self._sigmoids.copy())
        if self._common_factor is not None:
            sigmoids = sigmoids.scaled(self._common_factor.fit(sigmoids, table, team))
        return sigmoids.calibration()

    def _record(self, indices: Array, values: PairValues, team: Team) -> None:
        positive, negative = self._pairs[indices].T
        sigmoids, held_out = self._sigmoid_fitter.fit(negative, positive, values, team)
        slopes, factors = sigmoids.slope, np.ones(len(indices))
        np.divide(self._most_slope, slopes, out=factors, where=slopes > self._most_slope)
        # Values that vary by rounding alone come out differently when the model predicts.
        factors[(slopes > self._safe_slope) & (slopes * _ROUNDING * values.term_size > 1)] = 0
        self._sigmoids[:, indices] = np.where(factors == 1, sigmoids, sigmoids.scaled(factors))
        if self._common_factor is not None:
            self._common_factor.record(negative, positive, values, held_out)
