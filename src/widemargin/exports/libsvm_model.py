"""A model as a file that LIBSVM reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.atomic import FilePath, replacing
from widemargin.core.kernels import Kernel
from widemargin.formats.libsvm.header import INT_MAX
from widemargin.formats.libsvm.model import KERNEL_TYPES, SVM_TYPES, SingleClass, libsvm_sign
from widemargin.formats.libsvm.probability import PROBABILITY_LINES, probability_numbers
from widemargin.model.model import Model
from widemargin.model.weight_vectors import needs_weights, weights_as_vectors


def write_libsvm_model(model: Model, path: FilePath) -> None:
    """Write a file that LIBSVM's svm-predict reads, or raise ValueError with the reason."""
    if model.kernel.name == "callable":
        _refuse_export("a callable kernel", "Use a built-in or precomputed kernel")
    if model.kernel.spec.libsvm is None:
        _refuse_export(f"the {model.kernel.name} kernel", "Export to .c or .onnx")
    if model.encoding is not None or model.scaling is not None:
        _refuse_export(
            "standardisation or a table's encoding",
            "Export to .c or .onnx, which hold the scaling. Or scale the rows yourself and train "
            "on those, and then scale every row that LIBSVM predicts in the same way",
        )
    if needs_weights(model):
        model = weights_as_vectors(model)
    header = "".join(f"{line}\n" for line in _header_lines(model))
    with replacing(path) as file:
        file.write(header.encode())
        file.writelines(line.encode() for line in _vector_lines(model))


def write_single_class(model: SingleClass, path: FilePath) -> None:
    """With no pair of classes, the lines that have a number for each pair are bare."""
    lines = [f"svm_type {model.svm_type}", *_kernel_lines(model.kernel)]
    lines += ["nr_class 1", "total_sv 0", "rho", f"label {model.label}"]
    if model.has_probabilities:
        lines += ["probA", "probB"]
    with replacing(path) as file:
        file.write("\n".join([*lines, "nr_sv 0", "SV", ""]).encode())


def integer_labels(labels: Array) -> Array:
    """Class labels as LIBSVM holds them, or a ValueError."""
    for label in labels.tolist():
        is_number = isinstance(label, int | float | np.number) and labels.dtype.kind not in "mM"
        if isinstance(label, bool) or not is_number or label % 1 or abs(label) > INT_MAX:
            _refuse_export(f"the label {label!r}", "Use whole numbers of 32 bits for classes")
    return labels.astype(np.int64)


def _refuse_export(what: str, cure: str) -> NoReturn:
    raise ValueError(f"A LIBSVM model file cannot hold {what}. {cure}.")


def _spell(numbers: Iterable[float]) -> str:
    return " ".join(repr(number).removesuffix(".0") for number in numbers)


def _svm_type(model: Model) -> str:
    if model.task == "outliers":
        return "one_class"
    plain, nu_form = (name for name, task in SVM_TYPES.items() if task == model.task)
    is_nu = model.params.get("nu") is not None or model.origin.get("svm_type") == nu_form
    return nu_form if is_nu else plain


def _kernel_lines(kernel: Kernel) -> Iterator[str]:
    yield "kernel_type " + next(key for key, name in KERNEL_TYPES.items() if name == kernel.name)
    for name in kernel.spec.parameters:
        yield f"{name} {_spell([float(getattr(kernel, name))])}"


def _header_lines(model: Model) -> Iterator[str]:
    n_classes = None if model.classes is None else len(model.classes)
    yield f"svm_type {_svm_type(model)}"
    yield from _kernel_lines(model.kernel)
    yield f"nr_class {n_classes or 2}"
    yield f"total_sv {len(model.support)}"
    yield f"rho {_spell((-libsvm_sign(n_classes) * model.intercept).tolist())}"
    if model.classes is not None and model.n_support is not None:
        yield f"label {_spell(integer_labels(model.classes).tolist())}"
        if model.calibration is not None:
            # LIBSVM gives the first of a pair the probability 1 / (1 + exp(A value + B)).
            yield f"probA {_spell((-model.calibration.slope).tolist())}"
            yield f"probB {_spell((-libsvm_sign(n_classes) * model.calibration.offset).tolist())}"
        yield f"nr_sv {_spell(model.n_support.tolist())}"
    if (numbers := probability_numbers(model)) is not None:
        yield f"{PROBABILITY_LINES[model.task][0]} {_spell(numbers)}"
    yield "SV"


def _vector_lines(model: Model) -> Iterator[str]:
    coefficients = (
        libsvm_sign(None if model.classes is None else len(model.classes)) * model.dual_coef.T
    )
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
