"""An easy problem, with a column as it comes out of a database."""

import numpy as np
from scipy import sparse

# From a share that is uniform between 0 and 1.
COLUMNS = {
    "seconds of a day": lambda shares: 1.7e9 + np.round(86_400 * shares),
    "seconds of a year": lambda shares: 1.7e9 + np.round(3e7 * shares),
    "milliseconds": lambda shares: 1.7e12 + np.round(3e10 * shares),
    "ids": lambda shares: 1e9 + np.round(1e8 * shares),
    "amounts": lambda shares: np.round(np.exp(5 + 15 * shares), 2),
}
# The share of the rows that have the value, and the value.
FILLS = {
    "one fill": (0, 1e20),
    "one netCDF fill": (0, 9.97e36),
    "many fills": (0.1, 999_999_999),
    "many huge fills": (0.1, 1e20),
}


def with_column(name, n_rows, task="classify"):
    """Two of five features decide the target. The column is a sixth, or a fill in the fourth."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    target = X[:, 0] + X[:, 1] + 0.5 * rng.normal(size=n_rows)
    shares = rng.random(n_rows)
    if name in COLUMNS:
        X = np.column_stack([X, COLUMNS[name](shares)])
    elif name != "none":
        share, value = FILLS[name]
        X[0, 3] = X[shares < share, 3] = value
    return X, np.sign(target) if task == "classify" else target


def words_and_times(n_rows, width, n_classes):
    """Sparse rows, of which a few words tell the class. The last column is a timestamp."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    words = np.column_stack([y, rng.integers(n_classes, width - 1, (n_rows, 8))])
    places = np.arange(n_rows).repeat(9), words.ravel()
    X = sparse.csr_array((np.ones(words.size), places), shape=(n_rows, width - 1))
    times = COLUMNS["seconds of a year"](rng.random((n_rows, 1)))
    return sparse.hstack([X, times], format="csr"), y
