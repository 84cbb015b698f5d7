"""Lets scikit-learn's scorers, which expect an estimator, score a `Model`."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from widemargin.core.arrays import Array
from widemargin.model.model import Model
from widemargin.tuning.scoring import Scorer, Scoring, call_scorer

from .base import KernelMachine
from .machines import SVC, SVR, OneClassSVM

# These have a positive class, the greater label, but no `pos_label` with which to choose it.
_LIKELIHOOD_RATIOS = ("positive_likelihood_ratio", "negative_likelihood_ratio")


def model_scoring(scoring: Any) -> Scoring:
    """A scikit-learn scorer or its name, with what it needs to be told of the positive class."""
    scorer = get_scorer(scoring)
    # A scorer has no public view of the metric and the keywords that it was made from.
    metric, keywords = getattr(scorer, "_score_func", None), getattr(scorer, "_kwargs", {})
    return Scoring(
        model_scorer(scorer),
        scoring if isinstance(scoring, str) else "score",
        takes_positive=_lacks_positive(metric, keywords),
        own_positive=keywords.get("pos_label"),
    )


def _lacks_positive(metric: Any, keywords: dict[str, Any]) -> bool:
    """Whether one of scikit-learn's own metrics is about a class that `keywords` do not name."""
    if not getattr(metric, "__module__", "").startswith("sklearn."):
        return False
    if keywords.get("pos_label") is not None or keywords.get("labels") is not None:
        return False
    parameters = inspect.signature(metric).parameters
    if "average" in parameters and parameters["average"].default == "binary":
        return bool(keywords.get("average", "binary") == "binary")
    return "pos_label" in parameters or metric.__name__ in _LIKELIHOOD_RATIOS


def model_scorer(scoring: Any, template: KernelMachine | None = None) -> Scorer:
    """`scoring` will see each model as a fitted estimator, like `template` if that is given.

    Told a `positive` class, it will see that class as 1 and the other as 0.
    """
    scorer = get_scorer(scoring)

    def score(
        model: Model, X: Any, y: Any, sample_weight: Any = None, positive: Any = None
    ) -> float:
        if model.encoding is not None:
            X = model.encoding.transform(X)
            model = replace(model, encoding=None, feature_names=None)
        estimator, truth = _as_estimator(model, template), y
        if positive is not None:
            estimator, truth = _ZeroOrOne(estimator, positive), (y == positive).astype(int)
        try:
            return call_scorer(scorer, estimator, X, truth, sample_weight)
        except TypeError as error:
            # A scorer does not say whether its metric takes weights, and a few do not.
            if sample_weight is None or "sample_weight" not in str(error):
                raise
            return score(model, X, y, positive=positive)
        except AttributeError as error:
            if model.calibration is None and "predict_proba" in str(error):
                raise ValueError("This scoring needs probability=True.") from error
            raise

    return score


class _ZeroOrOne(ClassifierMixin, BaseEstimator):
    """A fitted estimator of two classes, with the `positive` one renamed 1 and the other 0."""

    def __init__(self, estimator: Any, positive: Any) -> None:
        self.estimator, self.positive = estimator, positive
        self.classes_ = np.array([0, 1])
        # Decision values rise towards the second class, which for outlier detection is +1.
        self._is_second = positive == getattr(estimator, "classes_", (-1, 1))[1]

    def predict(self, X: Any) -> Array:
        return np.asarray(self.estimator.predict(X) == self.positive, int)

    def decision_function(self, X: Any) -> Array:
        values: Array = self.estimator.decision_function(X)
        return values if self._is_second else -values

    def predict_proba(self, X: Any) -> Array:
        probabilities: Array = self.estimator.predict_proba(X)
        return probabilities if self._is_second else probabilities[:, ::-1]


def _as_estimator(model: Model, template: KernelMachine | None) -> KernelMachine:
    if template is None:
        calibrated = model.calibration is not None
        others = {"regress": SVR, "outliers": OneClassSVM}
        template = others[model.task]() if model.classes is None else SVC(probability=calibrated)
    params = template.get_params()
    params |= {name: model.params[name] for name in ("C", "gamma", "epsilon") if name in params}
    # The search has a thread on each core already.
    estimator = type(template)(**params | {"n_jobs": 1})
    return estimator._hold(model, (len(model.support), model.n_features))
