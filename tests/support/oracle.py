"""Plain NumPy twins of the kernels, of the optimality conditions and of the two objectives."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist


def dense(rows, dtype=np.float64):
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, dtype)


def kernel_values(kernel, first, second):
    """In the precision of the arrays, which may be long double."""
    if kernel.name == "callable":
        return kernel.function(dense(first), dense(second)).astype(first.dtype)
    if kernel.name == "tanimoto":
        return tanimoto(first, second)
    if kernel.name == "rbf":
        return np.exp(-kernel.gamma * _squared_distances(first, second))
    products = first @ second.T
    if kernel.name == "linear":
        return products
    assert kernel.name in ("poly", "sigmoid")
    argument = kernel.gamma * products + kernel.coef0
    return argument**kernel.degree if kernel.name == "poly" else np.tanh(argument)


def tanimoto(first, second):
    """Each pair of rows is divided by its largest entry, so that no square leaves the range."""
    peaks = [np.abs(rows).max(axis=1, initial=0) for rows in (first, second)]
    a, b = (rows / np.where(peak, peak, 1)[:, None] for rows, peak in zip((first, second), peaks))
    larger = np.maximum.outer(*peaks)
    both_zero = larger == 0
    larger[both_zero] = 1
    with np.errstate(under="ignore"):
        of_a, of_b = peaks[0][:, None] / larger, peaks[1] / larger
        products = of_a * of_b * (a @ b.T)
        norms = of_a**2 * (a * a).sum(axis=1)[:, None] + of_b**2 * (b * b).sum(axis=1)
        return (products + both_zero) / (norms - products + both_zero)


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

    def loss(self, values):
        """The primal objective of these decision values, apart from the penalty on the weights.

        A nu classifier counts as the C classifier whose C is its bound. A nu regression gets the
        tube that suits it best.
        """
        task, nu, bounds = self.params["task"], self.params["nu"], self.bounds()
        if task == "classify":
            return bounds @ np.maximum(1 - self.targets * values, 0)
        if task == "outliers":
            return bounds @ np.maximum(-values, 0)
        errors, tube, tube_cost = np.abs(self.targets - values), self.epsilon, 0.0
        if nu is not None:
            tube = _weighted_quantile(errors, bounds, 1 - nu)
            tube_cost = nu * bounds.sum() * tube
        return tube_cost + bounds @ np.maximum(errors - tube, 0)

    def primal(self, values, square, intercept):
        """The primal objective of a model whose weights have this squared length."""
        if self.params["bias"] == "regularized":
            square = square + intercept**2
        offset = intercept * self.coef.sum() if self.params["task"] == "outliers" else 0.0
        return float(square / 2 + self.loss(values) + offset)

    def lower_bound(self, square):
        """The dual objective that goes with `primal`, given the squared sum of the rows."""
        targets = self.targets
        if self.params["bias"] == "regularized":
            square = square + math.fsum(self.coef) ** 2
        elif self.params["task"] == "regress":
            targets = targets - np.median(targets)  # The coefficients sum to zero.
        return float(self.coef @ targets - self.epsilon * np.abs(self.coef).sum() - square / 2)

    def constant_primal(self):
        """The primal objective of the best model without weights, by trying its likely values."""
        if self.params["task"] == "outliers":
            return 0.0
        tries = [-1.0, 0.0, 1.0]
        if self.params["task"] == "regress":
            shares = np.linspace(0, 1, 41)
            tries += [_weighted_quantile(self.targets, self.weights, share) for share in shares]
        if self.params["bias"] == "regularized":
            tries += [sign * share * self.bounds().sum() for sign in (-1, 1) for share in (0.1, 1)]
        return min(self.primal(np.full(len(self.coef), value), 0.0, value) for value in tries)


def _weighted_quantile(values, weights, share):
    order = np.argsort(values)
    place = np.searchsorted(np.cumsum(weights[order]), share * weights.sum())
    return values[order[min(place, len(values) - 1)]]


def support_block(model, X, dtype=np.float64):
    """The kernel of the training rows with the support vectors."""
    if model.kernel.name == "precomputed":
        return dense(X[:, model.support], dtype)
    X = kernel_rows(model, X, dtype)
    return kernel_values(model.kernel, X, X[model.support])


def kernel_rows(model, X, dtype=np.float64):
    """The training rows, standardised if the model is, and centred where that spares digits."""
    free_sum = model.params["bias"] == "free" and model.task != "outliers"
    if not (model.kernel.name == "linear" and free_sum):
        return standardized(model, X, dtype)
    # The coefficients sum to zero, so centring changes every gradient alike.
    X = dense(X, dtype)
    return (X - np.median(X, axis=0)) / (1 if model.scaling is None else model.scaling.deviation)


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


def objectives(model, X, y=None, sample_weight=None):
    """For each decision value: its `Dual`, the primal objective of what `decision_function`
    returns, and the dual objective that bounds it from below."""
    values = model.decision_function(X, shape="ovo").reshape(X.shape[0], -1)
    for index, dual in enumerate(duals(model, X, y, sample_weight)):
        intercept = model.intercept[index]
        if model.kernel.name == "linear":
            deviation = 1 if model.scaling is None else model.scaling.deviation
            square = np.square(model.coef[index] * deviation).sum()
            terms = dual.coef[:, None] * kernel_rows(model, X)[dual.rows]
            dual_square = sum(math.fsum(column) ** 2 for column in terms[dual.coef != 0].T)
        else:
            square = dual_square = dual.coef @ dual.scores
        primal = dual.primal(values[dual.rows, index], square, intercept)
        yield dual, primal, dual.lower_bound(dual_square)


def duality_gap(model, X, y=None, sample_weight=None):
    """The largest relative duality gap, after asserting that the coefficients are feasible."""
    found = objectives(model, X, y, sample_weight)
    return max((primal - lower) / abs(primal) for _, primal, lower in found)


def assert_converged(model, X, y=None, sample_weight=None):
    """Recompute whichever test the model's report says that it passed."""
    assert model.report.converged, model.report.reason
    if model.report.criterion == "violation":
        assert kkt_violation(model, X, y, sample_weight, np.longdouble) <= model.params["tol"]
    else:
        assert model.kernel.name == "linear"
        assert abs(duality_gap(model, X, y, sample_weight)) <= 1e-5
