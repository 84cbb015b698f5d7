from collections.abc import Callable

from .blocks import Block
from .csr import Array
from .jobs import Job
from .rounding import Rounding

class Pairs(Job):
    results: Array
    rows: Array
    coef: Array
    all_coef: Array
    trained: Array
    held_out: Array
    def __init__(
        self,
        starts: Array,
        pairs: Array,
        bounds: Array,
        stages: Array,
        rounding: Rounding,
        new_block: Callable[[Array], Block],
        folds: object,
    ) -> None: ...
