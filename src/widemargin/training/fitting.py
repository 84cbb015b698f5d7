"""Solves the problems of a training set: one, or one for each pair of classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from widemargin.core.arrays import Array, Csr
from widemargin.core.kernels import Kernel
from widemargin.core.resources import resolve_memory
from widemargin.core.settings import Settings
from widemargin.engine.gram.grams import FeatureGram, Gram
from widemargin.engine.kept import plan
from widemargin.engine.kept.plan import Forecast, Storage, Use
from widemargin.engine.kept.stored_grams import StoredGram
from widemargin.engine.linear.attempts import suits_the_dual
from widemargin.engine.many import AfterSmall, SolveOne, solve_batch
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import Batch, Solutions
from widemargin.engine.solver.problem import Problem, Solution
from widemargin.engine.solver.rounds import WHOLE_SIZE, Budget
from widemargin.engine.solving import Watcher, solve
from widemargin.model.hyperplanes import Hyperplanes

from . import pair_sets
from .class_blocks import ClassBlock, class_blocks, quickest_size
from .coefficient_layout import all_pairs, pair_rows
from .fit_coordinates import FitCoordinates
from .forecast import forecast
from .formulations import Formulation, require_feasible_nu
from .given_kernels import called, precomputed
from .machines import Machines, MachineTable
from .pair_sets import PairSet, divide_pairs
from .progress import Meter
from .shortfalls import largest_feature
from .training_set import TrainingSet

# A fit of so few rows takes so little time that it goes on well past `tol`.
_POLISHED_ROWS = 256


@dataclass(frozen=True, eq=False)
class Shared:
    """Kernel values among the merged rows that are already stored, and their `variation`."""

    gram: StoredGram
    variation: float


class Starting(Protocol):
    def start(self, pairs: PairSet, form: Formulation) -> None:
        """Move the starts of the problems that `form` has made of `pairs`."""


class Calibrating(Protocol):
    def add(self, pairs: PairSet, solutions: Solutions, machines: Machines, team: Team) -> None:
        """Called after each solve, while the pairs' kernel values are still there."""


class Checkpointing(Protocol):
    def resume(self, pairs: PairSet, batch: Batch) -> None:
        """Start the problems where they were left."""

    def following(self, index: int, watch: Watcher | None) -> AbstractContextManager[Watcher]:
        """A `watch` that also keeps the state of a pair that is solved by itself."""

    def note(
        self, pairs: PairSet, batch: Batch, solutions: Solutions, ended: Iterable[int]
    ) -> None:
        """Keep the final state of the pairs at these places in the set."""


class Fitter:
    """A training set with its kernel, ready to solve any of its problems."""

    feature_names: tuple[str, ...] | None = None
    """For messages, if the columns have names."""

    def __init__(
        self, data: TrainingSet, settings: Settings, team: Team, shared: Shared | None = None
    ) -> None:
        self.data, self.settings = data, settings
        self.memory = resolve_memory(settings.memory)
        self.pairs = all_pairs(len(data.class_weights))
        """The two class numbers of each pair. A `PairSet` holds some of them."""
        sizes = [stop - start for start, stop in pairwise(data.class_starts.tolist())]
        self._largest_problem = sum(sorted(sizes)[-2:])
        self.weights = data.weights
        if data.classes is not None:
            if settings.class_weight is not None:
                self.weights = data.weights * data.class_weights.repeat(sizes)
            if settings.nu is not None:
                totals = np.add.reduceat(self.weights, data.class_starts[:-1])
                require_feasible_nu(settings.nu, totals, data.classes)
        self.scaling, self.variation = None, 1.0
        self.n_shared_values = 0
        """How many kernel values were computed once for all the problems."""
        self._coordinates: FitCoordinates | None = None
        if settings.kernel_name == "precomputed":
            self.kernel = Kernel("precomputed")
        else:
            source = SourceRows(data.matrix, data.order, settings.standardize)
            self.kernel, self.scaling = source.fit(settings, data.weights, team)
        self.gram: Gram
        if shared is not None:
            self.gram, self.variation = shared.gram, shared.variation
            return
        if self.kernel.name in ("precomputed", "callable"):
            if self.kernel.function:
                given = called(data, self.kernel, self.scaling, team)
            else:
                given = precomputed(data, team)
            rows = np.arange(len(data))
            self.gram = plan.planned_gram(given.gram, Use.FIT, rows, self.memory, team)
            self.variation, self.n_shared_values = given.variation, given.computed
            self.memory -= self.gram.n_bytes
            self.n_shared_values += self.gram.computed
        else:
            self._coordinates = FitCoordinates(source, self.kernel, self.scaling, settings)
            self.gram = gram = self._coordinates.gram(source, team)
            if settings.nu is not None:
                self.variation = self._coordinates.variation(gram)

    def fit(
        self,
        start: Starting | None,
        team: Team,
        meter: Meter,
        calibrator: Calibrating | None = None,
        checkpoint: Checkpointing | None = None,
    ) -> MachineTable:
        table = self.new_table()

        def fit_set(pairs: PairSet, team: Team) -> None:
            def solve_one(k: int, problem: Problem, budget: Budget, team: Team) -> Solution:
                """For a problem that `solve_batch` does not finish in its compiled job."""
                index = int(pairs.indices[k])
                watch = meter.watcher(index)
                if checkpoint is None:
                    solution = solve(problem, pairs.gram, budget, team, watch)
                else:
                    with checkpoint.following(index, watch) as follow:
                        solution = solve(problem, pairs.gram, budget, team, follow)
                if len(pairs.indices) > 1:
                    meter.solved(index, solution.violation)
                return solution

            def after_small(solutions: Solutions, ended: Array) -> None:
                if checkpoint is not None:
                    checkpoint.note(pairs, form.batch, solutions, ended.tolist())
                meter.solved(pairs.indices[ended], float(solutions.violation[ended].max()))

            form = self.formulate(pairs, self.settings)
            if start is not None:
                start.start(pairs, form)
            if checkpoint is not None:
                checkpoint.resume(pairs, form.batch)
            solutions, machines = self.solve(pairs, form, team, solve_one, after_small)
            if checkpoint is not None:
                checkpoint.note(pairs, form.batch, solutions, range(len(form.batch)))
            table.put(pairs.indices, pairs.cells, machines)
            if calibrator is not None:
                calibrator.add(pairs, solutions, machines, team)
            meter.finish(pairs.indices, machines.totals.violation)

        self.each_set(fit_set, team)
        return table

    def new_table(self) -> MachineTable:
        return MachineTable(self.data.class_starts, self.pairs)

    def each_set(self, function: Callable[[PairSet, Team], None], team: Team) -> None:
        """Call `function` on sets that hold every pair once."""
        storage = self._choose_storage(team)
        if storage is Storage.AS_IT_IS:
            return self._each_set_of(np.arange(len(self.pairs)), self.gram, function, team)
        most_rows = plan.most_stored_rows(storage, self.memory)
        starts = self.data.class_starts
        size = quickest_size(starts, most_rows, self.gram.value_cost, storage.item_bytes)
        for block in class_blocks(starts, size):
            gram = self._stored(block, storage, team) if len(block.rows) <= most_rows else self.gram
            self._each_set_of(block.pairs, gram, function, team)
            del gram  # so that its memory is free before the next block takes its own

    def _choose_storage(self, team: Team) -> Storage:
        gram, largest = self.gram, self._largest_problem
        if not isinstance(gram, FeatureGram):
            return Storage.AS_IT_IS
        if gram.is_linear:
            # Only the dual method reads kernel values.
            mean_rows = len(self.data) * min(1, 2 / len(self.data.class_weights))
            if not suits_the_dual(gram, mean_rows):
                return Storage.AS_IT_IS
        return plan.choose_fit_storage(gram, len(self.data), largest, lambda: self._forecast(team))

    def _forecast(self, team: Team) -> Forecast:
        data = self.data

        def pose(rows: Array, signs: Array) -> Problem:
            targets = data.targets[rows] if data.classes is None else signs
            weights = self.weights[rows]
            return Formulation(self.settings, rows, targets, weights, self.variation).problem

        most_rows = plan.most_stored_rows(Storage.STORE_FLOAT32, self.memory)
        n_stored = sum(block.n_values for block in class_blocks(data.class_starts, most_rows))
        return forecast(self.gram, data.class_starts, self.pairs, pose, n_stored, team)

    def _stored(self, block: ClassBlock, storage: Storage, team: Team) -> Gram:
        assert isinstance(self.gram, FeatureGram)
        gram = plan.stored_classes(self.gram, storage, block.rows, block.edges, block.split, team)
        self.n_shared_values += gram.computed
        return gram

    def _each_set_of(
        self, indices: Array, gram: Gram, function: Callable[[PairSet, Team], None], team: Team
    ) -> None:
        """For these pairs, whose values `gram` has. The threads share each set of small pairs in
        turn, and then take the large pairs side by side, as the memory allows."""
        count, largest = len(indices), self._largest_problem
        memory = self.memory - (gram.n_bytes - self.gram.n_bytes)
        # A pair whose kernel rows are cached needs a set, and so a cache, of its own.
        caches = plan.choose_storage(gram, Use.PROBLEM, largest, memory) is Storage.CACHE
        n_bytes = self._problem_bytes(memory)
        at_once = int(memory // n_bytes)
        if self.kernel.function and not gram.is_stored:
            at_once = 1  # A user's function need not be safe to call from several threads.
        if count == 1 or (largest <= WHOLE_SIZE and pair_sets.fit_in_one_set(count, largest)):
            return function(self.pair_set(indices, gram, n_bytes, at_once, team), team)
        most_rows = WHOLE_SIZE if caches else pair_sets.MOST_SHARED_ROWS
        sets, large = divide_pairs(self.data.class_starts, self.pairs[indices], most_rows)
        for places in sets:
            function(self.pair_set(indices[places], gram, n_bytes, at_once, team), team)

        def take_alone(index: int, team: Team) -> None:
            function(self.pair_set(np.array([index]), gram, n_bytes, 1, team), team)

        team.map(take_alone, indices[large].tolist(), at_once)

    def pair_set(
        self, indices: Array, shared: Gram, n_bytes: float, at_once: int, team: Team
    ) -> PairSet:
        """Each of these pairs may use `n_bytes`, beyond what `shared` holds."""
        data, settings, gram = self.data, self.settings, shared
        starts, rows, cells, signs = pair_rows(data.class_starts, self.pairs.take(indices, 0))
        if len(indices) == 1:
            gram = plan.planned_gram(gram, Use.PROBLEM, rows, n_bytes, team)
        budget = Budget(
            n_bytes - (gram.n_bytes - shared.n_bytes),
            settings.max_iter if settings.max_iter >= 0 else Budget.max_steps,
            settings.max_rounds or Budget.max_rounds,
            settings.relax,
            len(data) <= _POLISHED_ROWS,
        )
        targets = data.targets if data.classes is None else signs
        weights = self.weights[rows]
        return PairSet(indices, starts, rows, cells, targets, weights, gram, budget, at_once)

    def formulate(self, pairs: PairSet, settings: Settings) -> Formulation:
        return Formulation(
            settings, pairs.rows, pairs.targets, pairs.weights, self.variation, None, pairs.starts
        )

    def solve(
        self,
        pairs: PairSet,
        form: Formulation,
        team: Team,
        solve_one: SolveOne | None = None,
        after_small: AfterSmall | None = None,
    ) -> tuple[Solutions, Machines]:
        gram, budget, at_once = pairs.gram, pairs.budget, pairs.at_once
        found = solve_batch(
            form.batch, gram, budget, team, at_once, solve_one, after_small=after_small
        )
        return found, form.machines(found, self._describe_largest_feature)

    def linear_model(self, table: MachineTable) -> tuple[Hyperplanes | None, Array]:
        """As `FitCoordinates.linear_model`."""
        assert self._coordinates is not None
        return self._coordinates.linear_model(self.gram, table, isinstance(self.data.matrix, Csr))

    def _describe_largest_feature(self) -> str:
        return largest_feature(self.data.matrix, self.data.order, self.settings, self.feature_names)

    def _problem_bytes(self, memory: float) -> float:
        """Each problem's share. It must not depend on the threads, or the bits would."""
        if len(self.pairs) == 1:
            return memory
        # Sixteen problems may run side by side, unless that leaves one too little to cache its
        # float32 kernel matrix, at 4 bytes a value, and to hold a working set besides.
        return min(memory, max(memory / 16, 6.0 * self._largest_problem**2))
