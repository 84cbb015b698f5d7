"""The two-class dual, solved by SciPy's general optimiser."""

import numpy as np
from scipy.optimize import minimize


def dual_optimum(K, y, C, bias):
    """The largest value of sum(alpha) - 1/2 alpha'Q alpha, and the alpha that gives it."""
    Q = np.outer(y, y) * (K if bias == "free" else K + 1)
    balance = {"type": "eq", "fun": lambda alpha: alpha @ y, "jac": lambda alpha: y}
    result = minimize(
        lambda alpha: (alpha @ Q @ alpha / 2 - alpha.sum(), Q @ alpha - 1),
        np.zeros(len(y)),
        jac=True,
        method="SLSQP",
        bounds=[(0, C)] * len(y),
        constraints=[balance] if bias == "free" else [],
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    return -result.fun, result.x
