from widemargin.core.arrays import Array
from widemargin.engine.rows.rows import Rows
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.problem import Problem

class ExtendedRows:
    n_features: int
    size: int
    n_variables: int
    n_bytes: float
    cost: float
    def __init__(self, rows: Rows, problem: Problem, n_bytes: float, team: Team) -> None: ...
    def scores(self, point: Array) -> Array: ...
    def combine(self, beta: Array) -> Array: ...
    def combine_carefully(self, beta: Array) -> Array: ...

def column_sizes(rows: Rows, sample: Array) -> Array: ...
