"""LIBSVM's model files.

With two classes, LIBSVM's decision value is the negative of a `Model`'s: above 0, it picks the
first label. Otherwise the two agree, and its rho is minus the intercept.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from widemargin.core.arrays import Array, Matrix
from widemargin.core.atomic import FilePath
from widemargin.core.kernels import KERNELS, Kernel
from widemargin.core.limits import MAX_CLASSES, MAX_FEATURES
from widemargin.model.model import Model

from .header import INT_MAX, Header
from .probability import PROBABILITY_LINES
from .text import Chunk, LibsvmError, open_text, read_chunks, stack

# Both are in the order of svm-train's numbers.
SVM_TYPES = {
    "c_svc": "classify",
    "nu_svc": "classify",
    "one_class": "outliers",
    "epsilon_svr": "regress",
    "nu_svr": "regress",
}
KERNEL_TYPES = {
    # From LIBSVM's name to ours, in the order of LIBSVM's numbers.
    theirs: ours
    for (_, theirs), ours in sorted(
        (spec.libsvm, spec.name) for spec in KERNELS.values() if spec.libsvm
    )
}
# It outweighs any sum of kernel values, as an infinite rho does, and float32 can hold it.
_HUGE_RHO = 1e38


@dataclass(frozen=True)
class SingleClass:
    """What svm-train makes of rows that all have one label. No `Model` has just one class."""

    svm_type: str
    kernel: Kernel
    label: int
    has_probabilities: bool

    def refusal(self, path: FilePath) -> LibsvmError:
        """The error for a caller that needs a Model."""
        cause = (
            f"it was trained on one class, so it labels every row {self.label}. Only "
            "'widemargin svm-predict' takes such a model. Train it on two classes or more."
        )
        return LibsvmError(path, None, cause)


def libsvm_sign(n_classes: int | None) -> float:
    """What a `Model`'s decision values are multiplied by to give LIBSVM's."""
    return -1.0 if n_classes == 2 else 1.0


def read_libsvm_model(path: FilePath) -> Model:
    """Read a model of any of LIBSVM's five types. Its classes keep the file's order."""
    model = read_libsvm_file(path)
    if isinstance(model, SingleClass):
        raise model.refusal(path)
    return model


def read_libsvm_file(path: FilePath) -> Model | SingleClass:
    """Read whatever svm-train writes."""
    with open_text(path) as file:
        header = Header(file, path)
        svm_type = header.choice("svm_type", SVM_TYPES)
        task = SVM_TYPES[svm_type]
        kernel, params = _read_kernel(header)
        fewest, most = (1, MAX_CLASSES) if task == "classify" else (2, 2)
        n_classes = int(header.integers("nr_class", fewest, most)[0])
        if n_classes == 1:
            label = int(header.integers("label", -INT_MAX - 1)[0])
            return SingleClass(svm_type, kernel, label, _has_sigmoids(header))
        n_vectors = int(header.integers("total_sv", 0)[0])
        rho = _read_rho(header, task, n_classes)
        class_fields = _read_classes(header, n_classes, n_vectors) if task == "classify" else {}
        chunks = _read_vectors(file, header, n_classes - 1, n_vectors)
    if kernel.name == "precomputed":
        support = np.concatenate([np.zeros(0, np.int64), *map(_serial_numbers, chunks)]) - 1
        vectors: Matrix = np.zeros((n_vectors, 0))
        n_features, base = int(support.max(initial=0)) + 1, 1
    else:
        vectors, base = stack(chunks)
        support, n_features = np.arange(n_vectors), vectors.shape[1]
    sign = libsvm_sign(n_classes if task == "classify" else None)
    coefficients = np.concatenate([np.zeros((0, n_classes - 1)), *(c.leading for c in chunks)])
    return Model(
        task=task,
        kernel=kernel,
        n_features=n_features,
        vectors=vectors,
        support=support,
        dual_coef=np.ascontiguousarray(sign * coefficients.T),
        intercept=-sign * rho,
        params={"task": task, "kernel": kernel.name, **params},
        origin={"index_base": base, "svm_type": svm_type, **_read_probability_line(header, task)},
        **class_fields,
    )


def _read_kernel(header: Header) -> tuple[Kernel, dict[str, Any]]:
    name = KERNEL_TYPES[header.choice("kernel_type", KERNEL_TYPES)]
    params = {
        key: (header.integers(key, 0) if key == "degree" else header.numbers(key)).item()
        for key in KERNELS[name].parameters
    }
    if params.get("gamma", 0) < 0:
        header.refuse("gamma", "a number that is not negative")
    return Kernel(name, **params), params


def _read_rho(header: Header, task: str, n_classes: int) -> Array:
    """LIBSVM writes an infinite rho for a class of weight 0, and for a one-class nu of 1.

    It tests whether the decision value is above 0, so a NaN has the effect of a rho of infinity.
    """
    rho = header.numbers("rho", n_classes * (n_classes - 1) // 2, finite=task == "regress")
    return np.nan_to_num(rho, nan=_HUGE_RHO, posinf=_HUGE_RHO, neginf=-_HUGE_RHO)


def _read_probability_line(header: Header, task: str) -> dict[str, list[float]]:
    if task not in PROBABILITY_LINES:
        return {}
    key, count = PROBABILITY_LINES[task]
    if key not in header.entries:
        return {}
    # Only -b 1 needs these, so a model whose numbers are not finite still predicts.
    numbers = header.numbers(key, count, finite=False)
    return {key: numbers.tolist()} if np.isfinite(numbers).all() else {}


def _has_sigmoids(header: Header) -> bool:
    return "probA" in header.entries and "probB" in header.entries


def _read_classes(header: Header, n_classes: int, n_vectors: int) -> dict[str, Any]:
    classes = header.integers("label", -INT_MAX - 1, count=n_classes)
    if len(set(classes.tolist())) < n_classes:
        header.refuse("label", "no label twice")
    n_support = header.integers("nr_sv", 0, count=n_classes)
    if n_support.sum() != n_vectors:
        header.refuse("nr_sv", f"counts that add up to total_sv, {n_vectors}")
    fields: dict[str, Any] = {"classes": classes, "n_support": n_support}
    if _has_sigmoids(header):
        from widemargin.model.probabilities import Calibration

        n_pairs = n_classes * (n_classes - 1) // 2
        slope, offset = (header.numbers(key, n_pairs) for key in ("probA", "probB"))
        fields["calibration"] = Calibration(-slope, -libsvm_sign(n_classes) * offset)
    return fields


def _read_vectors(file: TextIO, header: Header, n_leading: int, n_vectors: int) -> list[Chunk]:
    path = header.path
    chunks, count = [], 0
    for chunk, _ in read_chunks(file, path, first_line=header.n_lines + 1, n_leading=n_leading):
        chunk.refuse(np.isnan(chunk.leading[:, 0]), "this support vector has no coefficient.")
        chunk.refuse(
            np.arange(len(chunk)) + count >= n_vectors,
            f"there are more support vectors than total_sv, {n_vectors}.",
        )
        chunks.append(chunk)
        count += len(chunk)
    if count < n_vectors:
        cause = f"the model is cut short: it has {count} of its {n_vectors} support vectors."
        raise LibsvmError(path, None, cause)
    return chunks


def _serial_numbers(chunk: Chunk) -> Array:
    cause = "with a precomputed kernel, a support vector is 0:serial, counting from 1."
    chunk.refuse(np.diff(chunk.pairs.indptr) != 1, cause)
    serials = chunk.pairs.data
    out_of_range = (serials < 1) | (serials > MAX_FEATURES) | (serials % 1 != 0)
    chunk.refuse(out_of_range | (chunk.pairs.indices != 0), cause)
    return serials.astype(np.int64)
