"""Opens a model in whichever format it is."""

import os

from ..limits import MAX_FEATURES
from ..model import Model
from .atomic import FilePath
from .libsvm_layout import widened


def load(path: FilePath, *, n_features: int | None = None) -> Model:
    """Open a file from `Model.save` or from LIBSVM's svm-train. No code in it is run.

    A file that is damaged, cut short or from a newer release raises ValueError.
    LIBSVM's files do not state their width, so `n_features` can raise it to that of the queries.
    """
    path = os.fspath(path)
    model = _read(path)
    if n_features is None or n_features == model.n_features:
        return model
    if "svm_type" not in model.origin or not model.n_features < n_features <= MAX_FEATURES:
        raise ValueError(f"{path} has {model.n_features:,} features, and cannot take {n_features}.")
    return widened(model, n_features)


def _read(path: str) -> Model:
    with open(path, "rb") as file:
        if not file.seekable():
            raise ValueError(f"{path}: a model cannot be read from a pipe. Save it to a file.")
        start = file.read(64)
    if start.startswith(b"PK"):
        from .model_file import read_model

        return read_model(path)
    from .libsvm_model import read_libsvm_model
    from .libsvm_text import DECOMPRESSORS

    if b"svm_type" in start or os.path.splitext(path)[1].lower() in DECOMPRESSORS:
        return read_libsvm_model(path)
    cause = "it is neither a widemargin model nor a LIBSVM model" if start else "it is empty"
    raise ValueError(f"{path}: {cause}. Give a file that 'widemargin train' or Model.save wrote.")
