from collections.abc import Callable
from typing import Any

from widemargin.core.arrays import Array

class Evaluator:
    n_features: int
    n_classes: int
    n_values: int
    cost: float
    def __init__(self, n_features: int, n_classes: int, intercept: Array) -> None: ...
    def answer(
        self, queries: Any, choosing: bool, run: Callable[[Any, Any], None], threads: Any
    ) -> Array | None: ...
