from collections.abc import Callable

from widemargin.core.arrays import Array
from widemargin.engine.gram.blocks import Block
from widemargin.engine.gram.rounding import Rounding
from widemargin.engine.runtime.jobs import Job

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
