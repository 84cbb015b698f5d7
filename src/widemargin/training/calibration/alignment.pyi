from widemargin.core.arrays import Array

def fold_shifts(
    starts: Array, diagonal: Array, coef: Array, scores: Array, fold_coef: Array, fold_scores: Array
) -> Array: ...
