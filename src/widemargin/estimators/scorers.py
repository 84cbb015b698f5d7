"""Lets scikit-learn's scorers, which expect an estimator, score a `Model`."""

from dataclasses import replace
from typing import Any

from sklearn.metrics import get_scorer

from ..model import Model
from ..tuning.scoring import Scorer, call_scorer
from .base import KernelMachine
from .machines import SVC, SVR, OneClassSVM


def model_scorer(scoring: Any, template: KernelMachine | None = None) -> Scorer:
    """`scoring` will see each model as a fitted estimator, like `template` if that is given."""
    scorer = get_scorer(scoring)

    def score(model: Model, X: Any, y: Any, sample_weight: Any = None) -> float:
        if model.encoding is not None:
            X = model.encoding.transform(X)
            model = replace(model, encoding=None, feature_names=None)
        try:
            return call_scorer(scorer, _as_estimator(model, template), X, y, sample_weight)
        except TypeError as error:
            # A scorer does not say whether its metric takes weights, and a few do not.
            if sample_weight is None or "sample_weight" not in str(error):
                raise
            return score(model, X, y)
        except AttributeError as error:
            if model.calibration is None and "predict_proba" in str(error):
                raise ValueError("This scoring needs probability=True.") from error
            raise

    return score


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
