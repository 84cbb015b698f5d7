from widemargin.core.arrays import Array
from widemargin.engine.runtime.jobs import Job

class Touching(Job):
    def __init__(self, matrix: Array) -> None: ...
