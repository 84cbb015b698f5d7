"""Convert a model to C source, ONNX or LIBSVM's format.

examples:
  widemargin export spam.wm spam.c
  widemargin export spam.wm -o spam.onnx
"""

from argparse import ArgumentParser, Namespace

from ..formats.exporting import export
from ..formats.loading import load
from .options import add_json_option, check_output
from .terminal import say, say_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a widemargin or LIBSVM model")
    output = parser.add_mutually_exclusive_group(required=True)
    output.add_argument("file", nargs="?", help="the output: NAME.c, NAME.onnx or NAME.libsvm")
    output.add_argument("-o", "--output", metavar="FILE", help="the same, as an option")
    add_json_option(parser)


def run(arguments: Namespace) -> None:
    output = arguments.file or arguments.output or ""
    check_output(output, arguments.model)
    model = load(arguments.model)
    export(model, output)
    columns = None if model.encoding is None else model.encoding.feature_names
    if arguments.json:
        say_json({"output": output, "features": model.n_features, "encoded_columns": columns})
        return
    say(f"Saved {output}")
    if columns is not None:
        say("It takes these encoded columns, in order:", *(f"  {name}" for name in columns))
