"""The error for an argument that should be a Model, with advice on how to get one.

Pipelines and other wrappers do work that the Model inside them knows nothing of. Advice to take
that Model out would give other predictions without a word, so the advice accounts for every step.
scikit-learn is optional, and its objects are recognised without importing it.
"""

import os
from dataclasses import dataclass, field
from typing import Any

from widemargin.core.kernels import tables_are_standardized
from widemargin.core.settings import ParameterError

from .model import Model

_SVM_NAMES = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")


def check_model(model: Any, function: str) -> None:
    """Refuse anything but a Model. `function` is the caller's public name."""
    if not isinstance(model, Model):
        raise ParameterError(
            f"{function} takes a widemargin Model, not {type(model).__name__}. {_advice(model)}"
        )


@dataclass
class _Unwrapped:
    """The estimator inside some wrappers. Expressions call the outermost wrapper `fitted`."""

    estimator: Any
    expression: str = "fitted"
    transformers: list[Any] = field(default_factory=list)
    """The steps that rows go through on their way to the estimator."""
    rows: str = "X"
    """The expression for the rows that reach the estimator."""
    target_transformers: list[str] = field(default_factory=list)
    """The expressions for the steps that targets go through, outermost first."""


def _unwrap(fitted: Any) -> _Unwrapped:
    found = _Unwrapped(fitted)
    while True:
        outer, expression = found.estimator, found.expression
        if _is_a(outer, "Pipeline"):
            steps = [step for _, step in outer.steps[:-1] if step not in (None, "passthrough")]
            if steps:
                found.transformers += steps
                found.rows = f"{expression}[:-1].transform({found.rows})"
            found.estimator, found.expression = outer.steps[-1][1], f"{expression}[-1]"
        elif _is_a(outer, "TransformedTargetRegressor") and hasattr(outer, "regressor_"):
            found.target_transformers.append(f"{expression}.transformer_")
            found.estimator, found.expression = outer.regressor_, f"{expression}.regressor_"
        elif hasattr(outer, "best_estimator_"):
            found.estimator = outer.best_estimator_
            found.expression = f"{expression}.best_estimator_"
        else:
            return found


def _advice(given: Any) -> str:
    if isinstance(given, str | os.PathLike):
        return "Open a model file with `widemargin.load(path)`."
    if _is_a(given, "Search", "widemargin"):
        return "The result of widemargin.tune keeps its best one in `model`."
    found = _unwrap(given)
    estimator = found.estimator
    is_ours = _is_a(estimator, "KernelMachine", "widemargin")
    has_model = is_ours and hasattr(estimator, "model_")
    if is_ours and not has_model and not found.transformers:
        return "A fitted estimator keeps one in model_. Fit it first."
    name = next((name for name in _SVM_NAMES if _is_svm(estimator, name)), None)
    if name is None:
        return (
            "widemargin.train returns one, and a fitted widemargin SVM holds one. A Model from "
            f"inside a {type(estimator).__name__} would not predict as the whole does."
            if hasattr(estimator, "get_params")
            else "widemargin.train and widemargin.load return one."
        )
    advice = _recipe(found, name, has_model)
    if getattr(estimator, "break_ties", False):
        advice += " A Model has no break_ties: for those labels, take its largest decision value."
    return f"With `fitted` for this {type(given).__name__}, {advice}"


def _recipe(found: _Unwrapped, name: str, has_model: bool) -> str:
    """How to get a Model, and what else it then takes to predict as the wrappers do."""
    twin = f"widemargin.{name}(**{found.expression}.get_params())"
    only_standardizes = _only_standardizes(found)
    needs_steps = bool(found.transformers) and not only_standardizes
    targets, outputs = "y", f"model.predict({'rows' if needs_steps else 'X'})"
    for step in found.target_transformers:
        targets = f"{step}.transform(numpy.reshape({targets}, (-1, 1))).ravel()"
    for step in reversed(found.target_transformers):
        outputs = f"{step}.inverse_transform({outputs}.reshape(-1, 1)).ravel()"
    if only_standardizes:
        advice = (
            "train again on the same unscaled rows, with the scaling inside the Model: "
            f"`model = {twin}.set_params(standardize=True).fit(X, {targets}).model_`."
        )
    elif has_model:
        advice = f"take `model = {found.expression}.model_`."
    else:
        advice = (
            "train widemargin's estimator on the same rows: "
            f"`model = {twin}.fit({found.rows}, {targets}).model_`."
        )
    if only_standardizes or not has_model:
        advice += " Pass sample_weight again, if there was one."
    if needs_steps:
        steps = ", ".join(type(step).__name__ for step in found.transformers)
        advice += (
            f" That Model lacks the steps before it ({steps}), and is wrong on raw rows. "
            f"Wherever it runs, give it `rows = {found.rows}`."
        )
    if found.target_transformers:
        advice += f" It predicts the transformed target, so finish with `predictions = {outputs}`."
    return advice


def _only_standardizes(found: _Unwrapped) -> bool:
    """Whether standardize=True does all that the steps before the estimator do."""
    if len(found.transformers) != 1 or found.estimator.kernel == "precomputed":
        return False
    if not tables_are_standardized(found.estimator.kernel):
        return False
    (step,) = found.transformers
    # A subclass may scale in some other way.
    is_standard = _is_a(step, "StandardScaler") and type(step).__name__ == "StandardScaler"
    return is_standard and step.with_mean and step.with_std


def _is_svm(estimator: Any, name: str) -> bool:
    return _is_a(estimator, name) or _is_a(estimator, name, "widemargin")


def _is_a(value: Any, name: str, package: str = "sklearn") -> bool:
    return any(
        kind.__name__ == name and kind.__module__.partition(".")[0] == package
        for kind in type(value).__mro__
    )
