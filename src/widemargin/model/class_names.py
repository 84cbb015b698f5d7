"""Class labels as text."""

from widemargin.core.class_pairs import predicted_labels

from .model import Model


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
