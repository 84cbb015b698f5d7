"""Opens a model in whichever format it is."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from widemargin.core.atomic import FilePath
from widemargin.core.limits import MAX_FEATURES
from widemargin.formats.libsvm.layout import widened
from widemargin.model.model import Model

if TYPE_CHECKING:
    from widemargin.formats.libsvm.model import SingleClass


def load(path: FilePath, *, n_features: int | None = None) -> Model:
    """Open a file from `Model.save` or from LIBSVM's svm-train. No code in it is run.

    A file that is damaged, cut short or from a newer release raises ValueError.
    LIBSVM's files do not state their width, so `n_features` can raise it to that of the queries.
    """
    path = os.fspath(path)
    model = read_any_model(path)
    if not isinstance(model, Model):
        raise model.refusal(path)
    if n_features is None or n_features == model.n_features:
        return model
    if "svm_type" not in model.origin or not model.n_features < n_features <= MAX_FEATURES:
        raise ValueError(f"{path} has {model.n_features:,} features, and cannot take {n_features}.")
    return widened(model, n_features)


def read_model(path: FilePath) -> Model:
    """Open a file from `Model.save`."""
    from widemargin.model.model_file import read_fields

    return Model(**vars(read_fields(path)))


def read_any_model(path: str) -> Model | SingleClass:
    """As `load`, but it also takes a LIBSVM classifier of one class."""
    with open(path, "rb") as file:
        if not file.seekable():
            raise ValueError(f"{path}: a model cannot be read from a pipe. Save it to a file.")
        start = file.read(64)
    if start.startswith(b"PK"):
        return read_model(path)
    from widemargin.formats.libsvm.header import HEADER_KEYS
    from widemargin.formats.libsvm.model import read_libsvm_file
    from widemargin.formats.libsvm.text import DECOMPRESSORS

    # LIBSVM reads the lines of its header in any order.
    first_words = tuple(f"{key} ".encode() for key in HEADER_KEYS)
    has_key = b"svm_type" in start or start.startswith(first_words)
    if has_key or os.path.splitext(path)[1].lower() in DECOMPRESSORS:
        return read_libsvm_file(path)
    cause = "it is neither a widemargin model nor a LIBSVM model" if start else "it is empty"
    raise ValueError(f"{path}: {cause}. Give a file that 'widemargin train' or Model.save wrote.")
