"""Train on a chequerboard of two classes, and show how well the model fits.

Example:
  widemargin demo --plot chequerboard.png
"""

import argparse

from widemargin.plotting import plot_model
from widemargin.textbook.board import chequerboard
from widemargin.textbook.comparison import KERNEL, compare
from widemargin.training.train import train

from .picture import Picture
from .terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--spread",
        type=float,
        default=0.05,
        help="standard deviation of the points in a square (default: %(default)s)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="seed of the points (default: %(default)s)"
    )
    parser.add_argument(
        "--plot",
        metavar="FILE",
        help="draw the model in a .png, .svg or .pdf file (needs the 'plot' extra)",
    )
    parser.add_argument(
        "--compare", action="store_true", help="time the same work in plain Python too"
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.seed < 0:
        raise ValueError(f"--seed must be 0 or more, not {arguments.seed}.")
    picture = None
    if arguments.plot is not None:
        picture = Picture(arguments.plot, figsize=(7, 5.4), layout="compressed")
    data, knowns = chequerboard(spread=arguments.spread, seed=arguments.seed)
    fresh, fresh_knowns = chequerboard(400, arguments.spread, seed=arguments.seed + 1)
    model = train(data, knowns.astype(int), gamma=KERNEL.gamma, bias="regularized")

    say(f"Chequerboard: {len(data)} points, {len(model.support)} support vectors")
    say(f"Known data: {100 * (model.predict(data) == knowns).mean():5.2f}% correct")
    say(f"Fresh data: {100 * (model.predict(fresh) == fresh_knowns).mean():5.2f}% correct")
    if picture is not None:
        plot_model(model, data, knowns, ax=picture.axes).set_aspect("equal")
        picture.save()
        say(f"Wrote {arguments.plot}")
    if arguments.compare:
        say("")
        for line in compare(data, knowns, others={}, patience=0.2):
            say(line)
