"""Exact kernel support vector machines."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

# Each public name loads its module on first use, which keeps `import widemargin` quick.
_HOMES = {
    "train": "training.train",
    "Model": "model.model",
    "Report": "core.report",
    "Progress": "core.report",
    "ConvergenceWarning": "core.report",
    "build_info": "engine.runtime.simd",
    "load": "formats.loading",
    "export": "exports.exporting",
    "get_include": "embedding",
    "tune": "tune_api",
    "Search": "tuning",
    "SVC": "estimators",
    "NuSVC": "estimators",
    "SVR": "estimators",
    "NuSVR": "estimators",
    "OneClassSVM": "estimators",
    "SVCCV": "estimators",
    "SVRCV": "estimators",
}
_SUBMODULES = ("textbook", "reference", "plotting", "dask")
_LINEAR_ONLY = {
    "LinearSVC": 'SVC(kernel="linear")',
    "LinearSVR": 'SVR(kernel="linear")',
    "l1_min_c": "sklearn.svm.l1_min_c, since no model here has an L1 penalty",
}

if TYPE_CHECKING:
    from widemargin.core.report import ConvergenceWarning as ConvergenceWarning
    from widemargin.core.report import Progress as Progress
    from widemargin.core.report import Report as Report
    from widemargin.core.version import __version__ as __version__
    from widemargin.engine.runtime.simd import build_info as build_info
    from widemargin.estimators import *  # noqa: F403
    from widemargin.exports.exporting import export as export
    from widemargin.formats.loading import load as load
    from widemargin.model.model import Model as Model
    from widemargin.training.train import train as train
    from widemargin.tuning import Search as Search

    from .embedding import get_include as get_include
    from .tune_api import tune as tune


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return _usable_names()
    if name == "__version__":
        return import_module(".core.version", __name__).__version__
    if name in _LINEAR_ONLY:
        problem = f"widemargin has no {name}. Use {_LINEAR_ONLY[name]}."
    elif name in _HOMES or name in _SUBMODULES:
        from widemargin.core.extras import MissingExtra

        try:
            return _load(name)
        except MissingExtra as error:
            problem = str(error)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # `hasattr` needs an AttributeError, but `from widemargin import ...` would replace the text of
    # one, and no class can be both errors. That statement asks from this function of importlib.
    is_imported = sys._getframe(1).f_code.co_name == "_handle_fromlist"
    raise (ImportError if is_imported else AttributeError)(problem)


def _load(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    # `help` reads every name listed, so none may need an extra that is absent.
    return sorted({*globals(), *_usable_names(), *_SUBMODULES, "__version__"} - {"dask"})


def _usable_names() -> list[str]:
    return [name for name, home in _HOMES.items() if home != "estimators" or find_spec("sklearn")]
