"""Describe a model: its settings, inputs, classes and fit.

example:
  widemargin inspect spam.wm
"""

from argparse import ArgumentParser, Namespace

from widemargin.formats.loading import load

from .options import add_json_option
from .summary import model_facts, model_lines
from .terminal import say, say_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a widemargin or LIBSVM model")
    add_json_option(parser)


def run(arguments: Namespace) -> None:
    model = load(arguments.model)
    if arguments.json:
        say_json(model_facts(model))
    else:
        say(*model_lines(model))
