"""LIBSVM's model files, read and written.

With two classes, LIBSVM's decision value is the negative of a `Model`'s: above 0, it picks the
first label. Otherwise the two agree, and its rho is minus the intercept.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, TextIO

import numpy as np

from ..engine.csr import Array, Csr, Matrix
from ..kernels import Kernel
from ..limits import MAX_CLASSES, MAX_FEATURES
from ..model import Model
from .atomic import FilePath, replacing
from .libsvm_text import Chunk, LibsvmError, open_text, read_chunks, read_line, stack

# Both are in the order of svm-train's numbers.
SVM_TYPES = {
    "c_svc": "classify",
    "nu_svc": "classify",
    "one_class": "outliers",
    "epsilon_svr": "regress",
    "nu_svr": "regress",
}
KERNEL_TYPES = {
    "linear": "linear",
    "polynomial": "poly",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
KERNEL_PARAMETERS = {
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}
_KEYS = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
)
_INT_MAX = 2**31 - 1


def write_libsvm_model(model: Model, path: FilePath) -> None:
    """Write a file that LIBSVM's svm-predict reads, or raise ValueError with the reason."""
    if model.kernel.name == "callable":
        _refuse_export("a callable kernel", "Use a built-in or precomputed kernel")
    if model.encoding is not None or model.scaling is not None:
        _refuse_export(
            "standardisation or a table's encoding",
            "Scale the data first and train without them, or export to .c or .onnx",
        )
    header = "".join(f"{line}\n" for line in _header_lines(model))
    with replacing(path) as file:
        file.write(header.encode())
        file.writelines(line.encode() for line in _vector_lines(model))


def integer_labels(labels: Array) -> Array:
    """Class labels as LIBSVM holds them, or a ValueError."""
    for label in labels.tolist():
        is_number = isinstance(label, int | float | np.number) and labels.dtype.kind not in "mM"
        if isinstance(label, bool) or not is_number or label % 1 or abs(label) > _INT_MAX:
            _refuse_export(f"the label {label!r}", "Use whole numbers of 32 bits for classes")
    return labels.astype(np.int64)


def _refuse_export(what: str, cure: str) -> NoReturn:
    raise ValueError(f"A LIBSVM model file cannot hold {what}. {cure}.")


def _sign(n_classes: int | None) -> float:
    return -1.0 if n_classes == 2 else 1.0


def _spell(numbers: Iterable[float]) -> str:
    return " ".join(repr(number).removesuffix(".0") for number in numbers)


def _svm_type(model: Model) -> str:
    if model.task == "outliers":
        return "one_class"
    plain, nu_form = (name for name, task in SVM_TYPES.items() if task == model.task)
    is_nu = model.params.get("nu") is not None or model.origin.get("svm_type") == nu_form
    return nu_form if is_nu else plain


def _header_lines(model: Model) -> Iterator[str]:
    kernel = model.kernel
    n_classes = None if model.classes is None else len(model.classes)
    yield f"svm_type {_svm_type(model)}"
    yield "kernel_type " + next(key for key, name in KERNEL_TYPES.items() if name == kernel.name)
    for name in KERNEL_PARAMETERS.get(kernel.name, ()):
        yield f"{name} {_spell([float(getattr(kernel, name))])}"
    yield f"nr_class {n_classes or 2}"
    yield f"total_sv {len(model.support)}"
    yield f"rho {_spell((-_sign(n_classes) * model.intercept).tolist())}"
    if model.classes is not None and model.n_support is not None:
        yield f"label {_spell(integer_labels(model.classes).tolist())}"
        if model.calibration is not None:
            # LIBSVM gives the first of a pair the probability 1 / (1 + exp(A value + B)).
            yield f"probA {_spell((-model.calibration.slope).tolist())}"
            yield f"probB {_spell((-_sign(n_classes) * model.calibration.offset).tolist())}"
        yield f"nr_sv {_spell(model.n_support.tolist())}"
    yield "SV"


def _vector_lines(model: Model) -> Iterator[str]:
    coefficients = _sign(None if model.classes is None else len(model.classes)) * model.dual_coef.T
    base = 0 if model.origin.get("index_base") == 0 else 1
    for row, coefficient in enumerate(coefficients):
        if model.kernel.name == "precomputed":
            pairs = {0: int(model.support[row]) + 1}
        else:
            pairs = _entries(model.vectors, row, base)
            if row == 0:
                # The format states neither the first index nor the last. Zeros mark them.
                ends = (0,) * (base == 0) + (base + model.n_features - 1,)
                pairs = dict(sorted((dict.fromkeys(ends, 0) | pairs).items()))
        text = "".join([f"{index}:{value!r} " for index, value in pairs.items()])
        yield f"{_spell(coefficient.tolist())} {text.replace('.0 ', ' ')}\n"


def _entries(vectors: Matrix, row: int, base: int) -> dict[int, Any]:
    if isinstance(vectors, Csr):
        entries = slice(vectors.indptr[row], vectors.indptr[row + 1])
        indices, values = vectors.indices[entries], vectors.data[entries]
    else:
        indices = np.flatnonzero(vectors[row])
        values = vectors[row, indices]
    return dict(zip((indices + base).tolist(), values.tolist(), strict=True))


class _Header:
    """The lines before "SV": a key and its values on each."""

    def __init__(self, file: TextIO, path: FilePath) -> None:
        self.path = path
        self.entries: dict[str, tuple[int, list[str]]] = {}
        self.n_lines = 0
        while line := read_line(file, path, self.n_lines + 1):
            self.n_lines += 1
            key, *words = line.split(None, MAX_CLASSES**2 // 2) or [""]
            if key == "SV" and not words:
                return
            if key in self.entries or (key and key not in _KEYS):
                raise LibsvmError(path, self.n_lines, f"{key[:40]!r} does not belong here.")
            if key:
                self.entries[key] = self.n_lines, words
        raise LibsvmError(path, None, "the model is cut short: it has no 'SV' line.")

    def refuse(self, key: str, needs: str) -> NoReturn:
        line = self.entries[key][0] if key in self.entries else None
        raise LibsvmError(self.path, line, f"the model needs '{key}' with {needs}.")

    def words(self, key: str) -> list[str]:
        return self.entries[key][1] if key in self.entries else []

    def choice(self, key: str, choices: Iterable[str]) -> str:
        if (word := " ".join(self.words(key))) not in choices:
            self.refuse(key, f"one of {', '.join(choices)}")
        return word

    def numbers(self, key: str, count: int = 1) -> Array:
        try:
            numbers = [float(word) for word in self.words(key)]
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(map(math.isfinite, numbers)):
            self.refuse(key, "a finite number" if count == 1 else f"{count} finite numbers")
        return np.array(numbers)

    def integers(self, key: str, low: int, high: int = _INT_MAX, count: int = 1) -> Array:
        numbers = self.numbers(key, count)
        if ((numbers % 1 != 0) | (numbers < low) | (numbers > high)).any():
            self.refuse(key, f"only whole numbers from {low:,} to {high:,}")
        return numbers.astype(np.int64)


def read_libsvm_model(path: FilePath) -> Model:
    """Read a model of any of LIBSVM's five types. Its classes keep the file's order."""
    with open_text(path) as file:
        header = _Header(file, path)
        svm_type = header.choice("svm_type", SVM_TYPES)
        task = SVM_TYPES[svm_type]
        kernel, params = _read_kernel(header)
        most_classes = MAX_CLASSES if task == "classify" else 2
        n_classes = int(header.integers("nr_class", 2, most_classes)[0])
        n_vectors = int(header.integers("total_sv", 0)[0])
        rho = header.numbers("rho", n_classes * (n_classes - 1) // 2)
        class_fields = _read_classes(header, n_classes, n_vectors) if task == "classify" else {}
        chunks = _read_vectors(file, header, n_classes - 1, n_vectors)
    if kernel.name == "precomputed":
        support = np.concatenate([np.zeros(0, np.int64), *map(_serial_numbers, chunks)]) - 1
        vectors: Matrix = np.zeros((n_vectors, 0))
        n_features, base = int(support.max(initial=0)) + 1, 1
    else:
        vectors, base = stack(chunks)
        support, n_features = np.arange(n_vectors), vectors.shape[1]
    sign = _sign(n_classes if task == "classify" else None)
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
        origin={"index_base": base, "svm_type": svm_type},
        **class_fields,
    )


def _read_kernel(header: _Header) -> tuple[Kernel, dict[str, Any]]:
    name = KERNEL_TYPES[header.choice("kernel_type", KERNEL_TYPES)]
    params = {
        key: (header.integers(key, 0) if key == "degree" else header.numbers(key)).item()
        for key in KERNEL_PARAMETERS.get(name, ())
    }
    if params.get("gamma", 0) < 0:
        header.refuse("gamma", "a number that is not negative")
    return Kernel(name, **params), params


def _read_classes(header: _Header, n_classes: int, n_vectors: int) -> dict[str, Any]:
    classes = header.integers("label", -_INT_MAX - 1, count=n_classes)
    if len(set(classes.tolist())) < n_classes:
        header.refuse("label", "no label twice")
    n_support = header.integers("nr_sv", 0, count=n_classes)
    if n_support.sum() != n_vectors:
        header.refuse("nr_sv", f"counts that add up to total_sv, {n_vectors}")
    fields: dict[str, Any] = {"classes": classes, "n_support": n_support}
    if "probA" in header.entries or "probB" in header.entries:
        from ..calibration import Calibration

        n_pairs = n_classes * (n_classes - 1) // 2
        slope, offset = (header.numbers(key, n_pairs) for key in ("probA", "probB"))
        fields["calibration"] = Calibration(-slope, -_sign(n_classes) * offset)
    return fields


def _read_vectors(file: TextIO, header: _Header, n_leading: int, n_vectors: int) -> list[Chunk]:
    path = header.path
    chunks, count = [], 0
    for chunk, source in read_chunks(
        file, path, first_line=header.n_lines + 1, n_leading=n_leading
    ):
        chunk.refuse(np.isnan(chunk.leading[:, 0]), "this support vector has no coefficient.")
        chunk.refuse(
            np.arange(len(chunk)) + count >= n_vectors,
            f"there are more support vectors than total_sv, {n_vectors}.",
        )
        if not source.text.endswith("\n"):
            raise LibsvmError(path, int(chunk.lines[-1]), "the model is cut short in this line.")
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
