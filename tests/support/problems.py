"""Well-behaved problems of every formulation, and scikit-learn's solutions of them."""

import numpy as np
from sklearn import svm

FORMS = {
    "svc": {"task": "classify", "C": 2.0},
    "nu-svc": {"task": "classify", "nu": 0.45},
    "svr": {"task": "regress", "C": 2.0, "epsilon": 0.2},
    "nu-svr": {"task": "regress", "C": 2.0, "nu": 0.4},
    "one-class": {"task": "outliers", "nu": 0.3},
    "regularized svc": {"task": "classify", "C": 2.0, "bias": "regularized"},
    "regularized svr": {"task": "regress", "C": 2.0, "bias": "regularized"},
}
_PEERS = {
    "classify": (svm.SVC, svm.NuSVC),
    "regress": (svm.SVR, svm.NuSVR),
    "outliers": (None, svm.OneClassSVM),
}


def rows_and_targets(task, n_rows, n_features=4, n_classes=2, density=1.0, seed=0):
    """Rows off the origin, with a noisy trend. Classes are of equal size."""
    rng = np.random.default_rng(seed)
    shape = n_rows, n_features
    X = rng.normal(0.5, 1, shape) * (rng.random(shape) < density) / np.sqrt(n_features * density)
    trend = X @ rng.choice([-1, 1], n_features) + 0.2 * rng.normal(size=n_rows)
    ranks = np.argsort(np.argsort(trend))
    return X, {"classify": ranks * n_classes // n_rows, "regress": trend, "outliers": None}[task]


def peer_of(model, **changes):
    """The unfitted scikit-learn estimator for the problem that `model` solves."""
    params = dict(model.params)
    del params["probability"]
    if model.classes is not None:
        params["class_weight"] = dict(zip(model.classes, params["class_weight"]))
    peer = _PEERS[model.task][params["nu"] is not None]()
    params = {name: params[name] for name in peer.get_params() if name in params}
    return peer.set_params(**params | changes)
