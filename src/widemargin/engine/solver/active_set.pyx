"""The variables of some rows, with their gradients, and the linear passes over them."""

from libc.math cimport INFINITY, NAN, isfinite

import numpy as np

from .optimality cimport (
    BETA, HI, LO, P, GroupSurvey, empty_survey, objective_of_bias, objective_of_variable, observe,
    observe_worst_case, settle, violation_of,
)

cdef enum:
    SCORE, ERROR  # the rows of `bounded_scores`


cdef class ActiveSet:
    """Each row has `sides` variables, one or two, and their gradient is p less the row's score.

    `variables` is a table of p, beta, lo and hi. `bounded_scores` has the scores K beta in its
    first row, and bounds on their errors in its second. Both arrays are changed in place. `bias` is
    a regularised bias, which is the sum of all beta, or else NaN.

    `survey` sets the rest, in the terms of optimality.pxd: each group's `top`, `bottom` and
    multiplier, with the sum and the number of its free variables' gradients. `gap` is the widest
    top - bottom, and `gap_error` is the lesser error bound of the two gradients that set it.
    It steers the descent and proves nothing. Being the lesser, it keeps one doubtful row from
    ending a descent that can still improve the others.
    """

    def __init__(self, rows, variables, bounded_scores, groups, Py_ssize_t n_groups,
                 double bias=NAN):
        self.rows, self.variables, self.groups = rows, variables, groups
        self.bounded_scores = bounded_scores
        self._rows, self._groups = rows, groups
        self.n_groups, self.bias = n_groups, bias
        cdef double[:, ::1] table = variables
        self._p, self._beta, self._lo, self._hi = table[P], table[BETA], table[LO], table[HI]
        table = bounded_scores
        self._scores, self._errors = table[SCORE], table[ERROR]
        self.n_rows, self.n_variables = self._rows.shape[0], self._p.shape[0]
        # Variable v belongs to the row at place v >> side_bits.
        self.side_bits = self.n_variables > self.n_rows
        self.sides = 1 + self.side_bits
        table = np.empty((2, self.n_variables))
        self.p_if_rising, self.p_if_falling = table[0], table[1]
        cdef Py_ssize_t v
        for v in range(self.n_variables):
            note_bounds(self, v)
            self.n_free += self.is_free(v)
            self.n_support += self._beta[v] != 0

    @property
    def beta(self):
        return self.variables[BETA]

    @property
    def scores(self):
        return self.bounded_scores[SCORE]

    def survey(self):
        cdef Py_ssize_t v, g
        cdef double score
        cdef GroupSurvey[2] seen
        seen[0] = seen[1] = empty_survey()
        for v in range(self.n_variables):
            score = self._scores[v >> self.side_bits]
            observe(&seen[self._groups[v]], self.p_if_rising[v] - score,
                    self.p_if_falling[v] - score, self._errors[v >> self.side_bits])
        for g in range(2):
            self.multipliers[g] = settle(&seen[g], self.bias if g == 0 else NAN)
            self.top[g], self.bottom[g] = seen[g].top, seen[g].bottom
            self.free_totals[g], self.free_counts[g] = seen[g].free_total, seen[g].n_free
        cdef Py_ssize_t widest = self.top[1] - self.bottom[1] > self.top[0] - self.bottom[0]
        self.gap = self.top[widest] - self.bottom[widest]
        self.gap_error = min(seen[widest].top_error, seen[widest].bottom_error)

    def worst_extremes(self):
        """For each group, (top, bottom) at the worst that the errors allow."""
        cdef Py_ssize_t v, g
        cdef double score, error
        cdef GroupSurvey[2] worst
        worst[0] = worst[1] = empty_survey()
        for v in range(self.n_variables):
            score, error = self._scores[v >> self.side_bits], self._errors[v >> self.side_bits]
            if not isfinite(score + error):
                return [(INFINITY, -INFINITY)] * self.n_groups
            observe_worst_case(&worst[self._groups[v]], self.p_if_rising[v] - score,
                               self.p_if_falling[v] - score, error)
        return [(worst[g].top, worst[g].bottom) for g in range(self.n_groups)]

    def objective(self):
        """The dual objective, p.beta - beta'K beta / 2."""
        cdef Py_ssize_t v
        cdef double total = objective_of_bias(self.bias)
        for v in range(self.n_variables):
            total += objective_of_variable(
                self._p[v], self._beta[v], self._scores[v >> self.side_bits])
        return total

    def duality_gap(self, multipliers, double error_share):
        """The primal objective of the model with these multipliers, less the dual objective.

        With g a variable's gradient less its multiplier, it adds max((hi - beta) g, (lo - beta) g).
        Each score may be off by `error_share` times its error bound.
        """
        cdef double[2] of_group = [multipliers[0], multipliers[self.n_groups - 1]]
        cdef double gradient, error, up, down, total = 0
        cdef Py_ssize_t v
        for v in range(self.n_variables):
            gradient = self._p[v] - self._scores[v >> self.side_bits] - of_group[self._groups[v]]
            error = error_share * self._errors[v >> self.side_bits]
            up = down = 0
            if not isfinite(gradient + error):
                return INFINITY
            if gradient + error > 0:
                up = (self._hi[v] - self._beta[v]) * (gradient + error)
            if gradient - error < 0:
                down = (self._lo[v] - self._beta[v]) * (gradient - error)
            total += max(up, down)
        return total

    def slacks(self):
        """How far each row is from violating its group's multiplier: 0 or less if it does.

        These are not the primal's slack variables. They rank the rows for shrinking.
        """
        result = np.empty(self.n_rows)
        cdef double[::1] slack = result
        cdef Py_ssize_t r, v
        cdef double nearest, decision
        for r in range(self.n_rows):
            nearest = INFINITY
            for v in range(r << self.side_bits, (r + 1) << self.side_bits):
                decision = self._scores[r] + self.multipliers[self._groups[v]]
                nearest = min(
                    nearest, decision - self.p_if_rising[v], self.p_if_falling[v] - decision)
            slack[r] = nearest
        return result

    def doubtful(self, double margin, double small):
        """The places of the rows whose error exceeds `small`, and could bring them within
        `margin` of their group's top or bottom."""
        result = np.empty(self.n_rows + 1, np.intp)
        cdef Py_ssize_t[::1] places = result
        cdef Py_ssize_t r, v, g, count = 0
        cdef double reach
        cdef bint clear
        for r in range(self.n_rows):
            clear, reach = True, self._errors[r] + margin
            for v in range(r << self.side_bits, (r + 1) << self.side_bits):
                g = self._groups[v]
                clear &= self.p_if_rising[v] - self._scores[r] + reach <= self.top[g]
                clear &= self.p_if_falling[v] - self._scores[r] - reach >= self.bottom[g]
            places[count] = r
            count += not (clear or self._errors[r] <= small)
        return result[:count]

    def variables_of(self, places):
        """The variables of the rows at `places`."""
        return (2 * places[:, None] + (0, 1)).ravel() if self.side_bits else places

    def subset(self, places):
        """A copy of the rows at `places`."""
        chosen = self.variables_of(places)
        return ActiveSet(
            self.rows[places], self.variables.take(chosen, axis=1),
            self.bounded_scores.take(places, axis=1),
            self.groups[chosen], self.n_groups, self.bias)

    def arrange(self, const Py_ssize_t[::1] chosen):
        """For sorted variables: the same in group order, their rows, a table of their gradient,
        beta, lo and hi, and the number in group 0."""
        cdef Py_ssize_t i, v, g, place = 0, split = 0, count = chosen.shape[0]
        arranged_array, rows_array = np.empty(count, np.intp), np.empty(count, np.intp)
        table_array = np.empty((4, count))
        cdef Py_ssize_t[::1] arranged = arranged_array, rows = rows_array
        cdef double[:, ::1] table = table_array
        for g in range(self.n_groups):
            for i in range(count):
                v = chosen[i]
                if self._groups[v] == g:
                    arranged[place], rows[place] = v, self._rows[v >> self.side_bits]
                    table[P, place] = self._p[v] - self._scores[v >> self.side_bits]
                    table[BETA, place], table[LO, place] = self._beta[v], self._lo[v]
                    table[HI, place] = self._hi[v]
                    place += 1
            if g == 0:
                split = place
        return arranged_array, rows_array, table_array, split

    def assign(self, const Py_ssize_t[::1] chosen, const double[::1] beta):
        """Set the variables `chosen`. Returns the rows whose coefficient changed, and by what."""
        rows_array, changes_array = np.empty(chosen.shape[0], np.intp), np.empty(chosen.shape[0])
        cdef Py_ssize_t[::1] rows = rows_array
        cdef double[::1] changes = changes_array
        cdef Py_ssize_t i, v, count = 0
        cdef double change
        for i in range(chosen.shape[0]):
            v = chosen[i]
            change = beta[i] - self._beta[v]
            if change == 0:
                continue
            self.n_free -= self.is_free(v)
            self.n_support += (beta[i] != 0) - (self._beta[v] != 0)
            self._beta[v] = beta[i]
            self.n_free += self.is_free(v)
            note_bounds(self, v)
            self.bias += change
            if count and rows[count - 1] == self._rows[v >> self.side_bits]:
                changes[count - 1] += change
            else:
                rows[count], changes[count] = self._rows[v >> self.side_bits], change
                count += 1
        return rows_array[:count], changes_array[:count]

    def coefficients(self):
        """Each row's coefficient: the sum of its variables."""
        beta = self.beta
        return beta[::2] + beta[1::2] if self.side_bits else beta


cdef inline void note_bounds(ActiveSet active, Py_ssize_t v) noexcept nogil:
    """Record which ways variable v can move. An infinity in place of p keeps it from being a top or
    a bottom, so that the passes need not read the bounds."""
    active.p_if_rising[v] = active._p[v] if active._beta[v] < active._hi[v] else -INFINITY
    active.p_if_falling[v] = active._p[v] if active._beta[v] > active._lo[v] else INFINITY


def settle_group(double top, double bottom, double free_total, double n_free, double bias):
    """The top, bottom and multiplier of a group that was surveyed in parts, without its bias."""
    cdef GroupSurvey group = GroupSurvey(top, bottom, 0, 0, free_total, n_free)
    cdef double multiplier = settle(&group, bias)
    return group.top, group.bottom, multiplier


def kkt_violation(extremes, double bias):
    """The largest violation among groups with these (top, bottom)."""
    cdef double largest = 0
    for top, bottom in extremes:
        largest = max(largest, violation_of(top, bottom, bias))
    return largest
