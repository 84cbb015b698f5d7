"""A two-class support vector machine in plain Python, to learn from and to check against.

It shares no code with the rest of widemargin. With labels y of +1 and -1 and a signed coefficient
c[i] = y[i] * alpha[i] for each row, training solves

    maximise    sum_i y[i] c[i] - 1/2 sum_ij c[i] c[j] k(x[i], x[j])
    subject to  0 <= y[i] c[i] <= C,  and  sum_i c[i] = 0 if the bias is free.

A regularised bias drops the sum and uses k + 1 in place of k.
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
    return lambda x, z: math.exp(-gamma * sum((a - b) ** 2 for a, b in zip(x, z, strict=True)))


def linear(x: Row, z: Row) -> float:
    """The kernel x.z."""
    return sum(a * b for a, b in zip(x, z, strict=True))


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
        terms = zip(self.dual_coef, self.support_vectors, strict=True)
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
    if not all(math.isfinite(value) for row in rows for value in row):
        raise ValueError("The rows contain NaN or infinity. Impute those values or drop the rows.")
    if not (0 < C < math.inf and tol > 0):
        raise ValueError(f"C and tol must be finite and above 0, not {C} and {tol}.")
    if bias not in ("free", "regularized"):
        raise ValueError(f"bias must be 'free' or 'regularized', not {bias!r}.")

    dual = Dual(rows, labels, kernel, C, constant=0.0 if bias == "free" else 1.0)
    intercept = solve_by_pairs(dual, tol) if bias == "free" else solve_one_by_one(dual, tol)
    support = [i for i, coef in enumerate(dual.coef) if coef != 0]
    return Machine(
        kernel,
        support,
        support_vectors=[rows[i] for i in support],
        dual_coef=[dual.coef[i] for i in support],
        intercept=intercept,
        objective=sum(dual.coef[i] * (labels[i] + dual.gradient[i]) for i in support) / 2,
    )


class Dual:
    """The coefficients, their bounds, and the objective's gradient y - K c."""

    def __init__(
        self,
        rows: Sequence[Row],
        labels: Sequence[float],
        kernel: KernelFunction,
        C: float,
        constant: float,
    ) -> None:
        self.coef = [0.0] * len(rows)
        self.lower = [min(0.0, C * label) for label in labels]
        self.upper = [max(0.0, C * label) for label in labels]
        self.gradient = [float(label) for label in labels]
        self.diagonal = [kernel(row, row) + constant for row in rows]
        self.kernel_row = cache(lambda i: [kernel(rows[i], row) + constant for row in rows])

    def can_rise(self) -> list[int]:
        return [i for i, coef in enumerate(self.coef) if coef < self.upper[i]]

    def can_fall(self) -> list[int]:
        return [i for i, coef in enumerate(self.coef) if coef > self.lower[i]]

    def move(self, i: int, step: float) -> None:
        """Add `step` to one coefficient, stopping at its bound."""
        moved = min(max(self.coef[i] + step, self.lower[i]), self.upper[i])
        step, self.coef[i] = moved - self.coef[i], moved
        terms = zip(self.gradient, self.kernel_row(i), strict=True)
        self.gradient = [gradient - step * value for gradient, value in terms]


def solve_by_pairs(dual: Dual, tol: float) -> float:
    """Raise one coefficient and lower another, which keeps their sum. Returns the bias.

    The first has the steepest gradient, and the second promises the largest gain with it,
    gap^2 / (2 curvature) (Fan, Chen and Lin, 2005).
    """
    while True:
        gradient, can_fall = dual.gradient, dual.can_fall()
        i = max(dual.can_rise(), key=gradient.__getitem__)
        lowest = min(gradient[j] for j in can_fall)
        if gradient[i] - lowest <= tol:
            # On the margin the gradient equals the bias, and these two enclose all such rows.
            return (gradient[i] + lowest) / 2

        best_gain, partner, step, row = 0.0, i, 0.0, dual.kernel_row(i)
        for j in can_fall:
            if (gap := gradient[i] - gradient[j]) > 0:
                curvature = max(dual.diagonal[i] + dual.diagonal[j] - 2 * row[j], LEAST_CURVATURE)
                if (gain := gap * gap / curvature) > best_gain:
                    best_gain, partner, step = gain, j, gap / curvature
        step = min(step, dual.upper[i] - dual.coef[i], dual.coef[partner] - dual.lower[partner])
        dual.move(i, step)
        dual.move(partner, -step)


def solve_one_by_one(dual: Dual, tol: float) -> float:
    """Move the steepest coefficient to its best value. Returns the bias."""
    while True:
        gradient = dual.gradient
        movable = [i for i in dual.can_rise() if gradient[i] > tol]
        movable += [i for i in dual.can_fall() if gradient[i] < -tol]
        if not movable:
            return sum(dual.coef)  # What the 1 in k + 1 adds to every decision value.
        i = max(movable, key=lambda j: abs(gradient[j]))
        dual.move(i, gradient[i] / max(dual.diagonal[i], LEAST_CURVATURE))
