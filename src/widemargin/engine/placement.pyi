from .csr import Array
from .frame import Frame

class Placement:
    def __init__(
        self, frame: Frame, used: Array | None, sparse: bool, plain: bool = False
    ) -> None: ...
