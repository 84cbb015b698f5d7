"""The trained model."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from widemargin.core.arrays import Array, Csr
from widemargin.core.inputs import to_public
from widemargin.engine.predict.votes import one_against_rest

from .fields import ModelFields
from .predictor import Predictor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ModelFields):
    """An immutable support vector machine, as `train` and `load` return it.

    Coefficients have scikit-learn's layout and signs. With two classes, a decision value of
    0 or more means `classes[1]`. With more, there is a value for each pair (0, 1), (0, 2), ...
    (1, 2), ..., and one above 0 is a vote for the first of the pair. Outlier models call a row
    an inlier (+1) when its value is above 0.
    """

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
