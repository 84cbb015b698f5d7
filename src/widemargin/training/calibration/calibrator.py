"""Calibrates a classifier while its class pairs are solved.

`held_out` finds the values that a pair's rows get while they are held out, and `sigmoids` fits the
pair's sigmoid to them. With more than two classes, `common_factor` then scales all the sigmoids.
"""

from __future__ import annotations

import math

import numpy as np

from widemargin.engine.runtime.team import Team
from widemargin.model.probabilities import Calibration
from widemargin.training.fitting import Desk, Fitter
from widemargin.training.formulations import Machine
from widemargin.training.pair_values import PairValues
from widemargin.training.small_pairs import Folds

from .common_factor import CommonFactor
from .held_out import FoldSolver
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
        self._pairs = fitter.pairs if many else [(1, 0)]  # The +1 class comes first.
        self._sigmoids = np.zeros((len(fitter.pairs), len(Sigmoid._fields)))

    def add(self, index: int, desk: Desk, machine: Machine, team: Team) -> None:
        """Calibrate pair `index`, which `desk` has just solved."""
        self._record(index, self._folds.values(desk, machine, team))

    def small_folds(self) -> Folds:
        return self._folds.for_small_pairs(self._record)

    def finish(self, machines: list[Machine], team: Team) -> Calibration:
        """The calibration of the whole model, once every pair has been added."""
        sigmoids = Sigmoid(*self._sigmoids.T.copy())
        if self._common_factor is not None:
            sigmoids = sigmoids.scaled(self._common_factor.fit(sigmoids, machines, team))
        return sigmoids.calibration()

    def _record(self, index: int, values: PairValues) -> None:
        positive, negative = self._pairs[index]
        sigmoid, held_out = self._sigmoid_fitter.fit(negative, positive, values)
        # Values that vary by rounding alone come out differently when the model predicts.
        if sigmoid.slope > self._safe_slope and sigmoid.slope * _ROUNDING * values.term_size > 1:
            sigmoid = sigmoid.scaled(0)
        if sigmoid.slope > self._most_slope:
            sigmoid = sigmoid.scaled(self._most_slope / sigmoid.slope)
        self._sigmoids[index] = sigmoid
        if self._common_factor is not None:
            self._common_factor.record(negative, positive, values, held_out)
