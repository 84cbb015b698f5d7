"""The endings of file names that belong to exports, and so not to model files."""

from pathlib import Path

from widemargin.core.atomic import FilePath

EXPORT_ENDINGS = (".c", ".onnx", ".libsvm")


def check_not_export(path: FilePath) -> None:
    """Refuse to save a model file under a name that promises another format."""
    if Path(path).suffix.lower() in EXPORT_ENDINGS:
        raise ValueError(
            f"{path}: a model is a .wm file. For this format, use 'widemargin export' or "
            "widemargin.export."
        )
