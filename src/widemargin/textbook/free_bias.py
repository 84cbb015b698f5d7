"""The recipe with standardised features, a free bias, and a dictionary for a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.predict.kernel_values import kernel_matrix, kernel_sums
from widemargin.training.train import train

from .arguments import dense_rows, flat_numbers, gaussian, signed_labels

_KEYS_TO_CLASSIFY = ("support_vector", "alpha_hat", "sigma", "shift", "scale", "bias")


def kernel_svm_rbf(A: Any, B: Any, sigma: float) -> Array:
    """exp(-|a - b|^2 / (2 sigma^2)), with a row for each column a of A and a column for each b."""
    if np.ndim(A) != 2 or np.ndim(B) != 2 or len(A) != len(B):
        raise ValueError(
            "A and B must be matrices with one point in each column, and so equally many rows, "
            f"but have shapes {np.shape(A)} and {np.shape(B)}. Pass X.T for points in rows."
        )
    return kernel_matrix(
        dense_rows(np.transpose(A), "A.T"), dense_rows(np.transpose(B), "B.T"), gaussian(sigma)
    )


def svm_train(X: Any, y: Any, sigma: float, C: float) -> dict[str, Any]:
    """Train on the standardised rows of X, with labels y of +1 and -1 and a Gaussian kernel.

    The result has `support_vector` (in the units of X), `support_vector_index`, `alpha_hat`
    (y alpha, as a row if y is a column), `bias`, `sigma`, `C`, and the `shift` and `scale` for
    which scale * (x + shift) is the standardised row.
    """
    rows = dense_rows(X, "X")
    labels = signed_labels(y, "y", len(rows))
    model = train(rows, labels, C=C, gamma=gaussian(sigma).gamma, standardize=True)
    assert model.scaling is not None
    order = np.argsort(model.support)
    index, alpha_hat = model.support[order], model.dual_coef[0, order]
    return {
        "support_vector": rows[index],
        "support_vector_index": index,
        "sigma": sigma,
        "C": C,
        "alpha_hat": alpha_hat[None] if np.ndim(y) == 2 else alpha_hat,
        "shift": -model.scaling.mean,
        "scale": 1 / model.scaling.deviation,
        "bias": float(model.intercept[0]),
    }


def svm_classify(newdata: Any, SVM: Mapping[str, Any]) -> Array:
    """The label of each row of `newdata`, +1 or -1: a column if `alpha_hat` is a matrix."""
    if missing := [key for key in _KEYS_TO_CLASSIFY if key not in SVM]:
        raise ValueError(f"SVM lacks the keys {missing}. Pass a dictionary like svm_train's.")
    vectors = dense_rows(SVM["support_vector"], "support_vector")
    n_vectors, n_features = vectors.shape
    if np.ndim(newdata) == 1:
        newdata = np.reshape(newdata, (1, -1))
    queries = dense_rows(newdata, "newdata", n_features)
    shift = flat_numbers(SVM["shift"], "shift", n_features, each="feature")
    scale = flat_numbers(SVM["scale"], "scale", n_features, each="feature")
    coef = flat_numbers(SVM["alpha_hat"], "alpha_hat", n_vectors, each="support vector")
    bias = flat_numbers(SVM["bias"], "bias", 1, each="model")

    sums = kernel_sums(
        scale * (vectors + shift), coef, scale * (queries + shift), gaussian(SVM["sigma"])
    )
    labels = np.where(sums + bias >= 0, 1.0, -1.0)
    return labels[:, None] if np.ndim(SVM["alpha_hat"]) == 2 else labels
