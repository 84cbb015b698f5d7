"""The fits behind the files in saved_checkpoints, which version 0.1.0 wrote by running this."""

from pathlib import Path

import numpy as np

import widemargin as wm

FOLDER = Path(__file__).with_name("saved_checkpoints")
# With a target of 0 and any other features at 0, each pair's row hashes share their first 45 bits.
# Those are all that the sort keeps of them among 128 to 255 rows. The first's hash is the higher.
TIED = np.array([[14000823, 13079311], [10698672, 5831672], [6004949, 5124517]]) / 2**23


def rows(ties):
    """150 rows and their classes. Class 0 has eight rows, whose hashes may tie."""
    rng = np.random.default_rng(0)
    X = rng.integers(-200, 200, (150, 2)) / 100
    y = 1 + (X[:, 0] * X[:, 1] + rng.integers(-50, 50, 150) / 100 > 0)
    y[:8] = 0
    if ties:
        # The first row comes three times, and a row that ties with it parts the copies.
        X[:8] = 0
        X[:8, 0] = [*TIED[0], TIED[0, 0], TIED[0, 0], *TIED[1], *TIED[2]]
    return X, y


def fit(name):
    """The keywords of `train` for one saved checkpoint."""
    X, y = rows(ties=name != "regression")
    quantity = {"y": y * X[:, 1], "task": "regress"}
    fractions = np.resize([0.1, 0.7, 0.2, 0.3, 1.1], len(y))
    keywords = {
        "regression": quantity | {"y": 30 * y * X[:, 1], "C": 1, "epsilon": 0.1},
        "tied-regression": quantity | {"C": 1, "epsilon": 0.1},
        "tied-nu-regression": quantity | {"C": 3, "nu": 0.4},
        "tied-classes": {"C": 3, "sample_weight": fractions, "class_weight": "balanced"},
        "tied-function": {"kernel": lambda A, B: (1 + A @ B.T) ** 2},
    }
    return {"X": X, "y": y} | keywords[name]


NAMES = ("regression", "tied-regression", "tied-nu-regression", "tied-classes", "tied-function")

if __name__ == "__main__":
    for name in NAMES:
        wm.train(**fit(name), checkpoint=FOLDER / f"{name}-v1.checkpoint")
