"""A small model of each kind, from generated data.

`python tests/support/model_kinds.py` adds to saved_models/ each kind that has no file for the
current format version. It never replaces a file: those are what later releases must go on opening.
"""

import json
from pathlib import Path

import numpy as np

import widemargin as wm
from widemargin.model.model_file import VERSION

SAVED = Path(__file__).with_name("saved_models")
KINDS = {
    "binary": {"C": 3},
    "multiclass": {"kernel": "poly", "degree": 2, "coef0": 1, "class_weight": "balanced"},
    "nu": {"nu": 0.4, "kernel": "sigmoid", "gamma": 0.05},
    "linear": {"kernel": "linear", "bias": "regularized"},
    "standardized": {"standardize": True},
    "sparse": {},
    "precomputed": {"kernel": "precomputed"},
    "probability": {"probability": True},
    "prepared": {"prepare": True},
    "regression": {"task": "regress", "epsilon": 0.2},
    "nu_regression": {"task": "regress", "nu": 0.3},
    "outliers": {"task": "outliers", "nu": 0.3},
    "timestamps": {"kernel": "linear"},
    "sparse_linear": {"kernel": "linear"},
}
FIRST_VERSION = {"timestamps": 2, "sparse_linear": 2}


def trained(kind):
    """The model, and queries for it in JSON values."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((44, 3)).round(2)
    signal = X[:, 0] + X[:, 1] ** 2 - 1
    y = np.where(signal > 0, 1, -1)
    if kind in ("multiclass", "probability"):
        y = np.array(["low", "middle", "high"])[np.digitize(signal, [-1, 0.3])]
    elif "task" in KINDS[kind]:
        y = None if kind == "outliers" else signal
    rows, queries = X[:36], X[36:].tolist()
    if kind.startswith("sparse"):
        from scipy.sparse import csr_matrix

        rows = csr_matrix(rows * (np.abs(rows) > 0.5))
    elif kind == "timestamps":
        X[:, 2] = 1.7e9 + 1e9 * X[:, 2]
        rows, queries = X[:36], X[36:].tolist()
    elif kind == "precomputed":
        rows, queries = rows @ rows.T, (X[36:] @ rows.T).tolist()
    elif kind == "prepared":
        records = [
            {"size": a, "depth": None if c > 1 else c, "colour": "red" if abs(b) > 1 else "blue"}
            for a, b, c in X.tolist()
        ]
        rows, queries = records[:36], records[36:]
    return wm.train(rows, None if y is None else y[:36], **KINDS[kind]), queries


def outputs(model, queries):
    found = {"predict": model.predict(queries), "values": model.decision_function(queries)}
    if model.calibration is not None:
        found["probabilities"] = model.predict_proba(queries)
    return {name: values.tolist() for name, values in found.items()}


if __name__ == "__main__":
    SAVED.mkdir(exist_ok=True)
    for kind in KINDS:
        if not (path := SAVED / f"{kind}-v{VERSION}.wm").exists():
            model, queries = trained(kind)
            model.save(path)
            record = {"queries": queries, "outputs": outputs(model, queries)}
            path.with_suffix(".json").write_text(json.dumps(record) + "\n")
