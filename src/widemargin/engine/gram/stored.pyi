from widemargin.core.arrays import Array
from widemargin.engine.runtime.jobs import Job
from widemargin.engine.runtime.team import Team

STRIP_COLUMNS: int

class Gathering(Job):
    def __init__(
        self, matrix: Array, rows: Array, columns: Array, out: Array, places: Array
    ) -> None: ...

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

class Completing(Gathering):
    def __init__(
        self,
        matrix: Array,
        rows: Array,
        columns: Array,
        out: Array,
        places: Array,
        missing: Array,
        square: Array,
    ) -> None: ...

class Touching(Job):
    def __init__(self, matrix: Array) -> None: ...

def inspect(matrix: Array, team: Team) -> Array: ...
