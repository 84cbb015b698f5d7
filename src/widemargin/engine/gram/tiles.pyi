from widemargin.core.arrays import Array
from widemargin.engine.rows.rows import Rows
from widemargin.engine.runtime.jobs import Job

from .packs import Pack, Terms

class Summing(Job):
    def __init__(
        self, pack: Pack, terms: Terms, others: Rows, index: Array, out: Array
    ) -> None: ...

class Accumulating(Job):
    def __init__(
        self, pack: Pack, coef: Array, weights: Array, others: Rows, index: Array, out: Array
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
