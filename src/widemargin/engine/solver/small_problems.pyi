from widemargin.core.arrays import Array
from widemargin.engine.runtime.jobs import Job

N_FIGURES: int
SOLVED: int

class SmallProblems(Job):
    n_left: int
    largest: int
    def __init__(
        self,
        batch: object,
        solutions: object,
        lines: object,
        most_variables: int,
        max_steps: Array,
        stages: Array,
        relax: float,
    ) -> None: ...

def margin_tolerance(
    tol: float, least_margin: float, top_0: float, bottom_0: float, top_1: float, bottom_1: float
) -> float: ...
