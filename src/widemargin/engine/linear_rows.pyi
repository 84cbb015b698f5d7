from .csr import Array
from .problem import Problem
from .rows import Rows
from .team import Team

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
