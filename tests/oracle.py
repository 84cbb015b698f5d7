"""Plain NumPy twins of the kernels and of the optimality conditions."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist


def dense(rows, dtype=np.float64):
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, dtype)


def kernel_values(kernel, first, second):
    """In the precision of the arrays, which may be long double."""
    if kernel.name == "callable":
        return kernel.function(dense(first), dense(second)).astype(first.dtype)
    if kernel.name == "rbf":
        return np.exp(-kernel.gamma * _squared_distances(first, second))
    products = first @ second.T
    if kernel.name == "linear":
        return products
    argument = kernel.gamma * products + kernel.coef0
    return argument**kernel.degree if kernel.name == "poly" else np.tanh(argument)


def _squared_distances(first, second):
    if first.dtype == np.float64:
        return cdist(first, second, "sqeuclidean")
    return sum((a[:, None] - b) ** 2 for a, b in zip(first.T, second.T, strict=True))


def standardized(model, rows, dtype=np.float64):
    rows, scaling = dense(rows, dtype), model.scaling
    return rows if scaling is None else (rows - scaling.mean) / scaling.deviation


def kernel_block(model, first, second):
    return kernel_values(model.kernel, standardized(model, first), standardized(model, second))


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


@dataclass
class Dual:
    """One machine's rows that have weight, with `scores` = K @ coef."""

    params: dict
    rows: np.ndarray
    coef: np.ndarray
    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @property
    def epsilon(self):
        plain = self.params["task"] == "regress" and self.params["nu"] is None
        return self.params["epsilon"] if plain else 0.0

    def bounds(self):
        """The largest size of each coefficient, after asserting that they are feasible."""
        task, nu, size = self.params["task"], self.params["nu"], np.abs(self.coef)
        total = self.weights.sum()
        if task == "outliers":
            bounds = self.weights
            assert abs(self.coef.sum() / (nu * total) - 1) <= 1e-9, "the wrong sum"
        else:
            scaled = task == "classify" and nu is not None
            bounds = self.weights * (size.sum() / (nu * total) if scaled else self.params["C"])
            # In nu regression a coefficient is the difference of two that may be near the bound.
            rounding = 1e-15 * nu * bounds.sum() if nu else 0
            balanced = abs(self.coef.sum()) <= 1e-9 * size.sum() + rounding
            assert balanced or self.params["bias"] == "regularized", "the sum is not zero"
            assert nu is None or size.sum() <= nu * bounds.sum() * (1 + 1e-9), "over nu's share"
        assert (size <= bounds * (1 + 1e-9)).all(), "a coefficient is out of bounds"
        signs = self.targets if task == "classify" else 1
        assert task == "regress" or (self.coef * signs >= 0).all(), "the wrong sign"
        return bounds

    def extremes(self, scores):
        """For each sign, the largest gradient that can rise and the smallest that can fall."""
        task, bounds, tops, bottoms = self.params["task"], self.bounds(), [], []
        for sign in [1] if task == "outliers" else [1, -1]:
            gradient = self.targets - scores - sign * self.epsilon
            alpha = np.maximum(sign * self.coef, 0)
            grows, shrinks = alpha < bounds * (1 - 1e-12), alpha > 0
            if task == "classify":
                grows &= self.targets == sign
            up, down = (grows, shrinks) if sign > 0 else (shrinks, grows)
            tops.append(gradient[up].max(initial=-np.inf))
            bottoms.append(gradient[down].min(initial=np.inf))
        return np.array(tops), np.array(bottoms)

    def violation(self):
        if self.params["bias"] == "regularized":
            return self.misfit(self.scores + self.coef.sum(dtype=self.scores.dtype))
        tops, bottoms = self.extremes(self.scores)
        free_levels = self.params["nu"] is not None
        return float((tops - bottoms).max() if free_levels else tops.max() - bottoms.min())

    def misfit(self, values):
        """The largest projected gradient, given decision values that include the intercept."""
        tops, bottoms = self.extremes(values)
        if self.params["task"] == "regress" and self.params["nu"] is not None:
            return float(max(tops.mean(), -bottoms.mean()))  # the tube's width cancels
        return float(max(tops.max(), -bottoms.min()))

    def objective(self):
        quadratic = self.coef @ self.scores
        if self.params["bias"] == "regularized":
            quadratic += self.coef.sum() ** 2
        if self.params["task"] == "classify" and self.params["nu"] is not None:
            return float(-quadratic / 2)
        linear = self.coef @ self.targets - self.epsilon * np.abs(self.coef).sum()
        return float(linear - quadratic / 2)


def support_block(model, X, dtype=np.float64):
    """The kernel of the training rows with the support vectors."""
    if model.kernel.name == "precomputed":
        return dense(X[:, model.support], dtype)
    X = standardized(model, X, dtype)
    if (
        model.kernel.name == "linear"
        and model.params["bias"] == "free"
        and model.task != "outliers"
    ):
        # The coefficients sum to zero, so this changes every gradient alike, and spares digits.
        X = X - np.median(X, axis=0)
    return kernel_values(model.kernel, X, X[model.support])


def duals(model, X, y=None, sample_weight=None, dtype=np.float64):
    """A `Dual` for each decision value."""
    block = support_block(model, dense(X), dtype)
    weights = np.ones(len(block)) if sample_weight is None else np.asarray(sample_weight, float)
    for coef, pair in machines(model, len(block)):
        if pair is None:
            rows, targets, shares = weights > 0, y, weights
        else:
            sides = [np.asarray(y) == model.classes[code] for code in pair]
            rows, targets = (sides[0] | sides[1]) & (weights > 0), np.where(sides[0], 1.0, -1.0)
            class_weights = np.array(model.params["class_weight"])[list(pair)]
            shares = weights * np.where(sides[0], *class_weights)
        assert not coef[~rows].any(), "a row outside the problem has a coefficient"
        targets = np.zeros(len(block)) if model.task == "outliers" else np.asarray(targets, float)
        scores = block @ coef[model.support]
        yield Dual(model.params, rows, coef[rows], scores[rows], targets[rows], shares[rows])


def kkt_violation(model, X, y=None, sample_weight=None, dtype=np.float64):
    """The largest KKT violation, after asserting that the coefficients are feasible."""
    return max(0.0, *(dual.violation() for dual in duals(model, X, y, sample_weight, dtype)))


def dual_objective(model, X, y=None, sample_weight=None):
    return sum(dual.objective() for dual in duals(model, X, y, sample_weight))
