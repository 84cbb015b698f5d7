"""Class labels as text."""

from ..model import Model
from ..voting import predicted_labels


def class_names(model: Model) -> list[str]:
    """Each label that a classifier or an outlier model predicts, as its training file spelt it."""
    classes = predicted_labels(model.classes)
    spellings = model.origin.get("labels")
    if isinstance(spellings, list) and len(spellings) == len(classes):
        return list(map(str, spellings))
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in classes
    ]
