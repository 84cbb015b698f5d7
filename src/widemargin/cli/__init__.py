"""The `widemargin` command.

Each subcommand is a module here with `add_arguments(parser)` and `run(arguments)`. The first line
of its docstring is its summary, and the rest ends its help. Only the chosen one is imported.
"""

import argparse
import ast
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any, NoReturn

from widemargin.core.version import __version__

from .terminal import inert, is_standard_output, note

COMMANDS = (
    "train",
    "predict",
    "tune",
    "inspect",
    "export",
    "demo",
    "svm-train",
    "svm-predict",
)
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Before Python 3.14, argparse takes values such as -1e-3 and -1=2 for unknown flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {inert(message)} (see '{self.prog} --help')\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        if sys.stdout is None:
            raise OSError(f"Standard output is closed. To discard it, redirect it to {os.devnull}.")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", str(message))
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        note("widemargin: interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        _complain("error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        _complain("error", f"Out of memory. {error}")
    except (ValueError, ImportError) as error:
        _complain("error", str(error))
    return 1


def _complain(kind: str, message: str) -> None:
    note(f"widemargin: {kind}: {' '.join(message.splitlines())}".rstrip())


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        overview = _overview()
        overview.parse_args(argv[:1] or ["--help"])
        overview.error("name a command")
    name, *rest = argv
    command = import_module(".".join([__name__, *_place(name)]))
    summary, _, details = (command.__doc__ or "").partition("\n")
    parser = _Parser(
        prog=f"widemargin {name}",
        description=summary,
        epilog=details,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        conflict_handler="resolve",  # svm-train has its own -h
    )
    command.add_arguments(parser)
    if hasattr(command, "respell"):
        rest = command.respell(rest)
    arguments = parser.parse_args(rest)
    # An output file that is standard output gets that stream to itself.
    taken = is_standard_output(getattr(arguments, "output", None))
    with redirect_stdout(sys.stderr if taken else sys.stdout):
        return command.run(arguments) or 0


def _place(name: str) -> list[str]:
    """The path from this package to a command's module."""
    return ["libsvm", name.replace("-", "_")] if name.startswith("svm-") else [name]


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="widemargin",
        description="Exact kernel support vector machines.",
        epilog="'widemargin COMMAND --help' gives a command's options and an example.",
    )
    parser.add_argument("--version", action="version", version=f"widemargin {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in COMMANDS:
        commands.add_parser(name, help=_summary(name))
    return parser


def _summary(name: str) -> str:
    """The first line of a command's docstring, read without importing NumPy and the engine."""
    path = os.path.join(os.path.dirname(__file__), *_place(name)) + ".py"
    with open(path, "rb") as source:
        return (ast.get_docstring(ast.parse(source.read())) or "").partition("\n")[0]
