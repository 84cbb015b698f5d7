"""Predict as LIBSVM's svm-predict does: the same flags and output.

example:
  widemargin svm-predict -b 1 test.svm train.model predictions.txt
"""

from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from widemargin.cli.options import check_output, input_path
from widemargin.cli.scores import RegressionScore
from widemargin.cli.terminal import say
from widemargin.core.arrays import Array
from widemargin.core.atomic import replacing
from widemargin.core.class_pairs import predicted_labels
from widemargin.core.kernels import Kernel
from widemargin.exports.libsvm_model import integer_labels
from widemargin.formats.libsvm.data import read_queries
from widemargin.formats.libsvm.model import SingleClass
from widemargin.formats.libsvm.probability import inlier_probability, probability_numbers
from widemargin.formats.loading import read_any_model
from widemargin.model.model import Model

from .style import accept_surplus, attach_values, most_probable, warn_of_surplus, whole

respell = attach_values


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=input_path, metavar="test_file")
    add("model", metavar="model_file")
    add("output", metavar="output_file")
    accept_surplus(parser)
    add("-b", type=whole, default=0, metavar="{0,1}", help="use the model's probabilities (0)")
    add("-q", action="store_true", dest="quiet", help="print only errors")


def run(arguments: Namespace) -> None:
    warn_of_surplus(arguments)
    check_output(arguments.output, arguments.data, arguments.model)
    stored = read_any_model(arguments.model)
    _check_model(stored, arguments)
    model = _constant(stored.label) if isinstance(stored, SingleClass) else stored
    is_regression = isinstance(stored, Model) and stored.task == "regress"
    if not arguments.quiet:
        _say_probability_model(stored, bool(arguments.b))
    writes_probabilities = arguments.b and not is_regression
    errors, n_correct, n_labelled = RegressionScore(), 0, 0
    with replacing(arguments.output) as file:
        if writes_probabilities:
            file.write(f"{_heading(stored)}\n".encode())
        for queries in read_queries(arguments.data, model):
            if writes_probabilities:
                predicted, probabilities = _with_probabilities(queries.model, queries.rows)
                form = "%.17g" + " %g" * probabilities.shape[1] + "\n"
                rows = np.column_stack([predicted, probabilities])
            else:
                predicted = queries.model.predict(queries.rows)
                form, rows = "%.17g\n", predicted
            file.write((form * len(rows) % tuple(rows.ravel().tolist())).encode())
            present = ~np.isnan(queries.targets)
            n_labelled += int(present.sum())
            n_correct += int((predicted == queries.targets).sum())
            if is_regression:
                errors.add(queries.targets[present], predicted[present])
    if arguments.quiet or not n_labelled:
        return
    if is_regression:
        facts = errors.facts()
        say(f"Mean squared error = {facts['mse']:g} (regression)")
        say(f"Squared correlation coefficient = {facts['squared_correlation']:g} (regression)")
    else:
        percent = 100 * n_correct / n_labelled
        say(f"Accuracy = {percent:g}% ({n_correct}/{n_labelled}) (classification)")


def _check_model(model: Model | SingleClass, arguments: Namespace) -> None:
    if isinstance(model, Model) and (
        model.encoding is not None or predicted_labels(model.classes).dtype.kind not in "iuf"
    ):
        raise ValueError(
            f"{arguments.model} takes a table, or has labels that are not numbers. "
            "Use 'widemargin predict'."
        )
    if arguments.b and not _has_probabilities(model):
        raise ValueError(f"{arguments.model} has no probabilities. Train it with -b 1.")


def _has_probabilities(model: Model | SingleClass) -> bool:
    if isinstance(model, SingleClass):
        return model.has_probabilities
    return model.calibration is not None or probability_numbers(model) is not None


def _constant(label: int) -> Model:
    """A model that gives `label` for every row: a regression with nothing but an intercept."""
    return Model(
        task="regress",
        kernel=Kernel("linear"),
        n_features=1,
        vectors=np.zeros((0, 1)),
        support=np.zeros(0, np.int64),
        dual_coef=np.zeros((1, 0)),
        intercept=np.array([float(label)]),
        origin={"index_base": 0},
    )


def _say_probability_model(model: Model | SingleClass, is_used: bool) -> None:
    """These lines are LIBSVM's, to the letter, since scripts look for them."""
    if not is_used:
        if _has_probabilities(model):
            say("Model supports probability estimates, but disabled in prediction.")
    elif isinstance(model, Model) and model.task == "regress":
        numbers = probability_numbers(model)
        assert numbers is not None
        say("Prob. model for test data: target value = predicted value + z,")
        say(f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={numbers[0]:g}")


def _heading(model: Model | SingleClass) -> str:
    if isinstance(model, SingleClass):
        return f"labels {model.label}"
    if model.classes is None:
        return "label normal outlier"
    return f"labels {' '.join(map(str, integer_labels(model.classes)))}"


def _with_probabilities(model: Model, rows: Any) -> tuple[Array, Array]:
    """Each row's label, and a probability for each name in the heading."""
    if model.task == "classify":
        return most_probable(model, rows)
    predicted = model.predict(rows)
    if (marks := probability_numbers(model)) is None:  # The constant of a single class.
        return predicted, np.ones((len(predicted), 1))
    inlier = inlier_probability(model.decision_function(rows), marks)
    return predicted, np.column_stack([inlier, 1 - inlier])
