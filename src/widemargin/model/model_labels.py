"""Class labels in a model file: raw bytes for NumPy's own types, JSON for Python objects."""

import datetime
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from widemargin.core.arrays import Array

_RAW_DTYPE = re.compile(
    r"\|b1|\|[iu]1|<[iuf][248]|(\|S|<U)[1-9][0-9]{0,7}|<[mM]8\[([1-9][0-9]{0,5})?[A-Za-z]{1,2}\]"
)
_MICROSECOND = datetime.timedelta(microseconds=1)
# Each type with its way to text and back. A subclass comes before its base.
_OBJECT_TYPES: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    bool: (str, {"False": False, "True": True}.__getitem__),
    int: (int.__repr__, int),
    float: (float.__repr__, float),
    str: (str.__str__, str),
    bytes: (bytes.hex, bytes.fromhex),
    Decimal: (str, Decimal),
    datetime.datetime: (datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    datetime.date: (datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.time: (datetime.time.isoformat, datetime.time.fromisoformat),
    datetime.timedelta: (lambda span: str(span // _MICROSECOND), lambda t: int(t) * _MICROSECOND),
}


def encode_labels(labels: Array) -> tuple[dict[str, Any], Array | None]:
    """A description in JSON values, and the array to store beside it, if any."""
    if labels.dtype.kind == "T":
        return {"dtype": "string", "values": labels.tolist()}, None
    if labels.dtype.kind == "O":
        return {"dtype": "object", "values": [_encode_object(label) for label in labels]}, None
    dtype = labels.dtype.newbyteorder("<")
    if not _RAW_DTYPE.fullmatch(dtype.str):
        raise _unsupported(labels[0])
    return {"dtype": dtype.str}, labels.astype(dtype)


def decode_labels(description: dict[str, Any], read: Callable[[str], Array]) -> Array:
    """Undo `encode_labels`. `read(dtype)` gives the stored array."""
    dtype = description["dtype"]
    if dtype == "object":
        return np.fromiter((_decode_object(*item) for item in description["values"]), object)
    if dtype == "string":
        return np.array([str.__str__(value) for value in description["values"]], "T")
    return _checked(read(_raw_dtype(dtype)))


def _encode_object(label: Any) -> list[str]:
    if isinstance(label, np.generic) and not isinstance(label, str | bytes):
        description, raw = encode_labels(np.array([label]))
        return [description["dtype"], bytes(raw.view(np.uint8)).hex()]  # type: ignore[union-attr]
    for kind, (to_text, from_text) in _OBJECT_TYPES.items():
        if isinstance(label, kind) and from_text(to_text(label)) == label:
            return [kind.__name__, to_text(label)]
    raise _unsupported(label)


def _decode_object(name: str, text: str) -> Any:
    if not isinstance(text, str):
        raise ValueError("a label is not written as text")
    for kind, (_, from_text) in _OBJECT_TYPES.items():
        if name == kind.__name__:
            return from_text(text)
    (label,) = _checked(np.frombuffer(bytes.fromhex(text), _raw_dtype(name)))
    return label


def _raw_dtype(name: str) -> str:
    if not _RAW_DTYPE.fullmatch(name):
        raise ValueError(f"labels cannot have the type {name[:40]!r}")
    return name


def _checked(labels: Array) -> Array:
    """Refuse the bit patterns that are no value of their type."""
    if labels.dtype.kind == "U":
        code_points = labels.view(np.dtype(np.uint32).newbyteorder(labels.dtype.byteorder))
        if (code_points > sys.maxunicode).any():
            raise ValueError("a label is not Unicode text")
    if labels.dtype.kind == "b" and (labels.view(np.uint8) > 1).any():
        raise ValueError("a label is neither true nor false")
    return labels


def _unsupported(label: Any) -> ValueError:
    return ValueError(
        f"A model file cannot hold the label {label!r}, of type {type(label).__name__}. Train with "
        "labels that are numbers, booleans, text, bytes, dates or times, or pickle the model."
    )
