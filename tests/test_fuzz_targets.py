"""A short, seeded run of each fuzzing target, without atheris."""

import random

import pytest

from fuzz import libsvm_data, libsvm_model, model_file


@pytest.mark.parametrize("target", [libsvm_data, libsvm_model, model_file])
def test_mutated_seeds(target, tmp_path):
    rng, seeds = random.Random(0), list(target.seeds())
    for seed in seeds:
        target.check(seed, tmp_path / "input")
    for _ in range(400):
        data = bytearray(rng.choice(seeds))
        data[rng.randrange(len(data))] = rng.choice(b"0123456789-e.: \n\0\xff")
        target.check(bytes(data), tmp_path / "input")
