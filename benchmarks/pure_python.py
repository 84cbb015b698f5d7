"""Pure Python, NumPy and widemargin side by side, with a check that they agree.

python benchmarks/pure_python.py [--rows 500 2000] [--spread 0.2]
"""

import argparse
from functools import cache

import numpy as np

from widemargin.core.arrays import Array
from widemargin.reference import LEAST_CURVATURE
from widemargin.textbook import chequerboard
from widemargin.textbook.comparison import KERNEL, LOOPED_QUERIES, TOL, Contender, compare


def rbf(A: Array, B: Array) -> Array:
    block = A @ (2 * KERNEL.gamma * B.T)
    block -= KERNEL.gamma * np.einsum("ij,ij->i", A, A)[:, None]
    block -= KERNEL.gamma * np.einsum("ij,ij->i", B, B)
    return np.exp(block, out=block)


class NumPy(Contender):
    """The algorithm of `widemargin.reference`, with array operations for the loops over rows."""

    def __init__(self, data: Array, knowns: Array) -> None:
        self.rows, self.labels = data, knowns

    def kernel_matrix(self) -> Array:
        return rbf(self.rows, self.rows)

    def train(self, bias: str) -> float:
        n_rows = len(self.rows)
        # The last coefficient balances the sum if the bias is regularised, and else cannot move.
        room = 0 if bias == "free" else np.inf
        lower = np.append(np.minimum(self.labels, 0), -room)
        upper = np.append(np.maximum(self.labels, 0), room)
        coef, gradient = np.zeros(n_rows + 1), np.append(self.labels, 0)

        @cache
        def kernel_row(i: int) -> Array:
            if i == n_rows:
                return np.append(np.zeros(n_rows), 1)
            return np.append(rbf(self.rows[i : i + 1], self.rows), 0)

        while True:
            rising = np.where(coef < upper, gradient, -np.inf)
            i = rising.argmax()
            gaps = np.maximum(rising[i] - gradient, 0) * (coef > lower)
            if gaps.max() <= TOL:
                break
            curvatures = np.maximum(2 - 2 * kernel_row(i), LEAST_CURVATURE)
            j = (gaps * gaps / curvatures).argmax()
            step = min(gaps[j] / curvatures[j], upper[i] - coef[i], coef[j] - lower[j])
            coef[i], coef[j] = min(coef[i] + step, upper[i]), max(coef[j] - step, lower[j])
            gradient -= step * (kernel_row(i) - kernel_row(j))
        support = np.flatnonzero(coef[:n_rows])
        self.vectors, self.coef = self.rows[support], coef[support]
        self.intercept = rising[i] - gaps.max() / 2 if bias == "free" else -coef[n_rows]
        return float(coef[:n_rows] @ self.labels + coef @ gradient) / 2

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
