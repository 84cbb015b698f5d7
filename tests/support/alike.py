"""Trains on seeded wide problems that are built to make float32's rounding errors agree.

    python tests/support/alike.py COUNT [FIRST_SEED]

recomputes each violation in float64, prints each problem that needs a look, and then a tally.
"""

import sys
from collections import Counter
from unittest import mock

import numpy as np
from scipy import sparse

import oracle
from sweep import Case
from widemargin.engine import many
from widemargin.engine.gram.audit import passes_audit
from widemargin.engine.solver import solver


def _repeated(rng, shape):
    """Equal rows would be merged, so these differ by little or in one column."""
    X = rng.normal(size=(rng.choice([3, 20, 150]), shape[1]))
    X = X[rng.integers(len(X), size=shape[0])]
    width = rng.choice([1, shape[1]])
    X[:, :width] += 10 ** rng.uniform(-9, -1) * rng.normal(size=(shape[0], width))
    return X


def _half_repeated(rng, shape):
    X = rng.normal(size=shape)
    count = int(rng.choice([0.02, 0.1, 0.5]) * shape[0])
    X[:count] = _repeated(rng, (count, shape[1]))
    return X


def _few_values(rng, shape):
    levels = [[0, 1], [-1, 1], [0, 0.1], [1 / 3, 2 / 3, 1], [0.1, 0.2, 0.3, 0.7]][rng.integers(5)]
    return rng.choice(levels, shape).astype(float)


def _equal_entries(rng, shape):
    present = rng.random(shape) < rng.choice([0.1, 0.3]) * rng.uniform(0.3, 1, (shape[0], 1))
    return present * rng.choice([1, 0.1, 1 / 3])


def _repeated_columns(rng, shape):
    X = rng.normal(size=(shape[0], rng.choice([5, 20])))
    return X[:, rng.integers(X.shape[1], size=shape[1])]


def _shared_part(rng, shape):
    """Two clusters that agree within themselves in all but a few columns."""
    X = rng.normal(size=(2, shape[1]))[rng.integers(2, size=shape[0])]
    X[:, :12] = rng.normal(size=(shape[0], 12)) * 3
    return X


ROWS = [_repeated, _half_repeated, _few_values, _equal_entries, _repeated_columns, _shared_part]


def draw(seed):
    rng = np.random.default_rng(seed)
    make = ROWS[seed % len(ROWS)]
    n_rows, n_features = int(rng.integers(900, 1900)), int(rng.choice([130, 250, 400]))
    X = make(rng, (n_rows, n_features))
    hidden = (X - X.mean(axis=0)) @ rng.normal(size=n_features)
    hidden = hidden / hidden.std() + rng.choice([0.1, 1, 10]) * rng.normal(size=n_rows)

    kernel = rng.choice(["rbf", "poly", "linear", "sigmoid", "tanimoto"], p=[0.6, *[0.1] * 4])
    X *= 10 ** rng.uniform(-1, 3 if kernel in ("rbf", "tanimoto") else 0)
    X += (kernel == "rbf") * rng.choice([0, 0, 1000])
    square = X.var(axis=0).sum() if kernel == "rbf" else np.square(X).sum(axis=1).mean()
    gamma = 10 ** rng.uniform(-1, 2 if kernel == "rbf" else 0.3) / square
    keywords = {"kernel": str(kernel), "gamma": gamma, "tol": rng.choice([1e-3, 1e-3, 1e-2, 1e-4])}

    task = rng.choice(["classify", "regress", "outliers"], p=[0.75, 0.17, 0.08])
    y = hidden if task == "regress" else None
    if task == "classify":
        n_classes = rng.choice([2, 2, 3, 12])
        y = np.digitize(hidden, np.quantile(hidden, np.arange(1, n_classes) / n_classes))
    if task == "outliers" or rng.random() < 0.12:
        keywords["nu"] = rng.uniform(0.4, 0.9)
    if task == "regress" or "nu" not in keywords:
        keywords["C"] = 10 ** rng.uniform(0, 4 if rng.random() < 0.25 else 1.5)
    keywords |= {"task": str(task), "memory": rng.choice([2000, 2000, 6])}
    X = X.astype(rng.choice(["float32", "float64"]))
    return Case(sparse.csr_array(X) if rng.random() < 0.1 else X, y, keywords, (make.__name__,))


def outcome(case):
    """How the fit ended, and what its audits found."""
    audits = []

    def audit(*arguments):
        audits.append(passes_audit(*arguments))
        return audits[-1]

    with (
        mock.patch.object(solver, "passes_audit", audit),
        mock.patch.object(many, "passes_audit", audit),
    ):
        model = case.train(threads=1)
    found = "no audit" if not audits else "audits passed" if all(audits) else "an audit failed"
    if not model.report.converged:
        return "stopped short", found
    if model.report.criterion != "violation":
        return "solved" if oracle.duality_gap(model, *case.data) <= 1e-5 else "wrong", found
    violation = oracle.kkt_violation(model, *case.data)
    if violation > model.params["tol"]:
        return "wrong", found
    return "understated" if violation > model.report.violation + 1e-7 else "solved", found


def main(count, first=0):
    tally = Counter()
    for seed in range(first, first + count):
        case = draw(seed)
        tally[result := outcome(case)] += 1
        if result[0] != "solved":
            print(seed, *result, case, sep=": ", flush=True)
    for result, number in sorted(tally.items()):
        print(number, *result, sep=", ")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
