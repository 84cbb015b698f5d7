"""A short, seeded run of each fuzzing target, without atheris."""

import json
import random

import pytest

from fuzz import libsvm_data, libsvm_model, model_file
from model_kinds import SAVED


@pytest.mark.parametrize("target", [libsvm_data, libsvm_model, model_file])
def test_mutated_seeds(target, tmp_path):
    rng, seeds = random.Random(0), list(target.seeds())
    for seed in seeds:
        target.check(seed, tmp_path / "input")
    for _ in range(250):
        data = bytearray(rng.choice(seeds))
        data[rng.randrange(len(data))] = rng.choice(b"0123456789-e.: \n\0\xff")
        target.check(bytes(data), tmp_path / "input")


ODD_VALUES = [
    *(None, True, 0, -1, 2, 2**31 - 1, 10**400, 1e308, 5e-324, float("nan"), float("inf")),
    *("", "poly", "precomputed", "regress", "\ud800{0}", [], [None, []], {}, {"a": 1}),
]


def places(value):
    """Each container inside `value`, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("kind", ["prepared", "probability", "sparse", "nu_regression"])
def test_odd_values_in_a_model_s_description(kind, tmp_path):
    """Changing bytes seldom leaves valid JSON, so this changes whole values."""
    rng = random.Random(0)
    name, text, *arrays = model_file.members(SAVED / f"{kind}-v1.wm")
    fields = json.loads(text) | {"origin": {"labels": ["a", "b"], "target": "y", "index_base": 1}}
    for holder, key in places(fields):
        original = holder[key]
        for value in rng.sample(ODD_VALUES, 3):
            holder[key] = value
            parts = [name, json.dumps(fields).encode(), *arrays]
            model_file.check(model_file.SEPARATOR.join(parts), tmp_path / "input")
        holder[key] = original
