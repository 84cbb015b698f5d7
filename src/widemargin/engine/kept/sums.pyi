from widemargin.core.arrays import Array
from widemargin.engine.runtime.jobs import Job

class Adding(Job):
    def __init__(
        self, matrix: Array, rows: Array, coef: Array, columns: Array, out: Array
    ) -> None: ...

class Combining(Job):
    def __init__(
        self, matrix: Array, rows: Array, coef: Array, strips: Array, out: Array
    ) -> None: ...

class Weighing(Job):
    sums: Array
    def __init__(
        self, matrix: Array, rows: Array, columns: Array, coef: Array, weights: Array
    ) -> None: ...
