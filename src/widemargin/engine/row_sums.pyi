from typing import Any, TypeAlias

from .csr import Array
from .evaluator import Evaluator
from .placement import Placement
from .rows import Rows

_Shape: TypeAlias = tuple[int, int, Array]
_Slabs: TypeAlias = list[tuple[int, Any]]

class GivenSums(Evaluator):
    def __init__(self, shape: _Shape, columns: Array, slabs: _Slabs) -> None: ...

class KernelSums(Evaluator):
    def __init__(self, shape: _Shape, placement: Placement, rows: Rows, slabs: _Slabs) -> None: ...

class Hyperplanes(Evaluator):
    def __init__(
        self, shape: _Shape, placement: Placement, weights: Array, constants: Array, length: float
    ) -> None: ...

def product_cost(rows: Rows) -> float: ...
def fold(
    rows: Rows, coef: Array, segments: Array, outputs: Array, n_outputs: int
) -> tuple[Array, Array, Array]: ...
