"""Train a model on a table or a LIBSVM file, save it and score it.

The score comes from further fits, after the model is saved: five folds up to 5,000 rows, and
beyond that one fit on at most 20,000 rows, tested on at most 5,000 others.

examples:
  widemargin train penguins.csv --target species
  widemargin train spam.svm --standardize -C 2 --gamma 0.5 -o spam.wm
  widemargin train houses.csv --target price --task regress --ignore id,address
"""

import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from widemargin.core.splits import fold_splits, held_out_split
from widemargin.training.train import train

from .data import TrainingData, read_training_data, training_keywords
from .labels import positions
from .options import add_training_options, check_apart, check_output, count, model_output
from .scores import ClassScore, OutlierScore, RegressionScore, Score
from .summary import model_facts, model_lines
from .terminal import counted, say, say_json
from .validation import predict_held_out

FOLDS = 5
MOST_ROWS_TESTED = 5_000
MOST_ROWS_REFITTED = 20_000


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", help="the model file (the data's name, with .wm)")
    add("--checkpoint", metavar="FILE", help="save the fit's state here, and resume from it")
    score = parser.add_mutually_exclusive_group()
    score.add_argument("--folds", type=count, metavar="N", help="score by N folds at any size")
    score.add_argument("--no-score", action="store_true", help="skip the closing score")
    add_training_options(parser)


def run(arguments: Namespace) -> None:
    output = model_output(arguments)
    _check_arguments(arguments, output)
    data = read_training_data(arguments)
    keywords = training_keywords(arguments, data)
    if (arguments.task, arguments.kernel) == ("outliers", "linear") and keywords["standardize"]:
        raise ValueError(
            "A linear outlier detector parts the rows from the origin, which standardising puts "
            "in their middle, so it would flag rows by chance. Use --kernel rbf."
        )
    model = data.stamp(train(data.rows, data.targets, checkpoint=arguments.checkpoint, **keywords))
    model.save(output)
    speaks = not (arguments.quiet or arguments.json)
    if speaks:
        skipped = f", and skipped {data.n_skipped:,} without a target" * (data.n_skipped > 0)
        say(f"Read {counted(len(data.rows), 'row')} from {arguments.data}{skipped}", "")
        say(*model_lines(model), "", f"Saved {output}")
    wanted = not arguments.no_score and (speaks or arguments.json)
    score, method = _estimate(data, keywords, arguments.folds) if wanted else (None, "")
    if arguments.json:
        facts = {"model": output, "rows": len(data.rows), "skipped_rows": data.n_skipped}
        facts["notes"] = data.notes
        facts["score"] = None if score is None else {"method": method, **score.facts()}
        say_json(facts | model_facts(model))
    elif score is not None:
        say(f"{score.headline()}, {method}")


def _check_arguments(arguments: Namespace, output: str) -> None:
    if arguments.folds is not None and arguments.folds < 2:
        raise ValueError("--folds must be 2 or more. To skip the score, pass --no-score.")
    if arguments.checkpoint is not None:
        check_output(arguments.checkpoint, arguments.data)
        check_apart(output, arguments.checkpoint, "checkpoint")


def _estimate(
    data: TrainingData, keywords: dict[str, Any], n_folds: int | None
) -> tuple[Score | None, str]:
    """How such a model does on new rows, and how that was found."""
    n_rows, targets, seed = len(data.rows), data.targets, keywords["random_state"]
    classes = targets if keywords["task"] == "classify" else None
    if n_folds or n_rows <= MOST_ROWS_TESTED:
        splits = fold_splits(n_rows, classes, n_folds or FOLDS, seed)
        method = f"by {splits.n_fits}-fold cross-validation"
    else:
        n_test = min(n_rows // FOLDS, MOST_ROWS_TESTED)
        n_fit = min(n_rows - n_test, MOST_ROWS_REFITTED)
        splits = held_out_split(n_rows, classes, n_fit, n_test, seed)
        method = f"held out from a fit on {n_fit:,} rows"
    try:
        settings = keywords | {"probability": False, "warn": False}
        tested, predicted = predict_held_out(data.rows, targets, splits, settings)
    except ValueError as error:
        warnings.warn(f"No score, since a part of the rows cannot be fitted. {error}", stacklevel=2)
        return None, ""
    score: Score
    if targets is None:
        score = OutlierScore()
        score.add(predicted)
    elif classes is None:
        score = RegressionScore()
        score.add(targets[tested], predicted)
    else:
        score, labels = ClassScore(data.spellings), np.unique(targets)
        score.add(positions(targets[tested], labels), positions(predicted, labels))
    return score, method
