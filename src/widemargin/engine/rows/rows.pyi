from widemargin.core.arrays import Array, Csr
from widemargin.core.kernels import KernelSpec
from widemargin.engine.runtime.team import Team

from .table import Table

class Rows:
    n_rows: int
    n_features: int
    sparse: bool
    spec: KernelSpec
    by_distance: bool
    redoes_far_rows: bool
    degree: int
    mean_length: float
    largest_size: float
    offsets: Array
    sizes: Array
    def __init__(
        self,
        table: Table,
        raw: Table,
        order: Array,
        centre: Array,
        scale: Array,
        spec: KernelSpec,
        degree: int,
        lift: Array | None,
        constant: float,
        team: Team,
    ) -> None: ...
    def lengths(self, rows: Array) -> Array: ...
    def combine(self, rows: Array, coef: Array, starts: Array, team: Team) -> Array: ...
    def entries(self) -> Csr: ...
    def project(self, rows: Array, vectors: Array, team: Team) -> Array: ...
