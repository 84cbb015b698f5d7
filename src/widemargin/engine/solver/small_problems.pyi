from widemargin.core.arrays import Array
from widemargin.engine.runtime.jobs import Job

N_FIGURES: int
SOLVED: int

class SmallProblems(Job):
    largest: int
    risks: Array | None
    def __init__(
        self,
        batch: object,
        solutions: object,
        lines: object,
        most_variables: int,
        max_steps: Array | int,
        stages: list[tuple[float, float]],
        relax: float,
    ) -> None: ...
    def left(self) -> list[int]: ...

def summarise(figures: Array) -> tuple[list[int], float, float, int, int]: ...
def margin_tolerance(
    tol: float, least_margin: float, top_0: float, bottom_0: float, top_1: float, bottom_1: float
) -> float: ...
