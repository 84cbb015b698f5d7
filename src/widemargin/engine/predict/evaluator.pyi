from collections.abc import Callable
from typing import Any, TypeAlias

from widemargin.core.arrays import Array

Shape: TypeAlias = tuple[int, int, Array]

class Evaluator:
    n_features: int
    n_classes: int
    n_values: int
    cost: float
    def answer(
        self, queries: Any, choosing: bool, run: Callable[[Any, Any], None], threads: Any
    ) -> Array | None: ...
