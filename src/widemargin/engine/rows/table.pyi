from widemargin.core.arrays import Matrix

class Table:
    n_rows: int
    n_features: int
    n_entries: int
    longest: int
    sparse: bool
    def __init__(self, matrix: Matrix) -> None: ...
