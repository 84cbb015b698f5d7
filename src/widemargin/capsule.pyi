from .calibration import Calibration
from .engine.evaluator import Evaluator

def make_capsule(evaluator: Evaluator, task: str, calibration: Calibration | None) -> object: ...
