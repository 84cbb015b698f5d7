"""What the summaries of the partitions say of the whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.inputs import check_labels, check_weights
from widemargin.core.settings import Settings
from widemargin.training.formulations import require_feasible_nu
from widemargin.training.target_scale import TargetMoments
from widemargin.training.training_set import require_standardizable, weigh_classes

from .partitions import Summary


class DatasetSummary:
    """The classes that take part, with their rows and weights. Other tasks have one class."""

    def __init__(self, summaries: Sequence[Summary | None], settings: Settings) -> None:
        found = {number: summary for number, summary in enumerate(summaries) if summary}
        if not found:
            raise ValueError("X has no rows: every partition is empty.")
        widths = {summary.n_features for summary in found.values()}
        if len(widths) > 1:
            raise ValueError(f"The partitions of X differ in their features: {sorted(widths)}.")
        [self.n_features] = widths
        if settings.standardize and any(summary.is_sparse for summary in found.values()):
            require_standardizable(self.n_features)
        self.starts = np.cumsum([0, *(summary.n_rows if summary else 0 for summary in summaries)])
        """The number of each partition's first row, and of all rows."""
        totals = np.concatenate([summary.totals for summary in found.values()])
        counts = np.concatenate([summary.counts for summary in found.values()])
        check_weights(counts, len(counts))
        moments = [summary.moments for summary in found.values() if summary.moments]
        target = TargetMoments.pooled(moments) if moments else None
        self.target_scale = 1.0 if target is None else target.scale
        """As in `TrainingSet`."""
        self.target_mean = 0.0 if target is None else target.mean
        self.classes: Array | None = None
        self.class_weights, codes = np.ones(1), np.zeros(len(totals), np.intp)
        if settings.task == "classify":
            codes = self._classify(
                [summary.classes for summary in found.values()], totals, settings
            )
        self.totals = np.bincount(codes + 1, totals)[1:] * self.class_weights
        """Each class's weight, with its class weight counted in."""
        self.counts = np.bincount(codes + 1, counts)[1:]
        ends = np.cumsum([len(summary.totals) for summary in found.values()])
        self.codes = dict(zip(found, np.split(codes, ends[:-1]), strict=True))
        """For each partition with rows, the place in `classes` of each of its own, or -1."""
        sizes = np.add.reduceat(counts * (codes >= 0), np.append(0, ends[:-1]))
        self.sizes = {number: int(size) for number, size in zip(found, sizes, strict=True) if size}
        """The rows that take part, for each partition that has any."""
        if self.classes is not None and settings.nu is not None:
            require_feasible_nu(settings.nu, self.totals, self.classes)

    def _classify(self, labels: list[Any], totals: Array, settings: Settings) -> Array:
        # NumPy would turn numbers into text to join them with text.
        mixed = len({part.dtype.kind in "biuf" for part in labels}) > 1
        classes, codes = check_labels(
            np.concatenate(labels, dtype=object if mixed else None), len(totals)
        )
        weights, present = weigh_classes(settings.class_weight, classes, np.bincount(codes, totals))
        self.classes, self.class_weights = classes[present], weights[present]
        return np.where(present, np.cumsum(present) - 1, -1)[codes]
