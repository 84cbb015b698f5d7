"""Latency: one row through each interface and each peer, small batches, and a cold start.

python -m benchmarks.embedding [--data DIR] [--only rows|batches|start] [CASE ...]
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import markdown
from .cases import SELF_CONTAINED, STORED, Case, choose
from .contenders import CONTENDERS

BATCH_SIZES = (1, 2, 8, 32, 128, 512)
COLD_START = """
import sys, time, numpy
times = [time.perf_counter()]
import widemargin
times.append(time.perf_counter())
model = widemargin.load(sys.argv[1])
times.append(time.perf_counter())
model.predict(numpy.zeros((1, model.n_features)))
print(*numpy.diff([*times, time.perf_counter()]))
"""


def seconds_a_call(predict: Callable[[Any], Any], X: Any, size: int = 1) -> float:
    """The mean over different batches, so that the caches do not learn one; best of five."""
    starts = range(0, min(X.shape[0] - size + 1, max(100, size)), size)
    batches = [X[start : start + size] for start in starts]
    return min(timeit.repeat(lambda: [predict(rows) for rows in batches], number=1)) / len(batches)


def rows(case: Case, estimator: Any, X: Any, y: Any) -> dict[str, str]:
    """scikit-learn's own fit is used for both peers."""
    onnx = CONTENDERS["onnxruntime"].make(case)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        onnx.stage(X.astype(np.float32), y)
    pairs = [
        ("Model.predict", estimator.model_, "onnxruntime", onnx, X.astype(np.float32)),
        (f"{case.estimator}.predict", estimator, "scikit-learn", onnx.estimator, X),
    ]
    cells = {}
    for name, ours, peer_name, peer, peer_rows in pairs:
        own, other = seconds_a_call(ours.predict, X), seconds_a_call(peer.predict, peer_rows)
        cells[name], cells[peer_name] = markdown.duration(own), markdown.duration(other)
        cells[f"Against {peer_name}"] = markdown.times((other / own, False))
    return cells


def batches(case: Case, estimator: Any, X: Any, y: Any) -> dict[str, str]:
    model, X = estimator.model_, X[np.arange(max(BATCH_SIZES)) % X.shape[0]]
    first = min(timeit.repeat(lambda: replace(model).predict(X[:1]), number=1))
    time = partial(seconds_a_call, model.predict, X)
    cells = {f"{size} at a time": markdown.duration(time(size)) for size in BATCH_SIZES}
    return {"First call": markdown.duration(first), **cells}


def start(case: Case, estimator: Any, X: Any, y: Any) -> dict[str, str]:
    """In a new process that has imported NumPy."""
    with tempfile.TemporaryDirectory() as folder:
        estimator.model_.save(path := Path(folder, "model.wm"))
        command = [sys.executable, "-c", COLD_START, str(path)]
        runs = [subprocess.check_output(command).split() for _ in range(3)]
    steps = "import widemargin", "wm.load", "First predict"
    return dict(zip(steps, map(markdown.duration, np.array(runs, float).min(axis=0))))


def main() -> None:
    measures = {measure.__name__: measure for measure in (rows, batches, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default the small table, and magic")
    parser.add_argument("--data", type=Path, help="the data folder; without it, generated data")
    parser.add_argument("--only", choices=measures, action="append")
    arguments = parser.parse_args()
    names = arguments.cases or ["small", "magic" if arguments.data else "dense"]
    tables: dict[str, list[dict[str, str]]] = {name: [] for name in arguments.only or measures}
    for case in choose(STORED if arguments.data else SELF_CONTAINED, names):
        X, y = case.source(arguments.data)
        estimator = CONTENDERS["widemargin"].make(case).fit(X, y)
        label = {"Case": case.name, "Support vectors": f"{len(estimator.support_):,}"}
        for name, table in tables.items():
            table.append(label | measures[name](case, estimator, X, y))
    print("\n\n".join(map(markdown.table, tables.values())))


if __name__ == "__main__":
    main()
