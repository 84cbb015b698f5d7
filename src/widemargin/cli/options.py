"""The options that several commands share."""

import argparse
import csv
import os
from collections.abc import Collection
from pathlib import Path

from widemargin.core.atomic import check_writable
from widemargin.core.kernels import BUILT_IN_NAMES
from widemargin.formats.tables.reading import is_table
from widemargin.model.file_endings import check_not_export


def input_path(text: str) -> str:
    return "/dev/stdin" if text == "-" else text


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def gamma(text: str) -> float | str:
    return text if text in ("scale", "auto") else float(text)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """The data file, and how to read it."""
    parser.add_argument(
        "data",
        type=input_path,
        help="a table (.csv, .tsv, .parquet) or LIBSVM text, gzipped or not; - is standard input",
    )
    add = parser.add_argument_group("reading the file").add_argument
    add("--target", metavar="COLUMN", help="the table's column of labels or values")
    add("--separator", metavar="MARK", help="between a table's cells, such as ';' or tab")
    add("--decimal", choices=(".", ","), metavar="MARK", help="a table's decimal mark: . or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a table has names on top")
    add("--footer", action=argparse.BooleanOptionalAction, help="whether to drop its last row")
    add("--index-base", type=int, choices=(0, 1), help="the first index of LIBSVM text")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 or utf-16 (utf-8)")
    add("--skip-rows", type=count, default=0, metavar="N", help="lines to skip at the top")


def add_training_options(parser: argparse.ArgumentParser, omit: Collection[str] = ()) -> None:
    """The data file and the keywords of `train`, but for the flags in `omit`."""
    add_file_options(parser)
    columns = parser.add_argument_group("a table's columns (separate names by commas, or repeat)")
    for flag, meaning in (
        ("--ignore", "leave out"),
        ("--categorical", "take as categories"),
        ("--keep", "use, though they are row numbers or an index"),
    ):
        columns.add_argument(
            flag, action="extend", type=_names, default=[], metavar="NAMES", help=meaning
        )
    model = parser.add_argument_group("the model")

    def add(flag: str, meaning: str, **details: object) -> None:
        if flag not in omit:
            model.add_argument(flag, help=meaning, **details)  # type: ignore[arg-type]

    add("--task", "(classify)", choices=("classify", "regress", "outliers"), default="classify")
    add("--kernel", "(rbf)", choices=BUILT_IN_NAMES)
    add(
        "-C",
        "the cost of a margin error (1; to regress, the target's standard deviation)",
        type=float,
    )
    add("--gamma", "the kernel's coefficient: a number, scale or auto (scale)", type=gamma)
    add("--degree", "of the poly kernel (3)", type=int)
    add("--coef0", "the constant in the poly and sigmoid kernels (0)", type=float)
    add("--nu", "selects the nu form (0.5 for outliers)", type=float)
    add("--epsilon", "regression errors below this are free (0.1 of that deviation)", type=float)
    add(
        "--class-weight", "balanced, or LABEL=WEIGHT; may be repeated", action="append", metavar="W"
    )
    add("--bias", "(free)", choices=("free", "regularized"))
    add(
        "--standardize",
        "scale features to mean 0, deviation 1 (tables are, if the kernel allows)",
        action="store_true",
    )
    add("--probability", "fit probabilities too, by cross-validation", action="store_true")
    add("--tol", "the largest KKT violation (0.001)", type=float)
    add("--max-iter", "stop after this many steps (no limit)", type=int, metavar="N")
    add("--memory", "for blocks and caches, in MB", type=float, metavar="MB")
    add("--seed", "of the folds (0)", type=count, default=0, dest="random_state", metavar="N")
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="(every core)")
    parser.add_argument("-q", "--quiet", action="store_true", help="no summary or progress bar")
    add_json_option(parser)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")


def check_output(path: str, *inputs: str) -> None:
    """Refuse, before any long work, an output that cannot be written or that is an input."""
    check_writable(path)
    for source in inputs:
        if os.path.isfile(path) and os.path.isfile(source) and os.path.samefile(path, source):
            raise ValueError(f"{path}: the output would overwrite an input. Give it another name.")


def check_apart(model: str, path: str, what: str) -> None:
    """Refuse a second output that would take the place of the model."""
    if os.path.realpath(path) == os.path.realpath(model):
        raise ValueError(f"{model}: the model and the {what} need different names.")


def model_output(arguments: argparse.Namespace) -> str:
    """Where to save the model: `-o`, or the data's name with .wm. Checked as by `check_output`."""
    output: str = arguments.output or f"{Path(arguments.data.removesuffix('.gz')).stem}.wm"
    check_output(output, arguments.data)
    check_not_export(output)
    if output == "-" or is_table(output):
        raise ValueError(f"{output}: -o names the model's file, such as model.wm.")
    return output


def _names(text: str) -> list[str]:
    """Names separated by commas, quoted as in CSV if they hold one."""
    return next(csv.reader([text], skipinitialspace=True))
