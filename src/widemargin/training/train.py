"""`train`: data makes one trip, from checks to a problem to a Model."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from widemargin.core.arrays import Array, Matrix
from widemargin.core.inputs import check_rows, check_weights, column_names
from widemargin.core.kernels import tables_are_standardized
from widemargin.core.report import ConvergenceWarning, Progress
from widemargin.core.resources import resolve_threads
from widemargin.core.settings import Settings, check_flag, check_progress
from widemargin.core.splits import resolve_seed
from widemargin.engine.runtime.team import Team
from widemargin.model.model import Model
from widemargin.training.calibration.calibrator import Calibrator

from .assembly import assemble
from .fitting import Fitter
from .progress import Meter, pair_costs
from .target_scale import question_default_epsilon
from .training_set import TrainingSet
from .warm_start import WarmStart


def train(
    X: Any,
    y: Any = None,
    *,
    task: str = "classify",
    kernel: str | Callable[[Any, Any], Any] = "rbf",
    C: float | None = None,
    nu: float | None = None,
    epsilon: float | None = None,
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    tol: float = 1e-3,
    max_iter: int = -1,
    sample_weight: Any = None,
    class_weight: Mapping[Any, float] | str | None = None,
    probability: bool = False,
    bias: str = "free",
    standardize: bool = False,
    prepare: bool = False,
    threads: int | None = None,
    memory: float | None = None,
    progress: bool | Callable[[Progress], object] = False,
    random_state: Any = 0,
    start: Model | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    relax: float = 1.0,
    max_rounds: int | None = None,
    warn: bool = True,
) -> Model:
    """Train a support vector machine to a KKT violation of at most `tol`.

    X is an array, a data frame or a SciPy sparse matrix, with a row for each entry of y. Neither
    is modified. `task` is "classify", "regress" or "outliers", and a value for `nu` selects the
    nu form. Keywords that scikit-learn's SVMs have mean what they mean there. `threads` defaults
    to every core, and `memory` is in megabytes. docs/reference.md describes them all.

    C is 1 by default. In regression, C and epsilon default to 1 and 0.1 times the standard
    deviation of y, and if that is under 1 the fit goes on to `tol` times it.

    A fit that stops short of `tol` says why in `model.report`, and warns unless `warn` is False.
    """
    started = time.perf_counter()
    if check_flag("prepare", prepare) and tables_are_standardized(kernel):
        standardize = True
    settings = Settings(
        task=task,
        kernel=kernel,
        C=C,
        nu=nu,
        epsilon=epsilon,
        gamma=gamma,
        degree=degree,
        coef0=coef0,
        tol=tol,
        max_iter=max_iter,
        class_weight=class_weight,
        probability=probability,
        bias=bias,
        standardize=standardize,
        memory=memory,
        relax=relax,
        max_rounds=max_rounds,
    )
    check_progress(progress)
    seed = resolve_seed(random_state) if settings.probability else None
    # These are the Model's fields that do not come from the solver.
    fields: dict[str, Any] = {"feature_names": column_names(X)}
    if prepare:
        from widemargin.preparation import drop_unlabelled

        X, y, sample_weight, labelled = drop_unlabelled(X, y, sample_weight)
        from_a_file = X.source is not None  # The command's summary then says what was left out.
        X, fields = encode(X, check_weights(sample_weight, len(X)))
        for rule in fields["encoding"].rules:
            if rule.kind == "row numbers" and warn and not from_a_file:
                warnings.warn(f"Column {rule.name!r} is {rule.describe()}.", stacklevel=2)
    with Team(resolve_threads(threads)) as team:
        data = TrainingSet.build(check_rows(X), y, sample_weight, settings, team)
        fitter = Fitter(data, settings.for_target(data.target_scale), team)
        if warn and settings.epsilon is None:
            question_default_epsilon(data.targets, data.weights, fitter.settings.epsilon)
        fitter.feature_names = fields["feature_names"]
        warm_start = None if start is None else WarmStart(start, fitter, team)
        calibrator = None if seed is None else Calibrator(fitter, seed)
        checkpointer = None
        if checkpoint is not None:
            from .checkpoint import Checkpoint

            checkpointer = Checkpoint(checkpoint, fitter, team)
        # The meter weighs each pair by its likely work. If nothing is shown, a count will do.
        costs = pair_costs(data.class_starts, fitter.pairs) if progress else len(fitter.pairs)
        with Meter(progress, costs) as meter, checkpointer or nullcontext():
            machines = fitter.fit(warm_start, team, meter, calibrator, checkpointer)
        if calibrator is not None:
            fields["calibration"] = calibrator.finish(machines, team)
    model = assemble(fitter, machines, time.perf_counter() - started, **fields)
    if prepare:
        model = replace(model, support=labelled[model.support])
    if warn and model.report is not None and model.report.reason:
        warnings.warn(model.report.reason, ConvergenceWarning, stacklevel=2)
    return model


def encode(table: Any, weights: Array) -> tuple[Matrix, dict[str, Any]]:
    """A table as numbers, learnt from its rows with weight, and what a Model keeps of that."""
    from widemargin.preparation import Encoding

    encoding = Encoding.fit(table, weights)
    return encoding.transform(table), {
        "encoding": encoding,
        "feature_names": encoding.feature_names,
    }
