from widemargin.engine.predict.evaluator import Evaluator

from .probabilities import Calibration

def make_capsule(evaluator: Evaluator, task: str, calibration: Calibration | None) -> object: ...
