"""Solves the problems of rows on a cluster: one, or one for each pair of classes in turn."""

from __future__ import annotations

from operator import methodcaller as call

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix, stack
from widemargin.core.resources import resolve_memory
from widemargin.core.settings import Settings
from widemargin.engine.rows.kernel_view import SourceRows, fit_kernel
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import Solutions
from widemargin.engine.solver.solver import Budget
from widemargin.model.hyperplanes import Hyperplanes
from widemargin.training.coefficient_layout import all_pairs
from widemargin.training.fit_coordinates import FitCoordinates
from widemargin.training.machines import Machines, MachineTable
from widemargin.training.progress import Meter
from widemargin.training.shortfalls import largest_feature
from widemargin.training.training_set import TrainingSet

from .coordinator import Coordinator
from .linear import Chunking
from .messages import ProblemSpec
from .pool import WorkerPool

# The client measures the kernel's scale on about this many rows. More would only cost traffic.
_SAMPLE_ROWS = 500


class ClusterFitter:
    """As `Fitter`. Its `data` comes with `fit`, and holds only the support vectors."""

    data: TrainingSet
    n_shared_values = 0

    def __init__(self, pool: WorkerPool, settings: Settings, team: Team) -> None:
        self.pool, self.settings, self.team = pool, settings, team
        dataset = pool.dataset
        self.pairs = all_pairs(len(dataset.class_weights))
        sample = stack(pool.ask(call("sample", 1 + int(dataset.counts.sum()) // _SAMPLE_ROWS)))
        source = SourceRows(sample, np.arange(len(sample)), True)
        self.kernel, self.scaling = fit_kernel(settings, dataset.n_features, self._moments)
        self.coordinates = FitCoordinates(source, self.kernel, self.scaling, settings)
        self.variation = self.coordinates.variation(self.coordinates.gram(source, team))
        self.budget = Budget(
            resolve_memory(settings.memory),
            settings.max_iter if settings.max_iter >= 0 else Budget.max_steps,
            settings.max_rounds or Budget.max_rounds,
            settings.relax,
        )
        # The support vectors of each class: their numbers, and their blocks in that order.
        self._numbers = [np.empty(0, np.intp)] * len(dataset.class_weights)
        self._blocks: list[list[Matrix]] = [[] for _ in dataset.class_weights]

    def fit(self, meter: Meter) -> tuple[MachineTable, Array]:
        """The machines, and the place in X of each row of `data`."""
        solved = [self._solve(index, meter) for index in range(len(self.pairs))]
        numbers, dataset = np.concatenate(self._numbers), self.pool.dataset
        sorter = np.argsort(numbers)
        class_starts = np.cumsum([0, *map(len, self._numbers)])
        table = MachineTable(class_starts, self.pairs)
        for index, (places, machine) in enumerate(solved):
            rows = sorter[np.searchsorted(numbers, places, sorter=sorter)]
            table.put(np.array([index]), table.cells(index, rows), machine)
        matrix = stack([block for blocks in self._blocks for block in blocks])
        # The model lists a class's rows in the order of `members`, which is that of X.
        # No rows were merged, so no coefficient has to be shared out by weight.
        rank, unbounded = np.argsort(sorter), np.full(len(numbers), np.inf)
        self.data = TrainingSet(
            matrix=matrix[sorter],
            members=rank,
            member_weights=unbounded,
            firsts=np.arange(len(numbers)),
            order=rank,
            weights=unbounded,
            targets=np.empty(0),
            classes=dataset.classes,
            class_weights=dataset.class_weights,
            class_starts=class_starts,
        )
        return table, numbers[sorter]

    def linear_model(self, table: MachineTable) -> tuple[Hyperplanes | None, Array]:
        """As `FitCoordinates.linear_model`."""
        matrix = self.data.matrix
        gram = self.coordinates.gram(SourceRows(matrix, self.data.order, True), Team())
        return self.coordinates.linear_model(gram, table, isinstance(matrix, Csr))

    def _moments(self) -> tuple[Array, Array]:
        weights, means, variances = map(np.array, zip(*self.pool.ask(call("moments")), strict=True))
        with np.errstate(all="ignore"):
            # About the first mean, so that a constant column stays exactly constant.
            mean = means[0] + np.average(means - means[0], 0, weights)
            return mean, np.average(variances + (means - mean) ** 2, 0, weights)

    def _solve(self, index: int, meter: Meter) -> tuple[Array, Machines]:
        """The places in X of a pair's support vectors, and its machine with only their `coef`."""
        dataset, (first, second) = self.pool.dataset, self.pairs[index].tolist()
        sign = 1.0 if len(self.pairs) == 1 else -1.0
        signs = {first: -sign, second: sign}
        totals = dataset.totals[list(signs)]
        mean_weight = float(totals.sum() / dataset.counts[list(signs)].sum())
        spec = ProblemSpec(
            self.settings,
            self.coordinates,
            signs,
            dataset.class_weights,
            self.variation,
            mean_weight,
        )
        form = spec.formulate(np.array(list(signs.values())), totals)
        method = Chunking if self.kernel.name == "linear" else Coordinator
        solver = method(self.pool, spec, form.problem, self.budget, self.team, meter.gauge(index))
        solution = self.pool.retry_on_worker_loss(solver.solve)

        def suspect() -> str:
            _, vectors = solver.rows(solution.coef.nonzero()[0])
            return largest_feature(vectors, np.arange(len(vectors)), self.settings)

        def constant_objective() -> float:
            if self.settings.task != "regress":
                return form.problem.constant_objective()  # A class counts as one row does.
            asking = call("open", spec), call("loss_of_constant", dataset.target_mean)
            return float(sum(self.pool.retry_on_worker_loss(lambda: self.pool.ask(*asking))))

        machine = form.machines(Solutions.of(solution), suspect, constant_objective)
        support = machine.coef.nonzero()[0]
        (places, vectors), machine.coef = solver.rows(support), machine.coef[support]
        owners = np.where(machine.coef * sign > 0, second, first)
        for code in signs:
            new = np.flatnonzero((owners == code) & ~np.isin(places, self._numbers[code]))
            self._numbers[code] = np.append(self._numbers[code], places[new])
            self._blocks[code].append(vectors[new])
        meter.finish(index, machine.totals.violation)
        return places, machine
