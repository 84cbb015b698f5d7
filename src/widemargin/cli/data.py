"""From a command's arguments to the data and keywords that `train` takes."""

from __future__ import annotations

import dataclasses
import warnings
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.kernels import tables_are_standardized
from widemargin.core.limits import MAX_CLASSES
from widemargin.formats.libsvm.data import NotLibsvmError, read_libsvm
from widemargin.formats.tables.reading import TableFile, TableOptions, is_table
from widemargin.formats.tables.text import TextReader
from widemargin.model.model import Model

from .labels import as_number, named_class, positions
from .terminal import say, shows_progress

_KEYWORDS = (
    *("task", "kernel", "C", "gamma", "degree", "coef0", "nu", "epsilon", "bias", "standardize"),
    *("probability", "tol", "max_iter", "memory", "random_state", "threads"),
)
_TABLE_FLAGS = (
    "target",
    "separator",
    "decimal",
    "header",
    "footer",
    "ignore",
    "categorical",
    "keep",
)
_MANY_CLASSES = 30
_REGRESS_HINT = "To predict a quantity, pass --task regress."


@dataclass(frozen=True, eq=False)
class TrainingData:
    rows: Any
    """A matrix, or a table to train on with prepare=True. Either takes `rows[indices]`."""
    targets: Array | None
    is_table: bool
    origin: dict[str, Any]
    spellings: list[str] = field(default_factory=list)
    """The first spelling of each class, in sorted order."""
    n_skipped: int = 0
    """Rows left out for want of a target."""
    notes: list[str] = field(default_factory=list)
    """What the reader decided about the file."""

    def stamp(self, model: Model) -> Model:
        """The model, with what it must remember of this file."""
        origin = dict(self.origin)
        if model.classes is not None and self.targets is not None:
            places = positions(model.classes, np.unique(self.targets))
            origin["labels"] = [self.spellings[place] for place in places]
        return dataclasses.replace(model, origin=origin)


def wants_table(arguments: Namespace) -> bool:
    """Whether the file's name, or a flag that only tables have, says that it is a table."""
    given = (getattr(arguments, name, None) not in (None, []) for name in _TABLE_FLAGS)
    return is_table(arguments.data) or any(given)


def table_options(arguments: Namespace) -> TableOptions:
    names = ("separator", "decimal", "encoding", "skip_rows", "header", "footer")
    return TableOptions(**{name: getattr(arguments, name) for name in names})


def read_training_data(arguments: Namespace) -> TrainingData:
    """Read the file named by the options of `add_training_options`, and say how it was read."""
    data = _read_table(arguments) if wants_table(arguments) else _read_libsvm(arguments)
    if not (arguments.quiet or arguments.json):
        say(*data.notes)
    return data


def training_keywords(arguments: Namespace, data: TrainingData) -> dict[str, Any]:
    """The keywords of `train` that the options give. The rest keep their defaults."""
    given = {name: getattr(arguments, name, None) for name in _KEYWORDS}
    keywords = {name: value for name, value in given.items() if value is not None}
    if getattr(arguments, "class_weight", None):
        keywords["class_weight"] = _class_weight(arguments.class_weight, data)
    if data.is_table:
        keywords["prepare"] = True
        if tables_are_standardized(keywords.get("kernel")):
            keywords["standardize"] = True
    return keywords | {"progress": shows_progress(arguments.quiet)}


def _read_table(arguments: Namespace) -> TrainingData:
    path, task = arguments.data, arguments.task
    last_column = arguments.target is None and task != "outliers"
    file = TableFile(path, table_options(arguments))
    table, target = file.read(
        target=-1 if last_column else arguments.target,
        ignore=arguments.ignore,
        categorical=arguments.categorical,
        keep=arguments.keep,
        has_classes=task == "classify",
    )
    origin = _precedent(file, arguments) | ({} if target is None else {"target": target.name})
    notes = file.reader.notes
    if target is None or task == "outliers":
        return TrainingData(table, None, True, origin, notes=notes)
    if last_column:
        message = f"The target is the last column, {target.name!r}. Pass --target to choose one."
        warnings.warn(message, stacklevel=2)
    spellings: list[str] = []
    if task == "regress":
        targets = target.numbers()
    else:
        targets, spellings = target.labels()
        _check_classes(targets, f"{path}, column {target.name!r}")
        for message in target.notes():
            warnings.warn(message, stacklevel=2)
    n_skipped = len(table) - len(targets)
    return TrainingData(table[target.present], targets, True, origin, spellings, n_skipped, notes)


def _precedent(file: TableFile, arguments: Namespace) -> dict[str, Any]:
    """What `predict` needs in order to read other files as this one was read."""
    origin: dict[str, Any] = {}
    reader = file.reader
    if arguments.decimal is not None:
        origin["decimal"] = arguments.decimal
    elif isinstance(reader, TextReader) and reader.decimal.mark is not None:
        origin |= {"decimal": reader.decimal.mark, "separator": reader.separator}
    if arguments.header is False and isinstance(reader, TextReader):
        origin["n_columns"] = len(reader.names)
        # A first column that the user named was not examined.
        if "0" not in (*arguments.ignore, *arguments.categorical, *arguments.keep):
            origin["row_numbers"] = bool(file.left_out)
    return origin


def _read_libsvm(arguments: Namespace) -> TrainingData:
    path, task = arguments.data, arguments.task
    try:
        data = read_libsvm(
            path,
            encoding=arguments.encoding,
            skip_rows=arguments.skip_rows,
            needs_targets=task != "outliers",
            index_base=arguments.index_base,
        )
    except NotLibsvmError as error:
        raise ValueError(f"{error} If this is a table, not LIBSVM text, pass --target.") from None
    origin = {"index_base": data.index_base}
    if task != "classify":
        return TrainingData(data.rows, data.targets if task == "regress" else None, False, origin)
    _check_classes(data.targets, path)
    spellings = [spelling for _, spelling in sorted(data.spellings.items())]
    targets = data.targets.astype(np.int64) if np.abs(data.targets).max() < 2**53 else data.targets
    return TrainingData(data.rows, targets, False, origin, spellings)


def _check_classes(labels: Array, place: str) -> None:
    classes = np.unique(labels)
    if classes.dtype.kind == "f" and (fractions := classes[classes % 1 != 0]).size:
        fault = f"the label {fractions[0]} is not a whole number"
    elif len(classes) > MAX_CLASSES:
        fault = f"{len(classes):,} classes are past the limit of {MAX_CLASSES:,}"
    elif len(classes) == 1:
        raise ValueError(
            f"{place}: every label is {classes.item()!r}, but classification needs two classes. "
            "To learn from one class, pass --task outliers."
        )
    else:
        if labels.dtype.kind in "if" and len(classes) > max(_MANY_CLASSES, len(labels) / 10):
            message = f"{place}: {len(labels):,} rows have {len(classes):,} different numbers"
            warnings.warn(f"{message} as classes. {_REGRESS_HINT}", stacklevel=2)
        return
    raise ValueError(f"{place}: {fault}. {_REGRESS_HINT}")


def _class_weight(items: list[str], data: TrainingData) -> str | dict[Any, float]:
    if not data.spellings or data.targets is None:
        raise ValueError("--class-weight is only for --task classify.")
    if items == ["balanced"]:
        return "balanced"
    classes = np.unique(data.targets).tolist()
    weights = {}
    for item in items:
        name, _, text = item.rpartition("=")
        label = named_class(name, classes)
        weight = as_number(text)
        if weight is None or label is None:
            raise ValueError(
                f"--class-weight takes 'balanced' alone, or LABEL=WEIGHT, not {item!r}. "
                f"The labels are {', '.join(data.spellings[:20])}{', ...' * (len(classes) > 20)}."
            )
        weights[label] = weight
    return weights
