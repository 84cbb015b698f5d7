"""widemargin's model file: a zip archive of one JSON description and raw arrays.

docs/file-format.md is the specification. The compiled code trusts a Model's shapes and indices,
so reading checks them all.
"""

from __future__ import annotations

import dataclasses
import json
import math
import os
import struct
import zipfile
from typing import Any, TypeVar

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.atomic import FilePath, replacing
from widemargin.core.kernels import KERNEL_NAMES, Kernel, Scaling
from widemargin.core.limits import (
    MAX_CLASSES,
    MAX_FEATURES,
    MAX_MODEL_BYTES,
    MAX_MODEL_DESCRIPTION_BYTES,
)
from widemargin.core.report import Report
from widemargin.core.resources import available_memory
from widemargin.core.version import __version__

from .fields import ModelFields
from .file_endings import check_not_export
from .hyperplanes import Hyperplanes
from .model_labels import decode_labels, encode_labels

FORMAT = "widemargin model"
VERSION = 2
DESCRIPTION = "model.json"
# By the last word of an array's name. Every other array is of float64.
_INTEGER_ARRAYS = {"support": "<i8", "indptr": "<i8", "indices": "<i4"}
# What zipfile, json and NumPy raise on bytes or values that are not what they should be.
_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, struct.error, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, LookupError, ArithmeticError),
)
T = TypeVar("T")


class _RefusedError(Exception):
    """A file that may be sound, but that cannot be opened here."""


def write_model(model: ModelFields, path: FilePath) -> None:
    check_not_export(path)
    description, arrays = _take_apart(model)
    text = json.dumps(description, indent=1, default=_json_value).encode()
    try:
        _check_size("its description", len(text), MAX_MODEL_DESCRIPTION_BYTES)
        _check_size("it", len(text) + sum(a.nbytes for a in arrays.values()), MAX_MODEL_BYTES)
    except _RefusedError as error:
        raise ValueError(f"The model cannot be saved: {error}") from None
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so that a model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), text)
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(name), array.ravel().view(np.uint8).data)


def read_fields(path: FilePath) -> ModelFields:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            _check_size("it", size, MAX_MODEL_BYTES)
            if size > available_memory():
                raise _RefusedError(f"it takes {size:,} bytes, more than this process may use.")
            with zipfile.ZipFile(file) as archive:
                return _Reader(archive, size).model()
        except _RefusedError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None
        except _DAMAGE as error:
            cause = "its end is missing" if "not a zip file" in str(error) else str(error)[:200]
            raise ValueError(
                f"{os.fspath(path)}: the model file is damaged ({cause or 'it ends early'}). "
                "Copy it again, or train the model again."
            ) from error


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise _RefusedError(f"{what} takes {size:,} bytes, past the limit of {limit:,}.")


def _json_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ValueError(f"A model file holds only JSON values in params and origin, not {value!r}.")


def _stored_type(name: str) -> str:
    return _INTEGER_ARRAYS.get(name.rpartition("_")[2], "<f8")


def _index_names(name: str) -> tuple[str, str]:
    """The members that hold the row starts and the indices of the sparse matrix `name`."""
    prefix = "" if name == "vectors" else f"{name}_"
    return f"{prefix}indptr", f"{prefix}indices"


def _matrix_parts(name: str, matrix: Matrix) -> dict[str, Array]:
    if not isinstance(matrix, Csr):
        return {name: matrix}
    indptr, indices = _index_names(name)
    return {indptr: matrix.indptr, indices: matrix.indices, name: matrix.data}


def _take_apart(model: ModelFields) -> tuple[dict[str, Any], dict[str, Array]]:
    kernel, vectors = model.kernel, model.vectors
    if kernel.name == "callable":
        raise ValueError(
            "A model with a callable kernel cannot be saved, since a model file holds no code. "
            'Train with kernel="precomputed", or pickle the model.'
        )
    parts = {"support": model.support, "dual_coef": model.dual_coef, "intercept": model.intercept}
    parts |= _matrix_parts("vectors", vectors)
    if (planes := model.hyperplanes) is not None:
        parts |= _matrix_parts("weights", planes.weights) | _matrix_parts("centre", planes.centre)
        parts["at_centre"] = planes.at_centre
    if model.n_support is not None:
        parts["n_support"] = model.n_support
    if model.scaling is not None:
        parts |= {"mean": model.scaling.mean, "deviation": model.scaling.deviation}
    if model.calibration is not None:
        parts |= {"slope": model.calibration.slope, "offset": model.calibration.offset}
    arrays = {name: np.asarray(part, _stored_type(name)) for name, part in parts.items()}
    classes = None
    if model.classes is not None:
        classes, raw_labels = encode_labels(model.classes)
        classes["count"] = len(model.classes)
        if raw_labels is not None:
            arrays["classes"] = raw_labels
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "task": model.task,
        "kernel": {
            "name": kernel.name,
            "gamma": float(kernel.gamma),
            "degree": int(kernel.degree),
            "coef0": float(kernel.coef0),
        },
        "n_features": model.n_features,
        "n_vectors": len(model.support),
        "sparse": isinstance(vectors, Csr),
        "has_weights": model.hyperplanes is not None,
        "scaled": model.scaling is not None,
        "calibrated": model.calibration is not None,
        "classes": classes,
        "feature_names": model.feature_names,
        "encoding": None if model.encoding is None else model.encoding.to_json(),
        "params": dict(model.params),
        "origin": dict(model.origin),
        "report": None if model.report is None else dataclasses.asdict(model.report),
    }, arrays


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _field(holder: dict[str, Any], key: str, kind: type[T]) -> T:
    value = holder.get(key)
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind:
        raise ValueError(f"'{key}' is missing or has the wrong type")
    return value


def _list(holder: dict[str, Any], key: str, kind: type[T]) -> tuple[T, ...]:
    items = tuple(_field(holder, key, list))
    _require(all(type(item) is kind for item in items), f"'{key}' holds the wrong type")
    return items


def _count(holder: dict[str, Any], key: str, low: int, high: int = 2**31 - 1) -> int:
    value = _field(holder, key, int)
    _require(low <= value <= high, f"'{key}' is not from {low:,} to {high:,}")
    return value


def _depth(value: Any) -> int:
    depth, nested = 0, [value]
    while nested := [item for item in nested if isinstance(item, dict | list)]:
        nested = [
            inner
            for item in nested
            for inner in (item.values() if isinstance(item, dict) else item)
        ]
        depth += 1
    return depth


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self.archive, self.size = archive, size
        self.unread = size
        if DESCRIPTION not in archive.namelist():
            raise _RefusedError(f"it has no {DESCRIPTION}, so it is damaged or is not a model.")
        text_size = archive.getinfo(DESCRIPTION).file_size
        _check_size("its description", text_size, MAX_MODEL_DESCRIPTION_BYTES)
        self.fields = json.loads(self.member(DESCRIPTION, text_size))
        if not isinstance(self.fields, dict) or self.fields.get("format") != FORMAT:
            raise _RefusedError("it is not a widemargin model.")
        version = _count(self.fields, "version", 1)
        if version == 1:  # Its linear models predict from their support vectors.
            self.fields["has_weights"] = False
        if version > VERSION:
            raise _RefusedError(
                f"it has format version {version}, but widemargin {__version__} reads only up to "
                f"version {VERSION}. Upgrade widemargin."
            )

    def member(self, name: str, size: int) -> bytes:
        """Members are not compressed, so together they are no larger than the file."""
        _require(name in self.archive.namelist(), f"'{name}' is missing")
        info = self.archive.getinfo(name)
        _require(info.compress_type == zipfile.ZIP_STORED, f"'{name}' is compressed")
        self.unread -= size
        _require(
            info.file_size == info.compress_size == size
            and self.unread >= 0
            and 0 <= info.header_offset < self.size,
            f"'{name}' has the wrong size or place",
        )
        return self.archive.read(info)  # which checks the CRC

    def array(self, name: str, *shape: int, dtype: str | None = None) -> Array:
        stored = np.dtype(dtype or _stored_type(name))
        array = np.frombuffer(self.member(name, math.prod(shape) * stored.itemsize), stored)
        _require(dtype or np.isfinite(array).all(), f"'{name}' holds NaN or infinity")
        return array.astype(stored.newbyteorder("="), copy=False).reshape(shape)

    def model(self) -> ModelFields:
        fields = self.fields
        task = _field(fields, "task", str)
        _require(task in ("classify", "regress", "outliers"), "its task is unknown")
        kernel = self.kernel()
        n_features = _count(fields, "n_features", 1, MAX_FEATURES + 1)
        n_vectors = _count(fields, "n_vectors", 0)
        support = self.array("support", n_vectors)
        precomputed = kernel.name == "precomputed"
        _require(
            (support >= 0).all() and (not precomputed or (support < n_features).all()),
            "'support' is out of range",
        )
        optional = self.class_fields(n_vectors) if task == "classify" else {}
        n_classes = len(optional["classes"]) if optional else 2
        if _field(fields, "scaled", bool):
            scaling = Scaling(self.array("mean", n_features), self.array("deviation", n_features))
            _require((scaling.deviation > 0).all(), "'deviation' is not positive")
            _require(kernel.spec.may_standardize, f"a {kernel.name} kernel cannot be scaled")
            optional["scaling"] = scaling
        n_values = math.comb(n_classes, 2)
        if _field(fields, "has_weights", bool):
            _require(kernel.name == "linear", "only the linear kernel has weights")
            optional["hyperplanes"] = Hyperplanes(
                self.matrix("weights", n_values, n_features),
                self.matrix("centre", 1, n_features),
                self.array("at_centre", n_values),
            )
        return ModelFields(
            task=task,
            kernel=kernel,
            n_features=n_features,
            vectors=self.matrix("vectors", n_vectors, 0 if precomputed else n_features),
            support=support,
            dual_coef=self.array("dual_coef", n_classes - 1, n_vectors),
            intercept=self.array("intercept", n_values),
            params=self.facts("params"),
            origin=self.facts("origin"),
            report=None if fields.get("report") is None else self.report(),
            **optional,
            **self.column_fields(n_features),
        )

    def kernel(self) -> Kernel:
        fields = _field(self.fields, "kernel", dict)
        name = _field(fields, "name", str)
        gamma, coef0 = _field(fields, "gamma", float), _field(fields, "coef0", float)
        _require(name in KERNEL_NAMES, "its kernel is unknown")
        _require(0 <= gamma < math.inf and math.isfinite(coef0), "gamma or coef0 is out of range")
        return Kernel(name, gamma, _count(fields, "degree", 0), coef0)

    def matrix(self, name: str, n_rows: int, width: int) -> Matrix:
        if not _field(self.fields, "sparse", bool):
            return self.array(name, n_rows, width)
        starts, columns = _index_names(name)
        indptr = self.array(starts, n_rows + 1)
        _require(
            indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), f"'{starts}' is out of order"
        )
        indices, data = (self.array(member, int(indptr[-1])) for member in (columns, name))
        _require(((indices >= 0) & (indices < width)).all(), f"'{columns}' is out of range")
        falls = np.flatnonzero(indices[1:] <= indices[:-1]) + 1
        _require(np.isin(falls, indptr).all(), f"'{columns}' is out of order")
        return Csr(data, indices, indptr, (n_rows, width))

    def class_fields(self, n_vectors: int) -> dict[str, Any]:
        description = _field(self.fields, "classes", dict)
        count = _count(description, "count", 2, MAX_CLASSES)
        classes = decode_labels(description, lambda kind: self.array("classes", count, dtype=kind))
        labels = classes.tolist()
        _require(len(labels) == len(set(labels)) == count, "its labels are not all different")
        _require((classes == classes).all(), "a label is NaN")
        n_support = self.array("n_support", count)
        _require(
            (n_support >= 0).all() and sum(n_support.tolist()) == n_vectors,
            "'n_support' does not add up to 'n_vectors'",
        )
        fields: dict[str, Any] = {"classes": classes, "n_support": n_support}
        if _field(self.fields, "calibrated", bool):
            from .probabilities import Calibration

            n_pairs = math.comb(count, 2)
            fields["calibration"] = Calibration(
                self.array("slope", n_pairs), self.array("offset", n_pairs)
            )
        return fields

    def column_fields(self, n_features: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.fields.get("feature_names") is not None:
            fields["feature_names"] = names = _list(self.fields, "feature_names", str)
            _require(len(names) == n_features, "'feature_names' has the wrong length")
        if self.fields.get("encoding") is not None:
            from widemargin.preparation import Encoding

            fields["encoding"] = encoding = Encoding.from_json(self.fields["encoding"])
            _require(len(encoding.feature_names) == n_features, "'encoding' has the wrong width")
        return fields

    def facts(self, key: str) -> dict[str, Any]:
        facts = _field(self.fields, key, dict)
        # Printing and pickling recurse.
        _require(_depth(facts) <= 16, f"'{key}' is nested too deeply")
        return facts

    def report(self) -> Report:
        fields = _field(self.fields, "report", dict)
        by_gap = fields.get("duality_gap") is not None
        return Report(
            objective=_field(fields, "objective", float),
            violation=_field(fields, "violation", float),
            converged=_field(fields, "converged", bool),
            seconds=_field(fields, "seconds", float),
            steps=_list(fields, "steps", int),
            rounds=_field(fields, "rounds", int),
            kernel_values=_field(fields, "kernel_values", int),
            reason=_field(fields, "reason", str),
            duality_gap=_field(fields, "duality_gap", float) if by_gap else None,
        )
