"""A search for the inputs and interfaces on which we compare worst with the fastest peer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.preprocessing import scale

from .cases import PEERS, Case
from .datasets import Embeddings, Generated, Source, Stored, Text
from .markdown import MISSING, duration, times
from .measure import ratio

BASE = Generated()
# Each entry changes one property of BASE.
DATA: list[dict[str, Any]] = [
    *({"n_rows": n_rows} for n_rows in (100, 500, 2000, 20_000, 200_000)),
    *({"n_features": n_features} for n_features in (2, 100, 500)),
    {"n_features": 5000, "n_rows": 2000},
    *({"n_classes": n_classes} for n_classes in (3, 10, 50)),
    *({"minority": minority} for minority in (0.1, 0.01)),
    {"n_features": 300, "density": 0.05},
    {"n_features": 300, "density": 0.3, "layout": "csr"},
    {"n_features": 5000, "density": 0.01, "layout": "csr"},
    {"dtype": "float32"},
    {"layout": "F"},
]
SETTINGS: list[dict[str, Any]] = [
    *({"C": C} for C in (0.01, 100, 10_000)),
    *({"gamma": gamma} for gamma in (0.001, 1)),
    *({"kernel": kernel} for kernel in ("linear", "poly", "sigmoid")),
    {"probability": True},
]
# Rows, features, classes, and whether their sizes have a long tail.
EMBEDDINGS = [
    (300, 1536, 2, False),
    (1000, 768, 5, False),
    (3000, 128, 2, False),
    (3000, 768, 200, True),
    (2000, 1536, 20, True),
]
FILES = [
    *map(Text, ("heart_scale", "svmguide1", "svmguide2", "svmguide3")),
    Text("penguins.csv", "species"),
    Text("titanic.csv", "survived"),
    Text("credit.csv", "default"),
    Text("wisc_bc_data.csv", "diagnosis"),
    Text("winequality-red.csv", "quality"),
    Text("bank-additional.csv", "y"),
    Stored("pendigits", features=scale),
    Stored("skin", 20_000, scale),
    Stored("skin", 245_057, scale),
]
QUICK_ROWS = 20_000


def cases(folder: Path | None, quick: bool) -> list[Case]:
    found = [_case("base", BASE)]
    found += [_case(_label(change), replace(BASE, **change)) for change in DATA]
    found += [_case(_label(change), BASE, **change) for change in SETTINGS]
    for shape in EMBEDDINGS:
        found.append(_case("embeddings-{}x{}x{}".format(*shape), Embeddings(*shape), C=10))
    for n_rows in (200, 5000):
        rows, targets = replace(BASE, n_rows=n_rows), replace(BASE, n_rows=n_rows, n_classes=None)
        found += [
            replace(_case(f"SVR-{n_rows}", targets), estimator="SVR"),
            replace(_case(f"NuSVR-{n_rows}", targets), estimator="NuSVR"),
            replace(_case(f"NuSVC-{n_rows}", rows), estimator="NuSVC"),
            replace(
                _case(f"OneClassSVM-{n_rows}", rows), estimator="OneClassSVM", peers=("sklearn",)
            ),
        ]
    for n_rows, ours in ((200, ("train", "textbook")), (20_000, ("train", "textbook", "dask"))):
        rows = replace(BASE, n_rows=n_rows)
        case = _case(f"interfaces-{n_rows}", _standardized(rows), C=1, gamma=0.05)
        found.append(replace(case, ours=ours))
    for n_rows in (200, 10_000):
        case = _case(f"command-{n_rows}", replace(BASE, n_rows=n_rows), C=1, gamma=0.05)
        found.append(replace(case, ours=("command",), peers=("svm-train",)))
    for source in FILES if folder else ():
        n_rows = getattr(source, "n_rows", None)
        found.append(_case(f"{source.name}-{n_rows}" if n_rows else source.name, source))
    if quick:
        found = [case for case in found if (getattr(case.source, "n_rows", 0) or 0) <= QUICK_ROWS]
    return found


def ranking(results: dict[str, Any]) -> list[dict[str, str]]:
    """A row for each case and interface: failures first, then from the worst ratio up."""
    return [row for _, row in sorted(_scored_rows(results), key=lambda scored: scored[0])]


def _scored_rows(results: dict[str, Any]) -> Iterator[tuple[float, dict[str, str]]]:
    for name, result in results.items():
        for ours in (key for key in result["runs"] if key not in PEERS):
            run = result["runs"][ours]
            fit, predict = ratio(result, "fit", ours), ratio(result, "predict", ours)
            problem = run.get("error") or ("timed out" if "cut_off" in run else None)
            if not run.get("converged", True):
                problem = "not converged"
            worst = min((found[0] for found in (fit, predict) if found), default=0)
            row = {
                "Case": name,
                "Interface": ours,
                "Fit": duration(run.get("fit")),
                "Fit ratio": times(fit),
                "Predict": duration(run.get("predict")),
                "Predict ratio": times(predict),
                "Problem": problem or MISSING,
            }
            yield 0 if problem else worst, row


def _case(name: str, source: Source, **settings: Any) -> Case:
    return Case("sweep", name, source, settings)


def _label(change: dict[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in change.items())


def _standardized(source: Source) -> Source:
    def load(folder: Path | None) -> Any:
        X, y = source(folder)
        return scale(X), y

    return load
