"""Builds a Model from the machines of a fit."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, Protocol

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.kernels import Kernel, Scaling
from widemargin.core.report import Report
from widemargin.core.settings import Settings
from widemargin.model.hyperplanes import Hyperplanes
from widemargin.model.model import Model

from .coefficient_layout import lay_out
from .machines import MachineTable
from .training_set import TrainingSet

_PARAMS = (
    "task",
    "C",
    "nu",
    "epsilon",
    "degree",
    "coef0",
    "tol",
    "bias",
    "standardize",
    "probability",
)
_params_of = attrgetter(*_PARAMS)


class Fit(Protocol):
    """What the machines were fitted to. `data` needs only the rows that they use."""

    data: TrainingSet
    settings: Settings
    kernel: Kernel
    scaling: Scaling | None
    n_shared_values: int

    def linear_model(self, table: MachineTable) -> tuple[Hyperplanes | None, Array]:
        """The weights and the intercepts, for the linear kernel."""


def assemble(fitter: Fit, table: MachineTable, seconds: float, **fields: Any) -> Model:
    """`fields` are further fields of the Model."""
    data, settings, kernel = fitter.data, fitter.settings, fitter.kernel
    support, coef, n_support = lay_out(data, table.coef, table.unit)

    params = dict(zip(_PARAMS, _params_of(settings)))
    params |= {"kernel": kernel.name, "gamma": kernel.gamma}
    if data.classes is not None:
        params["class_weight"] = data.class_weights.tolist()
        fields |= {"classes": data.classes, "n_support": n_support}
    intercept = table.intercept
    if kernel.name == "linear":
        fields["hyperplanes"], intercept = fitter.linear_model(table)
    is_precomputed = kernel.name == "precomputed"
    return Model(
        task=settings.task,
        kernel=kernel,
        n_features=data.matrix.shape[1],
        vectors=np.empty((len(support), 0)) if is_precomputed else data.vectors(support),
        support=support,
        dual_coef=coef,
        intercept=intercept,
        scaling=fitter.scaling,
        params=params,
        report=_report(fitter, table, seconds),
        **fields,
    )


def _report(fitter: Fit, table: MachineTable, seconds: float) -> Report:
    short, totals = table.stopped_short(), table.totals()
    reason = table.remarks[short[0]].reason if short else ""
    if short and fitter.data.classes is not None and len(table) > 1:
        first, second = fitter.data.classes[table.pairs[short[0]]].tolist()
        others = f" and {len(short) - 1} more pairs" if len(short) > 1 else ""
        reason += f" (Classes {first!r} against {second!r}{others}.)"
    gaps = [one.duality_gap for one in table.remarks.values() if one.duality_gap is not None]
    return Report(
        objective=totals.objective,
        violation=totals.violation,
        converged=not short,
        seconds=seconds,
        steps=tuple(table.steps.data),
        rounds=totals.rounds,
        kernel_values=fitter.n_shared_values + totals.kernel_values,
        reason=reason,
        duality_gap=max(gaps, default=None),
    )
