"""A model in words and in JSON values, for `train` and `inspect`."""

import dataclasses
from typing import Any

from widemargin.model.class_names import class_names
from widemargin.model.model import Model
from widemargin.preparation.spelling import case_pair

from .terminal import aligned, counted

_TASKS = {"classify": "Classifier", "regress": "Regression", "outliers": "Outlier detector"}
_MOST_CLASSES_NAMED = 20


def model_facts(model: Model) -> dict[str, Any]:
    columns = None if model.encoding is None else dict(model.encoding.summary())
    return {
        "task": model.task,
        "kernel": model.kernel.name,
        "params": model.params,
        "features": model.n_features,
        "feature_names": getattr(model.encoding or model, "feature_names", None),
        "columns": columns,
        "target": model.origin.get("target"),
        "decimal": model.origin.get("decimal"),
        "index_base": model.origin.get("index_base"),
        "classes": None if model.classes is None else class_names(model),
        "support_vectors": len(model.support),
        "support_vectors_by_class": model.n_support,
        "standardized": model.scaling is not None,
        "probabilities": model.calibration is not None,
        "report": None if model.report is None else dataclasses.asdict(model.report),
    }


def model_lines(model: Model) -> list[str]:
    features = counted(model.n_features, "feature") + ", standardised" * (model.scaling is not None)
    if model.origin.get("index_base") == 0:
        features += ", numbered from 0"
    rows = [
        (_TASKS[model.task], ", ".join(_settings(model))),
        ("Input", features),
    ]
    if "target" in model.origin:
        rows.append(("Target", str(model.origin["target"])))
    if "decimal" in model.origin:
        rows.append(("Decimal mark", f"{model.origin['decimal']!r}, which predict expects too"))
    if model.classes is not None:
        names = class_names(model)
        more = len(names) - _MOST_CLASSES_NAMED
        rows.append(
            ("Classes", ", ".join(names[:_MOST_CLASSES_NAMED]) + f" and {more:,} more" * (more > 0))
        )
        if pair := case_pair(names):
            rows.append(("Letter case", f"matters: {pair[0]!r} and {pair[1]!r} are two classes"))
    rows.append(("Support vectors", f"{len(model.support):,}"))
    if model.report is not None:
        rows.append(("Fit", " ".join(str(model.report).splitlines())))
    columns = []
    if model.encoding is not None:
        columns = ["Columns", *(f"  {line}" for line in aligned(model.encoding.summary())), ""]
    return columns + aligned(rows)


def _settings(model: Model) -> list[str]:
    kernel, params = model.kernel, model.params
    values = {name: getattr(kernel, name) for name in kernel.spec.parameters}
    is_nu = params.get("nu") is not None
    names = ["nu"] if is_nu else ["epsilon"] if model.task == "regress" else []
    if model.task == "regress" or not is_nu:
        names.insert(0, "C")
    values |= {name: params.get(name) for name in names}
    return [
        f"{kernel.name} kernel",
        *(f"{name} {_short(value)}" for name, value in values.items() if value is not None),
        *["regularised bias"] * (params.get("bias") == "regularized"),
        *["with probabilities"] * (model.calibration is not None),
    ]


def _short(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
