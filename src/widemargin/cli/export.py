"""Convert a model to C source, ONNX or LIBSVM's format.

examples:
  widemargin export spam.wm spam.c
  widemargin export spam.wm -o spam.onnx
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from widemargin.exports.exporting import export
from widemargin.formats.loading import load

from .options import add_json_option, check_output
from .terminal import say, say_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a widemargin or LIBSVM model")
    output = parser.add_mutually_exclusive_group(required=True)
    output.add_argument("file", nargs="?", help="the output: NAME.c, NAME.onnx or NAME.libsvm")
    output.add_argument("-o", "--output", metavar="FILE", help="the same, as an option")
    parser.add_argument(
        "--index-base",
        type=int,
        choices=(0, 1),
        help="the first index of a .libsvm model (as in its training file, or else 1)",
    )
    add_json_option(parser)


def run(arguments: Namespace) -> None:
    output = arguments.file or arguments.output or ""
    check_output(output, arguments.model)
    model = load(arguments.model)
    if arguments.index_base is not None:
        model = replace(model, origin={**model.origin, "index_base": arguments.index_base})
    export(model, output)
    columns = None if model.encoding is None else model.encoding.feature_names
    if arguments.json:
        say_json({"output": output, "features": model.n_features, "encoded_columns": columns})
        return
    say(f"Saved {output}")
    if output.lower().endswith(".libsvm") and "index_base" not in model.origin:
        say("Its features are numbered from 1. For files numbered from 0, pass --index-base 0.")
    if columns is not None:
        say("It takes these encoded columns, in order:", *(f"  {name}" for name in columns))
