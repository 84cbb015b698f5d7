"""Predict the rows of a file, and score the result if the file has targets.

Predictions go to --output, or to standard output with the summary on standard error. On a
terminal, a file with targets gets only the summary unless you pass '-o -'.

examples:
  widemargin predict spam.wm test.svm
  widemargin predict penguins.wm new.csv --probabilities -o species.csv
"""

from __future__ import annotations

import itertools
import sys
import warnings
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.atomic import replacing
from widemargin.core.class_pairs import predicted_labels
from widemargin.formats.loading import load
from widemargin.formats.tables.reading import is_table
from widemargin.model.class_names import class_names
from widemargin.model.model import Model

from .labels import positions
from .options import add_file_options, add_run_options, check_output
from .queries import Batch, QueryFile
from .results import CsvResults, JsonResults
from .scores import ClassScore, OutlierScore, RegressionScore, Score
from .terminal import counted, progress_bar, say, say_json, shows_progress


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a widemargin or LIBSVM model")
    add_file_options(parser)
    add("-o", "--output", metavar="FILE", help="CSV, or JSON if it ends in .json; - is stdout")
    add("--scores", action="store_true", help="add the decision values")
    add("--probabilities", action="store_true", help="add the probability of each class")
    add_run_options(parser)


def run(arguments: Namespace) -> None:
    to_file = arguments.output not in (None, "-")
    if to_file:
        check_output(arguments.output, arguments.model, arguments.data)
        _check_format(arguments.output)
    model = load(arguments.model)
    if arguments.probabilities and model.calibration is None:
        raise ValueError(
            f"{arguments.model} has no probabilities. Train a classifier with --probability."
        )
    queries = QueryFile(arguments, model)
    batches = iter(queries)
    first = next(batches)
    asked = arguments.output or arguments.json or arguments.scores or arguments.probabilities
    writes = bool(asked) or not (sys.stdout.isatty() and first.present.any())
    tally = _Tally(model)
    output: AbstractContextManager[BinaryIO]
    output = replacing(arguments.output) if to_file else nullcontext(sys.stdout.buffer)
    fills_screen = writes and not to_file and sys.stdout.isatty()
    shown = shows_progress(arguments.quiet or fills_screen)
    with output as file, progress_bar(shown, desc="Predicting", unit=" rows") as bar:
        results = _results(file, model, arguments, to_file, queries.has_header)
        for batch in itertools.chain([first], batches):
            predicted = tally.predict(batch, arguments.threads)
            if writes:
                results.write(predicted, _extras(batch, arguments))
            if bar is not None:
                bar.update(len(predicted))
        facts = tally.facts() | {"unseen_categories": queries.unseen, "notes": queries.notes}
        results.finish(facts)
    if tally.no_label_is_known():
        message = f"No label in {arguments.data} is one of the model's classes."
        warnings.warn(message, stacklevel=2)
    if arguments.json and to_file:
        say_json(facts)
    elif not (arguments.json or arguments.quiet):
        saved = f" into {arguments.output}" * to_file
        lines = [*queries.notes, f"Predicted {counted(tally.n_rows, 'row')}{saved}"]
        for column, count in queries.unseen.items():
            values = counted(count, "value")
            lines.append(f"Column {column!r}: {values} not seen in training, encoded as zeros")
        say(*lines, *tally.lines(), file=sys.stderr if writes and not to_file else sys.stdout)


def _check_format(path: str) -> None:
    name = path.lower()
    if name.endswith((".gz", ".wm")) or (is_table(name) and not name.endswith(".csv")):
        raise ValueError(f"{path}: predictions are CSV or JSON. End the name in .csv or .json.")


class _Tally:
    """Predicts batches, and keeps their scores."""

    def __init__(self, model: Model) -> None:
        self.model, self.n_rows = model, 0
        self.names = None if model.task == "regress" else class_names(model)
        self.score = RegressionScore() if self.names is None else ClassScore(self.names)
        self.outliers = OutlierScore()

    def predict(self, batch: Batch, threads: int | None) -> Array:
        """Positions among the classes, or a regression's outputs."""
        predicted = batch.model.predict(batch.rows, threads=threads)
        self.n_rows += len(predicted)
        if self.model.task == "outliers":
            self.outliers.add(predicted)
        if self.names is not None:
            predicted = positions(predicted, predicted_labels(self.model.classes))
        self.score.add(batch.truth, predicted[batch.present])
        return predicted

    def no_label_is_known(self) -> bool:
        is_scored = self.model.task == "classify" and len(self.score) > 0
        return is_scored and self.score.facts()["unknown_labels"] == len(self.score)

    def facts(self) -> dict[str, Any]:
        facts = {"rows": self.n_rows, "classes": self.names}
        for score in self._scores():
            facts |= score.facts()
        return facts

    def lines(self) -> list[str]:
        scores = self._scores()
        details = [line for score in scores for line in score.details()]
        return ["", *details, ""] * bool(details) + [score.headline() for score in scores]

    def _scores(self) -> list[Score]:
        scores: list[Score] = [score for score in (self.outliers, self.score) if len(score)]
        # An outlier model's file has a truth to compare with only if its labels are -1 and +1.
        if len(scores) == 2 and self.score.facts()["unknown_labels"]:
            scores.pop()
        return scores


def _extras(batch: Batch, arguments: Namespace) -> dict[str, Array]:
    model, rows, extras = batch.model, batch.rows, {}
    if arguments.scores:
        extras["scores"] = np.c_[model.decision_function(rows, threads=arguments.threads)]
    if arguments.probabilities:
        extras["probabilities"] = model.predict_proba(rows, threads=arguments.threads)
    return extras


def _results(
    file: BinaryIO, model: Model, arguments: Namespace, to_file: bool, has_header: bool
) -> CsvResults | JsonResults:
    names = None if model.task == "regress" else class_names(model)
    if arguments.output.lower().endswith(".json") if to_file else arguments.json:
        return JsonResults(file, names)
    header = ["prediction"]
    if arguments.scores:
        header += [f"score_{name}" for name in names] if names and len(names) > 2 else ["score"]
    if arguments.probabilities:
        header += [f"probability_{name}" for name in names or ()]
    return CsvResults(file, names, header if has_header or len(header) > 1 else None)
