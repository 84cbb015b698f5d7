"""Shares out the chains, and the memory, among threads or the workers of a Dask cluster.

What a chain computes depends on the data and `memory` alone, so its results are the same
wherever it runs, and beside whatever else.
"""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.core.arrays import Csr
from widemargin.core.extras import require
from widemargin.core.resources import MEGABYTE, resolve_memory
from widemargin.core.settings import Settings
from widemargin.engine.gram.grams import Gram
from widemargin.engine.kept.plan import Storage, Use, choose_storage, stored
from widemargin.engine.runtime.team import Team
from widemargin.training.fitting import Fitter, Shared
from widemargin.training.training_set import TrainingSet

from .chains import Chain, Material, Trial, run_chain

Record = Callable[[Chain, list[Trial]], None]

# Room for a chain's working set and its factorisation.
_LEAST_BYTES, _MOST_BYTES = 32 * MEGABYTE, 256 * MEGABYTE
_CHAINS_A_THREAD = 4


@dataclass(frozen=True)
class MemoryPlan:
    """How `memory` is spent."""

    shares: bool
    """Whether the chains of a kernel read its values from one matrix."""
    kernels_at_once: int
    chains_at_once: int
    chain_megabytes: float

    @classmethod
    def choose(cls, material: Material, settings: Settings, gram: Gram, learns: bool) -> MemoryPlan:
        """`gram` is that of all the rows, and `learns` says that each fold has its own kernel."""
        data, memory = material.data, resolve_memory(settings.memory)
        matrix_bytes = gram.bytes_to_store(len(data))
        wants = choose_storage(gram, Use.SEARCH, len(data), math.inf) is Storage.STORE
        shares = not learns and choose_storage(gram, Use.SEARCH, len(data), memory) is Storage.STORE
        kernels = 1
        if shares:
            kernels = max(1, int(0.5 * memory / max(matrix_bytes, 1)))
            memory -= kernels * matrix_bytes
        n_variables = len(data) * (2 if settings.task == "regress" else 1)
        chain_bytes = min(max(32.0 * n_variables**2, _LEAST_BYTES), _MOST_BYTES, memory / 2)
        if wants and not shares:
            chain_bytes = min(chain_bytes + matrix_bytes, memory)  # to keep values of its own
        values = data.matrix.data if isinstance(data.matrix, Csr) else data.matrix
        # One working copy of the rows is free. Those of further chains count as memory.
        copy_bytes = 0 if shares else 16 * values.size
        chains = int((memory + copy_bytes) / (chain_bytes + copy_bytes))
        if callable(settings.kernel) and not (shares and material.scorer is None):
            chains = 1  # a user's function need not be safe to call from several threads
        return cls(shares, kernels, chains, chain_bytes / MEGABYTE)


def bare_fitter(data: TrainingSet, settings: Settings, team: Team) -> Fitter:
    """A fitter wanted only for its kernel. With no memory to spend, it stores no values."""
    feasible = None if settings.nu is None else math.ulp(0)
    settings = settings.for_target(data.target_scale)
    return Fitter(data, replace(settings, memory=1 / MEGABYTE, nu=feasible), team)


def run_here(
    material: Material, kernels: list[list[Chain]], plan: MemoryPlan, threads: int, record: Record
) -> None:
    """Run each kernel's chains, one to a thread."""
    enough = math.ceil(_CHAINS_A_THREAD * threads / len(kernels[0]))
    size = min(plan.kernels_at_once, enough) if plan.shares else len(kernels)
    with Team(threads) as team:
        for start in range(0, len(kernels), size):
            _run_batch(material, kernels[start : start + size], plan, team, record)


def _run_batch(
    material: Material, kernels: list[list[Chain]], plan: MemoryPlan, team: Team, record: Record
) -> None:
    jobs: list[tuple[Chain, Shared | None]] = []
    for chains in kernels:
        try:
            shared = _share(material.data, chains[0].settings[0], team) if plan.shares else None
        except ValueError as error:
            for chain in chains:
                record(chain, [Trial(failure=str(error)) for _ in chain.cells])
        else:
            jobs += [(chain, shared) for chain in chains]

    def run(job: tuple[Chain, Shared | None], team: Team) -> None:
        record(job[0], run_chain(material, *job, team))

    team.map(run, jobs, plan.chains_at_once)


def _share(data: TrainingSet, settings: Settings, team: Team) -> Shared:
    fitter = bare_fitter(data, settings, team)
    return Shared(stored(fitter.gram, np.arange(len(data)), team), fitter.variation)


def run_on_cluster(
    client: Any,
    material: Material,
    kernels: list[list[Chain]],
    plan: MemoryPlan,
    threads: int,
    record: Record,
) -> None:
    """Send the data once, then a task for each chain, or for each set that shares a matrix."""
    distributed = require("distributed", "dask")
    tasks = kernels if plan.shares else [[chain] for chains in kernels for chain in chains]
    # Pickled whole, because arrays that Dask unpacks may lie off the alignment that C needs.
    pickled = require("cloudpickle", "dask").dumps(material, protocol=4)
    [sent] = client.scatter([pickled], broadcast=True, hash=False)
    futures = {
        client.submit(_run_task, sent, chains, plan, threads, pure=False): chains
        for chains in tasks
    }
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            for chain, trials in zip(futures[future], future.result(), strict=True):
                record(chain, trials)
    finally:
        client.cancel([*futures, sent])


def _run_task(
    pickled: bytes, chains: list[Chain], plan: MemoryPlan, threads: int
) -> list[list[Trial]]:
    results: dict[Chain, list[Trial]] = {}
    run_here(pickle.loads(pickled), [chains], plan, threads, results.__setitem__)
    return [results[chain] for chain in chains]
