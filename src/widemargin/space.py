"""The coordinates in which a fit sees a built-in kernel."""

from __future__ import annotations

from .engine.csr import Array
from .engine.grams import FeatureGram
from .engine.linear import LinearGram
from .engine.team import Team
from .geometry import Geometry
from .kernels import Kernel, Scaling
from .settings import Settings


class Space:
    """Set by the typical rows of `geometry`. It keeps no rows, and serves any others too."""

    def __init__(
        self, geometry: Geometry, kernel: Kernel, scaling: Scaling | None, settings: Settings
    ) -> None:
        self._name = kernel.name
        floating = (
            self._name == "linear" and settings.bias == "free" and settings.task != "outliers"
        )
        self.frame = geometry.frame(kernel, scaling, floating)
        self._lift = geometry.frame(kernel, scaling).lift if floating else None

    def gram(self, geometry: Geometry, team: Team) -> FeatureGram:
        rows = geometry.rows(self.frame, team)
        if self._name != "linear":
            return FeatureGram(rows)
        assert self.frame.lift is not None
        return LinearGram(rows, self.frame.lift)

    def spread(self, gram: FeatureGram) -> float:
        """A typical size of the kernel's variation."""
        typical = max(gram.rounding(True).typical, 1e-100)
        return typical if self._name in ("linear", "poly") else min(typical, 1.0)

    def shift(self, gram: FeatureGram, rows: Array, coef: Array) -> float:
        """What taking the linear kernel about the centre has added to an intercept."""
        if self._lift is None:
            return 0.0
        return float((gram.rows.combine(rows, coef) * self._lift).sum())
