"""The exported C against LIBSVM's svm_predict: the same model, one row a call, on one thread.

python -m benchmarks.exported_c [--data DIR] [--flags="-O3 -march=native"] [CASE ...]

It needs a C compiler and LIBSVM's library and header (libsvm-dev on Debian).
"""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import widemargin as wm

from . import markdown
from .cases import SELF_CONTAINED, STORED, Case, choose

DRIVER = Path(__file__).with_name("exported_c_driver.c")
TASKS = {"SVR": "regress", "NuSVR": "regress", "OneClassSVM": "outliers"}


def build(model: wm.Model, queries: Any, folder: Path, compiler: list[str]) -> None:
    wm.export(model, folder / "model.c")
    wm.export(model, folder / "model.libsvm")
    rows = queries.toarray() if sparse.issparse(queries) else queries
    np.asarray(rows, np.float64).tofile(folder / "queries")
    sources = [str(DRIVER.resolve()), "model.c"]
    subprocess.run(
        [*compiler, "-I.", *sources, "-lsvm", "-lm", "-o", "run"], cwd=folder, check=True
    )


def run(model: wm.Model, queries: Any, folder: Path) -> tuple[float, float]:
    """Seconds a row for LIBSVM and for the export, after checking both against the model."""
    n_rows = queries.shape[0]
    command = [str(folder / "run"), "model.libsvm", "queries", str(n_rows), "answers"]
    theirs, ours = map(float, subprocess.check_output(command, cwd=folder).split())
    by_libsvm, by_export = np.fromfile(folder / "answers").reshape(2, n_rows)
    if model.classes is not None:
        by_export = model.classes[by_export.astype(int)]
    for answers in (by_libsvm, by_export):
        np.testing.assert_allclose(answers, model.predict(queries), atol=1e-8)
    return theirs, ours


def measure(case: Case, arguments: argparse.Namespace) -> dict[str, str]:
    X, y = case.source(arguments.data)
    order = np.random.default_rng(0).permutation(len(y))[: arguments.rows]
    X, y = X[order], y[order]
    task = TASKS.get(case.estimator, "classify")
    model = wm.train(X, None if task == "outliers" else y, task=task, **case.settings)
    queries = X[: arguments.queries]
    with tempfile.TemporaryDirectory() as folder:
        build(model, queries, Path(folder), [arguments.compiler, *shlex.split(arguments.flags)])
        theirs, ours = run(model, queries, Path(folder))
    return {
        "Case": case.name,
        "Support vectors": f"{len(model.support):,}",
        "LIBSVM": markdown.duration(theirs),
        "Exported C": markdown.duration(ours),
        "Speed-up": markdown.times((theirs / ours, False)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["small", "binary", "family"])
    parser.add_argument("--data", type=Path, help="the data folder; without it, generated data")
    parser.add_argument("--rows", type=int, help="train on at most this many rows")
    parser.add_argument("--queries", type=int, default=500)
    parser.add_argument("--compiler", default="cc")
    parser.add_argument("--flags", default="-O3")
    arguments = parser.parse_args()
    cases = choose(STORED if arguments.data else SELF_CONTAINED, arguments.cases)
    print(markdown.table([measure(case, arguments) for case in cases]))


if __name__ == "__main__":
    main()
