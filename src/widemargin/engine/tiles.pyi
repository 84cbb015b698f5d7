from .csr import Array
from .jobs import Job
from .packs import Pack, Terms
from .rows import Rows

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
