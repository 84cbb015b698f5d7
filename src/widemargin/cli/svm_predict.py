"""Predict as LIBSVM's svm-predict does: the same flags and output.

example:
  widemargin svm-predict -b 1 test.svm train.model predictions.txt
"""

from argparse import ArgumentParser, Namespace

import numpy as np

from ..formats.atomic import replacing
from ..formats.libsvm_data import read_queries
from ..formats.libsvm_model import integer_labels
from ..formats.loading import load
from ..model import Model
from ..voting import predicted_labels
from .libsvm_style import attach_values, check_probability_task, most_probable
from .options import check_output, input_path
from .scores import RegressionScore
from .terminal import say

respell = attach_values


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=input_path, metavar="test_file")
    add("model", metavar="model_file")
    add("output", metavar="output_file")
    add(
        "-b", type=int, choices=(0, 1), default=0, help="write probabilities, and label by them (0)"
    )
    add("-q", action="store_true", dest="quiet", help="print only errors")


def run(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.data, arguments.model)
    model = load(arguments.model)
    _check_model(model, arguments)
    errors, n_correct, n_labelled = RegressionScore(), 0, 0
    with replacing(arguments.output) as file:
        if arguments.b:
            labels = integer_labels(predicted_labels(model.classes))
            file.write(f"labels {' '.join(map(str, labels))}\n".encode())
        for queries in read_queries(arguments.data, model):
            if arguments.b:
                predicted, probabilities = most_probable(queries.model, queries.rows)
                form = "%.17g" + " %g" * probabilities.shape[1] + "\n"
                rows = np.column_stack([predicted, probabilities])
            else:
                predicted = queries.model.predict(queries.rows)
                form, rows = "%.17g\n", predicted
            file.write((form * len(rows) % tuple(rows.ravel().tolist())).encode())
            present = ~np.isnan(queries.targets)
            n_labelled += int(present.sum())
            n_correct += int((predicted == queries.targets).sum())
            if model.task == "regress":
                errors.add(queries.targets[present], predicted[present])
    if arguments.quiet or not n_labelled:
        return
    if model.task == "regress":
        facts = errors.facts()
        say(f"Mean squared error = {facts['mse']:g} (regression)")
        say(f"Squared correlation coefficient = {facts['squared_correlation']:g} (regression)")
    else:
        percent = 100 * n_correct / n_labelled
        say(f"Accuracy = {percent:g}% ({n_correct}/{n_labelled}) (classification)")


def _check_model(model: Model, arguments: Namespace) -> None:
    if model.encoding is not None or predicted_labels(model.classes).dtype.kind not in "iuf":
        raise ValueError(
            f"{arguments.model} takes a table, or has labels that are not numbers. "
            "Use 'widemargin predict'."
        )
    if arguments.b:
        check_probability_task(model.task)
        if model.calibration is None:
            raise ValueError(f"{arguments.model} has no probabilities. Train it with -b 1.")
