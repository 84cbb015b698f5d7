"""What a model holds. The predictor and the model file need no more than this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from widemargin.core.arrays import Array, Matrix
from widemargin.core.kernels import Kernel, Scaling
from widemargin.core.report import Report

from .hyperplanes import Hyperplanes

if TYPE_CHECKING:
    from widemargin.preparation import Encoding

    from .probabilities import Calibration


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelFields:
    """The read-only data of a `Model`, whose docstring gives the signs and the order of pairs."""

    task: str
    """"classify", "regress" or "outliers"."""
    kernel: Kernel
    n_features: int
    """The width of a query; for a precomputed kernel, the number of training rows."""
    vectors: Matrix
    """The support vectors, in float64 and the input's units; no columns if precomputed."""
    support: Array
    """The training row of each support vector. They are grouped by class."""
    dual_coef: Array
    """Shape (classes - 1, support vectors), or (1, support vectors) without classes."""
    intercept: Array
    """One value for each decision value."""
    hyperplanes: Hyperplanes | None = None
    """A linear model's weights, from which it predicts. Without them it uses `dual_coef`."""
    classes: Array | None = None
    n_support: Array | None = None
    """The number of support vectors in each class."""
    scaling: Scaling | None = None
    calibration: Calibration | None = None
    encoding: Encoding | None = None
    """Turns a table into the `n_features` columns that `scaling` and the kernel see."""
    feature_names: tuple[str, ...] | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the fit, with gamma as a number."""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """Facts about the training file that reading another one needs, as JSON values."""
    report: Report | None = None
    """None for a model that another program trained."""

    def __post_init__(self) -> None:
        for name in ("params", "origin"):
            object.__setattr__(self, name, MappingProxyType(dict(getattr(self, name))))
        planes = self.hyperplanes
        linear = () if planes is None else (planes, planes.weights, planes.centre)
        for holder in (self, self.vectors, self.scaling, self.calibration, *linear):
            members = getattr(holder, "__dict__", {})
            for name, value in members.items():
                if isinstance(value, np.ndarray):
                    if not value.flags.aligned:  # as an array unpickled out of band may be
                        value = members[name] = value.copy()
                    value.setflags(write=False)
