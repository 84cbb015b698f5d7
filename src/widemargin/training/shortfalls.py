"""What to say of a fit that stopped short, and whether its model is of any use."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.kernels import ErrorModel
from widemargin.core.settings import Settings
from widemargin.engine.solver.problem import SOUND_GAP, Outcome, Solution

NO_MARGIN = (
    "The margin vanishes at this nu: the classes overlap too much, so the decision values mean "
    "little. Raise nu."
)
_LARGE_VALUE = 100.0  # Features up to this size are unlikely to be at fault.


def capped(outcome: Outcome, settings: Settings) -> str:
    cap = "max_iter" if outcome == Outcome.OUT_OF_STEPS else "max_rounds"
    rescale = "standardize" if settings.kernel_spec.may_standardize else "rescale"
    return (
        f"Solver terminated early ({cap}={getattr(settings, cap)}), before it reached "
        f"tol={settings.tol:g}. Raise {cap}, or {rescale} the features."
    )


def unresolved(
    solution: Solution,
    constant_objective: Callable[[], float],
    settings: Settings,
    suspect: Callable[[], str],
) -> str:
    """The warning for a fit that rounding stopped. If its model is useless, raises ValueError.

    `constant_objective` gives the primal objective of the best constant model, and `suspect` a
    sentence about the column that is likeliest to have upset the fit.
    """
    if settings.C == math.inf:
        raise ValueError(
            "With C=inf the rows must be fitted without error, and in float64 they are not "
            "separable with this kernel. Use a finite C."
        )
    opening = f"float64 cannot resolve this problem to tol={settings.tol:g}"
    knob = "raise nu" if settings.nu is not None and settings.task != "regress" else "lower C"
    rescale = "Standardize" if settings.kernel_spec.may_standardize else "Rescale"
    cure = f"{suspect()} {rescale} the features, or {knob}.".lstrip()
    constant = constant_objective()
    # The allowance for rounding counts against the model. Not so with the sigmoid, whose bound
    # ignores that its values saturate.
    primal = solution.primal
    if settings.kernel_spec.error_model is not ErrorModel.BOUNDED_SLOPE:
        primal = max(primal, solution.objective + solution.duality_gap)
    if not primal <= constant + SOUND_GAP * abs(constant):
        raise ValueError(f"{opening}: the best model found is worse than a constant. {cure}")
    if solution.is_sound:
        share = max(solution.relative_gap, 1e-15)
        return (
            f"{opening}. The model is sound all the same: as far as float64 can tell, its "
            f"objective is within a share of {share:.0e} of the optimum."
        )
    least = solution.objective if settings.nu is not None else max(solution.objective, 0.0)
    return (
        f"{opening}. The model may be poor: its objective is "
        f"{solution.primal:.4g}, and the optimum may be as low as {least:.4g}. {cure}"
    )


def largest_feature(
    matrix: Matrix, rows: Array, settings: Settings, names: Sequence[str] | None = None
) -> str:
    """A sentence that blames the feature with the largest value among `rows`, if it is large."""
    if settings.standardize or not settings.kernel_spec.built_in:
        return ""
    used = matrix[rows]
    values = used.data if isinstance(used, Csr) else used.ravel()
    if not len(values) or abs(values[place := np.abs(values).argmax()]) <= _LARGE_VALUE:
        return ""
    feature = used.indices[place] if isinstance(used, Csr) else place % used.shape[1]
    name = "" if names is None else f", {names[feature]!r}"
    return (
        f"The likely cause is column {feature} (counting from 0){name}, whose values reach "
        f"{values[place]:.3g}."
    )
