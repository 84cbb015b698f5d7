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

from widemargin.cli.options import check_output, input_path
from widemargin.cli.terminal import say, shows_progress
from widemargin.cli.validation import predict_held_out
from widemargin.core.arrays import Array
from widemargin.core.kernels import KERNELS, Kernel
from widemargin.core.limits import MAX_WEIGHT
from widemargin.core.splits import fold_splits
from widemargin.exports.libsvm_model import integer_labels, write_libsvm_model, write_single_class
from widemargin.formats.libsvm.data import kernel_block, read_libsvm
from widemargin.formats.libsvm.layout import in_libsvm_order
from widemargin.formats.libsvm.model import KERNEL_TYPES, SVM_TYPES, SingleClass
from widemargin.formats.libsvm.probability import PROBABILITY_LINES, density_marks, laplace_scale
from widemargin.model.model import Model
from widemargin.training.formulations import require_feasible_nu
from widemargin.training.train import train

from .style import accept_surplus, attach_values, real, warn_of_surplus, whole
from .svm_validation import cross_validate, only_class

respell = attach_values
_PROBABILITY_FOLDS = 5


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=input_path, metavar="training_set_file")
    add("output", nargs="?", metavar="model_file", help="(the data's name, with .model added)")
    accept_surplus(parser)
    for flag, names, default in (("-s", SVM_TYPES, 0), ("-t", KERNEL_TYPES, 2)):
        choices = ", ".join(f"{number} {name}" for number, name in enumerate(names))
        add(flag, type=whole, choices=range(5), default=default, help=f"{choices} ({default})")
    add("-d", type=whole, default=3, metavar="degree", help="of the polynomial kernel (3)")
    add("-g", type=real, default=0.0, metavar="gamma", help="(1 / the largest index)")
    add("-r", type=real, default=0.0, metavar="coef0", help="the kernel's constant (0)")
    add("-c", type=real, default=1.0, metavar="cost", help="C, for -s 0, 3 and 4 (1)")
    add("-n", type=real, default=0.5, metavar="nu", help="for -s 1, 2 and 4 (0.5)")
    add("-p", type=real, default=0.1, metavar="epsilon", help="the free error, for -s 3 (0.1)")
    add("-m", type=real, default=100.0, metavar="MB", help="memory for blocks and caches (100)")
    add("-e", type=real, default=1e-3, metavar="tol", help="the largest KKT violation (0.001)")
    add(
        "-h",
        type=whole,
        choices=(0, 1),
        help="accepted and ignored: the solver decides on shrinking",
    )
    add("-b", type=whole, choices=(0, 1), default=0, help="fit probabilities (0)")
    add(
        "-w",
        type=weight,
        action="append",
        default=[],
        metavar="weight",
        help="-wLABEL weight multiplies that class's C, for -s 0",
    )
    add("-v", type=whole, metavar="folds", help="cross-validate, and write no model")
    add("-q", action="store_true", dest="quiet", help="print only errors and the result of -v")


def weight(text: str) -> tuple[int, float]:
    label, _, value = text.partition("=")
    return whole(label or "0"), real(value)


def run(arguments: Namespace) -> None:
    warn_of_surplus(arguments)
    svm_type = list(SVM_TYPES)[arguments.s]
    kernel = list(KERNEL_TYPES.values())[arguments.t]
    output = arguments.output or f"{os.path.basename(arguments.data)}.model"
    if arguments.v is None:
        check_output(output, arguments.data)
    elif arguments.v < 2:
        raise ValueError(f"-v needs 2 or more folds, not {arguments.v}.")
    data = read_libsvm(arguments.data, precomputed=kernel == "precomputed")
    rows, serials = kernel_block(data) if kernel == "precomputed" else (data.rows, None)
    largest_index = data.index_base + data.rows.shape[1] - 1
    kernel_keywords = _kernel_keywords(arguments, kernel, largest_index)
    keywords = _keywords(arguments, svm_type) | {"kernel": kernel, **kernel_keywords}
    targets = None if svm_type == "one_class" else data.targets
    if keywords["task"] == "classify":
        targets = _class_labels(data.targets, arguments.data)
        keywords["class_weight"] = _class_weight(arguments.w, targets, svm_type)
        if svm_type == "nu_svc":
            classes, counts = np.unique(targets, return_counts=True)
            require_feasible_nu(arguments.n, counts, classes)
    if arguments.v is not None:
        cross_validate(rows, targets, data.targets, keywords, arguments.v)
        return
    if (label := only_class(targets, keywords)) is not None:
        message = (
            f"{arguments.data}: {label} is the only class, so the model gives it to every row."
        )
        warnings.warn(f"{message} To find outliers, pass -s 2.", stacklevel=2)
        single = SingleClass(svm_type, Kernel(kernel, **kernel_keywords), label, bool(arguments.b))
        write_single_class(single, output)
        return
    model = train(rows, targets, **keywords)
    origin = {"index_base": data.index_base}
    if targets is not None and model.task == "classify":
        model = in_libsvm_order(model, targets)
    elif arguments.b:
        origin |= _probability_line(model, rows, targets, keywords)
    changes: dict[str, Any] = {"origin": origin}
    if serials is not None:
        changes |= {"support": serials[model.support], "n_features": largest_index}
    write_libsvm_model(dataclasses.replace(model, **changes), output)
    if not arguments.quiet:
        _say_fit(model)


def _keywords(arguments: Namespace, svm_type: str) -> dict[str, Any]:
    """The keywords of `train`. A flag that this type does not use may have any value."""
    task = SVM_TYPES[svm_type]
    keywords = {
        "task": task,
        "tol": arguments.e,
        "memory": arguments.m,
        "probability": bool(arguments.b) and task == "classify",
        "progress": shows_progress(arguments.quiet),
    }
    if svm_type in ("c_svc", "epsilon_svr", "nu_svr"):
        keywords["C"] = arguments.c
    if svm_type in ("nu_svc", "one_class", "nu_svr"):
        keywords["nu"] = arguments.n
    if task == "regress":
        # Left out, C and epsilon would follow the size of the targets, and LIBSVM's do not.
        keywords["epsilon"] = arguments.p if svm_type == "epsilon_svr" else 0.0
    return keywords


def _kernel_keywords(arguments: Namespace, kernel: str, largest_index: int) -> dict[str, Any]:
    gamma = arguments.g or 1 / max(largest_index, 1)
    given = {"degree": arguments.d, "gamma": gamma, "coef0": arguments.r}
    # A number for gamma, even where it is unused, spares `train` a pass over the rows.
    return {"gamma": 1.0} | {name: given[name] for name in KERNELS[kernel].parameters}


def _class_labels(targets: Array, path: str) -> Array:
    labels = np.trunc(targets)
    try:
        integer_labels(np.unique(labels))
    except ValueError as error:
        raise ValueError(f"{path}: {error} For regression, pass -s 3.") from None
    if (fractions := targets[labels != targets]).size:
        message = f"{path}: labels lose their fractions, as in LIBSVM, so {fractions[0]:g} is class"
        warnings.warn(f"{message} {int(fractions[0])}. For regression, pass -s 3.", stacklevel=2)
    return labels.astype(np.int64)


def _class_weight(
    given: list[tuple[int, float]], labels: Array, svm_type: str
) -> dict[int, float] | None:
    weights: dict[int, float] = {}
    for label, factor in given:
        if svm_type != "c_svc":
            warnings.warn("-w is ignored, as in LIBSVM: it is only for -s 0.", stacklevel=2)
        elif label not in labels:
            warnings.warn(f"-w{label} is ignored: no row has that label.", stacklevel=2)
        else:
            weights[label] = weights.get(label, 1.0) * factor
    # LIBSVM never predicts a class whose weight is negative, just as if it were 0.
    return {label: min(max(w, 0.0), MAX_WEIGHT) for label, w in weights.items()} or None


def _probability_line(
    model: Model, rows: Any, targets: Array | None, keywords: dict[str, Any]
) -> dict[str, Any]:
    """What -b 1 adds to a regression or a one-class SVM, for the model's `origin`."""
    numbers = None
    if targets is None:
        numbers = density_marks(model.decision_function(rows))
    elif len(rows) > 1:
        splits = fold_splits(len(rows), None, _PROBABILITY_FOLDS, seed=0)
        tested, predicted = predict_held_out(rows, targets, splits, keywords)
        numbers = [laplace_scale(targets[tested] - predicted)]
    if numbers is None:
        few = "inliers or outliers" if targets is None else "rows"
        warnings.warn(f"The model has no probabilities: there are too few {few}.", stacklevel=2)
        return {}
    return {PROBABILITY_LINES[model.task][0]: numbers}


def _say_fit(model: Model) -> None:
    assert model.report is not None
    say(f"optimization finished, #iter = {sum(model.report.steps)}")
    # LIBSVM states the objective as a minimum.
    say(f"obj = {-model.report.objective:f}, {' = '.join(model.report.test_result())}")
    say(f"Total nSV = {len(model.support)}")
