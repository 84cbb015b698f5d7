"""Turns an earlier model into a starting point for each problem of a fit."""

from __future__ import annotations

import math

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.settings import Settings
from widemargin.engine.gram.grams import Gram
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.problem import Problem
from widemargin.model.model import Model

from .fitting import Fitter, Part


def starts_from(model: Model, fitter: Fitter, team: Team) -> list[Array | None]:
    """Support vectors are matched to rows by value, so rows may be added, dropped or moved."""
    data, settings = fitter.data, fitter.settings
    if not isinstance(model, Model) or model.task != settings.task:
        raise ValueError(f"start must be a Model with task={settings.task!r}, not {model!r}.")
    old_codes = codes = None
    places: dict[int, int] = {0: 0}
    if model.classes is not None and data.classes is not None and model.n_support is not None:
        known = {label: code for code, label in enumerate(data.classes.tolist())}
        renamed = [known.get(label, -1) for label in model.classes.tolist()]
        places = {new: old for old, new in enumerate(renamed)}
        old_codes = np.repeat(np.arange(len(renamed)), model.n_support)
        codes = np.array(renamed)[old_codes]
    if "precomputed" in (model.kernel.name, fitter.kernel.name):
        merged = np.full(max(len(data.matrix), model.support.max(initial=0) + 1), -1)
        merged[data.order] = np.arange(len(data))
        rows = merged[model.support]
    elif model.n_features != data.matrix.shape[1]:
        raise ValueError(
            f"start was trained on {model.n_features} features, but X has {data.matrix.shape[1]}."
        )
    else:
        rows = data.find(model.vectors, codes, team)

    starts: list[Array | None] = []
    for index, (first, second) in enumerate(fitter.pairs):
        if first not in places or second not in places:
            starts.append(None)
            continue
        coef, part = np.zeros(len(data)), fitter.part(index)
        if old_codes is None:
            np.add.at(coef, rows[rows >= 0], model.dual_coef[0, rows >= 0])
            coef = coef[part.rows]
        else:
            for own, other in (places[first], places[second]), (places[second], places[first]):
                members = (old_codes == own) & (rows >= 0)
                np.add.at(coef, rows[members], model.dual_coef[other - (other > own), members])
            coef = np.abs(coef[part.rows]) * part.targets
        starts.append(rescaled(coef, part, model.params.get("C", settings.C), settings))
    return starts


def rescaled(coef: Array, part: Part, old_C: float, settings: Settings) -> Array | None:
    """Coefficients of another fit, in the units of the problem that `settings` make of `part`."""
    size = np.abs(coef)
    if not size.any():
        return None
    if settings.nu is None or settings.task != "classify":
        factor = growth(coef, part, old_C, settings)
    elif _mostly_bounded(coef, part, unit := float((size / part.weights).max())):
        factor = len(coef) / part.weights.sum() / unit
    else:
        factor = settings.nu * len(coef) / size.sum()
    # A little too far, so that clipping puts back on its bound what rounding would take off.
    return coef * (factor * (1 + 1e-12))


def growth(coef: Array, part: Part, old_C: float, settings: Settings) -> float:
    """The factor that best carries the coefficients of a fit with `old_C` over to the new C."""
    if math.inf in (old_C, settings.C) or (settings.nu is not None and settings.task != "regress"):
        return 1.0
    if settings.C < old_C or settings.nu is not None or _mostly_bounded(coef, part, old_C):
        return settings.C / old_C
    return 1.0


def _mostly_bounded(coef: Array, part: Part, unit: float) -> bool:
    """Variables at their bound tend to stay there. Where they are few, the bound hardly matters."""
    size = np.abs(coef)
    return bool(size[size >= unit * part.weights * (1 - 1e-9)].sum() > size.sum() / 2)


def restart(problem: Problem, beta: Array, sums: Array, gram: Gram, team: Team) -> None:
    """Start `problem` near `beta`, whose scores are `sums`.

    The scores carry over, so kernel values are needed only for the rows that had to change.
    """
    _, _, lo, hi = problem.variables
    bounds = np.where(beta > 0, hi, lo)
    if (slipped := (beta != bounds) & (np.abs(beta - bounds) <= 5e-16 * np.abs(beta))).any():
        # Rescaling left these a rounding away from their bounds. Putting them back moves the
        # scores by less than half their error bound.
        beta, sums = np.where(slipped, bounds, beta), sums * [[1], [1.5]]
    problem.start_from(beta)
    rows, problem.sums = problem.rows, sums
    changes = (problem.variables[1] - beta).reshape(len(rows), -1).sum(axis=1)
    if len(changed := np.flatnonzero(changes)):
        precise = not gram.allows_float32
        problem.sums = sums + gram.sums(rows[changed], changes[changed], rows, precise, team)[0]
