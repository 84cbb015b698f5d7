"""Export of a model to a format that other programs run."""

from importlib import import_module
from pathlib import Path

from widemargin.core.atomic import FilePath
from widemargin.model.model import Model
from widemargin.model.model_check import check_model

# file_endings.py lists these endings too, so that `Model.save` can refuse them.
_WRITERS = {
    ".c": ("c_source", "write_c"),
    ".onnx": ("onnx_model", "write_onnx"),
    ".libsvm": ("libsvm_model", "write_libsvm_model"),
}


def export(model: Model, path: FilePath) -> None:
    """Write `model` as C99 (.c), ONNX (.onnx) or a LIBSVM model (.libsvm), by the path's ending.

    The export gives the model's own labels, or a ValueError says why it cannot. An existing file
    is replaced atomically.
    """
    check_model(model, "export")
    ending = Path(path).suffix.lower()
    if ending not in _WRITERS:
        raise ValueError(
            f"{path}: the ending chooses the format, and must be one of {', '.join(_WRITERS)}."
        )
    module, function = _WRITERS[ending]
    getattr(import_module(f".{module}", __package__), function)(model, path)
