from widemargin.core.arrays import Array

from .primal_rows import ExtendedRows

class NewtonSystem:
    factored: bool
    wide: bool
    def __init__(
        self,
        rows: ExtendedRows,
        lift: Array,
        weights: Array,
        regularized: bool,
        row_square: float,
        n_bytes: float,
        uneven: bool = False,
    ) -> None: ...
    def factor_all(self, weights: Array, sigma: float) -> bool: ...
    def solved(self, residual: Array) -> Array: ...
