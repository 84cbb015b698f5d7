"""Train as LIBSVM's svm-train does: the same flags, defaults and model file.

examples:
  widemargin svm-train -c 8 -g 0.5 -w1 2 train.svm train.model
  widemargin svm-train -s 3 -p 0.2 -v 5 houses.svm
"""

import dataclasses
import os
import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from ..engine.csr import Array
from ..formats.libsvm_data import kernel_block, read_libsvm
from ..formats.libsvm_layout import in_libsvm_order
from ..formats.libsvm_model import KERNEL_TYPES, SVM_TYPES, integer_labels, write_libsvm_model
from ..model import Model
from ..splits import fold_splits
from ..training import train
from .libsvm_style import attach_values, check_probability_task, most_probable
from .options import check_output, input_path
from .scores import RegressionScore
from .terminal import say, shows_progress
from .validation import predict_held_out

respell = attach_values


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=input_path, metavar="training_set_file")
    add("output", nargs="?", metavar="model_file", help="(the data's name, with .model added)")
    for flag, names, default in (("-s", SVM_TYPES, 0), ("-t", KERNEL_TYPES, 2)):
        choices = ", ".join(f"{number} {name}" for number, name in enumerate(names))
        add(flag, type=int, choices=range(5), default=default, help=f"{choices} ({default})")
    add("-d", type=int, default=3, metavar="degree", help="of the polynomial kernel (3)")
    add("-g", type=float, default=0.0, metavar="gamma", help="(1 / the largest index)")
    add("-r", type=float, default=0.0, metavar="coef0", help="the kernel's constant (0)")
    add("-c", type=float, default=1.0, metavar="cost", help="C, for -s 0, 3 and 4 (1)")
    add("-n", type=float, default=0.5, metavar="nu", help="for -s 1, 2 and 4 (0.5)")
    add("-p", type=float, default=0.1, metavar="epsilon", help="the free error, for -s 3 (0.1)")
    add("-m", type=float, default=100.0, metavar="MB", help="memory for blocks and caches (100)")
    add("-e", type=float, default=1e-3, metavar="tol", help="the largest KKT violation (0.001)")
    add(
        "-h", type=int, choices=(0, 1), help="accepted and ignored: the solver decides on shrinking"
    )
    add("-b", type=int, choices=(0, 1), default=0, help="fit probabilities, for -s 0 and 1 (0)")
    add(
        "-w",
        type=weight,
        action="append",
        default=[],
        metavar="weight",
        help="-wLABEL weight multiplies that class's C, for -s 0",
    )
    add("-v", type=int, metavar="folds", help="cross-validate, and write no model")
    add("-q", action="store_true", dest="quiet", help="print only errors and the result of -v")


def weight(text: str) -> tuple[float, float]:
    label, _, value = text.partition("=")
    return float(label), float(value)


def run(arguments: Namespace) -> None:
    svm_type = list(SVM_TYPES)[arguments.s]
    kernel = list(KERNEL_TYPES.values())[arguments.t]
    task = SVM_TYPES[svm_type]
    output = arguments.output or f"{os.path.basename(arguments.data)}.model"
    if arguments.b:
        check_probability_task(task)
    if arguments.v is None:
        check_output(output, arguments.data)
    elif arguments.v < 2:
        raise ValueError(f"-v needs 2 or more folds, not {arguments.v}.")
    data = read_libsvm(arguments.data, precomputed=kernel == "precomputed")
    rows, serials = kernel_block(data) if kernel == "precomputed" else (data.rows, None)
    largest_index = data.index_base + data.rows.shape[1] - 1
    keywords: dict[str, Any] = _keywords(arguments, svm_type) | {
        "kernel": kernel,
        "gamma": arguments.g or 1 / max(largest_index, 1),
    }
    targets = _class_labels(data.targets, arguments.data) if task == "classify" else data.targets
    if task == "classify":
        keywords["class_weight"] = _class_weight(arguments.w, targets, svm_type)
    if arguments.v is not None:
        _cross_validate(rows, targets, keywords, arguments)
        return
    y = None if task == "outliers" else targets
    model = train(rows, y, progress=shows_progress(arguments.quiet), **keywords)
    if task == "classify":
        model = in_libsvm_order(model, targets)
    changes: dict[str, Any] = {"origin": {"index_base": data.index_base}}
    if serials is not None:
        changes |= {"support": serials[model.support], "n_features": largest_index}
    write_libsvm_model(dataclasses.replace(model, **changes), output)
    if not arguments.quiet:
        _say_fit(model)


def _keywords(arguments: Namespace, svm_type: str) -> dict[str, Any]:
    keywords = {
        "task": SVM_TYPES[svm_type],
        "degree": arguments.d,
        "coef0": arguments.r,
        "tol": arguments.e,
        "memory": arguments.m,
        "probability": bool(arguments.b),
    }
    if svm_type in ("c_svc", "epsilon_svr", "nu_svr"):
        keywords["C"] = arguments.c
    if svm_type in ("nu_svc", "one_class", "nu_svr"):
        keywords["nu"] = arguments.n
    if svm_type == "epsilon_svr":
        keywords["epsilon"] = arguments.p
    return keywords


def _class_labels(targets: Array, path: str) -> Array:
    classes = np.unique(targets)
    if len(classes) == 1:
        raise ValueError(f"{path}: every label is {classes[0]:g}. For one class, pass -s 2.")
    try:
        integer_labels(classes)
    except ValueError as error:
        raise ValueError(f"{path}: {error} For regression, pass -s 3.") from None
    return targets.astype(np.int64)


def _class_weight(
    given: list[tuple[float, float]], labels: Array, svm_type: str
) -> dict[int, float] | None:
    weights: dict[int, float] = {}
    for label, factor in given:
        if svm_type != "c_svc":
            warnings.warn("-w is ignored, as in LIBSVM: it is only for -s 0.", stacklevel=2)
        elif label not in labels:
            warnings.warn(f"-w{label:g} is ignored: no row has that label.", stacklevel=2)
        else:
            weights[int(label)] = weights.get(int(label), 1.0) * factor
    return weights or None


def _cross_validate(
    rows: Any, targets: Array, keywords: dict[str, Any], arguments: Namespace
) -> None:
    task = keywords["task"]
    splits = fold_splits(len(rows), targets if task == "classify" else None, arguments.v, seed=0)
    tested, predicted = predict_held_out(
        rows,
        None if task == "outliers" else targets,
        splits,
        keywords | {"progress": shows_progress(arguments.quiet)},
        (lambda model, queries: most_probable(model, queries)[0]) if arguments.b else None,
    )
    truth = targets[tested]
    if task == "regress":
        score = RegressionScore()
        score.add(truth, predicted)
        facts = score.facts()
        say(f"Cross Validation Mean squared error = {facts['mse']:g}")
        say(f"Cross Validation Squared correlation coefficient = {facts['squared_correlation']:g}")
    else:
        say(f"Cross Validation Accuracy = {100 * np.mean(predicted == truth):g}%")


def _say_fit(model: Model) -> None:
    assert model.report is not None
    say(f"optimization finished, #iter = {sum(model.report.steps)}")
    # LIBSVM states the objective as a minimum.
    say(f"obj = {-model.report.objective:f}, KKT violation = {model.report.violation:.2g}")
    say(f"Total nSV = {len(model.support)}")
