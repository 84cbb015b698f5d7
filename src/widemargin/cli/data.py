"""From a command's arguments to the data and keywords that `train` takes."""

from __future__ import annotations

import dataclasses
import warnings
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine.csr import Array
from ..formats.libsvm_data import read_libsvm
from ..formats.libsvm_text import LibsvmError
from ..formats.tables import TableOptions, is_table, read_table
from ..limits import MAX_CLASSES
from ..model import Model
from .labels import as_number, positions
from .terminal import shows_progress

_KEYWORDS = (
    *("task", "kernel", "C", "gamma", "degree", "coef0", "nu", "epsilon", "bias", "standardize"),
    *("probability", "tol", "max_iter", "memory", "random_state", "threads"),
)
_TABLE_FLAGS = ("target", "separator", "decimal", "header", "ignore", "categorical")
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
    names = ("separator", "decimal", "encoding", "skip_rows", "header")
    return TableOptions(**{name: getattr(arguments, name) for name in names})


def read_training_data(arguments: Namespace) -> TrainingData:
    """Read the file named by the options of `add_training_options`."""
    return _read_table(arguments) if wants_table(arguments) else _read_libsvm(arguments)


def training_keywords(arguments: Namespace, data: TrainingData) -> dict[str, Any]:
    """The keywords of `train` that the options give. The rest keep their defaults."""
    given = {name: getattr(arguments, name, None) for name in _KEYWORDS}
    keywords = {name: value for name, value in given.items() if value is not None}
    if getattr(arguments, "class_weight", None):
        keywords["class_weight"] = _class_weight(arguments.class_weight, data)
    if data.is_table:
        keywords |= {"prepare": True, "standardize": True}
    return keywords | {"progress": shows_progress(arguments.quiet)}


def _read_table(arguments: Namespace) -> TrainingData:
    path, task = arguments.data, arguments.task
    last_column = arguments.target is None and task != "outliers"
    table, target = read_table(
        path,
        table_options(arguments),
        target=-1 if last_column else arguments.target,
        ignore=arguments.ignore,
        categorical=arguments.categorical,
    )
    origin: dict[str, Any] = {} if target is None else {"target": target.name}
    if arguments.decimal is not None:
        origin["decimal"] = arguments.decimal
    if arguments.header is False and target is not None:
        origin["n_columns"] = len({*table.names, target.name, *arguments.ignore})
    if target is None or task == "outliers":
        return TrainingData(table, None, True, origin)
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
    return TrainingData(table[target.present], targets, True, origin, spellings, n_skipped)


def _read_libsvm(arguments: Namespace) -> TrainingData:
    path, task = arguments.data, arguments.task
    try:
        data = read_libsvm(
            path,
            encoding=arguments.encoding,
            skip_rows=arguments.skip_rows,
            needs_targets=task != "outliers",
        )
    except LibsvmError as error:
        if error.line != arguments.skip_rows + 1:
            raise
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
        label = name if isinstance(classes[0], str) else as_number(name)
        weight = as_number(text)
        if weight is None or label not in classes:
            raise ValueError(
                f"--class-weight takes 'balanced' alone, or LABEL=WEIGHT, not {item!r}. "
                f"The labels are {', '.join(data.spellings[:20])}{', ...' * (len(classes) > 20)}."
            )
        weights[classes[classes.index(label)]] = weight
    return weights
