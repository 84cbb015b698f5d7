"""What `svm-train` and `svm-predict` share with each other, and with LIBSVM's programs."""

from typing import Any

from ..engine.csr import Array
from ..model import Model


def attach_values(argv: list[str]) -> list[str]:
    """Join each flag to its value, so that argparse follows LIBSVM in "-r -1e-3" and "-w-1 5"."""
    words, joined = iter(argv), []
    for word in words:
        if word.startswith("-w") and (value := next(words, None)) is not None:
            word = f"-w={word[2:]}={value}"
        elif len(word) == 2 and word[0] == "-" and word[1] not in "q-":
            value = next(words, None)
            word = "--help" if value is None and word == "-h" else f"{word}={value or ''}"
        joined.append(word)
    return joined


def most_probable(model: Model, rows: Any) -> tuple[Array, Array]:
    """Labels as `-b 1` gives them, by probability and not by vote, and the probabilities."""
    assert model.classes is not None
    probabilities = model.predict_proba(rows)
    return model.classes[probabilities.argmax(axis=1)], probabilities


def check_probability_task(task: str) -> None:
    if task != "classify":
        kind = "regression" if task == "regress" else "one-class SVMs"
        raise ValueError(f"-b 1 is for the classifiers (-s 0 and -s 1), not for {kind}. Drop it.")
