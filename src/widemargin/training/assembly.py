"""Builds a Model from the machines of a fit."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.kernels import Kernel, Scaling
from widemargin.core.report import Report
from widemargin.core.settings import Settings
from widemargin.model.hyperplanes import Hyperplanes
from widemargin.model.model import Model

from .coefficient_layout import lay_out
from .formulations import Machine
from .training_set import TrainingSet

_PARAMS = ("task", "C", "nu", "epsilon", "degree", "coef0", "tol", "bias", "standardize")


class Fit(Protocol):
    """What the machines were fitted to. `data` needs only the rows that they use."""

    data: TrainingSet
    settings: Settings
    kernel: Kernel
    scaling: Scaling | None
    pairs: list[tuple[int, int]]
    shared_values: int

    def linear_model(self, machines: list[Machine]) -> tuple[Hyperplanes | None, Array]:
        """The weights and the intercepts, for the linear kernel."""


def assemble(fitter: Fit, machines: list[Machine], seconds: float, **fields: Any) -> Model:
    """`fields` are further fields of the Model."""
    data, settings, kernel = fitter.data, fitter.settings, fitter.kernel
    support, coef, codes = lay_out(data, fitter.pairs, machines)

    params = {name: getattr(settings, name) for name in (*_PARAMS, "probability")}
    params |= {"kernel": kernel.name, "gamma": kernel.gamma}
    if data.classes is not None:
        params["class_weight"] = data.class_weights.tolist()
        n_support = np.bincount(codes, minlength=len(data.classes))
        fields |= {"classes": data.classes, "n_support": n_support}
    intercept = np.array([machine.intercept for machine in machines])
    if kernel.name == "linear":
        fields["hyperplanes"], intercept = fitter.linear_model(machines)
    given = kernel.name == "precomputed"
    return Model(
        task=settings.task,
        kernel=kernel,
        n_features=data.matrix.shape[1],
        vectors=np.empty((len(support), 0)) if given else data.vectors(support),
        support=support,
        dual_coef=coef,
        intercept=intercept,
        scaling=fitter.scaling,
        params=params,
        report=_report(fitter, machines, seconds),
        **fields,
    )


def _report(fitter: Fit, machines: list[Machine], seconds: float) -> Report:
    short = [index for index, machine in enumerate(machines) if machine.reason]
    short.sort(key=lambda index: machines[index].is_sound)  # The worst news comes first.
    reason = machines[short[0]].reason if short else ""
    if short and fitter.data.classes is not None and len(machines) > 1:
        first, second = fitter.data.classes[list(fitter.pairs[short[0]])].tolist()
        others = f" and {len(short) - 1} more pairs" if len(short) > 1 else ""
        reason += f" (Classes {first!r} against {second!r}{others}.)"
    gaps = [machine.duality_gap for machine in machines if machine.duality_gap is not None]
    return Report(
        objective=sum(machine.objective for machine in machines),
        violation=max(machine.violation for machine in machines),
        converged=not short,
        seconds=seconds,
        steps=tuple(machine.steps for machine in machines),
        rounds=sum(machine.rounds for machine in machines),
        kernel_values=fitter.shared_values + sum(machine.kernel_values for machine in machines),
        reason=reason,
        duality_gap=max(gaps, default=None),
    )
