"""Choosing settings by cross-validation."""

from .result import Search
from .study import Study, tune

__all__ = ["Search", "Study", "tune"]
