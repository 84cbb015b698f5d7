from widemargin.core.arrays import Array
from widemargin.engine.rows.rows import Rows
from widemargin.engine.runtime.team import Team

FAR_SIZE: tuple[float, float]

def value_cost(rows: Rows, precise: bool) -> float: ...

class Pack:
    n_rows: int
    precise: bool
    def __init__(self, rows: Rows, index: Array, precise: bool, team: Team) -> None: ...

class Terms:
    def __init__(self, coef: Array, segments: Array, outputs: Array, precise: bool) -> None: ...
