from widemargin.core.arrays import Array

def fit_logistic(values: Array, pro: Array, con: Array) -> tuple[float, float]: ...
def cautious_platt(
    held_out: Array,
    trained: Array,
    positive: Array,
    weights: Array,
    prior: float,
    doubt: float,
    n_observed: float,
) -> tuple[float, float]: ...
def cautious_platts(
    starts: Array, held_out: Array, trained: Array, positive: Array, weights: Array, evidence: Array
) -> Array: ...
def log_loss(
    values: Array, positive: Array, weights: Array, prior: float, slope: float, offset: float
) -> float: ...
