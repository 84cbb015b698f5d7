from widemargin.core.arrays import Array
from widemargin.engine.runtime.jobs import Job

class Gathering(Job):
    def __init__(
        self, matrix: Array, rows: Array, columns: Array, out: Array, places: Array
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
