"""Saves the variables of a fit as it goes, so that it can resume.

The file is a signature; digests of the data and of the settings; for each problem the count of
its nonzero variables; their places; their values; and a digest of all that. Numbers are 8 bytes,
little-endian, and digests are SHA-256. Gradients are not kept, but computed afresh, so a resumed
fit is certified as any other is.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .engine.csr import Array
from .engine.problem import Problem
from .engine.scans import hash_rows
from .engine.solver import Solver
from .engine.table import Table
from .engine.team import Team
from .formats.atomic import FilePath, check_writable, replacing
from .settings import ParameterError

if TYPE_CHECKING:
    from .fitting import Desk, Fitter

LEAST_PAUSE, MOST_PAUSE = 1.0, 60.0
"""Seconds between saves. Within these, a kill loses about a tenth of the time spent so far."""
_SIGNATURE = b"widemargin checkpoint 1\n"
_DIGEST = sha256().digest_size
# These do not move the optimum, so they may change between runs.
_FREE_SETTINGS = ("memory", "max_iter", "max_rounds", "relax", "probability")
_PROBE_ROWS = 8

Watch = Callable[[Solver], None]


class Checkpoint:
    """The file at `path`, which any threads of `fitter` may report to. Use it with `with`."""

    def __init__(self, path: FilePath, fitter: Fitter, team: Team) -> None:
        if not isinstance(path, str | PathLike):
            raise ParameterError(f"checkpoint must be the path of a file, not {path!r}.")
        self.path = Path(path)
        check_writable(path)
        self._data, self._settings = _data_digest(fitter, team), _settings_digest(fitter)
        self._states = [(np.empty(0, np.int64), np.empty(0))] * len(fitter.pairs)
        if self.path.exists():
            self._read()
        self._lock = threading.Lock()
        self._unsaved = False
        self._started = time.monotonic()
        self._due = self._started + LEAST_PAUSE

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, *error: object) -> None:
        self._save()

    @contextmanager
    def following(
        self, index: int, desk: Desk, problem: Problem, watch: Watch | None
    ) -> Iterator[Watch]:
        """Start `problem` where it was left, and give a `watch` that also keeps its state."""
        self._resume(index, problem)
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
                self._save()
            raise
        assert desk.solution is not None
        self._note(index, desk.solution.beta)

    def _resume(self, index: int, problem: Problem) -> None:
        places, values = self._states[index]
        if len(places):
            beta = np.zeros(problem.variables.shape[1])
            if places.min() < 0 or places.max() >= len(beta):
                raise self._damaged()
            beta[places] = values
            problem.start_from(beta)

    def _note(self, index: int, beta: Array) -> None:
        places = np.flatnonzero(beta)
        if np.isfinite(beta).all():
            with self._lock:
                self._states[index], self._unsaved = (places, beta[places]), True
        if time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        with self._lock:
            if not self._unsaved:
                return
            began = time.monotonic()
            places, values = zip(*self._states, strict=True)
            numbers = np.concatenate([[len(part) for part in places], *places]).astype("<i8")
            body = self._head + numbers.tobytes()
            body += np.concatenate(values).astype("<f8").tobytes()
            if self.path.exists():  # it may have come since the fit began
                self._require_same_fit(self._read_head())
            with replacing(self.path) as file:
                file.write(body)
                file.write(sha256(body).digest())
            now, self._unsaved = time.monotonic(), False
            pause = max((now - self._started) / 10, 50 * (now - began), LEAST_PAUSE)
            self._due = now + min(pause, MOST_PAUSE)

    def _read(self) -> None:
        self._read_head()
        content = self.path.read_bytes()
        if sha256(content[:-_DIGEST]).digest() != content[-_DIGEST:]:
            raise self._damaged()
        self._require_same_fit(content)
        body, n_problems = content[len(self._head) : -_DIGEST], len(self._states)
        numbers = np.frombuffer(body, "<i8", len(body) // 8)
        counts, rest = numbers[:n_problems], numbers[n_problems:]
        if len(counts) < n_problems or counts.min() < 0 or 2 * counts.sum() != len(rest):
            raise self._damaged()
        places, values, ends = rest[: len(rest) // 2], rest[len(rest) // 2 :], np.cumsum(counts)
        if not np.isfinite(values := values.view("<f8")).all():
            raise self._damaged()
        self._states = list(zip(np.split(places, ends[:-1]), np.split(values, ends[:-1])))

    @property
    def _head(self) -> bytes:
        return _SIGNATURE + self._data + self._settings

    def _read_head(self) -> bytes:
        if self.path.is_file():
            with open(self.path, "rb") as file:
                if (head := file.read(len(self._head))).startswith(_SIGNATURE):
                    return head
        raise ValueError(
            f"{self.path} exists and is not a widemargin checkpoint, so it was left alone. "
            "Give checkpoint a new name."
        )

    def _require_same_fit(self, content: bytes) -> None:
        if not content.startswith(self._head):
            same_data = content.startswith(_SIGNATURE + self._data)
            other = "other settings" if same_data else "other rows, targets or weights"
            raise ValueError(
                f"{self.path} is the checkpoint of a fit with {other}. To start afresh, delete "
                "it or give checkpoint a new name."
            )

    def _damaged(self) -> ValueError:
        return ValueError(f"The checkpoint {self.path} is damaged. Delete it to start afresh.")


def _data_digest(fitter: Fitter, team: Team) -> bytes:
    data = fitter.data
    hashes = hash_rows(Table(data.matrix), np.zeros(len(data.matrix)), team)[data.order]
    labels = None if data.classes is None else data.classes.tolist()
    digest = sha256(repr((data.matrix.shape[1], labels)).encode())
    for values in (hashes, data.targets, data.weights):
        digest.update(values.tobytes())
    return digest.digest()


def _settings_digest(fitter: Fitter) -> bytes:
    settings = fitter.settings
    values = {item.name: getattr(settings, item.name) for item in fields(settings)}
    values |= {"kernel": settings.kernel_name, "class_weight": fitter.data.class_weights.tolist()}
    if fitter.kernel.function is not None:
        # A function is known by a few of its values, rounded past any threaded library's noise.
        rows = np.arange(min(len(fitter.data), _PROBE_ROWS))
        fitter.gram.block(rows, block := np.empty((len(rows), len(rows))), Team())
        values["kernel"] = [f"{value:.6g}" for value in block.flat]
    kept = sorted(item for item in values.items() if item[0] not in _FREE_SETTINGS)
    return sha256(repr(kept).encode()).digest()
