"""A picture of a search's scores."""

from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.extras import require

from .grid import Axes, spell, spell_value

_MOST_LABELS = 12  # along one side


def draw_heat_map(axes: Axes, scores: Array, best: int, scoring: str, ax: Any) -> Any:
    """The slice of `scores` through the cell `best`, with that cell framed."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")
    place = dict(zip(axes, np.unravel_index(best, scores.shape), strict=True))
    varying = [name for name in axes if len(axes[name]) > 1]
    shown = sorted(varying, key=lambda name: name not in ("C", "gamma"))[:2]
    shown = [name for name in axes if name in shown]
    plane = np.atleast_2d(scores[tuple(slice(None) if n in shown else place[n] for n in axes)])
    row, column = [0, 0, *(int(place[name]) for name in shown)][-2:]

    # A few hopeless cells would otherwise use up the colours that tell the good ones apart.
    finite = plane[np.isfinite(plane)]
    floor = np.quantile(finite, 0.2, method="lower") if len(finite) else None
    image = ax.imshow(plane, origin="lower", aspect="auto", vmin=floor)
    bar = ax.figure.colorbar(image, ax=ax, extend="min")
    bar.set_label(f"mean {scoring}", parse_math=False)
    ax.set(xticks=[], yticks=[])
    for name, axis in zip(reversed(shown), (ax.xaxis, ax.yaxis)):
        ticks = range(0, len(axes[name]), -(-len(axes[name]) // _MOST_LABELS))
        axis.set_ticks(ticks, [spell_value(axes[name][tick]) for tick in ticks])
        axis.set_label_text(name)
    if max(plane.shape) <= _MOST_LABELS:
        for (y, x), score in np.ndenumerate(plane):
            dark = np.isfinite(score) and np.mean(image.to_rgba(score)[:2]) < 0.45
            text = "none" if np.isnan(score) else f"{score:#.4g}"
            ax.text(x, y, text, ha="center", va="center", size=8, c="white" if dark else "black")
    frame = require("matplotlib.patches", "plot").Rectangle
    ax.add_patch(
        frame((column - 0.5, row - 0.5), 1, 1, fill=False, color="red", lw=2, clip_on=False)
    )
    ax.set_title("Best: " + spell({name: axes[name][at] for name, at in place.items()}))
    return ax
