"""What `svm-train` and `svm-predict` share with each other, and with LIBSVM's programs."""

import re
import warnings
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

from widemargin.core.arrays import Array
from widemargin.model.model import Model

_WHOLE = re.compile(r"\s*[-+]?[0-9]+")
_REAL = re.compile(r"\s*[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?|nan)", re.I)


def attach_values(argv: list[str]) -> list[str]:
    """Join each flag to its value, so that argparse follows LIBSVM in "-r -1e-3" and "-w-1 5".

    LIBSVM looks only at a flag's first letter, so "-gamma" is "-g".
    """
    words, joined = iter(argv), []
    for word in words:
        if word.startswith("-w") and (value := next(words, None)) is not None:
            word = f"-w={word[2:]}={value}"
        elif re.fullmatch(r"-q[a-z_]*", word):
            word = "-q"
        elif re.fullmatch(r"-[a-zA-Z][a-z_]*|-coef0", word):
            if len(word) > 2:
                warnings.warn(f"{word} is read as {word[:2]}, as in LIBSVM.", stacklevel=2)
            flag, value = word[:2], next(words, None)
            word = "--help" if value is None and flag == "-h" else f"{flag}={value or ''}"
        joined.append(word)
    return joined


def whole(text: str) -> int:
    """A flag's value as C's atoi reads it: "3.0" is 3."""
    return int(_leading_number(text[:100], _WHOLE))


def real(text: str) -> float:
    """A flag's value as C's atof reads it."""
    return _leading_number(text, _REAL)


def _leading_number(text: str, form: re.Pattern[str]) -> float:
    """C ignores whatever follows the number, and takes 0 for none. This warns if that matters."""
    if not text:
        raise ValueError("the flag has no value")
    start = form.match(text)
    number = float(start[0]) if start else 0.0
    if not (_REAL.fullmatch(text.strip()) and float(text) == number):
        warnings.warn(f"{text!r} is read as {number:g}, as in LIBSVM.", stacklevel=2)
    return number


def accept_surplus(parser: ArgumentParser) -> None:
    """LIBSVM ignores any words after the names of its files."""
    parser.add_argument("surplus", nargs="*", default=[], help=SUPPRESS)


def warn_of_surplus(arguments: Namespace) -> None:
    if arguments.surplus:
        words = " ".join(arguments.surplus)
        warnings.warn(f"{words!r} is ignored, as in LIBSVM: it follows the files.", stacklevel=2)


def most_probable(model: Model, rows: Any) -> tuple[Array, Array]:
    """Labels as `-b 1` gives them, by probability and not by vote, and the probabilities."""
    assert model.classes is not None
    probabilities = model.predict_proba(rows)
    return model.classes[probabilities.argmax(axis=1)], probabilities
