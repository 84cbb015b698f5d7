"""A problem of each form that takes several rounds, and a way to interrupt it."""

import numpy as np

FORMS = {
    "binary": {"C": 10},
    "classes": {"C": 10},
    "nu": {"nu": 0.4},
    "regularized": {"C": 10, "bias": "regularized"},
    "regress": {"task": "regress", "C": 3},
    "nu-regress": {"task": "regress", "nu": 0.3},
    "outliers": {"task": "outliers", "nu": 0.2},
}
# With little memory working sets are small, so that even a small problem takes many.
FORMS = {name: keywords | {"memory": 0.5} for name, keywords in FORMS.items()}


def sample(form="binary", n_rows=1500):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + random.normal(0, 0.3, n_rows)
    if "regress" in form:
        return X, y
    return X, None if form == "outliers" else np.digitize(
        y, [-1, 0, 1] if form == "classes" else [0]
    )


def interrupt_after(n_calls):
    calls = iter(range(n_calls))

    def callback(progress):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    return callback
