"""Saves the variables of a fit as it goes, so that it can resume.

The file is a signature; digests of the data and of the settings; for each problem the count of
its nonzero variables; their places; their values; and a digest of all that. Numbers are 8 bytes,
little-endian, and digests are SHA-256. Gradients are not kept, but computed afresh, so a resumed
fit is certified as any other is.
"""

from __future__ import annotations

import stat
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from os import PathLike
from pathlib import Path

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.atomic import FilePath, check_writable, patiently, replacing
from widemargin.core.settings import ParameterError
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import Batch, Solutions
from widemargin.engine.solver.solver import Solver

from .coefficient_layout import pair_rows
from .fingerprints import Fingerprint, as_of_first_release
from .fitting import Fitter
from .pair_sets import PairSet

LEAST_PAUSE, MOST_PAUSE = 1.0, 60.0
"""Seconds between saves. Within these, a kill loses about a tenth of the time spent so far."""
LASTING_FAILURE = 10.0
"""Seconds for which saves may keep failing before the fit warns of it."""
_SIGNATURE = b"widemargin checkpoint 1\n"
_DIGEST = sha256().digest_size

Watch = Callable[[Solver], None]


class Checkpoint:
    """The file at `path`, which any threads of `fitter` may report to. Use it with `with`."""

    def __init__(self, path: FilePath, fitter: Fitter, team: Team) -> None:
        if not isinstance(path, str | PathLike):
            raise ParameterError(f"checkpoint must be the path of a file, not {path!r}.")
        self.path = Path(path)
        check_writable(path)
        self._fingerprint = Fingerprint.of(fitter, team)
        self._accepted = [self._fingerprint]
        self._states = [(np.empty(0, np.int64), np.empty(0))] * len(fitter.pairs)
        if self.path.exists():
            self._read(fitter, team)
        self._lock = threading.Lock()
        self._unsaved = self._warned = False
        self._failing_since: float | None = None
        self._started = time.monotonic()
        self._due = self._started + LEAST_PAUSE

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, *error: object) -> None:
        # No later save will make up for this one. Yet a failure must not cost the user the model.
        try:
            patiently(self._save)
        except OSError as failure:
            self._warn(failure, "It does not hold the fit's last state.")

    def resume(self, pairs: PairSet, batch: Batch) -> None:
        """Start the problems where they were left."""
        begun = np.array([len(self._states[index][0]) > 0 for index in pairs.indices.tolist()])
        if begun.any():
            counts = batch.sides * np.diff(batch.starts)
            beta = np.concatenate(list(map(self._variables, pairs.indices, counts)))
            batch.start_from(beta, begun)

    def note(
        self, pairs: PairSet, batch: Batch, solutions: Solutions, ended: Iterable[int]
    ) -> None:
        """Keep the final state of the pairs at these places in the set."""
        for k in ended:
            self._note(int(pairs.indices[k]), solutions.beta[batch.places(k)[1]])

    @contextmanager
    def following(self, index: int, watch: Watch | None) -> Iterator[Watch]:
        """A `watch` that also keeps the state of a pair that is solved by itself."""
        latest: Solver | None = None
        noted_for = 0.0

        def follow(solver: Solver) -> None:
            nonlocal latest, noted_for
            latest, due = solver, self._due
            # Another problem's save must not keep this one waiting for ever.
            if due != noted_for or time.monotonic() >= due:
                noted_for = due
                self._note(index, solver.beta())
            if watch is not None:
                watch(solver)

        try:
            yield follow
        except BaseException:
            if latest is not None:
                self._note(index, latest.beta())
                self._save_or_postpone()
            raise
        if latest is not None:  # The other pairs of its set may yet be interrupted.
            self._note(index, latest.beta())

    def _variables(self, index: int, count: int) -> Array:
        """All `count` variables of a problem, with the zeros that the file leaves out."""
        places, values = self._states[index]
        if ((places < 0) | (places >= count)).any():
            raise self._damaged()
        beta = np.zeros(count)
        beta[places] = values
        return beta

    def _note(self, index: int, beta: Array) -> None:
        places = np.flatnonzero(beta)
        if np.isfinite(beta).all():
            with self._lock:
                self._states[index], self._unsaved = (places, beta[places]), True
        if time.monotonic() >= self._due:
            self._save_or_postpone()

    def _save_or_postpone(self) -> None:
        try:
            self._save()
        except OSError as failure:
            with self._lock:
                now = time.monotonic()
                if self._failing_since is None:
                    self._failing_since = now
                if now - self._failing_since >= LASTING_FAILURE and not self._warned:
                    self._warned = True
                    self._warn(failure, "The fit goes on, and will keep trying to save it.")

    def _warn(self, failure: OSError, consequence: str) -> None:
        message = f"The checkpoint {self.path} cannot be saved: {failure.strerror or failure}."
        warnings.warn(f"{message} {consequence}", stacklevel=4)

    def _save(self) -> None:
        with self._lock:
            if not self._unsaved:
                return
            began = time.monotonic()
            try:
                self._write()
                self._unsaved, self._warned, self._failing_since = False, False, None
            finally:
                now = time.monotonic()
                pause = max((now - self._started) / 10, 50 * (now - began), LEAST_PAUSE)
                self._due = now + min(pause, MOST_PAUSE)

    def _write(self) -> None:
        places, values = zip(*self._states, strict=True)
        numbers = np.concatenate([[len(part) for part in places], *places]).astype("<i8")
        body = b"".join([_SIGNATURE, *self._fingerprint, numbers.tobytes()])
        body += np.concatenate(values).astype("<f8").tobytes()
        if self.path.exists():  # it may have come since the fit began
            self._require_same_fit(self._read_fingerprint())
        with replacing(self.path, patient=False) as file:
            file.write(body)
            file.write(sha256(body).digest())

    def _read(self, fitter: Fitter, team: Team) -> None:
        found = patiently(self._read_fingerprint)
        content = patiently(self.path.read_bytes)
        if sha256(content[:-_DIGEST]).digest() != content[-_DIGEST:]:
            raise self._damaged()
        new_rows = None
        if found != self._fingerprint:
            earlier, new_rows = as_of_first_release(fitter, team)
            self._accepted.append(earlier)
        self._require_same_fit(found)
        self._states = self._parse(content[len(_SIGNATURE) + 2 * _DIGEST : -_DIGEST])
        if new_rows is not None:
            self._renumber(new_rows, fitter)

    def _parse(self, body: bytes) -> list[tuple[Array, Array]]:
        n_problems = len(self._states)
        numbers = np.frombuffer(body, "<i8", len(body) // 8)
        counts, rest = numbers[:n_problems], numbers[n_problems:]
        if len(counts) < n_problems or counts.min() < 0 or 2 * counts.sum() != len(rest):
            raise self._damaged()
        places, values, ends = rest[: len(rest) // 2], rest[len(rest) // 2 :], np.cumsum(counts)
        if not np.isfinite(values := values.view("<f8")).all():
            raise self._damaged()
        return list(zip(np.split(places, ends[:-1]), np.split(values, ends[:-1])))

    def _renumber(self, new_rows: Array, fitter: Fitter) -> None:
        """Move the variables of the file's row i to row `new_rows[i]`, adding any that meet."""
        sides = 2 if fitter.settings.task == "regress" else 1
        # In both numberings the rows are grouped by class, and the classes are in one order.
        codes = fitter.data.class_starts.searchsorted(new_rows, "right") - 1
        by_class = np.split(new_rows, np.flatnonzero(np.diff(codes)) + 1)
        for index, pair in enumerate(fitter.pairs.tolist()):
            rows = np.concatenate([by_class[code] for code in sorted(set(pair))])
            beta = self._variables(index, sides * len(rows)).reshape(-1, sides)
            own = pair_rows(fitter.data.class_starts, fitter.pairs[index : index + 1])[1]
            moved = np.zeros((len(own), sides))
            np.add.at(moved, own.searchsorted(rows), beta)
            places = np.flatnonzero(moved)
            self._states[index] = places, moved.ravel()[places]

    def _read_fingerprint(self) -> Fingerprint:
        if stat.S_ISREG(self.path.stat().st_mode):
            with open(self.path, "rb") as file:
                if file.read(len(_SIGNATURE)) == _SIGNATURE:
                    return Fingerprint(file.read(_DIGEST), file.read(_DIGEST))
        raise ValueError(
            f"{self.path} exists and is not a widemargin checkpoint, so it was left alone. "
            "Give checkpoint a new name."
        )

    def _require_same_fit(self, found: Fingerprint) -> None:
        if found not in self._accepted:
            same_data = any(found.data == own.data for own in self._accepted)
            other = "other settings" if same_data else "other rows, targets or weights"
            raise ValueError(
                f"{self.path} is the checkpoint of a fit with {other}. To start afresh, delete "
                "it or give checkpoint a new name."
            )

    def _damaged(self) -> ValueError:
        return ValueError(f"The checkpoint {self.path} is damaged. Delete it to start afresh.")
