"""Stored, cached and given kernel values against NumPy."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from engine_views import TEAM, around, gram_and_twin, random_rows
from gram_checks import assert_block, assert_sums, some
from widemargin.engine.kept import cache as cache_module
from widemargin.engine.kept import plan, stored_grams
from widemargin.engine.kept.cache import CachedGram
from widemargin.engine.kept.stored_grams import CalledGram, StoredGram
from widemargin.engine.kept.symmetry import inspect
from widemargin.training.class_blocks import class_blocks, quickest_size
from widemargin.training.coefficient_layout import all_pairs, pair_rows


def assert_likely_sums(gram, K, rows, columns):
    coef = np.random.default_rng(len(rows)).normal(size=len(rows))
    (sums, bounds), _ = gram.likely_sums(rows, coef, columns, TEAM)
    (_, computed_bounds), _ = gram.source.likely_sums(rows, coef, columns, TEAM)
    assert (np.abs(sums - coef @ K[np.ix_(rows, columns)]) <= bounds).all()
    assert_allclose(bounds, computed_bounds, rtol=1e-3)


@pytest.mark.parametrize("count", [1, 3, 4, 5, 513])
@pytest.mark.parametrize("source", ["float64", "float32", "shared", "called"])
def test_stored_and_called_values(source, count, monkeypatch):
    features, K = gram_and_twin(random_rows(520, 4), "sigmoid")
    rng = np.random.default_rng(2)
    if source == "shared":
        gram = plan.stored(features, np.arange(len(K)), TEAM)
    elif source == "called":
        monkeypatch.setattr(stored_grams, "_CALLED_VALUES", 5000)
        gram = CalledGram(lambda rows, columns: K[np.ix_(rows, columns)])
    else:
        order = rng.permutation(len(K))
        gram, K = StoredGram(K.astype(source), order), K.astype(source)[np.ix_(order, order)]
    rows = some(rng, len(K), count)
    assert_block(gram, oracle.dense(K), rows, True)
    assert_sums(gram, oracle.dense(K), rows, some(rng, len(K), 515), True)


@pytest.mark.parametrize("capacity", [0, 1, 37, 150, 1000])
@pytest.mark.parametrize("shape", [(30, 1), (3000, 0.01)], ids=["panels", "postings"])
@pytest.mark.parametrize("name", ["rbf", "poly", "tanimoto"])
def test_the_cache_as_it_fills_and_once_it_is_full(name, shape, capacity, monkeypatch):
    monkeypatch.setattr(cache_module, "LISTING_GAIN", 1e-9)
    source, K = gram_and_twin(random_rows(200, *shape), name)
    rng = np.random.default_rng(3)
    members = some(rng, len(K), 150)
    cache = CachedGram(source, members, capacity)
    for count in 1, 20, 20, 60, 150, 33:
        rows, targets = members[some(rng, 150, count)], members[some(rng, 150, 70)]
        for precise in False, True:
            assert_sums(cache, K, rows, targets, precise)
            assert_block(cache, K, rows, precise)
            assert_block(cache, K, np.repeat(np.union1d(rows, targets[:9]), 2), precise)
        assert_likely_sums(cache, K, rows, targets)
    unkept = max(len(members) - capacity, 0)
    assert assert_sums(cache, K, members, targets, False) == unkept * len(targets)


def test_a_full_cache_gives_the_places_of_idle_rows_to_those_in_use():
    source, K = gram_and_twin(random_rows(100, 30), "rbf")
    everything = np.arange(len(K))
    cache = CachedGram(source, everything, 30)
    assert_sums(cache, K, everything[:30], everything, False)
    computed = [assert_sums(cache, K, everything[20:50], everything, False) for _ in range(10)]
    assert computed[0] == 20 * len(K) and computed[-1] == 0
    assert_sums(cache, K, everything, everything, False)
    assert_block(cache, K, everything[10:60], False)


@pytest.mark.parametrize("storage", [plan.Storage.STORE, plan.Storage.STORE_FLOAT32])
@pytest.mark.parametrize("most_rows", [2000, 900, 650, 100])
def test_class_blocks_hold_each_pair_once_with_all_its_values(most_rows, storage):
    starts = np.cumsum([0, 300, 1, 40, 270, 7, 129, 260, 33])
    source, K = gram_and_twin(random_rows(starts[-1], 130), "rbf")
    pairs, met, precise = all_pairs(len(starts) - 1), [], storage is plan.Storage.STORE
    for block in class_blocks(starts, most_rows):
        assert len(block.rows) <= most_rows or most_rows < 2 * 300
        gram = plan.stored_classes(source, storage, block.rows, block.edges, block.split, TEAM)
        for index in block.pairs:
            _, rows, _, _ = pair_rows(starts, pairs[[index]])
            assert_block(gram, K, rows, precise)
            assert assert_sums(gram, K, rows[::2].copy(), rows, precise) == 0
            if not precise:
                assert_likely_sums(gram, K, rows[::2].copy(), rows)
            met.append(tuple(pairs[index]))
    assert sorted(met) == list(combinations(range(len(starts) - 1), 2))


@pytest.mark.parametrize(("value_cost", "is_cut"), [(7, True), (300, False)])
def test_blocks_save_memory_where_values_are_cheap_to_repeat(value_cost, is_cut):
    starts = np.arange(41) * 500
    assert (quickest_size(starts, 30_000, value_cost, 4) < 15_000) == is_cut
    assert quickest_size(starts, 9000, value_cost, 4) <= 9000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, *around(16, 128), 300])
def test_inspecting_finds_each_row_s_largest_value_and_any_skew(size, dtype):
    rng = np.random.default_rng(size)
    K = rng.normal(size=(size, size)).astype(dtype)
    K += K.T
    assert_array_equal(inspect(K, TEAM), [np.abs(K).max(axis=1), np.zeros(size)])
    for row, column in [(0, size - 1), (size - 1, 0), *rng.integers(size, size=(5, 2))]:
        skewed = K.copy()
        skewed[row, column] += 0.5
        assert inspect(skewed, TEAM)[1].max() == np.abs(skewed - skewed.T).max()
