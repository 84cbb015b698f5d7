from .blocks import Block
from .csr import Array
from .jobs import Stop

class WorkingSet:
    steps: int
    def __init__(
        self, block: Block, variables: Array, split: int, level: float, gap: float
    ) -> None: ...
    def optimise(
        self,
        target: float,
        max_steps: int,
        max_cost: float,
        relax: float,
        spare_bytes: float,
        stop: Stop,
    ) -> tuple[Array, bool]: ...
