"""The results file, and the tables made from it."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from widemargin.core.atomic import replacing

from .cases import PEERS, TABLES
from .contenders import CONTENDERS
from .markdown import MISSING, duration, figure, table, times
from .measure import Run, ratio

Results = dict[str, Any]
"""{"machine": {...}, "cases": {name: what `measure` returned}}"""


def read(path: Path | None) -> Results:
    """The saved results, or empty ones if there is no file yet."""
    return json.loads(path.read_text()) if path and path.exists() else {"machine": {}, "cases": {}}


def merge(results: Results, name: str, result: dict[str, Any]) -> None:
    """Replace the runs that `result` has, and keep the case's others."""
    earlier = results["cases"].get(name, {"runs": {}})
    results["cases"][name] = result | {"runs": earlier["runs"] | result["runs"]}


def write(results: Results, path: Path) -> None:
    with replacing(path) as file:
        file.write(json.dumps(results, indent=1).encode() + b"\n")


def cases_in(results: Results, *tables: str) -> dict[str, Any]:
    return {name: case for name, case in results["cases"].items() if case["table"] in tables}


def headline_cases(results: Results) -> dict[str, Any]:
    """Outlier detection is left out. Its only peer is slow, which would flatter the mean."""
    cases = cases_in(results, "binary", "family", "wide")
    return {name: case for name, case in cases.items() if not case["outliers"]}


def mean_ratio(cases: dict[str, Any], phase: str) -> tuple[float, bool] | None:
    """The geometric mean over the cases that have a ratio."""
    ratios = [found for case in cases.values() if (found := ratio(case, phase))]
    if not ratios:
        return None
    return geometric_mean(value for value, _ in ratios), any(floor for _, floor in ratios)


def as_markdown(results: Results) -> str:
    return "\n\n".join(_sections(results))


def _sections(results: Results) -> Iterator[str]:
    machine = results["machine"]
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    yield (
        f"{machine['processor']}, {machine['cores']} cores, {machine['simd']}, at most "
        f"{machine['peak'] / 1e9:.0f} billion float32 multiply-adds a second. {versions}."
    )
    for name in TABLES:
        if not (cases := cases_in(results, name)):
            continue
        yield f"### {name.capitalize()}"
        yield _speed_table(cases, "fit")
        if name == "search":
            yield table([row for item in cases.items() for row in _search_rows(*item)])
            continue
        if name == "small":
            yield table([_one_row_times(*item) for item in cases.items()])
        else:
            yield _speed_table(cases, "predict")
        yield table([_quality_row(*item) for item in cases.items()])
        if name in ("binary", "family", "wide", "large"):
            yield table([_work_row(*item, machine["peak"]) for item in cases.items()])
    if means := list(_headline_rows(headline_cases(results))):
        yield "### Binary, Family and Wide together"
        yield table(means)


def _headline_rows(cases: dict[str, Any]) -> Iterator[dict[str, str]]:
    for task, phase, regression in (
        ("Fit", "fit", (False, True)),
        ("Predict labels", "predict", (False,)),
        ("Predict regression outputs", "predict", (True,)),
    ):
        counted = {
            name: case
            for name, case in cases.items()
            if case["regression"] in regression and ratio(case, phase)
        }
        if counted:
            mean = times(mean_ratio(counted, phase))
            yield {"Task": task, "Cases": str(len(counted)), "Geometric mean": mean}


def _time(run: Run, phase: str) -> str:
    if "error" in run:
        return "failed"
    if phase == "fit" and "cut_off" in run:
        return f"> {duration(run['cut_off'])}"
    return duration(run.get(phase))


def _speed_table(cases: dict[str, Any], phase: str) -> str:
    heading, rows = phase.capitalize(), []
    for name, case in cases.items():
        row = {heading: name, "Rows × features": f"{case['rows']:,} × {case['features']:,}"}
        for key, contender in CONTENDERS.items():
            row[contender.title] = _time(case["runs"].get(key, {}), phase)
        rows.append(row | {"Ratio": times(ratio(case, phase))})
    if len(rows) > 1:
        blank = {key: "" for row in rows for key, cell in row.items() if cell != MISSING}
        rows.append(blank | {heading: "Geometric mean", "Ratio": times(mean_ratio(cases, phase))})
    return table(rows)


def _one_row_times(name: str, case: dict[str, Any]) -> dict[str, str]:
    """Each of our two interfaces beside the peer of its kind."""
    row = {"Predict one row": name}
    for title, *pair in (("SVC", "widemargin", "sklearn"), ("Model", "train", "onnxruntime")):
        ours, theirs = (case["runs"].get(key, {}).get("predict") for key in pair)
        row[f"`{title}.predict`"] = duration(ours)
        row[CONTENDERS[pair[1]].title] = duration(theirs)
        row[f"Ratio for {title}"] = times((theirs / ours, False) if ours and theirs else None)
    return row


def _quality(run: Run) -> dict[str, str]:
    objective = figure(run.get("objective"), ".8g")
    if objective == MISSING and "reported_objective" in run:
        objective = f"{run['reported_objective']:.8g} (reported)"
    return {
        "objective": objective,
        "primal": figure(run.get("primal"), ".8g"),
        "violation": figure(run.get("violation"), ".2e") + " (sample)" * run.get("sampled", False),
        "MB": figure(run.get("memory"), ",.0f"),
    }


def _quality_row(name: str, case: dict[str, Any]) -> dict[str, str]:
    runs = case["runs"]
    peers = [key for key, run in runs.items() if key in PEERS and "fit" in run]
    fastest = min(peers, key=lambda key: runs[key]["fit"], default=None)
    ours, theirs = _quality(runs.get(case["ours"], {})), _quality(runs.get(fastest, {}))
    return {
        "Solution": name,
        **{f"Our {key}": cell for key, cell in ours.items()},
        "Fastest peer": CONTENDERS[fastest].title if fastest else MISSING,
        **{f"Its {key}": cell for key, cell in theirs.items()},
    }


def _work_row(name: str, case: dict[str, Any], peak: float) -> dict[str, str]:
    run = case["runs"].get(case["ours"], {})
    if "support_vectors" not in run:
        return {"Work": name}
    needed = run["support_vectors"] * case["rows"]
    limit = needed * case["stored_per_row"] / peak
    return {
        "Work": name,
        "Support vectors": f"{run['support_vectors']:,}",
        "Kernel values ÷ (support vectors × rows)": figure(run["kernel_values"] / needed),
        "Multiply-add limit": duration(limit),
        "Fit ÷ limit": figure(run["fit"] / limit),
    }


def _search_rows(name: str, case: dict[str, Any]) -> Iterator[dict[str, str]]:
    reference = case["runs"].get("sklearn", {}).get("scores")
    for key, run in case["runs"].items():
        if "scores" in run:
            gap = np.abs(np.subtract(run["scores"], reference)).max() if reference else None
            yield {
                "Search": name,
                "By": CONTENDERS[key].title,
                "Best": ", ".join(f"{item} {value:g}" for item, value in run["best"].items()),
                "Score": f"{max(run['scores']):.4f}",
                "Largest gap from scikit-learn's scores": figure(gap, ".4f"),
                # The others work partly in other processes, whose memory is not seen.
                "MB": figure(run["memory"] if key == case["ours"] else None, ",.0f"),
            }
