"""Whether kernel values are stored, cached or computed."""

import numpy as np
import pytest

from widemargin.engine.gram.grams import CalledGram, StoredGram
from widemargin.engine.gram.plan import Storage, Use, choose_storage, planned_gram
from widemargin.engine.runtime.team import Team

K = np.add.outer(np.arange(9.0), np.arange(9.0))
STORE, CACHE, AS_IT_IS = Storage.STORE, Storage.CACHE, Storage.AS_IT_IS


def gram_like(**traits):
    gram = CalledGram(lambda rows, columns: K[np.ix_(rows, columns)])
    vars(gram).update(traits)
    return gram


@pytest.mark.parametrize(
    ("traits", "use", "n_rows", "largest", "expected"),
    [
        ({"value_cost": 2}, Use.FIT, 2000, 100, AS_IT_IS),
        ({"value_cost": 5}, Use.FIT, 2000, 100, STORE),
        ({"value_cost": 5}, Use.FIT, 20_000, 100, AS_IT_IS),
        ({"value_cost": 5, "is_linear": True}, Use.FIT, 2000, 100, AS_IT_IS),
        ({"value_cost": 9, "is_built_in": True}, Use.FIT, 2000, 2000, AS_IT_IS),
        ({"value_cost": 50, "is_built_in": True}, Use.FIT, 2000, 2000, STORE),
        ({"value_cost": 9, "allows_float32": True}, Use.PROBLEM, 2000, 0, CACHE),
        ({"value_cost": 9, "allows_float32": True}, Use.PROBLEM, 300, 0, AS_IT_IS),
        ({"value_cost": 9}, Use.PROBLEM, 2000, 0, AS_IT_IS),
        ({"value_cost": 5}, Use.SEARCH, 2000, 0, STORE),
        ({"value_cost": 3}, Use.SEARCH, 2000, 0, AS_IT_IS),
        ({}, Use.FOLDS, 300, 0, STORE),
        ({}, Use.FOLDS, 2000, 0, AS_IT_IS),
    ],
)
def test_the_choice_follows_cost_size_and_memory(traits, use, n_rows, largest, expected):
    assert (
        choose_storage(gram_like(**traits), use, n_rows, 2**28, largest, lambda: True) is expected
    )


def test_stored_values_keep_the_numbers_of_their_rows():
    gram = planned_gram(gram_like(), Use.FOLDS, np.array([1, 4, 7]), 2**20, Team())
    assert isinstance(gram, StoredGram) and gram.computed == 9
    gram.block(rows := np.array([4, 7]), block := np.empty((2, 2)), Team())
    np.testing.assert_array_equal(block, K[np.ix_(rows, rows)])
