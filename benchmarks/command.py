"""The subcommands of `python -m benchmarks`."""

import argparse
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import calibration, machine, results, sweep
from .cases import PEERS, SELF_CONTAINED, STORED, Case, choose
from .claims import CLAIMS, Table
from .contenders import CONTENDERS
from .markdown import table
from .measure import Rules, measure


def main(description: str) -> None:
    parser = _parser(description)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that children are ended too.
    try:
        arguments.run(arguments)
    except (OSError, RuntimeError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


def _run(arguments: argparse.Namespace) -> None:
    """Time the tables' cases beside the peers."""
    everything = _all_cases(arguments)
    only = {}
    for rule in arguments.only:
        name, _, names = rule.partition("=")
        if name not in CONTENDERS:
            raise ValueError(f"No contender {name}. Choose from: {', '.join(CONTENDERS)}.")
        only[name] = choose(everything, names.split(",")) if names else []
    cases = choose(everything, arguments.cases)
    check = None if arguments.no_check else arguments.check_rows
    check_peers = 0 if arguments.sample_peers and check is not None else check
    rules = Rules(arguments.cut_off, check_ours=check, check_peers=check_peers)
    found = results.read(arguments.results) | {"machine": machine.describe()}
    for case in cases:
        ours = [name for name in case.ours if case in only.get(name, cases)]
        peers = [name for name in case.peers if case in only.get(name, cases)]
        chosen = [*ours, *(name for name in peers if name in arguments.peers)]
        results.merge(found, case.name, measure(case, arguments.data, rules, chosen))
        if arguments.results:
            results.write(found, arguments.results)
    shown = {case.name: found["cases"][case.name] for case in cases}
    print(results.as_markdown(found | {"cases": shown}))


def _report(arguments: argparse.Namespace) -> None:
    """Print the tables of saved results. Where files share a run, the later file wins."""
    found = results.read(None)
    for path in arguments.files:
        saved = results.read(path.resolve(strict=True))
        found["machine"] = saved["machine"]
        for name, result in saved["cases"].items():
            results.merge(found, name, result)
    print(results.as_markdown(found))
    if arguments.chart:
        from .chart import draw

        draw(found, arguments.chart)


def _sweep(arguments: argparse.Namespace) -> None:
    """Rank varied inputs and interfaces by their ratio to the fastest peer, worst first."""
    lead, limit = (3, 10) if arguments.quick else (10, 120)
    rules = Rules(cut_off=True, lead=lead, limit=limit, check_ours=None, check_peers=None)
    found = {}
    for case in choose(sweep.cases(arguments.data, arguments.quick), arguments.cases):
        chosen = [*case.ours, *(name for name in case.peers if name in arguments.peers)]
        found[case.name] = measure(case, arguments.data, rules, chosen)
    print(table(sweep.ranking(found)))


def _calibration(arguments: argparse.Namespace) -> None:
    """Compare the probabilities' test log loss with scikit-learn's, over C and gamma."""
    print(table(list(calibration.compare(arguments.cases, arguments.data, arguments.cache))))


def _claim(claim: Callable[..., Table], arguments: argparse.Namespace) -> None:
    names = arguments.cases or CLAIMS[claim][arguments.data is None]
    print(table(list(claim(choose(_all_cases(arguments), names), arguments.data))))


def _all_cases(arguments: argparse.Namespace) -> list[Case]:
    return STORED if arguments.data else SELF_CONTAINED


def _parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    data, peers = (argparse.ArgumentParser(add_help=False) for _ in range(2))
    data.add_argument("cases", nargs="*", help="names of cases or of whole tables")
    data.add_argument("--data", type=Path, metavar="DIR", help="see benchmarks/datasets.py")
    peers.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")

    def add(function: Callable[..., object], *parents: argparse.ArgumentParser):
        name, summary = function.__name__.lstrip("_"), function.__doc__
        command = commands.add_parser(name, help=summary, description=summary, parents=parents)
        command.set_defaults(run=partial(_claim, function) if function in CLAIMS else function)
        return command.add_argument

    option = add(_run, data, peers)
    option("--results", type=Path, metavar="FILE", help="a JSON file to merge each case into")
    option("--cut-off", action="store_true", help="stop a peer once another peer has beaten it")
    option(
        "--only",
        action="append",
        default=[],
        metavar="CONTENDER=CASES",
        help="skip a contender except on these cases or tables (separated by commas)",
    )
    option(
        "--check-rows",
        type=int,
        default=Rules.check_ours,
        metavar="N",
        help="recompute the violation on a sample in cases of over N rows (default: %(default)s)",
    )
    option("--sample-peers", action="store_true", help="check the peers on a sample in every case")
    option("--no-check", action="store_true", help="do not recompute objective and violation")
    option = add(_report)
    option("files", nargs="+", type=Path, help="written by run --results")
    option("--chart", type=Path, metavar="FILE", help="draw the training ratios as PNG or SVG")
    option = add(_sweep, data, peers)
    option("--quick", action="store_true", help="skip the largest inputs, and stop peers sooner")
    option = add(_calibration, data)
    option("--cache", type=Path, metavar="DIR", help="keep scikit-learn's results here")
    for claim in CLAIMS:
        add(claim, data)
    return parser
