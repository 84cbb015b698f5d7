"""The recipe of Stevens and Boucher (Python Programming for Biology): the kernel is k + 1."""

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.kernels import Kernel
from widemargin.core.report import ConvergenceWarning
from widemargin.core.resources import available_memory
from widemargin.engine.predict.kernel_values import kernel_matrix, kernel_sums
from widemargin.training.train import train

from .arguments import dense_rows, flat_numbers, gaussian, positive_number, signed_labels
from .one_query import direct_sum, gather_support

PairFunction = Callable[..., float]


def kernelGauss(vectorI: Any, vectorJ: Any, sigma: float = 1.0) -> float:
    """exp(-|x - z|^2 / (2 sigma^2))."""
    difference = np.subtract(*_pair(vectorI, vectorJ))
    return math.exp(-gaussian(sigma).gamma * np.vdot(difference, difference))


def kernelLinear(vectorI: Any, vectorJ: Any, mean: Any) -> float:
    """(x - mean).(z - mean)."""
    x, z = _pair(vectorI, vectorJ)
    return float(np.vdot(x - np.ravel(mean), z - np.ravel(mean)))


def svmTrain(
    knowns: Any,
    data: Any,
    kernelFunc: PairFunction,
    kernelParams: Sequence[Any],
    limit: float = 1.0,
    maxSteps: int = 500,
    relax: float = 1.3,
) -> tuple[Array, int, Array]:
    """Minimise 1/2 a'Qa - sum(a) over 0 <= a <= limit, where Q_ij = y_i y_j (k(x_i, x_j) + 1).

    `knowns` are the labels y, +1 or -1, of the rows x of `data`. The kernel is
    `kernelFunc(a, b, *kernelParams)`. `relax`, between 0 and 2, over-relaxes each update.

    Returns `(supports, steps, kernelArray)`: a for each row, the solver's rounds, and the matrix
    k + 1. Warns if `maxSteps` rounds do not reach the optimum.
    """
    rows = dense_rows(data, "data")
    labels = signed_labels(knowns, "knowns", len(rows))
    if operator.index(maxSteps) < 1:
        raise ValueError(f"maxSteps must be 1 or more, not {maxSteps}.")
    if not 0 < relax < 2:
        raise ValueError(f"relax must lie strictly between 0 and 2, not {relax}.")
    settings: dict[str, Any] = {
        "C": positive_number(limit, "limit"),
        "bias": "regularized",
        "relax": relax,
        "max_rounds": maxSteps,
        "warn": False,
    }
    compiled = _compiled(kernelFunc, kernelParams, rows)
    _check_matrix_fits(len(rows))

    if compiled is None:
        matrix = _symmetric_matrix(rows, kernelFunc, kernelParams)
        model = train(matrix, labels, kernel="precomputed", **settings)
    else:
        kernel, (rows,) = compiled
        model = train(rows, labels, kernel=kernel.name, gamma=kernel.gamma, **settings)
        matrix = kernel_matrix(rows, rows, kernel)
    matrix += 1

    supports = np.zeros(len(rows))
    supports[model.support] = np.abs(model.dual_coef[0])
    assert model.report is not None
    if model.report.reason:
        reason = model.report.reason.replace("max_rounds", "maxSteps")
        warnings.warn(reason, ConvergenceWarning, stacklevel=2)
    return supports, model.report.rounds, matrix


def svmPredict(
    query: Any,
    data: Any,
    knowns: Any,
    supports: Any,
    kernelFunc: PairFunction,
    kernelParams: Sequence[Any],
) -> float | Array:
    """The sum of supports_j knowns_j (k(data_j, query) + 1) over supports_j > 0.

    Its sign is the predicted label. A matrix of queries gives an array.
    """
    vectors, coef, bias = _support_vectors(data, knowns, supports)
    queries, single = _queries(query, vectors.shape[1])
    compiled = _compiled(kernelFunc, kernelParams, vectors, queries)
    if compiled is None:
        sums = np.array(
            [_kernel_row(vectors, row, kernelFunc, kernelParams) @ coef for row in queries]
        )
    else:
        kernel, (vectors, queries) = compiled
        if single:
            return direct_sum(vectors, coef, queries[0], kernel.name == "rbf", kernel.gamma) + bias
        sums = kernel_sums(vectors, coef, queries, kernel)
    return float(sums[0]) + bias if single else sums + bias


def svmSeparation(knowns: Any, supports: Any, kernelArray: Any) -> float:
    """The percentage of training rows that lie on their own side of the boundary."""
    matrix = dense_rows(kernelArray, "kernelArray")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"kernelArray must be square, as svmTrain returns it, not {matrix.shape}.")
    labels = signed_labels(knowns, "knowns", len(matrix))
    coef = np.maximum(flat_numbers(supports, "supports", len(labels)), 0) * labels
    values = np.einsum("j,ji->i", coef, matrix)
    return 100 * int(np.count_nonzero(labels * values > 0)) / len(labels)


def _pair(vectorI: Any, vectorJ: Any) -> tuple[Array, Array]:
    x, z = np.asarray(vectorI, np.float64).ravel(), np.asarray(vectorJ, np.float64).ravel()
    if len(x) != len(z):
        raise ValueError(
            f"The vectors must be equally long, but hold {len(x)} and {len(z)} values."
        )
    return x, z


def _support_vectors(data: Any, knowns: Any, supports: Any) -> tuple[Array, Array, float]:
    try:
        return gather_support(data, np.asarray(knowns, np.float64).squeeze(), supports)
    except (TypeError, ValueError):
        pass  # Either the arguments need converting, or the checks below will name their fault.
    rows = dense_rows(data, "data")
    labels = signed_labels(knowns, "knowns", len(rows))
    return gather_support(rows, labels, flat_numbers(supports, "supports", len(rows)))


def _queries(query: Any, n_features: int) -> tuple[Array, bool]:
    """The queries as rows, and whether there was just one, given flat."""
    flat = np.asarray(query)
    if flat.ndim > 1:
        return dense_rows(query, "query", n_features), False
    row = flat.reshape(1, -1)
    if row.dtype.kind in "fi" and row.size == n_features and math.isfinite(sum(row[0].tolist())):
        return np.ascontiguousarray(
            row, np.float64
        ), True  # The full checks cost as much as the sum.
    return dense_rows(row, "query", n_features), True


def _compiled(
    function: PairFunction, params: Sequence[Any], *matrices: Array
) -> tuple[Kernel, Sequence[Array]] | None:
    """The engine's kernel for one of the two functions here, and the rows as it must see them."""
    if not callable(function):
        raise TypeError(f"kernelFunc must be a function such as kernelGauss, not {function!r}.")
    if not hasattr(params, "__len__"):
        raise TypeError(f"kernelParams must be a tuple, such as ({params!r},).")
    if function is not kernelGauss and function is not kernelLinear:
        return None
    if function is kernelGauss and len(params) <= 1:
        return gaussian(params[0] if len(params) else 1.0), matrices
    if len(params) != 1:
        raise TypeError(
            f"{function.__name__} takes one parameter, but kernelParams holds {len(params)}. "
            "Pass (sigma,) for kernelGauss and (mean,) for kernelLinear."
        )
    count = 1 if np.size(params[0]) == 1 else matrices[0].shape[1]
    mean = flat_numbers(params[0], "mean", count, each="feature")
    return Kernel("linear"), [matrix - mean for matrix in matrices]


def _kernel_row(rows: Array, query: Array, function: PairFunction, params: Sequence[Any]) -> Array:
    # The function gets copies, since it may work in place.
    values = [function(row.copy(), query.copy(), *params) for row in rows]
    return flat_numbers(values, "The result of kernelFunc", len(rows), each="pair of rows")


def _symmetric_matrix(rows: Array, function: PairFunction, params: Sequence[Any]) -> Array:
    matrix = np.empty((len(rows), len(rows)))
    for i, row in enumerate(rows):
        matrix[i, : i + 1] = matrix[: i + 1, i] = _kernel_row(rows[: i + 1], row, function, params)
    return matrix


def _check_matrix_fits(n_rows: int) -> None:
    needed, available = 8 * n_rows**2, available_memory()
    if needed > available:
        raise MemoryError(
            f"svmTrain returns the {n_rows:,} by {n_rows:,} kernel matrix, which needs "
            f"{needed / 1e9:,.1f} GB where {available / 1e9:,.1f} GB are available. "
            'wm.train(data, knowns, bias="regularized", ...) fits the same model without it.'
        )
