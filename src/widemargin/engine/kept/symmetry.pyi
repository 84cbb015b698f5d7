from widemargin.core.arrays import Array
from widemargin.engine.runtime.team import Team

def inspect(matrix: Array, team: Team) -> Array: ...
