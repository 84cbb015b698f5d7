"""Turns an earlier model into a starting point for each problem of a fit."""

from __future__ import annotations

import math

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.settings import Settings
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import repeated, totals
from widemargin.model.model import Model

from .fitting import Fitter
from .formulations import Formulation
from .pair_sets import PairSet

# Coefficients are scaled this much too far, so that clipping puts back on its bound what rounding
# would take off.
_OVERSHOOT = 1 + 1e-12
_NEARLY = 1 - 1e-9  # of its bound, from where a coefficient counts as on it


class WarmStart:
    """Support vectors are matched to rows by value, so rows may be added, dropped or moved."""

    def __init__(self, model: Model, fitter: Fitter, team: Team) -> None:
        data, settings = fitter.data, fitter.settings
        if not isinstance(model, Model) or model.task != settings.task:
            raise ValueError(f"start must be a Model with task={settings.task!r}, not {model!r}.")
        self._old_C = model.params.get("C", settings.C)
        # The old coefficients, in the lines and columns of the new fit.
        self._coef = fitter.new_table().coef
        if model.classes is None or data.classes is None or model.n_support is None:
            rows = _merged_rows(model, None, fitter, team)
            np.add.at(self._coef[0], rows[rows >= 0], model.dual_coef[0, rows >= 0])
            return
        known = {label: code for code, label in enumerate(data.classes.tolist())}
        renamed = np.array([known.get(label, -1) for label in model.classes.tolist()])
        old_codes = np.repeat(np.arange(len(renamed)), model.n_support)
        codes = renamed[old_codes]
        rows = _merged_rows(model, codes, fitter, team)
        found = (rows >= 0) & (codes == data.targets[rows])
        for old_rival, rival in enumerate(renamed.tolist()):
            members = np.flatnonzero(found & (codes != rival) & (rival >= 0))
            values = model.dual_coef[old_rival - (old_rival > old_codes[members]), members]
            np.add.at(self._coef, (rival - (rival > codes[members]), rows[members]), values)

    def start(self, pairs: PairSet, form: Formulation) -> None:
        """A pair with no old coefficient starts as it would have."""
        settings, starts, coef = form.settings, pairs.starts, self._coef.take(pairs.cells)
        if settings.task == "classify":
            coef = np.abs(coef) * pairs.targets
        sizes = totals(np.abs(coef), starts)
        if settings.nu is None or settings.task != "classify":
            factors = growth(coef, pairs, self._old_C, settings)
        else:
            counts = np.diff(starts)
            units = np.maximum.reduceat(np.abs(coef) / pairs.weights, starts[:-1])
            bounded = _mostly_bounded(coef, pairs, repeated(units, starts))
            old = np.where(bounded, totals(pairs.weights, starts) * units, sizes / settings.nu)
            factors = np.divide(counts, old, out=np.zeros(len(old)), where=sizes > 0)
        form.start_from(coef * repeated(factors * _OVERSHOOT, starts), sizes > 0)


def _merged_rows(model: Model, codes: Array | None, fitter: Fitter, team: Team) -> Array:
    """The merged row of each support vector, whose class is in `codes`, or -1 if it is gone."""
    data = fitter.data
    if "precomputed" in (model.kernel.name, fitter.kernel.name):
        merged = np.full(max(len(data.matrix), model.support.max(initial=0) + 1), -1)
        merged[data.order] = np.arange(len(data))
        return merged[model.support]
    if model.n_features != data.matrix.shape[1]:
        raise ValueError(
            f"start was trained on {model.n_features} features, but X has {data.matrix.shape[1]}."
        )
    return data.find(model.vectors, codes, team)


def growth(coef: Array, pairs: PairSet, old_C: float, settings: Settings) -> Array:
    """For each pair, the factor that best carries coefficients of `old_C` over to the new C."""
    ones = np.ones(len(pairs.indices))
    if math.inf in (old_C, settings.C) or (settings.nu is not None and settings.task != "regress"):
        return ones
    if settings.C < old_C or settings.nu is not None:
        return ones * (settings.C / old_C)
    return np.where(_mostly_bounded(coef, pairs, old_C), settings.C / old_C, ones)


def _mostly_bounded(coef: Array, pairs: PairSet, unit: Array | float) -> Array:
    """Variables at their bound tend to stay there. Where they are few, the bound hardly matters."""
    size = np.abs(coef)
    bounded = size * (size >= unit * pairs.weights * _NEARLY)
    return totals(bounded, pairs.starts) > totals(size, pairs.starts) / 2
