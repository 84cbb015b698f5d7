from .csr import Array
from .jobs import Job
from .rows import Rows

REMOTE_SIZE: tuple[float, float]

def value_cost(rows: Rows, precise: bool) -> float: ...

class Pack:
    n_rows: int
    precise: bool
    def __init__(self, rows: Rows, index: Array, precise: bool) -> None: ...

class Terms:
    def __init__(self, coef: Array, segments: Array, outputs: Array, precise: bool) -> None: ...

class Summing(Job):
    def __init__(
        self, pack: Pack, terms: Terms, others: Rows, index: Array, out: Array
    ) -> None: ...

class Storing(Job):
    def __init__(
        self,
        pack: Pack,
        places: Array,
        others: Rows,
        index: Array,
        out: Array,
        mirror_from: int = -1,
    ) -> None: ...
