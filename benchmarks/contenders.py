"""Each library, and each interface of ours, as an object with `fit` and `predict`."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from joblib import cpu_count
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from . import interfaces
from .cases import Case

FOLDS = 5
PEER_CACHE_MB = 2000


@dataclass(frozen=True)
class Contender:
    title: str
    make: Callable[[Case], Any]
    modules: tuple[str, ...] = ()
    program: str | None = None
    dtype: str | None = None
    """What the rows are converted to, outside the time. None leaves them as they are."""

    def load(self) -> None:
        """Import what it needs, once for all forked children. Raises ImportError if it cannot."""
        for module in self.modules:
            import_module(module)
        if self.program and not shutil.which(self.program):
            raise ImportError(f"No program named {self.program!r}")


def _estimator(module: str, case: Case, *, search_jobs: int = 1, **extra: Any) -> Any:
    settings = case.settings | extra
    standardize = settings.pop("standardize", False)
    estimator = getattr(import_module(module), case.estimator)(**settings)
    if case.grid is None:
        return estimator
    grid = case.grid
    if standardize:
        estimator = make_pipeline(StandardScaler(), estimator)
        grid = {f"{case.estimator.lower()}__{name}": values for name, values in grid.items()}
    return GridSearchCV(estimator, grid, cv=FOLDS, n_jobs=search_jobs)


def _widemargin(case: Case) -> Any:
    if case.grid is None:
        return _estimator("widemargin", case)
    search = getattr(import_module("widemargin"), f"{case.estimator}CV")
    return search(Cs=case.grid["C"], gammas=case.grid["gamma"], cv=FOLDS, **case.settings)


def _linearsvc(case: Case) -> Any:
    return LinearSVC(C=case.settings["C"], loss="hinge", tol=1e-3, random_state=0)


_sklearn = partial(_estimator, "sklearn.svm", search_jobs=cpu_count(), cache_size=PEER_CACHE_MB)
_onedal = partial(_estimator, "sklearnex.svm", cache_size=PEER_CACHE_MB)
_ESTIMATORS = ("widemargin.estimators",)

CONTENDERS = {
    "widemargin": Contender("widemargin", _widemargin, _ESTIMATORS),
    "gridsearch": Contender(
        "GridSearchCV over widemargin",
        partial(_estimator, "widemargin", search_jobs=cpu_count()),
        _ESTIMATORS,
    ),
    "train": Contender("wm.train", interfaces.Train, ("widemargin.training.train",)),
    "textbook": Contender("textbook", interfaces.Textbook, ("widemargin.textbook",)),
    "command": Contender("command", interfaces.Command),
    "dask": Contender("Dask", interfaces.Dask, ("distributed", "widemargin.dask")),
    "onedal32": Contender("oneDAL float32", _onedal, ("sklearnex.svm",), dtype="float32"),
    "onedal64": Contender("oneDAL float64", _onedal, ("sklearnex.svm",), dtype="float64"),
    "sklearn": Contender("scikit-learn", _sklearn, dtype="float64"),
    "linearsvc": Contender("LinearSVC", _linearsvc),
    "onnxruntime": Contender(
        "onnxruntime",
        lambda case: interfaces.Onnx(_sklearn(case)),
        ("onnxruntime", "skl2onnx"),
        dtype="float32",
    ),
    "svm-train": Contender("svm-train", interfaces.LibsvmCommand, program="svm-train"),
}
