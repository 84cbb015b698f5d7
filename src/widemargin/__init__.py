"""Exact kernel support vector machines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each public name loads its module on first use, which keeps `import widemargin` quick.
_HOMES = {
    "train": "training",
    "Model": "model",
    "Report": "report",
    "ConvergenceWarning": "report",
    "build_info": "engine.simd",
    "load": "formats.loading",
    "export": "formats.exporting",
    "get_include": "embedding",
    "tune": "searching",
    "SVC": "estimators",
    "NuSVC": "estimators",
    "SVR": "estimators",
    "NuSVR": "estimators",
    "OneClassSVM": "estimators",
    "SVCCV": "estimators",
    "SVRCV": "estimators",
}
_SUBMODULES = ("textbook", "reference", "dask")
_LINEAR_ONLY = {
    "LinearSVC": 'SVC(kernel="linear")',
    "LinearSVR": 'SVR(kernel="linear")',
    "l1_min_c": "sklearn.svm.l1_min_c, since no model here has an L1 penalty",
}

if TYPE_CHECKING:
    from .model import Model as Model
    from .training import train as train


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name in _LINEAR_ONLY:
        # `from widemargin import ...` would replace the text of an AttributeError.
        raise ImportError(f"widemargin has no {name}. Use {_LINEAR_ONLY[name]}.")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBMODULES})
