"""`fit` and `predict` over the ways of training that are not estimators.

An optional `stage(X, y)` does, outside the time, what a user would have done beforehand.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from joblib import cpu_count
from sklearn.datasets import dump_svmlight_file

import widemargin as wm

from .cases import Case

TASKS = {"SVR": "regress", "NuSVR": "regress", "OneClassSVM": "outliers"}


class Train:
    """`wm.train`, with its Model's attributes under scikit-learn's names."""

    def __init__(self, case: Case) -> None:
        self.keywords = case.settings | {"task": TASKS.get(case.estimator, "classify")}

    def fit(self, X: Any, y: Any) -> None:
        self.model = wm.train(X, y, **self.keywords)
        self.predict = self.model.predict

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("model"), name.removesuffix("_"))


class Dask(Train):
    """`widemargin.dask.train` on a local cluster with a one-thread worker for each core."""

    def stage(self, X: Any, y: Any) -> None:
        import dask.array
        from distributed import Client, wait

        if not hasattr(self, "client"):
            self.client = Client(
                n_workers=cpu_count(), threads_per_worker=1, dashboard_address=None
            )
        rows = -(-len(y) // cpu_count())
        arrays = [dask.array.from_array(X, (rows, -1)), dask.array.from_array(y, rows)]
        self.arrays = self.client.persist(arrays)
        wait(self.arrays)

    def fit(self, X: Any, y: Any) -> None:
        import widemargin.dask

        self.model = widemargin.dask.train(*self.arrays, client=self.client, **self.keywords)
        self.predict = self.model.predict


class Textbook:
    """`svm_train` and `svm_classify`. They standardise, so give them standardised rows."""

    def __init__(self, case: Case) -> None:
        self.sigma, self.C = (2 * case.settings["gamma"]) ** -0.5, case.settings["C"]

    def fit(self, X: Any, y: Any) -> None:
        self.machine = wm.textbook.svm_train(X, 2.0 * (y == y.max()) - 1, self.sigma, self.C)

    def predict(self, X: Any) -> Any:
        return wm.textbook.svm_classify(X, self.machine)


class Command:
    """The command from start to end, on a LIBSVM file in the current folder."""

    prefix = (sys.executable, "-m", "widemargin")

    def __init__(self, case: Case) -> None:
        self.flags = ["-c", str(case.settings["C"]), "-g", str(case.settings["gamma"]), "-q"]

    def stage(self, X: Any, y: Any) -> None:
        with Path("rows.svm").open("wb") as file:
            dump_svmlight_file(X, y, file, zero_based=False)

    def fit(self, X: Any, y: Any) -> None:
        self._run("svm-train", "-m", "2000", *self.flags, "rows.svm", "rows.model")

    def predict(self, X: Any) -> None:
        """Predicts the whole training file."""
        self._run("svm-predict", "rows.svm", "rows.model", "rows.out")

    def _run(self, *arguments: str) -> None:
        subprocess.run([*self.prefix, *arguments], check=True, capture_output=True)


class LibsvmCommand(Command):
    prefix = ()


class Onnx:
    """A scikit-learn model, converted by skl2onnx and run by onnxruntime. Only `predict` counts."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def stage(self, X: Any, y: Any) -> None:
        from onnxruntime import InferenceSession
        from skl2onnx import to_onnx

        graph = to_onnx(self.estimator.fit(X, y.astype(int)), X[:1], options={"zipmap": False})
        self.session = InferenceSession(graph.SerializeToString())

    def predict(self, X: Any) -> Any:
        return self.session.run(["label"], {"X": X})[0]
