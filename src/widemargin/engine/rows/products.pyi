from widemargin.core.arrays import Array
from widemargin.engine.runtime.jobs import Job

from .rows import Rows

class Postings:
    def __init__(self, rows: Rows, index: Array, precise: bool) -> None: ...

class StoringLines(Job):
    def __init__(
        self,
        rows: Rows,
        index: Array,
        postings: Postings,
        out: Array,
        places: Array,
        value_cost: float,
    ) -> None: ...

def product_cost(rows: Rows, precise: bool) -> float: ...
