"""Pure Python, NumPy and widemargin side by side, with a check that they agree.

python benchmarks/pure_python.py [--rows 500 2000] [--spread 0.2]
"""

import argparse
from functools import cache

import numpy as np

from widemargin.engine.csr import Array
from widemargin.reference import LEAST_CURVATURE
from widemargin.textbook import chequerboard
from widemargin.textbook.comparison import KERNEL, LOOPED_QUERIES, TOL, compare


def rbf(A: Array, B: Array) -> Array:
    block = A @ (2 * KERNEL.gamma * B.T)
    block -= KERNEL.gamma * np.einsum("ij,ij->i", A, A)[:, None]
    block -= KERNEL.gamma * np.einsum("ij,ij->i", B, B)
    return np.exp(block, out=block)


class NumPy:
    """The algorithm of `widemargin.reference`, with array operations for the loops over rows."""

    def __init__(self, data: Array, knowns: Array) -> None:
        self.rows, self.labels = data, knowns

    def kernel_matrix(self) -> Array:
        return rbf(self.rows, self.rows)

    def train(self, bias: str) -> float:
        constant = 0 if bias == "free" else 1
        kernel_row = cache(lambda i: rbf(self.rows[i : i + 1], self.rows)[0] + constant)
        lower, upper = np.minimum(self.labels, 0), np.maximum(self.labels, 0)
        coef, gradient = np.zeros(len(self.rows)), self.labels.copy()

        def move(i: np.intp, step: float) -> None:
            moved = min(max(coef[i] + step, lower[i]), upper[i])
            gradient[:] -= (moved - coef[i]) * kernel_row(i)
            coef[i] = moved

        while True:
            rising = np.where(coef < upper, gradient, -np.inf)
            falling = np.where(coef > lower, gradient, np.inf)
            i, j = rising.argmax(), falling.argmin()
            if bias == "free":
                if rising[i] - falling[j] <= TOL:
                    self.intercept = (rising[i] + falling[j]) / 2
                    break
                gap = np.maximum(rising[i] - falling, 0)
                curvature = np.maximum(2 - 2 * kernel_row(i), LEAST_CURVATURE)
                j = (gap * gap / curvature).argmax()
                step = min(gap[j] / curvature[j], upper[i] - coef[i], coef[j] - lower[j])
                move(i, step)
                move(j, -step)
            else:
                if max(rising[i], -falling[j]) <= TOL:
                    self.intercept = coef.sum()
                    break
                steepest = i if rising[i] > -falling[j] else j
                move(steepest, gradient[steepest] / 2)
        self.vectors, self.coef = self.rows[coef != 0], coef[coef != 0]
        return float(coef @ (self.labels + gradient) / 2)

    def decision_values(self) -> Array:
        return rbf(self.rows, self.vectors) @ self.coef + self.intercept

    def looped_values(self) -> list[float]:
        return [
            rbf(row[None], self.vectors)[0] @ self.coef + self.intercept
            for row in self.rows[:LOOPED_QUERIES]
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 2000], help="multiples of 25")
    parser.add_argument("--spread", type=float, default=0.2, help="of the chequerboard's squares")
    arguments = parser.parse_args()
    for n_rows in arguments.rows:
        data, knowns = chequerboard(n_rows // 25, arguments.spread, seed=0)
        for line in compare(data, knowns, others={"NumPy": NumPy}, patience=2.0):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
