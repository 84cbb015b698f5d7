"""Whether kernel values are stored, cached or computed."""

import numpy as np
import pytest

from widemargin.engine.kept.plan import (
    Forecast,
    Storage,
    Use,
    choose_fit_storage,
    choose_storage,
    planned_gram,
)
from widemargin.engine.kept.stored_grams import CalledGram, StoredGram
from widemargin.engine.runtime.team import Team

K = np.add.outer(np.arange(9.0), np.arange(9.0))
STORE, CACHE, AS_IT_IS = Storage.STORE, Storage.CACHE, Storage.AS_IT_IS


def gram_like(**traits):
    gram = CalledGram(lambda rows, columns: K[np.ix_(rows, columns)])
    vars(gram).update(traits)
    return gram


@pytest.mark.parametrize(
    ("traits", "use", "n_rows", "expected"),
    [
        ({}, Use.FIT, 2000, STORE),
        ({}, Use.FIT, 20_000, AS_IT_IS),
        ({"value_cost": 9, "allows_float32": True}, Use.PROBLEM, 2000, CACHE),
        ({"value_cost": 9, "allows_float32": True}, Use.PROBLEM, 300, AS_IT_IS),
        ({"value_cost": 9}, Use.PROBLEM, 2000, AS_IT_IS),
        ({"value_cost": 5}, Use.SEARCH, 2000, STORE),
        ({"value_cost": 5, "is_linear": True}, Use.SEARCH, 2000, AS_IT_IS),
        ({"value_cost": 3}, Use.SEARCH, 2000, AS_IT_IS),
        ({}, Use.FOLDS, 300, STORE),
        ({}, Use.FOLDS, 2000, AS_IT_IS),
    ],
)
def test_the_choice_follows_cost_size_and_memory(traits, use, n_rows, expected):
    assert choose_storage(gram_like(**traits), use, n_rows, 2**28) is expected


@pytest.mark.parametrize(
    ("traits", "largest", "forecast", "expected"),
    [
        ({"value_cost": 2, "cheap_lines": True}, 100, None, AS_IT_IS),
        ({"value_cost": 5}, 100, None, STORE),
        ({"value_cost": 5}, 2000, None, AS_IT_IS),
        ({"uneven": True}, 100, None, AS_IT_IS),
        ({}, 100, Forecast(False, True), Storage.STORE_FLOAT32),
        ({}, 100, Forecast(True, False), STORE),
        ({}, 2000, Forecast(True, True), Storage.STORE_FLOAT32),
        ({}, 2000, Forecast(False, True), AS_IT_IS),
        ({"value_cost": 9}, 2000, Forecast(True, False), AS_IT_IS),
    ],
)
def test_a_fit_s_choice_follows_its_forecast(traits, largest, forecast, expected):
    assert choose_fit_storage(gram_like(**traits), 2000, largest, lambda: forecast) is expected


def test_stored_values_keep_the_numbers_of_their_rows():
    gram = planned_gram(gram_like(), Use.FOLDS, np.array([1, 4, 7]), 2**20, Team())
    assert isinstance(gram, StoredGram) and gram.computed == 9
    gram.block(rows := np.array([4, 7]), block := np.empty((2, 2)), Team())
    np.testing.assert_array_equal(block, K[np.ix_(rows, rows)])
