from widemargin.core.arrays import Array
from widemargin.engine.rows.centring import Frame

class Placement:
    def __init__(
        self, frame: Frame, used: Array | None, sparse: bool, plain: bool = False
    ) -> None: ...
