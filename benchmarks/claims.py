"""Measurements of widemargin against itself and against the machine.

Each takes the chosen cases and the data folder, and yields the rows of a table.
"""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import widemargin as wm

from .cases import MNIST, Case
from .datasets import Generated
from .isolation import best_time, isolated
from .machine import multiply_add_peak
from .markdown import duration, figure
from .measure import Run, time_fit

Table = Iterator[dict[str, str]]


def memory(cases: list[Case], folder: Path | None) -> Table:
    """Peak memory that a fit adds with memory=200 (mnist on all of its training rows)."""
    for case in cases:
        X, y = (replace(MNIST, n_rows=None) if case.source is MNIST else case.source)(folder)
        run = _fit(case, X, y, memory=200)
        cells = {"Rows": f"{len(y):,}", "MB added": figure(run["memory"], ",.0f")}
        yield {"Case": case.name, **cells, "Fit": duration(run["fit"])}


def neighbour(cases: list[Case], folder: Path | None) -> Table:
    """How much one other busy process slows a fit."""
    for case in cases:
        X, y = case.source(folder)
        alone = _fit(case, X, y)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                beside = _fit(case, X, y)
            finally:
                busy.kill()
        yield _compared(case, {"Alone": alone, "Beside a busy process": beside})


def threads(cases: list[Case], folder: Path | None) -> Table:
    """One thread against two, and the serial share s that Amdahl's law infers from them."""
    for case in cases:
        X, y = case.source(folder)
        one, two = (_fit(case, X, y, threads=count) for count in (1, 2))
        serial = 2 * two["fit"] / one["fit"] - 1  # From two = one * (s + (1 - s) / 2).
        row = _compared(case, {"Two threads": two, "One thread": one})
        yield row | {"Serial share": f"{serial:.0%}"}


def probability(cases: list[Case], folder: Path | None) -> Table:
    """The cost of probability=True."""
    return _cost_of(cases, folder, probability=True)


def bias(cases: list[Case], folder: Path | None) -> Table:
    """The regularised bias against the free one."""
    return _cost_of(cases, folder, bias="regularized")


def scaling(cases: list[Case], folder: Path | None) -> Table:
    """The time for all of a case's rows against a tenth of them."""
    for case in cases:
        X, y = case.source(folder)
        rows = np.arange(0, len(y), 10)
        tenth = _fit(case, X[rows], y[rows])
        yield _compared(case, {"A tenth of the rows": tenth, "All rows": _fit(case, X, y)})


def peak(cases: list[Case], folder: Path | None) -> Table:
    """The fused sum's dot products as a share of the multiply-add peak, through prediction."""
    for n_features in (8, 32, 128, 512):
        rates = isolated(partial(_prediction_rates, n_features))
        row = {"Features": str(n_features)}
        for (name, rate), width in zip(rates.items(), (1, 2)):
            row[f"{name}: billion kernel values a second"] = figure(rate / 1e9)
            row[f"{name}: share of peak"] = f"{rate * n_features * width / multiply_add_peak():.0%}"
        yield row


# Each claim's cases by default: with a data folder, and without one.
CLAIMS = {
    memory: (["covtype-100k", "sector", "mnist", "emoji-odd"], ["large"]),
    neighbour: (["a9a", "cod_rna"], ["dense"]),
    threads: (["covtype", "mnist-odd", "diamonds"], ["large"]),
    probability: (["a9a", "magic", "letter", "banking", "emoji-free"], ["dense", "digits"]),
    bias: (["binary"], ["binary"]),
    scaling: (["linear"], ["linear"]),
    peak: ([], []),
}


def _fit(case: Case, X: Any, y: Any, **settings: Any) -> Run:
    return isolated(lambda: time_fit(case.with_settings(**settings), "train", X, y)[1])


def _cost_of(cases: list[Case], folder: Path | None, **setting: Any) -> Table:
    label = ", ".join(f"`{key}={value!r}`" for key, value in setting.items())
    for case in cases:
        X, y = case.source(folder)
        yield _compared(case, {"Default": _fit(case, X, y), label: _fit(case, X, y, **setting)})


def _compared(case: Case, runs: dict[str, Run]) -> dict[str, str]:
    first, second = (run["fit"] for run in runs.values())
    cells = {label: duration(run["fit"]) for label, run in runs.items()}
    return {"Case": case.name, **cells, "Ratio": f"{figure(second / first)}x"}


def _prediction_rates(n_features: int) -> dict[str, float]:
    """Kernel values a second. Labels are screened in float32, and decision values are float64."""
    X, y = Generated(20_000, n_features)(None)
    model = wm.train(X[:3000], np.where(np.arange(3000) % 4, y[:3000], 1 - y[:3000]))
    calls = {"float32": model.predict, "float64": model.decision_function}
    count = len(model.support) * len(y)
    return {name: count / best_time(partial(call, X))[0] for name, call in calls.items()}
