"""Checks users' arrays, and converts them without changing them."""

from __future__ import annotations

import math
import reprlib
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from .arrays import Array, Csr, Matrix
from .extras import require
from .limits import MAX_CLASSES, MAX_FEATURES, MAX_WEIGHT
from .settings import ParameterError

_CELLS_AT_ONCE = 4096
_TABLE_HINT = "Encode text and impute gaps first, or use widemargin.train with prepare=True."


def check_rows(X: Any, name: str = "X") -> Matrix:
    """`X` as finite float32 or float64 rows, copied only if it must be."""
    if isinstance(X, Csr):
        rows: Matrix = X
    elif _is_sparse(X):
        rows = _from_scipy(X, name)
    else:
        rows = _as_floats(X, name)
        _check_shape(rows.shape, name)
    _check_finite(rows, name)
    return rows


def check_queries(X: Any, n_features: int, feature_names: tuple[str, ...] | None) -> Matrix:
    """As `check_rows`, for rows that must match those of a fit."""
    names = () if feature_names is None else _column_labels(X)
    if feature_names and names != feature_names and any(isinstance(name, str) for name in names):
        if missing := [name for name in feature_names if name not in names]:
            raise ValueError(f"X lacks the columns {missing[:5]}, which the model was trained on.")
        raise ValueError(
            "X must have the columns that the model was trained on, in the same order. "
            "Select them with X[list(model.feature_names)]."
        )
    rows = check_rows(X)
    if rows.shape[1] != n_features:
        raise ValueError(
            f"X has {rows.shape[1]} features, but Model is expecting {n_features} features "
            "as input."
        )
    return rows


def column_names(X: Any) -> tuple[str, ...] | None:
    """A data frame's column names, if all are text."""
    names = _column_labels(X)
    return names if names and all(isinstance(name, str) for name in names) else None


def to_public(rows: Matrix) -> Any:
    """An array as it is, and sparse rows as SciPy has them."""
    if not isinstance(rows, Csr):
        return rows
    return public_sparse_type()((rows.data, rows.indices, rows.indptr), shape=rows.shape)


def public_sparse_type() -> Any:
    """SciPy's `csr_matrix`, or `csr_array` if scikit-learn's `sparse_interface` asks for arrays."""
    sparse, sklearn = require("scipy.sparse", "sklearn"), sys.modules.get("sklearn")
    wants_arrays = sklearn is not None and sklearn.get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array if wants_arrays else sparse.csr_matrix


def check_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them."""
    labels = _as_column(y, n_rows, "y")
    if labels.dtype.kind in "fcOMm":
        missing = labels != labels if labels.dtype != object else [_absent(x) for x in labels]
        if np.count_nonzero(missing):
            raise ValueError(
                f"y contains NaN or a missing label at {_where(np.argmax(missing))}. "
                "Drop the rows that have no label."
            )
    try:
        classes, codes = _unique(labels)
    except TypeError as error:
        raise ParameterError(
            f"y mixes labels of different types ({error}). Use one type."
        ) from None
    if classes.dtype.kind in "fcO":
        for label in classes.tolist():
            if isinstance(label, complex) or (isinstance(label, float) and not label.is_integer()):
                raise ValueError(
                    f"Unknown label type: continuous. y contains {label}, which is no class. "
                    'For regression, use task="regress" or SVR.'
                )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            'This looks like regression: use task="regress" or SVR.'
        )
    return classes, codes


def check_targets(y: Any, n_rows: int) -> Array:
    targets = _as_floats(_as_column(y, n_rows, "y"), "y").astype(np.float64, copy=False)
    _check_finite(targets, "y")
    return np.ascontiguousarray(targets)


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = _as_floats(sample_weight, "sample_weight").astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Give one weight for each row."
        )
    bad = ~((weights >= 0) & (weights <= MAX_WEIGHT))
    if bad.any():
        row = bad.argmax()
        raise ValueError(
            f"sample_weight is {_spell(weights[row])} at {_where(row)}. "
            f"Weights must be between 0 and {MAX_WEIGHT:g}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one weight must be above zero.")
    return weights


def _column_labels(X: Any) -> tuple[Any, ...]:
    return tuple(X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ()))


def _unique(labels: Array) -> tuple[Array, Array]:
    # Much quicker than np.unique with its inverse, which sorts indices.
    ordered = np.sort(labels)
    classes = np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))
    return classes, classes.searchsorted(labels)


def _as_floats(values: Any, name: str) -> Array:
    array = _as_array(values, name)
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if kind in "MmV":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}. Convert it first.")
    # Float32 holds every value of the small types exactly.
    narrow = kind in "biuf" and np.can_cast(array.dtype, np.float32)
    try:
        array = array.astype(np.float32 if narrow else np.float64, copy=False)
    except (ValueError, TypeError, OverflowError):
        _refuse_first_non_number(array, name)
        raise
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(values.mask, np.nan, array)
    return array if array.flags.aligned else array.copy()


def _refuse_first_non_number(array: Array, name: str) -> None:
    cells = array.reshape(-1)
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        block = cells[start : start + _CELLS_AT_ONCE]
        with suppress(ValueError, TypeError, OverflowError):
            block.astype(np.float64)
            continue
        for place, cell in enumerate(block.tolist(), start):
            try:
                float(cell)
            except (ValueError, TypeError, OverflowError) as error:
                missing = _absent(cell)
                where = _where(*np.unravel_index(place, array.shape or 1)[:2])
                found = "NaN (a missing value)" if missing else reprlib.repr(cell)
                wrong_type = isinstance(error, TypeError) and not missing
                raise (TypeError if wrong_type else ValueError)(
                    f"{name} must hold numbers, but has {found} at {where}"
                    + (f": {error}. " if wrong_type else ". ")
                    + (_TABLE_HINT if name == "X" else "Mend or drop that row.")
                ) from None


def _as_array(values: Any, name: str) -> Array:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have one length. {error}") from None


def _as_column(values: Any, n_rows: int, name: str) -> Array:
    if values is None:
        raise ValueError("This task requires y to be passed, but the target y is None.")
    if _is_sparse(values):
        raise ParameterError(f"{name} must be dense, not sparse. Use {name}.toarray().")
    column = _as_array(values, name)
    # NumPy would drop a mask, and would turn a NaN among strings into the word "nan".
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        column = np.where(values.mask, None, column)  # type: ignore[call-overload]
    elif column.dtype.kind == "U" and isinstance(values, list | tuple) and "nan" in column:
        column = np.array(values, object)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, but has shape {column.shape}.")
    if len(column) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(column)}. They must match.")
    return column


def _is_sparse(values: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return type(values) is not np.ndarray and sparse is not None and sparse.issparse(values)


def _from_scipy(X: Any, name: str) -> Csr:
    _check_shape(X.shape, name)
    # A new wrapper, because SciPy's checks note their findings on the matrix that they check.
    source = X.tocsr()
    matrix = type(source)((source.data, source.indices, source.indptr), shape=source.shape)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Csr(
        np.ascontiguousarray(_as_floats(matrix.data, name)),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(matrix.indptr, np.int64),
        (int(X.shape[0]), int(X.shape[1])),
    )


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, but {name} has shape {shape}. Reshape your data: "
            "reshape(1, -1) makes one row, and reshape(-1, 1) one feature."
        )
    if 0 in shape:
        lacking, unit = ("rows", "sample") if shape[0] == 0 else ("columns", "feature")
        raise ValueError(
            f"{name} has no {lacking}: 0 {unit}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if shape[1] > MAX_FEATURES:
        raise ValueError(f"{name} has {shape[1]:,} features, and the limit is {MAX_FEATURES:,}.")


def _check_finite(rows: Matrix, name: str) -> None:
    values = rows.data if isinstance(rows, Csr) else rows
    step = max(1, 2**17 * len(values) // max(values.size, 1))
    for start in range(0, len(values), step):
        finite = np.isfinite(values[start : start + step])
        if finite.all():
            continue
        row, *feature = np.argwhere(~finite)[0].tolist()
        row += start
        value = values[(row, *feature)]
        if isinstance(rows, Csr):
            row, feature = np.searchsorted(rows.indptr, row, "right") - 1, [rows.indices[row]]
        raise ValueError(
            f"{name} contains {_spell(value)} at {_where(row, *feature)}. "
            "Impute the missing values or drop those rows."
        )


def _where(row: Any, feature: Any = None) -> str:
    return f"row {row}{'' if feature is None else f', feature {feature}'} (counting from 0)"


def _spell(value: float) -> str:
    return "NaN" if math.isnan(value) else "infinity" if math.isinf(value) else f"{value:g}"


def _absent(value: Any) -> bool:
    # NaN differs from itself, and pandas.NA answers with itself.
    same = value == value
    return value is None or (not same if isinstance(same, bool | np.bool_) else same is value)
