"""`train` for rows that stay on the workers."""

from __future__ import annotations

import inspect
import time
import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import distributed
import numpy as np

from widemargin.core.inputs import column_names
from widemargin.core.report import ConvergenceWarning, Progress
from widemargin.core.resources import resolve_threads
from widemargin.core.settings import ParameterError, Settings
from widemargin.engine.runtime.team import Team
from widemargin.model.model import Model
from widemargin.training.assembly import assemble
from widemargin.training.progress import Meter, pair_costs
from widemargin.training.train import train as train_locally

from .fitting import ClusterFitter
from .partitions import require_rows, split
from .pool import WorkerPool

_UNSUPPORTED = {
    "probability": "Calibrate the model's decision values on held-out rows instead.",
    "prepare": "Encode the table as numbers first, and use standardize=True.",
    "start": "Leave it out.",
    "checkpoint": "The client keeps the fit's state, so a lost worker needs none.",
}


def train(
    X: Any,
    y: Any = None,
    client: Any = None,
    *,
    sample_weight: Any = None,
    threads: int | None = None,
    progress: bool | Callable[[Progress], object] = False,
    warn: bool = True,
    **keywords: Any,
) -> Model:
    """As `widemargin.train`, for a Dask array or data frame, on `client` or the default client.

    `threads` and `memory` are for the client; each worker uses the threads that Dask gave it.
    `probability`, `prepare`, `start`, `checkpoint`, and precomputed and callable kernels are
    refused. A lost worker costs only time, and a lost cluster raises ConnectionError.
    """
    started = time.perf_counter()
    settings, threads = _settings(keywords), resolve_threads(threads)
    X, client = require_rows(X, "widemargin.train"), _client(client)
    partitions = split(X, None if settings.task == "outliers" else y, sample_weight, client)
    with Team(threads) as team, WorkerPool(client, partitions, settings) as pool:
        fitter = pool.retry_on_worker_loss(
            lambda: ClusterFitter(pool, settings.for_target(pool.dataset.target_scale), team)
        )
        costs = pair_costs(np.cumsum([0, *pool.dataset.counts]), fitter.pairs)
        with Meter(progress, costs) as meter:
            machines, numbers = fitter.fit(meter)
    model = assemble(fitter, machines, time.perf_counter() - started, feature_names=column_names(X))
    if warn and model.report is not None and model.report.reason:
        warnings.warn(model.report.reason, ConvergenceWarning, stacklevel=2)
    return replace(model, support=numbers[model.support])


def _settings(keywords: dict[str, Any]) -> Settings:
    known = inspect.signature(train_locally).parameters
    for name, value in keywords.items():
        if name not in known:
            raise TypeError(f"train() got an unexpected keyword argument {name!r}")
        if name in _UNSUPPORTED and value:
            raise ParameterError(f"{name} is not supported on Dask. {_UNSUPPORTED[name]}")
    shaping = {item.name for item in fields(Settings)} & keywords.keys()
    settings = Settings(**{name: keywords[name] for name in shaping})
    if settings.kernel_name in ("precomputed", "callable"):
        raise ParameterError(
            f"A {settings.kernel_name} kernel is not supported on Dask. "
            "Use kernel='rbf', 'linear', 'poly' or 'sigmoid'."
        )
    return settings


def _client(client: Any) -> Any:
    if client is None:
        try:
            client = distributed.get_client()
        except ValueError:
            raise ValueError(
                "There is no Dask client. Start one with distributed.Client(), or pass client=."
            ) from None
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise ParameterError(f"client must be a synchronous distributed.Client, not {client!r}.")
    return client
