"""The trained model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.inputs import to_public
from widemargin.core.kernels import Kernel, Scaling
from widemargin.core.report import Report
from widemargin.engine.predict.votes import one_against_rest

from .hyperplanes import Hyperplanes
from .predictor import Predictor

if TYPE_CHECKING:
    from widemargin.preparation import Encoding

    from .probabilities import Calibration


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """An immutable support vector machine, as `train` and `load` return it.

    Coefficients have scikit-learn's layout and signs. With two classes, a decision value of
    0 or more means `classes[1]`. With more, there is a value for each pair (0, 1), (0, 2), ...
    (1, 2), ..., and one above 0 is a vote for the first of the pair. Outlier models call a row
    an inlier (+1) when its value is above 0.
    """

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
                    value.flags.writeable = False

    @property
    def support_vectors(self) -> Any:
        """An array, or a SciPy CSR matrix if the training rows were sparse."""
        return to_public(self.vectors)

    @property
    def coef(self) -> Array:
        """A linear model's weights, in the input's units: values are X @ coef.T + a constant."""
        if self.kernel.name != "linear":
            raise AttributeError("Only a model with the linear kernel has coef.")
        if self.hyperplanes is None:
            return self._predictor.weights()
        weights = self.hyperplanes.weights
        return weights.toarray() if isinstance(weights, Csr) else weights.copy()

    def predict(self, X: Any, *, threads: int | None = None) -> Array:
        """Labels, regression outputs, or +1 for an inlier and -1 for an outlier."""
        predictor = self._predictor
        if self.task == "regress":
            return predictor.answer(X, threads).ravel()
        return predictor.labels[predictor.answer(X, threads, True)]

    def decision_function(self, X: Any, *, shape: str = "ovr", threads: int | None = None) -> Array:
        """One value a row; with over two classes, one a class ("ovr") or one a pair ("ovo")."""
        if shape not in ("ovr", "ovo"):
            raise ValueError(f"shape must be 'ovr' or 'ovo', not {shape!r}.")
        predictor = self._predictor
        if predictor.n_classes <= 2:
            return predictor.answer(X, threads).ravel()
        return predictor.answer(X, threads, False, one_against_rest if shape == "ovr" else None)

    def predict_proba(self, X: Any, *, threads: int | None = None) -> Array:
        """The probability of each class, in the order of `classes`."""
        if self.calibration is None:
            raise ValueError("This model has no probabilities. Train it with probability=True.")
        return self._predictor.answer(X, threads, False, self.calibration.probabilities)

    @property
    def capsule(self) -> object:
        """A PyCapsule of the `wm_model` that widemargin.h describes, for compiled callers."""
        if self.kernel.name == "callable":
            raise ValueError(
                "A callable kernel needs Python, so compiled code cannot use this model. "
                'Use a built-in kernel or "precomputed".'
            )
        if "_capsule" not in vars(self):
            from .capsule import make_capsule

            predictor = self._predictor
            evaluator = predictor.evaluator if self.task == "regress" else predictor.chooser
            made = make_capsule(evaluator, self.task, self.calibration)
            # Threads that race here must all get the one capsule that the Model keeps alive.
            vars(self).setdefault("_capsule", made)
        return vars(self)["_capsule"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `load` opens. An existing file is replaced atomically."""
        from .model_file import write_model

        write_model(self, path)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self)

    def __getstate__(self) -> dict[str, Any]:
        state = {item.name: getattr(self, item.name) for item in fields(self)}
        return state | {"params": dict(self.params), "origin": dict(self.origin)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Model.__init__(self, **state)

    def __repr__(self) -> str:
        classes = "" if self.classes is None else f"{len(self.classes)} classes, "
        layout = "sparse " if isinstance(self.vectors, Csr) else ""
        return (
            f"<Model: {self.task}, {self.kernel.name} kernel, {classes}"
            f"{self.n_features:,} {layout}features, {len(self.support):,} support vectors>"
        )
