"""The same jobs on the chequerboard in plain Python and in widemargin, timed and compared."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from widemargin import reference
from widemargin.core.arrays import Array
from widemargin.engine.predict.kernel_values import kernel_matrix
from widemargin.training.train import train

from .arguments import gaussian
from .board import SIGMA
from .regularized_bias import kernelGauss, svmPredict, svmTrain

KERNEL = gaussian(SIGMA)
TOL = 1e-3
LOOPED_QUERIES = 200


class Contender(Protocol):
    """One implementation of the jobs. Conversion of the input is outside the time."""

    def __init__(self, data: Array, knowns: Array) -> None: ...

    def kernel_matrix(self) -> Any: ...

    def train(self, bias: str) -> float:
        """Keep a model with C = 1, and return its dual objective."""

    def recipe(self) -> Callable[[], float]:
        """Do as `svmTrain` does. The result gives the dual objective, outside the time."""
        objective = self.train("regularized")
        return lambda: objective

    def decision_values(self) -> Any:
        """The kept model's value for each row."""

    def looped_values(self) -> Any:
        """The same for the first `LOOPED_QUERIES` rows, with one call for each."""


class PurePython(Contender):
    def __init__(self, data: Array, knowns: Array) -> None:
        self.rows, self.labels = data.tolist(), knowns.tolist()
        self.kernel = reference.rbf(KERNEL.gamma)

    def kernel_matrix(self) -> Any:
        return reference.kernel_matrix(self.rows, self.rows, self.kernel)

    def train(self, bias: str) -> float:
        self.machine = reference.train(self.rows, self.labels, self.kernel, tol=TOL, bias=bias)
        return self.machine.objective

    def decision_values(self) -> Any:
        return [self.machine.decision_value(row) for row in self.rows]

    def looped_values(self) -> Any:
        return [self.machine.decision_value(row) for row in self.rows[:LOOPED_QUERIES]]


class Widemargin:
    def __init__(self, data: Array, knowns: Array) -> None:
        self.data, self.knowns = data, knowns

    def kernel_matrix(self) -> Any:
        return kernel_matrix(self.data, self.data, KERNEL)

    def train(self, bias: str) -> float:
        self.model = train(self.data, self.knowns, gamma=KERNEL.gamma, tol=TOL, bias=bias)
        assert self.model.report is not None
        return self.model.report.objective

    def recipe(self) -> Callable[[], float]:
        """Only this contender builds the whole matrix too."""
        supports, _, matrix = svmTrain(self.knowns, self.data, kernelGauss, (SIGMA,))
        coef = supports * self.knowns
        return lambda: float(supports.sum() - coef @ matrix @ coef / 2)

    def decision_values(self) -> Any:
        return self.model.decision_function(self.data)

    def looped_values(self) -> Any:
        supports = np.zeros(len(self.data))
        supports[self.model.support] = np.abs(self.model.dual_coef[0])
        return [
            svmPredict(row, self.data, self.knowns, supports, kernelGauss, (SIGMA,))
            for row in self.data[:LOOPED_QUERIES]
        ]


# Each job, and how far apart two results may lie. Solvers stop anywhere within TOL of the KKT
# conditions, so their models differ by some multiple of it. Prediction uses the last model.
JOBS: dict[str, tuple[Callable[[Contender], Any], float]] = {
    "kernel matrix": (lambda contender: contender.kernel_matrix(), 1e-12),
    "train, free bias": (lambda contender: contender.train("free"), 20 * TOL),
    "train, regularized bias": (lambda contender: contender.train("regularized"), 20 * TOL),
    "svmTrain": (lambda contender: contender.recipe(), 20 * TOL),
    "predict, all rows": (lambda contender: contender.decision_values(), 20 * TOL),
    "predict, row by row": (lambda contender: contender.looped_values(), 20 * TOL),
}


def compare(
    data: Array, knowns: Array, others: Mapping[str, type[Contender]], patience: float
) -> Iterator[str]:
    """The lines of a table of times, for pure Python, the `others` and widemargin.

    A job that takes under `patience` seconds gets the best of three runs. Raises ArithmeticError
    if a result disagrees with that of pure Python.
    """
    kinds: dict[str, type[Contender]] = {"pure Python": PurePython, **others}
    kinds["widemargin"] = Widemargin
    contenders = {name: kind(data, knowns) for name, kind in kinds.items()}
    yield _line(f"{len(data):,} rows", [*contenders, "speed-up", "difference"])
    for title, (job, allowed) in JOBS.items():
        runs = [_timed(job, contender, patience) for contender in contenders.values()]
        seconds, results = zip(*runs, strict=True)
        differences = [np.abs(result - results[0]).max() for result in results]
        for name, difference in zip(contenders, differences, strict=True):
            if not difference <= allowed:
                raise ArithmeticError(f"{title}: {name} is {difference:.2g} off pure Python.")
        times = [f"{1000 * each:,.2f} ms" for each in seconds]
        yield _line(title, [*times, f"{seconds[0] / seconds[-1]:,.0f}x", f"{max(differences):.0e}"])


def _timed(
    job: Callable[[Contender], Any], contender: Contender, patience: float
) -> tuple[float, Array]:
    seconds: list[float] = []
    while not seconds or (len(seconds) < 3 and seconds[0] < patience):
        start = time.perf_counter()
        result = job(contender)
        seconds.append(time.perf_counter() - start)
    return min(seconds), np.asarray(result() if callable(result) else result)


def _line(title: str, cells: list[str]) -> str:
    return f"{title:<24}" + "".join(f"{cell:>13}" for cell in cells)
