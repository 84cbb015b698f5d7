from widemargin.core.arrays import Array
from widemargin.engine.rows.rows import Rows

from .evaluator import Evaluator
from .expansion import Coefficients, Shape
from .query_row import QueryTransform

class WeightedSums(Evaluator):
    def __init__(
        self,
        shape: Shape,
        transform: QueryTransform,
        weights: Array,
        constants: Array,
        length: float,
    ) -> None: ...

class Polynomial(Evaluator):
    def __init__(
        self, shape: Shape, transform: QueryTransform, rows: Rows, coefficients: Coefficients
    ) -> None: ...

def collapse(
    rows: Rows, coef: Array, segments: Array, outputs: Array, n_outputs: int
) -> tuple[Array, Array, Array]: ...
def polynomial_cost(rows: Rows, n_values: int) -> float: ...
