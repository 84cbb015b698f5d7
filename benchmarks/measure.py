"""Running the contenders on a case, and comparing their times."""

import sys
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from .cases import PEERS, Case
from .certificate import certify, primal_objective
from .contenders import CONTENDERS
from .isolation import REPEAT_BELOW, best_time, isolated

Run = dict[str, Any]
"""One contender's figures on one case. In place of times it may hold `cut_off` or `error`."""

QUERY_ROWS = 5000
SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Rules:
    cut_off: bool = False
    """Stop a peer once it is slower than the best peer so far."""
    lead: float | None = None
    """Stop a peer once it has taken this many times as long as we did."""
    limit: float | None = None
    """Stop our own fits after this many seconds."""
    check_ours: int | None = 60_000
    """Up to this many rows all are checked, and above it a sample. None checks nothing."""
    check_peers: int | None = 60_000


def measure(case: Case, folder: Path | None, rules: Rules, names: list[str]) -> dict[str, Any]:
    """Run the named contenders in order, leaving out any that is not installed."""
    X, y = case.source(folder)
    runs: dict[str, Run] = {}
    for name in names:
        try:
            CONTENDERS[name].load()
        except ImportError as error:
            print(f"{case.name}: {name} is left out. {error}", file=sys.stderr)
            continue
        is_peer = name in PEERS
        limit = _peer_limit(case, runs, rules) if is_peer else rules.limit
        check = rules.check_peers if is_peer else rules.check_ours
        runs[name] = run = _attempt(partial(_run, case, name, X, y, limit, check), limit)
        brief = {key: value for key, value in run.items() if key != "scores"}
        print(f"{case.name}: {name} {brief}", file=sys.stderr)
    return {
        "table": case.table,
        "ours": case.ours[0],
        "regression": case.is_regression,
        "outliers": case.estimator == "OneClassSVM",
        "rows": X.shape[0],
        "features": X.shape[1],
        "stored_per_row": X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1],
        "runs": runs,
    }


def _attempt(work: Callable[[], Run], limit: float | None = None) -> Run:
    """Do `work` in isolation, in a scratch folder."""
    try:
        with TemporaryDirectory() as folder:
            return isolated(partial(_quietly_in, folder, work))
    except TimeoutError:
        return {"cut_off": limit}
    except RuntimeError as error:
        return {"error": str(error)}


def time_fit(case: Case, name: str, X: Any, y: Any, limit: float | None = None) -> tuple[Any, Run]:
    """Warm a contender up on a few rows, then time its fit."""
    fitted = CONTENDERS[name].make(case)
    if case.is_regression:
        few = np.arange(min(60, len(y)))
    else:
        few = np.concatenate([np.flatnonzero(y == label)[:30] for label in np.unique(y)[:2]])
    stage, fit = getattr(fitted, "stage", None), getattr(fitted, "fit", None)
    for step in filter(None, (stage, fit)):
        step(X[few], y[few])
    if stage:
        stage(X, y)
    if not fit:
        return fitted, {}
    seconds, megabytes = best_time(partial(fit, X, y), limit)
    return fitted, {"fit": seconds, "memory": megabytes}


def ratio(result: dict[str, Any], phase: str, ours: str | None = None) -> tuple[float, bool] | None:
    """The fastest peer's time over ours, and whether a cut-off makes that only a floor."""
    runs = result["runs"]
    own = runs.get(ours or result["ours"], {}).get(phase)
    peers = [name for name in runs if name in PEERS]
    if phase == "predict":
        peers = [name for name in peers if _counts_for_predict(name, result["regression"])]
    times = [(runs[name][phase], False) for name in peers if phase in runs[name]]
    if phase == "fit":
        times += [(runs[name]["cut_off"], True) for name in peers if "cut_off" in runs[name]]
    if not own or not times:
        return None
    seconds, is_floor = min(times)
    return seconds / own, is_floor


def _counts_for_predict(name: str, is_regression: bool) -> bool:
    """Our regression outputs are float64, so their peers' must be."""
    return not is_regression or CONTENDERS[name].dtype != "float32"


def _peer_limit(case: Case, runs: dict[str, Run], rules: Rules) -> float | None:
    finished = {name: run["fit"] for name, run in runs.items() if "fit" in run}
    peers = [name for name in finished if name in PEERS]
    limits = []
    if rules.cut_off and any(_counts_for_predict(name, case.is_regression) for name in peers):
        limits.append(min(finished[name] for name in peers))
    if rules.lead:
        ours = [finished[name] for name in case.ours if name in finished]
        limits.append(rules.lead * max(ours) if ours else rules.limit or 0)
    if not limits:
        return None
    # A short run is judged by the best of three, so its first try gets room to be slower.
    limit = min(limits)
    return max(limit, min(REPEAT_BELOW, 1.5 * limit + 0.05))


def _quietly_in(folder: str, work: Callable[[], Run]) -> Run:
    with chdir(folder), warnings.catch_warnings(action="ignore"):
        return work()


def _run(case: Case, name: str, X: Any, y: Any, limit: float | None, check: int | None) -> Run:
    given = X.astype(CONTENDERS[name].dtype or X.dtype, copy=False)
    fitted, run = time_fit(case, name, given, y, limit)
    if case.grid is not None:
        best = {key.rpartition("__")[2]: float(value) for key, value in fitted.best_params_.items()}
        return run | {"best": best, "scores": list(fitted.cv_results_["mean_test_score"])}
    queries = given[: 1 if case.table == "small" else QUERY_ROWS]
    fitted.predict(queries[:1])
    run["predict"] = best_time(partial(fitted.predict, queries))[0]
    if hasattr(fitted, "report_"):
        run |= {
            "support_vectors": len(fitted.support_),
            "kernel_values": int(fitted.report_.kernel_values),
            "reported_objective": float(fitted.report_.objective),
            "converged": bool(fitted.report_.converged),
        }
    if check is not None and hasattr(fitted, "support_"):
        run |= certify(case, fitted, X, y, None if len(y) <= check else SAMPLE_ROWS)
    if case.table == "regularized":
        run["primal"] = primal_objective(case, fitted, X, y)
    return run
