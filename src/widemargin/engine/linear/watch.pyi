from widemargin.core.arrays import Array

from .primal_rows import ExtendedRows

class Watch:
    gradient: Array
    chosen: Array
    violation: float
    chosen_violation: float
    def __init__(self, rows: ExtendedRows, variables: Array, stretch: Array) -> None: ...
    def update(self, point: Array, setback: bool) -> None: ...
