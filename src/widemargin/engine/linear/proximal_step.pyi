from widemargin.core.arrays import Array

from .newton_system import NewtonSystem

class ProximalStep:
    n_steps: int
    predicts: bool
    def __init__(
        self, system: NewtonSystem, variables: Array, point: Array, residual: Array, noise: Array
    ) -> None: ...
    def take(
        self,
        chosen: Array,
        gradient: Array,
        sigma: float,
        share: float,
        least: float,
        least_sum: float,
        max_steps: int,
    ) -> bool: ...
