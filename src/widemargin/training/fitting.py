"""Solves the problems of a training set: one, or one for each pair of classes."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from widemargin.core.arrays import Array, Csr
from widemargin.core.class_pairs import class_pairs
from widemargin.core.kernels import Kernel
from widemargin.core.resources import resolve_memory
from widemargin.core.settings import Settings
from widemargin.engine.gram.cache import CachedGram
from widemargin.engine.gram.grams import DEAR_VALUE, FeatureGram, Gram, SharedGram, StoredGram
from widemargin.engine.linear.gram import LinearGram
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.team import Result, Team
from widemargin.engine.solver.problem import Problem, Solution
from widemargin.engine.solver.rounds import WHOLE_SIZE, Budget
from widemargin.engine.solver.solver import Solver
from widemargin.engine.solving import solve
from widemargin.model.hyperplanes import Hyperplanes

from . import small_pairs
from .fit_coordinates import Space
from .formulations import Formulation, Machine, require_feasible_nu
from .given_kernels import called, precomputed
from .progress import Meter
from .shortfalls import largest_feature
from .training_set import TrainingSet

_POLISHED_ROWS = 256
# A smaller problem is mostly Python, so threads would only pass the GIL to and fro.
_THREADED_ROWS = 160


@dataclass(eq=False)
class Part:
    """The merged rows of one problem, with their targets (+1 or -1 to classify) and weights."""

    rows: Array
    targets: Array
    weights: Array


@dataclass(eq=False)
class Desk:
    """One part's kernel values and budget, which serve any number of solves in turn."""

    part: Part
    gram: Gram
    budget: Budget
    solution: Solution | None = None
    """That of the latest solve."""


@dataclass(frozen=True, eq=False)
class Shared:
    """Kernel values among the merged rows that are already stored, and their `spread`."""

    gram: StoredGram
    spread: float


class Calibrating(Protocol):
    def add(self, index: int, desk: Desk, machine: Machine, team: Team) -> None:
        """Called after each solve, while the problem's desk is still there."""

    def small_folds(self) -> small_pairs.Folds:
        """The same work, for pairs that are solved together."""


class Checkpointing(Protocol):
    def following(
        self, index: int, desk: Desk, problem: Problem, watch: Callable[[Solver], None] | None
    ) -> AbstractContextManager[Callable[[Solver], None]]:
        """Start `problem` where it was left, and give a `watch` that also keeps its state."""


class Fitter:
    """A training set with its kernel, ready to solve any of its problems."""

    feature_names: tuple[str, ...] | None = None
    """For messages, if the columns have names."""

    def __init__(
        self, data: TrainingSet, settings: Settings, team: Team, shared: Shared | None = None
    ) -> None:
        self.data, self.settings = data, settings
        self.memory = resolve_memory(settings.memory)
        self.pairs = [(0, 0)] if data.classes is None else class_pairs(len(data.classes))
        self._starts = data.class_starts.tolist()
        sizes = [stop - start for start, stop in pairwise(self._starts)]
        self._largest_problem = sum(sorted(sizes)[-2:])
        self.weights = data.weights
        if data.classes is not None:
            self.weights = data.weights * data.class_weights.repeat(sizes)
            if settings.nu is not None:
                totals = np.add.reduceat(self.weights, data.class_starts[:-1])
                require_feasible_nu(settings.nu, totals, data.classes)
        self.scaling, self.spread, self.shared_values = None, 1.0, 0
        self._space: Space | None = None
        if settings.kernel_name == "precomputed":
            self.kernel = Kernel("precomputed")
        else:
            geometry = SourceRows(data.matrix, data.order, settings.standardize)
            self.kernel, self.scaling = geometry.fit(settings, data.weights, team)
        self.gram: Gram
        if shared is not None:
            self.gram, self.spread = shared.gram, shared.spread
        elif self.kernel.name in ("precomputed", "callable"):
            kernel, scaling = self.kernel, self.scaling
            given = called(data, kernel, scaling) if kernel.function else precomputed(data)
            self.gram, self.spread, self.shared_values = given.gram, given.spread, given.computed
        else:
            self.gram = self._built_in(geometry, team)

    def part(self, index: int) -> Part:
        """The problem of pair `index`. Of two classes the second is +1, and of more the first."""
        data = self.data
        if data.classes is None:
            return Part(np.arange(len(data)), data.targets, self.weights)
        first, second = self.pairs[index]
        starts = self._starts
        split = starts[first + 1] - starts[first]
        rows = np.concatenate(
            (
                np.arange(starts[first], starts[first + 1]),
                np.arange(starts[second], starts[second + 1]),
            )
        )
        signs = np.empty(len(rows))
        signs[:split], signs[split:] = (-1, 1) if len(self.pairs) == 1 else (1, -1)
        return Part(rows, signs, self.weights[rows])

    def fit(
        self,
        starts: list[Array | None] | None,
        team: Team,
        meter: Meter,
        calibrator: Calibrating | None = None,
        checkpoint: Checkpointing | None = None,
    ) -> list[Machine]:
        """A machine for each problem. `starts` may give each a coefficient for its every row."""
        quick = {} if starts or checkpoint else self._small_pairs(team, meter, calibrator)
        if len(quick) == len(self.pairs):
            return list(quick.values())

        def fit_one(index: int, team: Team) -> Machine:
            if index in quick:
                return quick[index]
            desk = self.desk(index)
            form = self.formulate(desk.part, self.settings)
            if starts is not None and (start := starts[index]) is not None:
                form.start_from(start)
            watch = meter.watcher(index)
            if checkpoint is None:
                machine = self.solve(desk, form, team, watch)
            else:
                with checkpoint.following(index, desk, form.problem, watch) as watch:
                    machine = self.solve(desk, form, team, watch)
            if calibrator is not None:
                calibrator.add(index, desk, machine, team)
            meter.finish(index, machine.violation)
            return machine

        return self.each_pair(fit_one, team)

    def each_pair(self, function: Callable[[int, Team], Result], team: Team) -> list[Result]:
        """`function(index, team)` for each problem, as many at once as the memory allows."""
        at_once = int(self.memory // self._problem_bytes())
        if self.kernel.function or self._largest_problem < _THREADED_ROWS:
            at_once = 1
        return team.map(function, range(len(self.pairs)), at_once)

    def desk(self, index: int) -> Desk:
        settings, gram = self.settings, self.gram
        part, n_bytes = self.part(index), self._problem_bytes()
        if self._caches(len(part.rows)):
            assert isinstance(gram, FeatureGram)
            capacity = int(0.75 * n_bytes / (4 * len(part.rows)))
            gram = CachedGram(gram, part.rows, capacity)
            n_bytes -= gram.matrix.nbytes
        budget = Budget(
            n_bytes,
            settings.max_iter if settings.max_iter >= 0 else Budget.max_steps,
            settings.max_rounds or Budget.max_rounds,
            settings.relax,
            len(self.data) <= _POLISHED_ROWS,
        )
        return Desk(part, gram, budget)

    def formulate(self, part: Part, settings: Settings) -> Formulation:
        return Formulation(settings, part.rows, part.targets, part.weights, self.spread)

    def solve(
        self,
        desk: Desk,
        form: Formulation,
        team: Team,
        watch: Callable[[Solver], None] | None = None,
    ) -> Machine:
        desk.solution = solve(form.problem, desk.gram, desk.budget, team, watch)
        return form.machine(desk.solution, self._suspect)

    def linear_model(self, machines: list[Machine]) -> tuple[Hyperplanes | None, Array]:
        """As `Space.linear_model`."""
        assert self._space is not None and isinstance(self.gram, LinearGram)
        return self._space.linear_model(self.gram, machines, isinstance(self.data.matrix, Csr))

    def _small_pairs(
        self, team: Team, meter: Meter, calibrator: Calibrating | None
    ) -> dict[int, Machine]:
        """The machines of the pairs that can be solved together, by their index."""
        gram = self.gram
        if not (
            small_pairs.suits(self.settings)
            and self._largest_problem <= small_pairs.MOST_ROWS
            and (
                isinstance(gram, SharedGram) or (isinstance(gram, FeatureGram) and gram.cheap_lines)
            )
        ):
            return {}
        pairs = self.pairs if len(self.pairs) > 1 else [(1, 0)]
        polish = len(self.data) <= _POLISHED_ROWS
        folds = None if calibrator is None else calibrator.small_folds()
        at_once = int(self.memory / (24 * self._largest_problem**2))
        machines = small_pairs.solve_pairs(
            gram,
            self.data.class_starts,
            pairs,
            self.weights,
            self.settings,
            polish,
            folds,
            team,
            at_once,
        )
        solved = {}
        for index, machine in enumerate(machines):
            if machine is not None:
                solved[index] = machine
                meter.finish(index, machine.violation)
        return solved

    def _suspect(self) -> str:
        return largest_feature(self.data.matrix, self.data.order, self.settings, self.feature_names)

    def _problem_bytes(self) -> float:
        """The memory for each problem. It must not depend on the threads, or the bits would."""
        if len(self.pairs) == 1:
            return self.memory
        return min(self.memory, max(self.memory / 16, 6.0 * self._largest_problem**2))

    def _caches(self, n_rows: int) -> bool:
        gram = self.gram
        return gram.value_cost > DEAR_VALUE and n_rows > WHOLE_SIZE and gram.allows_float32

    def _built_in(self, geometry: SourceRows, team: Team) -> Gram:
        settings, linear = self.settings, self.kernel.name == "linear"
        self._space = Space(geometry, self.kernel, self.scaling, settings)
        gram = self._space.gram(geometry, team)
        if settings.nu is not None:
            self.spread = self._space.spread(gram)
        n_bytes = 8 * len(self.data) ** 2
        if not linear and n_bytes < 0.75 * self.memory and self._worth_storing(gram, team):
            shared = SharedGram(gram, team)
            self.memory -= n_bytes
            self.shared_values = shared.computed
            return shared
        return gram

    def _worth_storing(self, gram: FeatureGram, team: Team) -> bool:
        """Whether the whole matrix, once and in float64, costs less than the solver's passes.

        It does if values are dear and over about a third of the rows are support vectors.
        """
        if self._largest_problem <= 2 * WHOLE_SIZE:
            return gram.value_cost > DEAR_VALUE / 2
        if gram.value_cost < 4 * DEAR_VALUE:  # below this, a large matrix costs more to move
            return False
        part = self.part(0)
        step = math.ceil(len(part.rows) / (WHOLE_SIZE // 2))
        sample = Part(
            *(values[::step].copy() for values in (part.rows, part.targets, part.weights))
        )
        problem = self.formulate(sample, self.settings).problem
        coef = Solver(problem, gram, Budget(0, max_rounds=1), team).solve().coef
        share = np.count_nonzero(coef) / len(coef)
        # Support vectors tend to grow as the rows to the power of their share in a small sample.
        return bool(share * step ** (share - 1) > 0.5)
