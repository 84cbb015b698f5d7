"""Opens a model in whichever format it is."""

import os

from ..model import Model
from .atomic import FilePath


def load(path: FilePath) -> Model:
    """Open a file from `Model.save` or from LIBSVM's svm-train. No code in it is run.

    A file that is damaged, cut short or from a newer release raises ValueError.
    """
    path = os.fspath(path)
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
