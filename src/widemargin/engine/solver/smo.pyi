from typing import Any

from widemargin.core.arrays import Array
from widemargin.engine.gram.blocks import Block
from widemargin.engine.runtime.jobs import Stop

class WorkingSet:
    steps: int
    def __init__(
        self, block: Block, variables: Array, split: int, bias: float, gap: float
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
    def gap(self) -> float: ...
    def certificate(self, p: Array, errors: Array) -> dict[str, Any]: ...
