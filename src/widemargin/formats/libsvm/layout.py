"""The same model, laid out as LIBSVM would have it."""

import dataclasses
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, pad_columns
from widemargin.core.class_pairs import pair_table
from widemargin.core.kernels import Scaling
from widemargin.model.model import Model


def widened(model: Model, width: int) -> Model:
    """The model with further features, which are zero in every support vector."""
    planes, scaling, added = model.hyperplanes, model.scaling, (0, width - model.n_features)
    if model.kernel.name == "precomputed":
        return dataclasses.replace(model, n_features=width)
    if scaling is not None:
        deviation = np.pad(scaling.deviation, added, constant_values=1)
        scaling = Scaling(np.pad(scaling.mean, added), deviation)
    return dataclasses.replace(
        model,
        vectors=pad_columns(model.vectors, width),
        hyperplanes=planes and planes.widened(width),
        scaling=scaling,
        n_features=width,
        feature_names=None,
    )


def in_libsvm_order(model: Model, labels: Array) -> Model:
    """The classifier with its classes in the order in which `labels` first has them.

    As in LIBSVM, +1 comes before -1 if there are no others. The order decides ties, and the order
    of the probabilities that scripts read.
    """
    assert model.classes is not None and model.n_support is not None
    classes, first = np.unique(labels, return_index=True)
    first = first[np.isin(classes, model.classes)]
    order = np.array([1, 0]) if model.classes.tolist() == [-1, 1] else np.argsort(first)
    n_classes, n_support = len(order), model.n_support[order]
    groups = np.split(np.arange(len(model.support)), np.cumsum(model.n_support)[:-1])
    moved = np.concatenate([groups[place] for place in order])
    # Row r of dual_coef sets a vector against the r-th class other than its own. A pair's value,
    # and so its coefficients, intercept and offset, changes sign if its two classes swap places.
    own, row = np.arange(n_classes)[:, None], np.arange(n_classes - 1)
    other = row + (row >= own)
    old_row = order[other] - (order[other] > order[own])
    signs = np.where((order[own] < order[other]) == (own < other), 1, -1)
    pair, sign = pair_table(n_classes)[order[own], old_row][own < other], signs[own < other]
    of_vector = np.repeat(np.arange(n_classes), n_support)
    dual_coef = signs[of_vector].T * model.dual_coef[old_row[of_vector].T, moved]
    changes: dict[str, Any] = {}
    if model.hyperplanes is not None:
        changes["hyperplanes"] = model.hyperplanes.reordered(pair, sign)
    if (calibration := model.calibration) is not None:
        changes["calibration"] = dataclasses.replace(
            calibration, slope=calibration.slope[pair], offset=sign * calibration.offset[pair]
        )
    return dataclasses.replace(
        model,
        classes=model.classes[order],
        n_support=n_support,
        support=model.support[moved],
        vectors=model.vectors[moved],
        dual_coef=np.ascontiguousarray(dual_coef),
        intercept=sign * model.intercept[pair],
        **changes,
    )
