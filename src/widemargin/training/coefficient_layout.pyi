from widemargin.core.arrays import Array

from .formulations import Machine
from .training_set import TrainingSet

def lay_out(
    data: TrainingSet, pairs: list[tuple[int, int]], machines: list[Machine]
) -> tuple[Array, Array, Array]: ...
