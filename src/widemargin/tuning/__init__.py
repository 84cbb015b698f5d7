"""Choosing settings by cross-validation."""

from .result import Search
from .study import Study

__all__ = ["Search", "Study"]
