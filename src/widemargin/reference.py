"""A two-class support vector machine in plain Python, to learn from and to check against.

It shares no code with the rest of widemargin. With labels y of +1 and -1 and a signed coefficient
c[i] = y[i] * alpha[i] for each row, training solves

    maximise    sum_i y[i] c[i] - 1/2 sum_ij c[i] c[j] k(x[i], x[j])
    subject to  0 <= y[i] c[i] <= C  and  sum_i c[i] = 0.

A regularised bias drops the sum and uses k + 1 in place of k, which takes 1/2 (sum_i c[i])^2 off
the objective. That is the same problem with one more coefficient, which is unbounded and so can
balance the sum: its label is 0, and its kernel is 1 with itself and 0 with every row.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

Row = Sequence[float]
KernelFunction = Callable[[Row, Row], float]

LEAST_CURVATURE = 1e-12  # Between equal rows the objective is a line: step as far as the bounds.


def rbf(gamma: float) -> KernelFunction:
    """The kernel exp(-gamma |x - z|^2)."""

    def kernel(x: Row, z: Row) -> float:
        squared_distance = 0.0
        for a, b in zip(x, z):
            squared_distance += (a - b) * (a - b)
        return math.exp(-gamma * squared_distance)

    return kernel


def linear(x: Row, z: Row) -> float:
    """The kernel x.z."""
    return sum(a * b for a, b in zip(x, z))


def polynomial(gamma: float, coef0: float, degree: int) -> KernelFunction:
    """The kernel (gamma x.z + coef0)^degree."""
    return lambda x, z: (gamma * linear(x, z) + coef0) ** degree


def kernel_matrix(A: Sequence[Row], B: Sequence[Row], kernel: KernelFunction) -> list[list[float]]:
    """The kernel between each row of A and each row of B."""
    return [[kernel(a, b) for b in B] for a in A]


@dataclass(frozen=True)
class Machine:
    """What `train` returns: the rows with a nonzero coefficient, and the bias."""

    kernel: KernelFunction
    support: list[int]
    support_vectors: list[Row]
    dual_coef: list[float]
    intercept: float
    objective: float

    def decision_value(self, query: Row) -> float:
        terms = zip(self.dual_coef, self.support_vectors)
        return sum(coef * self.kernel(vector, query) for coef, vector in terms) + self.intercept

    def predict(self, query: Row) -> int:
        return 1 if self.decision_value(query) >= 0 else -1


def train(
    rows: Sequence[Row],
    labels: Sequence[float],
    kernel: KernelFunction,
    C: float = 1.0,
    tol: float = 1e-3,
    bias: str = "free",
) -> Machine:
    """Train by sequential minimal optimisation, until the KKT violation is at most `tol`."""
    if len(labels) != len(rows) or set(labels) != {-1, 1}:
        raise ValueError("Each row needs a label of +1 or -1, and both labels must occur.")
    if len({len(row) for row in rows}) > 1:
        raise ValueError("The rows must be equally long.")
    if not all(math.isfinite(value) for row in rows for value in row):
        raise ValueError("The rows contain NaN or infinity. Impute those values or drop the rows.")
    if not (0 < C < math.inf and tol > 0):
        raise ValueError(f"C and tol must be finite and above 0, not {C} and {tol}.")
    if bias not in ("free", "regularized"):
        raise ValueError(f"bias must be 'free' or 'regularized', not {bias!r}.")

    dual = Dual(rows, labels, kernel, C, regularized=bias == "regularized")
    intercept = solve(dual, tol)
    support = [i for i in range(len(rows)) if dual.coef[i] != 0]
    return Machine(
        kernel,
        support,
        support_vectors=[rows[i] for i in support],
        dual_coef=[dual.coef[i] for i in support],
        intercept=intercept if bias == "free" else sum(dual.coef[i] for i in support),
        objective=(linear(dual.coef, labels) + linear(dual.coef, dual.gradient)) / 2,
    )


class Dual:
    """The coefficients, their bounds, and the objective's gradient y - K c."""

    def __init__(
        self,
        rows: Sequence[Row],
        labels: Sequence[float],
        kernel: KernelFunction,
        C: float,
        regularized: bool,
    ) -> None:
        extra = int(regularized)
        self.coef = [0.0] * (len(rows) + extra)
        self.lower = [min(0.0, C * label) for label in labels] + [-math.inf] * extra
        self.upper = [max(0.0, C * label) for label in labels] + [math.inf] * extra
        self.gradient = [float(label) for label in labels] + [0.0] * extra
        self.diagonal = [kernel(row, row) for row in rows] + [1.0] * extra

        @cache
        def kernel_row(i: int) -> list[float]:
            if i == len(rows):
                return [0.0] * len(rows) + [1.0]
            return [kernel(rows[i], row) for row in rows] + [0.0] * extra

        self.kernel_row = kernel_row

    def move(self, i: int, j: int, step: float) -> None:
        """Raise coefficient i and lower j by `step`, or as far as the bounds allow."""
        step = min(step, self.upper[i] - self.coef[i], self.coef[j] - self.lower[j])
        self.coef[i] = min(self.coef[i] + step, self.upper[i])
        self.coef[j] = max(self.coef[j] - step, self.lower[j])
        terms = zip(self.gradient, self.kernel_row(i), self.kernel_row(j))
        self.gradient = [gradient - step * (first - second) for gradient, first, second in terms]


def solve(dual: Dual, tol: float) -> float:
    """Move pairs of coefficients, which keeps their sum, to the optimum. Returns the bias.

    The first of a pair has the steepest gradient, and the second promises the largest gain with
    it, gap^2 / (2 curvature) (Fan, Chen and Lin, 2005).
    """
    while True:
        gradient, diagonal = dual.gradient, dual.diagonal
        can_rise = [i for i, coef in enumerate(dual.coef) if coef < dual.upper[i]]
        can_fall = [j for j, coef in enumerate(dual.coef) if coef > dual.lower[j]]
        i = max(can_rise, key=gradient.__getitem__)
        lowest = min(gradient[j] for j in can_fall)
        if gradient[i] - lowest <= tol:
            # On the margin the gradient equals the bias, and these two enclose all such rows.
            return (gradient[i] + lowest) / 2

        best_gain, partner, step, row = 0.0, i, 0.0, dual.kernel_row(i)
        for j in can_fall:
            if (gap := gradient[i] - gradient[j]) > 0:
                curvature = max(diagonal[i] + diagonal[j] - 2 * row[j], LEAST_CURVATURE)
                if (gain := gap * gap / curvature) > best_gain:
                    best_gain, partner, step = gain, j, gap / curvature
        dual.move(i, partner, step)
