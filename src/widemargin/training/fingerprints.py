"""The digests by which a checkpoint knows the fit that it belongs to."""

from __future__ import annotations

from dataclasses import fields
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.rows.scans import first_of_equals, hash_rows
from widemargin.engine.rows.table import Table
from widemargin.engine.runtime.team import Team

from .fitting import Fitter
from .training_set import sorted_by_short_hash

# These do not move the optimum, so they may change between runs.
_FREE_SETTINGS = ("memory", "max_iter", "max_rounds", "relax", "probability")
# The digest of the data already covers this.
_DERIVED_SETTINGS = ("target_scale",)
_PROBE_ROWS = 8


class Fingerprint(NamedTuple):
    """SHA-256 digests. The order of the input rows changes neither."""

    data: bytes
    settings: bytes

    @classmethod
    def of(cls, fitter: Fitter, team: Team) -> Fingerprint:
        data = fitter.data
        # Adding zero turns -0.0 into 0.0. Rows that differ only so are merged, under either sign.
        targets = data.targets + 0.0
        # Balanced weights follow from the data, but their last bits depend on its order.
        balanced = isinstance(fitter.settings.class_weight, str)
        class_weight = "balanced" if balanced else data.class_weights.tolist()
        return cls(
            _data_digest(fitter, data.order, targets, data.weights, team),
            _settings_digest(fitter, class_weight, np.arange(min(len(data), _PROBE_ROWS))),
        )


def as_of_first_release(fitter: Fitter, team: Team) -> tuple[Fingerprint, Array]:
    """The fingerprint that version 0.1.0 gave this fit, and today's place for each of its rows.

    That version left rows whose shortened hashes tie in the order of the input, where they could
    also keep equal rows from being merged. It summed equal rows' weights in that order too.
    """
    data = fitter.data
    merged = data.merged_rows()
    targets, weights = data.targets[merged], np.zeros(len(merged))
    weights[data.members] = data.member_weights
    members, firsts = data.members, data.firsts
    if fitter.kernel.name != "precomputed":
        codes = data.class_starts.searchsorted(merged, "right") - 1
        table = Table(data.matrix)
        hashes = hash_rows(table, targets, team)
        members = sorted_by_short_hash(members, codes, hashes)[0]
        firsts = first_of_equals(table, targets, hashes, members).nonzero()[0]
    order, totals = members[firsts], np.add.reduceat(weights[members], firsts)
    fingerprint = Fingerprint(
        _data_digest(fitter, order, targets[order], totals, team),
        _settings_digest(fitter, data.class_weights.tolist(), merged[order[:_PROBE_ROWS]]),
    )
    return fingerprint, merged[order]


def _data_digest(fitter: Fitter, order: Array, targets: Array, weights: Array, team: Team) -> bytes:
    data = fitter.data
    hashes = hash_rows(Table(data.matrix), np.zeros(len(data.matrix)), team)[order]
    labels = None if data.classes is None else data.classes.tolist()
    digest = sha256(repr((data.matrix.shape[1], labels)).encode())
    for values in (hashes, targets, weights):
        digest.update(values.tobytes())
    return digest.digest()


def _settings_digest(fitter: Fitter, class_weight: str | list[float], probes: Array) -> bytes:
    """A kernel function is known by its values among the merged rows `probes`."""
    settings = fitter.settings
    values = {item.name: getattr(settings, item.name) for item in fields(settings)}
    values |= {"kernel": settings.kernel_name, "class_weight": class_weight}
    if fitter.kernel.function is not None:
        rows, places = np.unique(probes, return_inverse=True)
        fitter.gram.block(rows, block := np.empty((len(rows), len(rows))), Team())
        # Six digits are past any threaded library's noise.
        values["kernel"] = [f"{value:.6g}" for value in block[np.ix_(places, places)].flat]
    left_out = _FREE_SETTINGS + _DERIVED_SETTINGS
    kept = sorted(item for item in values.items() if item[0] not in left_out)
    return sha256(repr(kept).encode()).digest()
