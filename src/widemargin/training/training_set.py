"""The rows of a fit: weighted, merged where equal, and in an order of their own.

The order is by class and then by a hash of the row. So the order of the input does not matter,
and a weight of 3 gives the very same problem as three copies.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.inputs import check_labels, check_targets, check_weights
from widemargin.core.limits import MAX_CLASSES, MAX_STANDARDIZED_FEATURES
from widemargin.core.settings import Settings
from widemargin.engine.rows.scans import first_of_equals, hash_rows
from widemargin.engine.rows.table import Table
from widemargin.engine.runtime.team import Team

from .row_keys import keys_of_unequal_rows, pack_keys, split_keys
from .target_scale import TargetMoments

_CLASS_BITS = MAX_CLASSES.bit_length()


@dataclass(eq=False)
class TrainingSet:
    """Input rows with equal features and targets make one merged row. The engine sees only
    merged rows, and numbers them by their places in `order`."""

    matrix: Matrix
    """Every input row, as given."""
    members: Array
    """The input rows that have weight, equal ones side by side."""
    member_weights: Array
    firsts: Array
    """Where each merged row starts in `members`."""
    order: Array
    """For each merged row, the number of an input row that stands for it."""
    weights: Array
    """Each merged row's total sample weight."""
    targets: Array
    """Each merged row's target, or its class's place in `classes`."""
    classes: Array | None
    class_weights: Array
    class_starts: Array
    """Where each class starts among the merged rows, and the last ends."""
    target_scale: float = 1.0
    """The weighted standard deviation of a regression's target. Otherwise, or if that is 0, 1."""

    @classmethod
    def build(
        cls, matrix: Matrix, y: Any, sample_weight: Any, settings: Settings, team: Team
    ) -> TrainingSet:
        n_rows, n_features = matrix.shape
        if settings.standardize and isinstance(matrix, Csr):
            require_standardizable(n_features)
        weights = check_weights(sample_weight, n_rows)
        classes, class_weights, codes = None, np.ones(1), np.zeros(n_rows, np.intp)
        if settings.task == "classify":
            classes, codes = check_labels(y, n_rows)
            totals = np.bincount(codes, weights, len(classes))
            class_weights, present = weigh_classes(settings.class_weight, classes, totals)
            if np.count_nonzero(present) < len(classes):
                weights = weights * present[codes]
                codes = (np.cumsum(present) - 1)[codes]
                classes, class_weights = classes[present], class_weights[present]
        targets = check_targets(y, n_rows) if settings.task == "regress" else codes.astype(float)

        members = weights.nonzero()[0]
        if settings.kernel_name == "precomputed":
            members = members[np.argsort(codes[members], kind="stable")]
            firsts = np.arange(len(members))
        else:
            members, firsts = _group_equal_rows(Table(matrix), targets, codes, members, team)
        order, member_weights = members[firsts], weights[members]
        merged_weights, scale = _merged_weights(member_weights, firsts), 1.0
        if settings.task == "regress":
            scale = TargetMoments.of(targets[order], merged_weights).scale
        return cls(
            matrix,
            members,
            member_weights,
            firsts,
            order,
            merged_weights,
            targets[order],
            classes,
            class_weights,
            codes[order].searchsorted(np.arange(len(class_weights) + 1)),
            scale,
        )

    def __len__(self) -> int:
        return len(self.order)

    def merged_rows(self) -> Array:
        """The merged row that each input row went into, or -1 if it has no weight."""
        merged = np.full(len(self.matrix), -1)
        merged[self.members] = self.firsts.searchsorted(np.arange(len(self.members)), "right") - 1
        return merged

    def find(self, vectors: Matrix, codes: Array | None, team: Team) -> Array:
        """The merged row equal to each of `vectors`, and of class `codes` if given; else -1."""
        known = np.zeros(len(self.matrix))
        if codes is not None:
            known[self.order] = self.targets
        hashes = hash_rows(Table(self.matrix), known, team)[self.order]
        labels = np.zeros(len(vectors)) if codes is None else codes.astype(float)
        wanted = hash_rows(Table(vectors), labels, team)
        sorter = np.argsort(hashes, kind="stable")
        found = sorter[np.minimum(np.searchsorted(hashes, wanted, sorter=sorter), len(self) - 1)]
        return np.where(hashes[found] == wanted, found, -1)

    def vectors(self, support: Array) -> Matrix:
        rows = self.matrix[support].astype(np.float64, copy=False)
        return rows if isinstance(rows, Csr) else np.ascontiguousarray(rows)


def sorted_by_short_hash(rows: Array, codes: Array, hashes: Array) -> tuple[Array, Array]:
    """`rows` by class, the leading bits of their hashes, and position; and their keys.

    Rows have equal keys if they tie on class and leading bits. One number holds all three,
    since sorting numbers is several times quicker than sorting their indices.
    """
    keys = pack_keys(rows, codes, hashes, _CLASS_BITS, row_bits := len(hashes).bit_length())
    keys.sort()
    return split_keys(keys, row_bits), keys


def _group_equal_rows(
    table: Table, targets: Array, codes: Array, rows: Array, team: Team
) -> tuple[Array, Array]:
    """`rows` by class, whole hash and position; and where each group of equal rows starts."""
    hashes = hash_rows(table, targets, team)
    rows, keys = sorted_by_short_hash(rows, codes, hashes)
    differs = first_of_equals(table, targets, hashes, rows)
    # Unequal rows seldom have one key. Each run of a key that they share is sorted again.
    if shared_keys := keys_of_unequal_rows(keys, differs):
        distinct = np.unique(np.array(shared_keys, np.uint64))
        starts, stops = keys.searchsorted(distinct), keys.searchsorted(distinct, "right")
        lengths = stops - starts
        places = np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths)
        runs = rows[places]
        rows[places] = runs = runs[np.lexsort((hashes[runs], keys[places]))]
        differs[places] = first_of_equals(table, targets, hashes, runs)
    return rows, differs.nonzero()[0]


def _merged_weights(member_weights: Array, firsts: Array) -> Array:
    """Each merged row's weight. Its terms are added by size, so that their order moves no bit."""
    if len(firsts) < len(member_weights) and np.count_nonzero(member_weights != member_weights[0]):
        lengths = np.diff(firsts, append=len(member_weights))
        # The sum of two terms is the same either way round.
        places = (lengths > 2).repeat(lengths).nonzero()[0]
        terms, owners = member_weights[places], firsts.repeat(lengths)[places]
        member_weights = member_weights.copy()
        member_weights[places] = terms[np.lexsort((terms, owners))]
    return np.add.reduceat(member_weights, firsts)


def require_standardizable(n_features: int) -> None:
    """Refuse sparse rows that are too wide to keep a mean and a deviation for each feature."""
    if n_features > MAX_STANDARDIZED_FEATURES:
        raise ValueError(
            f"The sparse rows have {n_features:,} features, and the limit for standardising is "
            f"{MAX_STANDARDIZED_FEATURES:,}. Number the features in use without gaps, or do "
            "not standardize."
        )


def weigh_classes(class_weight: Any, classes: Array, totals: Array) -> tuple[Array, Array]:
    """Each class's weight, and whether it takes part, given the totals of its rows' weights."""
    weights = _class_weights(class_weight, classes, totals)
    present = totals * weights > 0
    _require_two(classes, present)
    return weights, present


def _class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so unknown keys matter only if some class has no weight given.
    if unknown and len(class_weight) - len(unknown) < len(labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels[:20]}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def _require_two(classes: Array, present: Array) -> None:
    if np.count_nonzero(present) < 2:
        which = "" if present.all() else " with a weight above zero"
        raise ValueError(
            f"The number of classes has to be greater than one, but y has {present.sum()} class"
            f"{which}: {classes[present].tolist()}. Add rows of another class, or find outliers "
            'with task="outliers".'
        )
