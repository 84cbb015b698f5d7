from widemargin.core.arrays import Array
from widemargin.engine.rows.centring import RowTransform

class QueryTransform:
    def __init__(
        self, transform: RowTransform, used: Array | None, sparse: bool, plain: bool = False
    ) -> None: ...
