"""A linear model's weights, written as support vectors for formats that know only those."""

from dataclasses import replace

import numpy as np

from widemargin.core.arrays import Csr

from .model import Model

_HARMLESS_ERROR = 1e-9  # of a decision value's natural size


def weights_as_vectors(model: Model) -> Model:
    """The same decision values from a support vector for each, with a coefficient of 1."""
    model = replace(model, encoding=None, feature_names=None)
    planes = model.hyperplanes
    assert planes is not None
    n_classes = 2 if model.classes is None else len(model.classes)
    # The pairs come in order of their first class. The vector of pair (i, j) counts as one of
    # class i, whose coefficients against class j are in row j - 1.
    first, second = np.triu_indices(n_classes, 1)
    pairs = np.arange(len(first))
    dual_coef = np.zeros((n_classes - 1, len(pairs)))
    dual_coef[second - 1, pairs] = 1
    origin = Csr(np.empty(0), np.empty(0, np.int32), np.zeros(2, np.int64), (1, model.n_features))
    return replace(
        model,
        vectors=planes.weights,
        support=pairs,
        dual_coef=dual_coef,
        intercept=model.decision_function(origin, shape="ovo").ravel(),
        n_support=None if model.classes is None else np.bincount(first, minlength=n_classes),
        hyperplanes=None,
        scaling=None,
    )


def needs_weights(model: Model) -> bool:
    """Whether plain sums over a model's support vectors would lose the digits of its weights."""
    if model.hyperplanes is None or not len(model.vectors):
        return False
    vectors = model.vectors
    if isinstance(vectors, Csr):
        lengths = np.sqrt(np.bincount(vectors.entry_rows(), vectors.data**2, len(vectors)))
    else:
        lengths = np.linalg.norm(vectors, axis=1)
    # A term is at most its coefficient times the two rows' lengths. Errors add in quadrature.
    terms = np.linalg.norm(np.abs(model.dual_coef).max(axis=0) * lengths) * lengths.max()
    return bool(np.finfo(np.float64).eps * terms > _HARMLESS_ERROR * natural_size(model))


def natural_size(model: Model) -> float:
    """The size that a decision value's errors compare with: the margin, or a large output."""
    if model.task == "classify":
        return 1.0
    bare = replace(model, encoding=None, feature_names=None)
    values = bare.decision_function(model.vectors[:: 1 + len(model.vectors) // 100])
    return float(np.abs(values).max())
