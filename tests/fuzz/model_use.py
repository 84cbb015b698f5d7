"""What must work on any model that a reader accepts."""

import warnings
from contextlib import suppress

import numpy as np

from widemargin.cli.summary import model_facts, model_lines
from widemargin.cli.terminal import to_json


def use(model):
    model_lines(model)
    to_json(model_facts(model))
    if model.n_features > 10_000:
        return
    queries = np.ones((2, model.n_features))
    if model.encoding is not None:
        queries = {name: [None, None] for name, _ in model.encoding.summary()}
    # Finite coefficients can still be large enough to overflow.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        assert len(model.predict(queries)) == len(model.decision_function(queries)) == 2
        if model.calibration is not None:
            assert model.predict_proba(queries).shape == (2, len(model.classes))
