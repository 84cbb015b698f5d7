"""The objective and KKT violation of any library's fit, from its public attributes, in NumPy.

Every formulation maximises p.beta - beta'K beta / 2 within a box, so its gradient is p - K beta.
The violation is the largest gap in gradient between a variable that can rise and one that can
fall; the nu forms take it within each sign. A regularised bias has K + 1 in place of K, and its
violation is the largest projected gradient.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn.utils.extmath import row_norms
from threadpoolctl import threadpool_limits

from .cases import Case

BLOCK = 512
BOUND_SLACK = 1e-6
"""A coefficient this near C, relatively, is at it: float32 peers cannot come nearer."""
SUM_SLACK = 1e-4


def certify(case: Case, fitted: Any, X: Any, y: np.ndarray, sample: int | None) -> dict[str, Any]:
    """Check every row, or `sample` of them, which gives no objective and a floor on the violation.

    With many classes these are the sum and the worst case over the pairs.
    """
    X = X.astype(np.float64, copy=False)
    sampled = sample is not None and sample < len(y)
    rows = _sample(fitted.support_, len(y), sample) if sampled else np.arange(len(y))
    objective = violation = 0.0
    for target, beta, sums, all_beta in _problems(case, fitted, X, y, rows):
        value, gap = _certify_problem(case, target, beta, sums, all_beta)
        objective, violation = objective + value, max(violation, gap)
    return {"objective": None if sampled else objective, "violation": violation, "sampled": sampled}


def primal_objective(case: Case, fitted: Any, X: Any, y: np.ndarray) -> float:
    """(|w|^2 + b^2) / 2 + C * hinge loss, for a linear model with a regularised bias."""
    weights, bias = _dense(fitted.coef_).ravel(), fitted.intercept_[0]
    margins = np.where(y == y.max(), 1, -1) * (X @ weights + bias)
    loss = np.maximum(0, 1 - margins).sum()
    return float((weights @ weights + bias**2) / 2 + case.settings.get("C", 1) * loss)


def _sample(support: np.ndarray, n_rows: int, size: Any) -> np.ndarray:
    """Half from the support vectors, where violations are likeliest, and half from all rows."""
    random = np.random.default_rng(0)
    return np.union1d(random.permutation(support)[: size // 2], random.choice(n_rows, size // 2))


def _problems(case: Case, fitted: Any, X: Any, y: np.ndarray, rows: np.ndarray) -> Iterator[Any]:
    """For each two-class problem: the target, beta and K beta at `rows`, and all of beta."""
    support, coef = fitted.support_, _dense(fitted.dual_coef_)
    beta = np.zeros((len(y), len(coef)))
    beta[support] = coef.T
    if len(coef) == 1:
        target = y if case.is_regression else np.where(y == y.max(), 1.0, -1.0)
        sums = _kernel_sums(case, X, rows, support, coef.T)
        yield target[rows], beta[rows, 0], sums[:, 0], beta[:, 0]
        return
    # A row of class a keeps its coefficient against class b in column b - (b > a).
    labels = np.unique(y, return_inverse=True)[1]
    n_classes, own = len(coef) + 1, labels[rows]
    sums = np.zeros((len(rows), n_classes))
    for a in range(n_classes):
        vectors = support[labels[support] == a]
        from_a = _kernel_sums(case, X, rows, vectors, beta[vectors])
        sums[np.ix_(own == a, np.arange(n_classes) != a)] += from_a[own == a]
        others = np.flatnonzero(own != a)
        sums[others, a] += from_a[others, own[others] - (own[others] > a)]
    members = [np.flatnonzero(labels == a) for a in range(n_classes)]
    checked = [np.flatnonzero(own == a) for a in range(n_classes)]
    for a, b in combinations(range(n_classes), 2):
        first, second = checked[a], checked[b]
        yield (
            np.repeat([1.0, -1.0], [len(first), len(second)]),
            np.r_[beta[rows[first], b - 1], beta[rows[second], a]],
            np.r_[sums[first, b], sums[second, a]],
            np.r_[beta[members[a], b - 1], beta[members[b], a]],
        )


def _certify_problem(
    case: Case, target: Any, beta: Any, sums: Any, all_beta: Any
) -> tuple[float, float]:
    settings, total, n_rows = case.settings, np.abs(all_beta).sum(), len(all_beta)
    nu, bound, required_sum = settings.get("nu", 0.5), settings.get("C", 1.0), 0.0
    sign = reward = target
    if case.is_regression:
        epsilon = settings.get("epsilon", 0.1) if case.estimator == "SVR" else 0.0
        sign = np.repeat([1.0, -1.0], len(beta))
        reward, sums = np.tile(target, 2) - sign * epsilon, np.tile(sums, 2)
        beta = np.r_[np.maximum(beta, 0), np.minimum(beta, 0)]
    elif case.estimator == "OneClassSVM":
        sign, reward, required_sum = np.ones_like(beta), np.zeros_like(beta), nu * n_rows
    elif case.estimator == "NuSVC":
        bound = total / (nu * n_rows)  # The C at which C-classification has this solution.
    regularized = settings.get("bias") == "regularized"
    if regularized:
        sums, required_sum = sums + all_beta.sum(), all_beta.sum()
    objective = float(beta @ (reward - sums / 2))

    alpha, gradient = sign * beta, reward - sums
    in_box = np.all((alpha >= 0) & (alpha <= bound * (1 + BOUND_SLACK)))
    if not in_box or abs(all_beta.sum() - required_sum) > SUM_SLACK * total:
        return objective, np.inf
    below_bound, above_zero = alpha < bound * (1 - BOUND_SLACK), alpha > 0
    rising = np.where(np.where(sign > 0, below_bound, above_zero), gradient, -np.inf)
    falling = np.where(np.where(sign > 0, above_zero, below_bound), gradient, np.inf)
    if regularized:
        return objective, float(max(0, rising.max(), -falling.min()))
    groups = [sign > 0, sign < 0] if case.estimator.startswith("Nu") else [sign != 0]
    gaps = [rising[group].max() - falling[group].min() for group in groups if group.any()]
    return objective, float(max([0, *gaps]))


def _kernel_sums(case: Case, X: Any, rows: Any, vectors: Any, coef: np.ndarray) -> np.ndarray:
    """K(X[rows], X[vectors]) @ coef, a block at a time."""
    kernel = case.settings.get("kernel", "rbf")
    if kernel == "linear":
        return (X @ (X[vectors].T @ coef))[rows]
    gamma, coef0 = _gamma(case, X), case.settings.get("coef0", 0.0)
    panels = []
    for start in range(0, len(vectors), BLOCK):
        B = X[vectors[start : start + BLOCK]]
        columns = (2 * gamma if kernel == "rbf" else gamma) * B.T
        columns = columns.tocsr() if sparse.issparse(columns) else columns
        panels.append((columns, gamma * row_norms(B, squared=True), coef[start : start + BLOCK]))

    def block_sums(start: int) -> np.ndarray:
        A = X[rows[start : start + BLOCK]]
        row_terms = gamma * row_norms(A, squared=True)[:, None]
        total = np.zeros((A.shape[0], coef.shape[1]))
        for columns, column_terms, weights in panels:
            values = _dense(A @ columns)
            if kernel == "rbf":
                values -= row_terms
                values -= column_terms
                np.exp(values, out=values)
            elif kernel == "poly":
                base, values = values + coef0, np.ones_like(values)
                for _ in range(case.settings.get("degree", 3)):
                    values *= base
            else:
                values = np.tanh(values + coef0)
            total += values @ weights
        return total

    with threadpool_limits(1), ThreadPoolExecutor(cpu_count()) as pool:
        return np.concatenate(list(pool.map(block_sums, range(0, len(rows), BLOCK))))


def _gamma(case: Case, X: Any) -> float:
    if "gamma" in case.settings:
        return case.settings["gamma"]
    variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    return 1 / (X.shape[1] * variance)


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float64)
