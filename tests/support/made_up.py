"""Models of every kind from random numbers. Prediction does not care whether they are optimal."""

from dataclasses import replace

import numpy as np
from scipy import sparse

import oracle
import widemargin as wm
from widemargin.core.arrays import Csr
from widemargin.core.kernels import Kernel, Scaling
from widemargin.model.probabilities import Calibration

CASES = {
    **{
        f"{kernel}-{layout}-{n_classes}": {
            "kernel": kernel,
            "layout": layout,
            "n_classes": n_classes,
        }
        for kernel in ("rbf", "linear", "poly", "sigmoid", "tanimoto")
        for layout, n_classes in (("dense", 2), ("dense", 5), ("sparse", 4), ("wide", 2))
    },
    "precomputed": {"kernel": "precomputed", "n_features": 250, "n_classes": 3},
    "regression": {"task": "regress"},
    "outliers": {"task": "outliers"},
    "screened": {"n_vectors": 1100},
    "screened-sparse": {"n_vectors": 1100, "layout": "sparse", "task": "outliers"},
    "poly-folded": {"kernel": "poly", "n_vectors": 900, "n_features": 4, "n_classes": 3},
    "poly-folded-2": {"kernel": "poly", "n_vectors": 2000, "degree": 2, "layout": "sparse"},
    "poly-folded-4": {"kernel": "poly", "n_vectors": 900, "degree": 4, "standardize": True},
    "one-feature": {"n_features": 1},
    "deep": {"n_features": 260},
    "deep-sparse": {"n_features": 260, "layout": "sparse", "entries": 50},
    "two-slabs": {"n_vectors": 8300, "n_features": 2, "n_classes": 3},
    "no-vectors": {"task": "regress", "n_vectors": 0},
    "linear-no-vectors": {"kernel": "linear", "task": "regress", "n_vectors": 0},
    "standardised": {"standardize": True},
    "poly-standardised-sparse": {"kernel": "poly", "standardize": True, "layout": "sparse"},
    "linear-standardised": {"kernel": "linear", "standardize": True, "n_classes": 3},
    "linear-offset": {"kernel": "linear", "standardize": True, "offset": 1e3},
    "linear-offset-sparse": {
        "kernel": "linear",
        "standardize": True,
        "offset": 1e3,
        "layout": "sparse",
    },
    "linear-too-wide-to-collapse": {
        "kernel": "linear",
        "standardize": True,
        "layout": "wide",
        "n_classes": 60,
    },
    "far": {"far": True},
    "far-sparse": {"far": True, "layout": "sparse"},
    "repeated": {"repeated": True, "n_classes": 3},
}


def made_up_model(
    kernel="rbf",
    task="classify",
    n_classes=2,
    n_vectors=130,
    n_features=None,
    layout="dense",
    standardize=False,
    far=False,
    repeated=False,
    degree=3,
    offset=0.0,
    entries=6,
):
    """A "wide" model uses few of its columns. Far rows lie far from the middle of the rest."""
    rng = np.random.default_rng(0)
    n_features = n_features or {"dense": 11, "sparse": 45, "wide": 2500}[layout]
    vectors = rng.standard_normal((n_vectors, n_features))
    if layout != "dense":
        vectors *= rng.random(vectors.shape) < entries / n_features
        vectors[:, 3] += 1  # A column whose usual value is not zero.
    length = max(np.count_nonzero(vectors) / max(n_vectors, 1), 1)
    if far:
        vectors[::3, 1] += 1e7
    vectors[:, 0] += offset
    if repeated:
        vectors = vectors[rng.integers(20, size=n_vectors)]
    n_classes = n_classes if task == "classify" else 2
    n_pairs = n_classes * (n_classes - 1) // 2
    coef = rng.standard_normal((n_classes - 1, n_vectors))
    coef *= rng.random(coef.shape) < 0.8
    fields = {}
    if task == "classify":
        fields["classes"] = np.array([chr(ord("a") + code) for code in range(n_classes)])
        fields["n_support"] = rng.multinomial(n_vectors, np.ones(n_classes) / n_classes)
        fields["calibration"] = Calibration(rng.random(n_pairs), rng.standard_normal(n_pairs))
    if standardize:
        mean = rng.random(n_features) + offset * (np.arange(n_features) == 0)
        fields["scaling"] = Scaling(mean, rng.uniform(0.5, 2, n_features))
    if kernel == "precomputed":
        vectors = np.empty((n_vectors, 0))
    model = wm.Model(
        task=task,
        kernel=Kernel(kernel, 0.5 / length, degree, 0.25),
        n_features=n_features,
        vectors=vectors if layout == "dense" else Csr.from_dense(vectors),
        support=rng.permutation(n_vectors + 20)[:n_vectors],
        dual_coef=coef,
        intercept=np.zeros(n_pairs),
        **fields,
    )
    # Intercepts that put the boundaries among the rows.
    values = model.decision_function(queries_for(model, 20), shape="ovo").reshape(20, -1)
    return replace(model, intercept=0.01 - np.median(values, axis=0))


def queries_for(model, n_rows):
    """Rows near the support vectors, in their layout. Some are support vectors, and some empty."""
    rng = np.random.default_rng(1)
    X, is_sparse = rng.standard_normal((n_rows, model.n_features)), isinstance(model.vectors, Csr)
    X *= rng.random(X.shape) < (4 / model.n_features if is_sparse else 0.7)
    X[::6] = 0
    if all(model.vectors.shape):
        X += oracle.dense(model.vectors)[rng.integers(len(model.support), size=n_rows)]
    X[4::11] = 0
    return sparse.csr_matrix(X) if is_sparse else X
