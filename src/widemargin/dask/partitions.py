"""Pairs the partitions of X with their targets and weights, and checks them where they are."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import dask
import dask.array
import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.inputs import check_labels, check_rows, check_targets, check_weights
from widemargin.core.settings import ParameterError
from widemargin.engine.rows.scans import hash_rows
from widemargin.engine.rows.table import Table
from widemargin.engine.runtime.team import Team
from widemargin.training.target_scale import TargetMoments


@dataclass(frozen=True, eq=False)
class Summary:
    """What the client learns of a partition."""

    n_rows: int
    n_features: int
    is_sparse: bool
    classes: Array | None
    totals: Array
    """The weight of each class, or of all rows."""
    counts: Array
    """The rows with weight, likewise."""
    digest: bytes
    moments: TargetMoments | None
    """Of a regression's targets, if any has weight."""


@dataclass(frozen=True, eq=False)
class Piece:
    """A checked partition. A class is given as its place in the summary's `classes`."""

    matrix: Matrix
    targets: Array
    weights: Array
    summary: Summary


def require_rows(X: Any, local: str) -> Any:
    """X as a Dask data frame, or a Dask array whose chunks hold whole rows."""
    if not (isinstance(X, dask.array.Array) or hasattr(X, "map_partitions")):
        raise ParameterError(
            f"X must be a Dask array or data frame, not {type(X).__name__}. For data in memory, "
            f"use {local}, or dask.array.from_array."
        )
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, but X has {X.ndim} dimensions.")
    return X.rechunk({1: -1}) if isinstance(X, dask.array.Array) and X.numblocks[1] > 1 else X


def split(X: Any, y: Any, sample_weight: Any, client: Any) -> list[tuple[Any, Any, Any]]:
    """The lazy rows, targets and weights of each partition of X."""
    rows = _parts(X)
    columns = [
        _aligned(X, len(rows), values, name, client)
        for name, values in (("y", y), ("sample_weight", sample_weight))
    ]
    return list(zip(rows, *columns, strict=True))


def _parts(collection: Any) -> list[Any]:
    # Unoptimised, the parts of one source share its tasks. So it is read once, and rows keep
    # their targets even if it shuffles them.
    parts = collection.to_delayed(optimize_graph=False)
    return list(parts.flat if isinstance(parts, np.ndarray) else parts)


def _aligned(X: Any, n_parts: int, values: Any, name: str, client: Any) -> list[Any]:
    if not dask.is_dask_collection(values):
        if np.ndim(values) == 0:
            return [values] * n_parts
        values = dask.array.from_array(np.asarray(values), -1, name=False)
    is_array = isinstance(values, dask.array.Array)
    if values.ndim == 0 or (is_array and values.ndim > 1 and values.shape[1:] != (1,)):
        raise ValueError(f"{name} should be a 1d array, but has shape {values.shape}.")
    if not (is_array and np.isfinite(values.shape[0])):
        if values.npartitions == n_parts:
            return _parts(values)
        values = values if is_array else values.to_dask_array()
        chunks = (_lengths(values, client), *values.chunks[1:])
        values = dask.array.Array(values.dask, values.name, chunks, meta=values)
    lengths = _lengths(X, client)
    if sum(lengths) != len(values):
        raise ValueError(
            f"X has {sum(lengths)} rows but {name} has {len(values)}. They must match."
        )
    return _parts(values.rechunk({0: lengths}))


def _lengths(collection: Any, client: Any) -> tuple[int, ...]:
    if isinstance(collection, dask.array.Array) and np.isfinite(collection.shape[0]):
        return tuple(collection.chunks[0])
    shapes = [dask.delayed(np.shape)(part) for part in _parts(collection)]
    return tuple(shape[0] for shape in client.compute(shapes, sync=True))


def check_partition(number: int, task: str, X: Any, y: Any, sample_weight: Any) -> Piece | None:
    """None for a partition with no rows."""
    if X.shape[0] == 0 and not any(np.size(part) for part in (y, sample_weight) if np.ndim(part)):
        return None
    with naming_partition(number):
        return _checked(task, check_rows(X), y, sample_weight)


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    """Say where a complaint about the input comes from, since it counts rows from there."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In partition {number} (counting from 0): {error}") from None


def _checked(task: str, matrix: Matrix, y: Any, sample_weight: Any) -> Piece:
    n_rows = len(matrix)
    weightless = np.shape(sample_weight) == (n_rows,) and np.all(np.asarray(sample_weight) == 0)
    weights = np.zeros(n_rows) if weightless else check_weights(sample_weight, n_rows)
    classes, codes = (
        check_labels(y, n_rows) if task == "classify" else (None, np.zeros(n_rows, int))
    )
    targets = check_targets(y, n_rows) if task == "regress" else codes.astype(float)
    digest = sha256(hash_rows(Table(matrix), targets, Team()).tobytes() + weights.tobytes())
    totals, counts = np.bincount(codes, weights), np.bincount(codes, weights > 0)
    is_sparse, moments = isinstance(matrix, Csr), None
    if task == "regress" and not weightless:
        moments = TargetMoments.of(targets[weights > 0], weights[weights > 0])
    summary = Summary(
        n_rows, matrix.shape[1], is_sparse, classes, totals, counts, digest.digest(), moments
    )
    return Piece(matrix, targets, weights, summary)


def summarise(piece: Piece | None) -> Summary | None:
    return None if piece is None else piece.summary
