"""A picture of a model of two features."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.class_pairs import predicted_labels
from widemargin.core.extras import require
from widemargin.core.inputs import check_queries
from widemargin.model.model import Model
from widemargin.model.model_check import check_model

_INK = "#222222"
_MOST_LEGEND_ENTRIES = 20


def plot_model(
    model: Model, X: Any = None, y: Any = None, *, ax: Any = None, resolution: int = 400
) -> Any:
    """Draw a model's decision regions, boundary, margins and support vectors.

    The rows X are drawn too, coloured by y or else by their predictions. A regression model is
    drawn as filled contours. `resolution` is the number of grid points along each side.

    Returns `ax`, or the matplotlib axes of a new pyplot figure.
    """
    check_model(model, "plot_model")
    if model.n_features != 2 or model.kernel.name == "precomputed" or model.encoding is not None:
        raise ValueError(
            f"Only a model of two numeric features can be drawn, not {model!r}. "
            "Train on two columns of numbers, with standardize=True in place of prepare=True, "
            "and a kernel that is not precomputed."
        )
    if resolution < 2:
        raise ValueError(f"resolution must be 2 or more, not {resolution}.")
    vectors = _dense(model.vectors)
    rows = vectors if X is None else _dense(check_queries(X, 2, model.feature_names))
    if not len(rows):
        raise ValueError("This model has no support vectors to place the picture. Pass X.")
    targets = model.predict(rows) if y is None else np.ravel(y)
    if len(targets) != len(rows) or (X is None and y is not None):
        raise ValueError(f"y must have one value for each row of X, but has {len(targets)}.")
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")

    grid = _grid(np.vstack([rows, vectors]), resolution)
    draw = _draw_surface if model.task == "regress" else _draw_regions
    draw(ax, model, grid, rows, targets)
    ax.scatter(*vectors.T, s=42, c="none", edgecolors=_INK, linewidths=0.35, label="support vector")
    _annotate(ax, model)
    return ax


def _dense(matrix: Matrix) -> Array:
    return matrix.toarray() if isinstance(matrix, Csr) else matrix


def _grid(rows: Array, resolution: int) -> Array:
    """Coordinates of shape (2, resolution, resolution), reaching a little past the rows."""
    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    border = np.where(high > low, 0.04 * (high - low), 1.0)
    return np.array(np.meshgrid(*np.linspace(low - border, high + border, resolution).T))


def _draw_surface(ax: Any, model: Model, grid: Array, rows: Array, targets: Array) -> None:
    surface = ax.contourf(*grid, model.predict(grid.reshape(2, -1).T).reshape(grid[0].shape), 16)
    ax.scatter(*rows.T, c=targets, s=14, norm=surface.norm, edgecolors="white", linewidths=0.4)
    ax.figure.colorbar(surface, ax=ax, label="prediction")


def _draw_regions(ax: Any, model: Model, grid: Array, rows: Array, targets: Array) -> None:
    classes = predicted_labels(model.classes)
    points, shape = grid.reshape(2, -1).T, grid[0].shape
    palette = require("matplotlib", "plot").colormaps["tab10" if len(classes) <= 10 else "turbo"]
    colours = palette(np.arange(len(classes)) / max(len(classes) - 1, 9))

    fields: Iterable[Array]
    if len(classes) == 2:
        values = model.decision_function(points).reshape(shape)
        fields = [-values, values]
    else:
        predicted = model.predict(points).reshape(shape)
        fields = ((predicted == label) - 0.5 for label in classes)
    # A class holds the region where its field is above 0. With two classes, a margin lies at 1.
    for label, colour, field in zip(classes, colours, fields, strict=True):
        if field.max() > 0:
            ax.contourf(*grid, field, [0, field.max()], colors=[colour], alpha=0.22)
        if field.min() < 0 < field.max():
            ax.contour(*grid, field, [0], colors=_INK, linewidths=1.3)
        if model.task == "classify" and field.min() < 1 < field.max():
            ax.contourf(*grid, field, [1, field.max()], colors=[colour], alpha=0.42)
            ax.contour(*grid, field, [1], colors=_INK, linewidths=0.7, linestyles="dashed")
        ax.scatter(*rows[targets == label].T, s=12, color=colour, lw=0, label=f"class {label}")
    if (unknown := ~np.isin(targets, classes)).any():
        ax.scatter(*rows[unknown].T, s=12, color=_INK, marker="x", lw=0.7, label="other")

    ax.plot([], [], color=_INK, linewidth=1.3, label="boundary")
    if model.task == "classify" and len(classes) == 2:
        ax.plot([], [], color=_INK, linewidth=0.7, linestyle="dashed", label="margin")


def _annotate(ax: Any, model: Model) -> None:
    # matplotlib would read a label or a name between dollar signs as a formula.
    literal = {"parse_math": False, "usetex": False}
    if model.feature_names is not None:
        ax.set_xlabel(model.feature_names[0], **literal)
        ax.set_ylabel(model.feature_names[1], **literal)
    if len(ax.get_legend_handles_labels()[0]) <= _MOST_LEGEND_ENTRIES:
        legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text in legend.get_texts():
            text.set(**literal)
