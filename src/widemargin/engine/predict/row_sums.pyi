from typing import Any, TypeAlias

from widemargin.core.arrays import Array
from widemargin.engine.rows.rows import Rows

from .evaluator import Evaluator
from .query_row import QueryTransform

_Shape: TypeAlias = tuple[int, int, Array]
_Slabs: TypeAlias = list[tuple[int, Any]]

class GivenSums(Evaluator):
    def __init__(self, shape: _Shape, columns: Array, slabs: _Slabs) -> None: ...

class KernelSums(Evaluator):
    def __init__(
        self, shape: _Shape, transform: QueryTransform, rows: Rows, slabs: _Slabs, cost: float
    ) -> None: ...

class Screen(Evaluator):
    def __init__(
        self, exact: Evaluator, coef: Array, noise: Array, typical: float, floor: float, cost: float
    ) -> None: ...
