"""The five formulations as the engine's one problem, and their machines from its solutions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.settings import Settings
from widemargin.engine.solver.batch import Batch, Solutions, repeated, totals
from widemargin.engine.solver.feasible import meet_sums
from widemargin.engine.solver.problem import Outcome, Problem
from widemargin.engine.solver.small_problems import summarise

from . import shortfalls
from .machines import Machines, Remark, Totals

# A nu margin this small, against the kernel's variation, is nothing.
_VANISHED = 1e-9


class Formulation:
    """Problems of `rows`, given their targets (+1 or -1 to classify) and weights.

    Problem k has the entries `starts[k]:starts[k + 1]`. There is one problem if `starts` is left
    out, and always unless the task is to classify. `variation` is a typical size of the kernel's
    variation. If the rows only stand for those of a larger problem, `mean_weight` is the mean over
    that one.
    """

    def __init__(
        self,
        settings: Settings,
        rows: Array,
        targets: Array,
        weights: Array,
        variation: float,
        mean_weight: float | None = None,
        starts: Array | None = None,
    ) -> None:
        self.settings, self._variation = settings, variation
        starts = np.array([0, len(rows)]) if starts is None else starts
        count, n_variables = len(starts) - 1, len(rows) * (2 if settings.task == "regress" else 1)
        self._unit, tol = np.empty(count), np.empty(count)
        # `_unit` is each problem's bound on a coefficient, for a row of weight 1.
        self._unit.fill(settings.C)
        tol.fill(settings.solver_tol)
        self.batch = Batch(
            starts,
            rows,
            variables=np.zeros((4, n_variables)),
            groups=np.zeros(n_variables, np.uint8),
            tol=tol,
            least_margin=np.zeros(count),
            start_is_arbitrary=np.zeros(count, bool),
            regularized=settings.bias == "regularized",
        )
        if settings.task == "outliers":
            self._outliers(weights)
        elif settings.task == "regress":
            self._regression(targets, weights)
        elif settings.nu is None:
            # C classification has p = y, and beta between 0 and y C w. It starts at zero.
            self.batch.variables[0] = targets
            self._bound(targets * (settings.C * weights))
        else:
            self._nu_classification(settings.nu, targets, weights, mean_weight)

    @cached_property
    def problem(self) -> Problem:
        """The first problem, for callers that pose only one."""
        return self.batch.problem(0)

    def _bound(self, bounds: Array) -> None:
        """Each variable lies between 0 and its bound, which has either sign."""
        np.minimum(bounds, 0.0, out=self.batch.variables[2])
        np.maximum(bounds, 0.0, out=self.batch.variables[3])

    def _start_with_sums(self, *sums: Array | list[float]) -> None:
        """Given each group's sum in each problem."""
        batch = self.batch
        batch.n_groups = len(sums)
        meet_sums(batch.sides * batch.starts, batch.variables, batch.groups, np.array(sums).T)

    def _nu_classification(
        self, nu: float, signs: Array, weights: Array, mean_weight: float | None
    ) -> None:
        batch = self.batch
        total = totals(weights, batch.starts)
        counts = np.diff(batch.starts) if mean_weight is None else total / mean_weight
        self._unit = counts / total
        self._bound(signs * (repeated(self._unit, batch.starts) * weights))
        batch.groups[:], batch.start_is_arbitrary[:] = signs < 0, True
        batch.least_margin = _VANISHED * self._variation * np.minimum(1.0, nu * counts)
        self._start_with_sums(nu * counts / 2, -nu * counts / 2)

    def _regression(self, targets: Array, weights: Array) -> None:
        batch, settings = self.batch, self.settings
        p, _, lo, hi = batch.variables
        epsilon = settings.epsilon if settings.nu is None else 0.0
        p[::2], p[1::2] = targets - epsilon, targets + epsilon
        hi[::2] = settings.C * weights
        lo[1::2] = -hi[::2]
        if settings.nu is not None:
            # The halves come out equal and opposite, which meets both sums with no kernel work.
            batch.groups[1::2], half = 1, settings.nu * float(hi.sum()) / 2
            self._start_with_sums([half], [-half])

    def _outliers(self, weights: Array) -> None:
        assert self.settings.nu is not None
        batch, total = self.batch, self.settings.nu * float(weights.sum())
        self._unit[:], batch.variables[3], batch.start_is_arbitrary[:] = 1.0, weights, True
        batch.tol *= min(1.0, total)
        self._start_with_sums([total])

    def start_from(self, coef: Array, chosen: Array | None = None) -> None:
        """Start the problems in the mask `chosen` near these coefficients, one a row, which are in
        the units of the problems' variables."""
        # In regression, each half is clipped to its own side.
        self.batch.start_from(coef.repeat(self.batch.sides), chosen)

    def machines(
        self,
        solutions: Solutions,
        suspect: Callable[[], str] = str,
        constant_objective: Callable[[], float] | None = None,
    ) -> Machines:
        """Raises ValueError if rounding has left a useless model. The functions are as in
        `shortfalls.unresolved`, and the second is needed only if the rows stand for others."""
        # A free variable has p = score + intercept, so the multiplier is the intercept.
        settings, intercept = self.settings, solutions.first_multiplier
        coef, unit, scale, vanished = solutions.coef, self._unit, None, set()
        if settings.task == "outliers":
            intercept = np.array([self._boundary(solutions)])
        elif settings.nu is not None:
            margin = (solutions.last_multiplier - intercept) / 2
            intercept = (solutions.last_multiplier + intercept) / 2
            if settings.task == "regress":
                self._mend_sum(solutions)
            else:
                has_margin = margin > self.batch.least_margin
                vanished = set(np.flatnonzero(~has_margin).tolist())
                scale = 1 / np.where(has_margin, margin, 1.0)
                coef = coef * repeated(scale, solutions.starts)
                unit, intercept = unit * scale, intercept * scale

        unsolved, objective, violation, rounds, kernel_values = summarise(solutions.figures)
        if scale is not None:
            objective = float((solutions.objective * scale * scale).sum())
            violation = float((solutions.violation * scale).max())
        remarks = {}
        for k in sorted({*unsolved, *vanished, *solutions.singles}):
            remark = self._remark(solutions, k, k not in vanished, suspect, constant_objective)
            if remark.weights is not None and scale is not None:
                remark = remark._replace(weights=remark.weights * scale[k])
            if remark.reason or remark.weights is not None or remark.duality_gap is not None:
                remarks[k] = remark
        sums = Totals(objective, violation, rounds, kernel_values)
        return Machines(coef, intercept, unit, scale, solutions.steps, sums, remarks)

    def _remark(
        self,
        solutions: Solutions,
        k: int,
        has_margin: bool,
        suspect: Callable[[], str],
        constant_objective: Callable[[], float] | None,
    ) -> Remark:
        outcome, solution = solutions.outcome(k), solutions.singles.get(k)
        reason, is_sound = "", False
        if outcome in (Outcome.OUT_OF_STEPS, Outcome.OUT_OF_ROUNDS):
            reason = shortfalls.capped(outcome, self.settings)
        elif not has_margin:
            reason = shortfalls.NO_MARGIN
        elif outcome == Outcome.OUT_OF_PRECISION:
            assert solution is not None
            constant_objective = constant_objective or self.batch.problem(k).constant_objective
            reason = shortfalls.unresolved(solution, constant_objective, self.settings, suspect)
            is_sound = solution.is_sound
        if solution is None:
            return Remark(reason)
        gap = solution.relative_gap if outcome == Outcome.GAP_CLOSED else None
        return Remark(reason, is_sound, gap, solution.weights)

    def _boundary(self, solutions: Solutions) -> float:
        """Every row below its bound is on or inside the boundary, so must come out above 0."""
        multiplier, tol = float(solutions.first_multiplier[0]), float(self.batch.tol[0])
        top, bottom = float(solutions.top[0]), float(solutions.bottom[0])
        if not math.isfinite(top):
            top = multiplier + min(multiplier - bottom, tol)
        elif solutions.outcome(0) == Outcome.OUT_OF_PRECISION:
            # Its error bound may be anything.
            top = min(top, multiplier + tol + 1e-9 * abs(multiplier))
        intercept = max(multiplier, top)
        return intercept + 1e-6 * tol + 1e-13 * abs(intercept)

    def _mend_sum(self, solutions: Solutions) -> None:
        """In nu regression a coefficient is the difference of two halves, whose rounding upsets the
        coefficients' sum. A free one takes up a small error, and one over `tol` fails the fit."""
        single, coef, tol = solutions.singles.get(0), solutions.coef, self.batch.tol[0]
        if single is not None and single.weights is not None:
            return
        error = coef.sum()
        if not abs(error) * self._variation <= tol:
            # A small problem's certificate has already counted the rounding of both halves.
            if single is not None and single.outcome == Outcome.SOLVED:
                single.outcome = Outcome.OUT_OF_PRECISION
            return
        # A coefficient's bound is at least as large as either of its halves.
        halves = solutions.beta.reshape(-1, 2)
        room = np.minimum(np.abs(coef), np.abs(halves).max(axis=1) - np.abs(coef))
        violation = solutions.violation[0] + 2 * abs(error) * self._variation
        if len(room) and room.max() > 2 * abs(error) and violation <= tol:
            coef[room.argmax()] -= error
            solutions.violation[0] = violation


def require_feasible_nu(nu: float, totals: Array, classes: Any) -> None:
    """Each class of a pair must carry nu / 2 of the pair's weight."""
    light, heavy = totals.argmin(), totals.argmax()
    most = 2 * totals[light] / (totals[light] + totals[heavy])
    if nu > most * (1 + 1e-14):
        labels = classes.tolist()
        raise ValueError(
            f"The specified nu is infeasible: classes {labels[light]!r} and {labels[heavy]!r} have "
            f"weights {totals[light]:g} and {totals[heavy]:g}, so nu can be at most {most:.6g}, "
            f"not {nu:g}. Lower nu, or use class_weight='balanced'."
        )
