"""Optional dependencies."""

import re
from importlib import import_module
from types import ModuleType

# pip enforces an extra's versions only for those who install that extra. These two are checked
# here as well, since their older releases fail obscurely: distributed only once a worker is lost.
OLDEST = {"distributed": (2025, 5), "sklearn": (1, 6)}


class MissingExtra(ImportError):
    """An optional dependency is absent, or too old."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    advice = (
        f"which comes with widemargin's '{extra}' extra. "
        f'In a clone of widemargin, run: pip install ".[{extra}]"'
    )
    try:
        imported = import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(f"This needs {module}, {advice}") from error
    if oldest := OLDEST.get(module):
        version = imported.__version__
        if tuple(map(int, re.findall(r"\d+", version))) < oldest:
            raise MissingExtra(
                f"{module} {version} is too old. This needs {oldest[0]}.{oldest[1]} or later, "
                + advice
            )
    return imported
