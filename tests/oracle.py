"""Plain NumPy twins of the kernels and of the optimality conditions."""

import numpy as np


def dense(rows):
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float64)


def kernel_block(model, first, second):
    first, second, kernel = dense(first), dense(second), model.kernel
    if model.scaling is not None:
        first = (first - model.scaling.mean) / model.scaling.deviation
        second = (second - model.scaling.mean) / model.scaling.deviation
    if kernel.name == "callable":
        return kernel.function(first, second)
    if kernel.name == "rbf":
        distances = np.zeros((len(first), len(second)))
        for a, b in zip(first.T, second.T, strict=True):
            distances += (a[:, None] - b) ** 2
        return np.exp(-kernel.gamma * distances)
    products = first @ second.T
    if kernel.name == "linear":
        return products
    argument = kernel.gamma * products + kernel.coef0
    return argument**kernel.degree if kernel.name == "poly" else np.tanh(argument)


def machines(model, n_rows):
    """For each decision value: every training row's coefficient, and its two classes."""
    if model.classes is None or len(model.classes) == 2:
        coef = np.zeros(n_rows)
        coef[model.support] = model.dual_coef[0]
        yield coef, None if model.classes is None else (1, 0)
        return
    owners = np.repeat(np.arange(len(model.classes)), model.n_support)
    for first in range(len(model.classes)):
        for second in range(first + 1, len(model.classes)):
            coef = np.zeros(n_rows)
            for own, line in (first, second - 1), (second, first):
                coef[model.support[owners == own]] = model.dual_coef[line, owners == own]
            yield coef, (first, second)


def kkt_violation(model, X, y=None, sample_weight=None):
    """The largest KKT violation, after asserting that the coefficients are feasible."""
    X, params = dense(X), model.params
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    if model.kernel.name == "precomputed":
        block = X[:, model.support]
    elif model.kernel.name == "linear" and params["bias"] == "free" and model.task != "outliers":
        # The coefficients sum to zero, so this changes every gradient alike, and spares digits.
        centre = np.median(X, axis=0) - (0 if model.scaling is None else model.scaling.mean)
        block = kernel_block(model, X - centre, X[model.support] - centre)
    else:
        block = kernel_block(model, X, X[model.support])
    worst = 0.0
    for coef, pair in machines(model, len(X)):
        scores = block @ coef[model.support]
        if pair is None:
            rows, targets, bounds = weights > 0, y, weights
        else:
            sides = [np.asarray(y) == model.classes[code] for code in pair]
            rows, targets = (sides[0] | sides[1]) & (weights > 0), np.where(sides[0], 1.0, -1.0)
            bounds = weights * np.where(sides[0], *np.array(params["class_weight"])[list(pair)])
        assert not coef[~rows].any()
        targets = np.zeros(len(X)) if model.task == "outliers" else np.asarray(targets, float)
        worst = max(
            worst, _violation(params, coef[rows], scores[rows], targets[rows], bounds[rows])
        )
    return worst


def _violation(params, coef, scores, targets, weights):
    task, nu, size = params["task"], params["nu"], np.abs(coef)
    if task == "outliers":
        bounds = weights
        np.testing.assert_allclose(coef.sum(), nu * weights.sum(), rtol=1e-9)
    else:
        scaled = task == "classify" and nu is not None
        bounds = weights * (size.sum() / (nu * weights.sum()) if scaled else params["C"])
        assert params["bias"] == "regularized" or abs(coef.sum()) <= 1e-9 * size.sum()
    assert (size <= bounds * (1 + 1e-9)).all()
    signs = targets if task == "classify" else np.ones(len(coef))
    assert task == "regress" or (coef * signs >= 0).all()

    def ends(sign, gradient):
        """The largest gradient that can rise and the smallest that can fall, on one side."""
        alpha = np.maximum(sign * coef, 0)
        grows, shrinks = alpha < bounds * (1 - 1e-12), alpha > 0
        if task == "classify":
            grows = grows & (signs == sign)
        up, down = (grows, shrinks) if sign > 0 else (shrinks, grows)
        return gradient[up].max(initial=-np.inf), gradient[down].min(initial=np.inf)

    epsilon = params["epsilon"] if task == "regress" and nu is None else 0.0
    sides = [1] if task == "outliers" else [1, -1]
    tops, bottoms = np.array([ends(side, targets - scores - side * epsilon) for side in sides]).T
    if params["bias"] == "regularized":
        return max(tops.max() - coef.sum(), coef.sum() - bottoms.min())
    return tops.max() - bottoms.min() if nu is None else (tops - bottoms).max()
