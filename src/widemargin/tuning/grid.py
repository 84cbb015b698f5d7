"""The settings to try, and the walks up C that visit them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.limits import MAX_SEARCH_CELLS
from widemargin.core.settings import ParameterError, Settings
from widemargin.engine.gram.grams import Gram
from widemargin.training.training_set import TrainingSet

# In the order of scikit-learn's grids, whose last axis varies fastest.
AXES = ("C", "coef0", "degree", "epsilon", "gamma", "nu")
_KERNEL_AXES = ("coef0", "degree", "gamma")
_MOST_FURTHER_COSTS = 6
_SAMPLE_ROWS = 200

Axes = dict[str, tuple[Any, ...]]


def read_axes(keywords: Mapping[str, Any]) -> tuple[Settings, Axes]:
    """The settings that every cell shares, and the checked values that were given for each axis."""
    given = {
        name: _values(name, value)
        for name in AXES
        if (value := keywords.get(name)) is not None
        and (name in ("C", "epsilon", "gamma") or _is_many(value))
    }
    shared = {
        name: value for name, value in keywords.items() if not (name in AXES and value is None)
    }
    settings = Settings(**shared | {name: values[0] for name, values in given.items()})
    for name, values in given.items():
        if len(values) > 1 and (reason := _why_unused(name, settings)):
            raise ParameterError(
                f"{name} does nothing here: {reason}. Its {len(values):,} values would all get "
                "the same score, so leave it out."
            )
    if (n_cells := math.prod(map(len, given.values()))) > MAX_SEARCH_CELLS:
        raise ValueError(
            f"The grid has {n_cells:,} cells, and the limit is {MAX_SEARCH_CELLS:,}. "
            "Search a coarse grid first, and then a fine one around its best cell."
        )
    return settings, {
        name: tuple(getattr(replace(settings, **{name: value}), name) for value in values)
        for name, values in given.items()
    }


def completed(
    given: Axes, settings: Settings, data: TrainingSet, gamma_scale: float, gram: Gram
) -> Axes:
    """`given`, and values around the natural scale of the other settings that matter."""
    axes: dict[str, Iterable[float]] = {}
    kernel, regress = settings.kernel_name, settings.task == "regress"
    # In regression, C and epsilon have the units of the target.
    unit = data.target_scale
    if regress or settings.nu is None:
        costs = np.array([0.1, 1, 10, 100] if regress else [0.1, 1, 10, 100, 1000])
        if kernel == "linear":
            # Its values grow with the features' variance, which is 1 / gamma_scale. Features in
            # small units count only at a C that is higher by their share of that variance.
            further = 0 if settings.standardize else _decades_of_variance(data.matrix, data.order)
            higher = costs[-1] * 10.0 ** np.arange(1, min(further, _MOST_FURTHER_COSTS) + 1)
            costs = np.append(costs, higher) * _decade(gamma_scale) / 10
            if gram.uneven and costs[-1] * gram.usual_square < 10:
                # A timestamp or a fill value has all the variance, and needs no C of its own.
                costs = np.array([0.01, 0.1, 1, 10, 100]) * _decade(1 / gram.usual_square)
        axes["C"] = unit * costs
    if regress and settings.nu is None and "C" not in given:
        axes["epsilon"] = unit * np.array([0.03, 0.1, 0.3])
    if factors := settings.kernel_spec.gamma_factors:
        axes["gamma"] = gamma_scale * np.array(factors)
    rounded = {name: tuple(float(f"{x:.2g}") for x in values) for name, values in axes.items()}
    return rounded | given


class Grid:
    """Every combination of the values of `axes`. A cell is a number in scikit-learn's order."""

    def __init__(self, axes: Axes) -> None:
        self.axes = {name: axes[name] for name in AXES if name in axes}
        self.shape = tuple(map(len, self.axes.values()))
        self.cells = [
            dict(zip(self.axes, values, strict=True))
            for values in itertools.product(*self.axes.values())
        ]

    def walks(self) -> Iterator[list[list[int]]]:
        """For each kernel, its lists of cells that differ only in C, by rising C.

        Kernels come from the middle of the grid outwards. So an interrupted search has seen the
        likeliest ones, and the quick fits of the smallest gamma are left to even out the threads.
        """
        costs = np.argsort(self.axes.get("C", [0]), kind="stable")
        kernels: dict[tuple[Any, ...], list[list[int]]] = {}
        for walk in np.arange(len(self.cells)).reshape(len(costs), -1)[costs].T.tolist():
            kernel = tuple(self.cells[walk[0]].get(name) for name in _KERNEL_AXES)
            kernels.setdefault(kernel, []).append(walk)
        groups = list(kernels.values())
        middle = len(groups) / 2 - 0.25
        return (groups[at] for at in sorted(range(len(groups)), key=lambda at: abs(at - middle)))


def spell(cell: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={spell_value(value)}" for name, value in cell.items())


def spell_value(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _why_unused(name: str, settings: Settings) -> str:
    """Why the axis `name` has no effect on a fit with these settings, or "" if it has."""
    kernel, regress = settings.kernel_name, settings.task == "regress"
    if name in _KERNEL_AXES and name not in settings.kernel_spec.parameters:
        return f"the {kernel} kernel does not use it"
    if name == "epsilon" and not regress:
        return "only regression uses it"
    if name == ("epsilon" if regress else "C") and settings.nu is not None:
        return "nu takes its place"
    return ""


def _is_many(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


def _values(name: str, value: Any) -> tuple[Any, ...]:
    values = tuple(itertools.islice(value, MAX_SEARCH_CELLS + 1)) if _is_many(value) else (value,)
    if not values:
        raise ParameterError(
            f"The grid is empty: there is no value of {name} to try. Give at least one, or None "
            "for the default."
        )
    if any(item is None for item in values):
        raise ParameterError(f"The values of {name} must not include None.")
    return values


def _decades_of_variance(matrix: Matrix, rows: Array) -> int:
    """The powers of ten from the median column's variance up to the mean, in a sample of rows."""
    if isinstance(matrix, Csr):
        return 0  # Most of its columns vary little because they are rare, whatever their units.
    variances = matrix[rows[:: 1 + len(rows) // _SAMPLE_ROWS]].var(axis=0, dtype=np.float64)
    variances = variances[variances > 0]
    if not len(variances):
        return 0
    return int(math.log10(variances.mean() / np.quantile(variances, 0.5, method="lower")))


def _decade(value: float) -> float:
    return 10.0 ** round(math.log10(value))
