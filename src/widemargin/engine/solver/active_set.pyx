"""The variables of some rows, with their gradients, and the linear passes over them."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, isfinite, isnan
from libc.stdint cimport uint8_t, uint64_t

import numpy as np


cdef class ActiveSet:
    """Variable v belongs to row v // sides, and its gradient is p[v] - score[that row].

    `variables` has four rows: p, beta, lo and hi. `sums` has two: each row's score, which is its
    entry of K beta, and a bound on that score's error. `level` is the gradient of a regularised
    bias's extra variable, which is the sum of all beta; NaN for a free bias.

    `survey` sets the rest. In each group, `top` is the largest gradient of a variable that can
    rise and `bottom` the smallest of one that can fall. `gap` is the widest top - bottom, and
    `blur` the lesser error of the two variables that set it. `levels` has each group's
    multiplier: the mean gradient of its free variables, or else the middle of its range.
    """

    cdef readonly object rows, variables, sums, groups
    cdef readonly Py_ssize_t n_rows, n_variables, sides, n_groups, n_free, n_support
    cdef readonly double gap, blur
    cdef readonly double[2] top, bottom, levels
    cdef public double level
    cdef const Py_ssize_t[::1] row
    cdef const uint8_t[::1] group
    cdef double[::1] p, beta, lo, hi, score, error
    # p where the variable can move that way, and otherwise an infinity that never wins.
    cdef double[::1] rise, fall
    cdef int shift

    def __init__(self, rows, variables, sums, groups, Py_ssize_t n_groups, double level=NAN):
        self.rows, self.variables, self.sums, self.groups = rows, variables, sums, groups
        self.row, self.group, self.n_groups, self.level = rows, groups, n_groups, level
        cdef double[:, ::1] view = variables
        self.p, self.beta, self.lo, self.hi = view[0], view[1], view[2], view[3]
        view = sums
        self.score, self.error = view[0], view[1]
        self.n_rows, self.n_variables = self.row.shape[0], self.p.shape[0]
        self.shift = self.n_variables > self.n_rows
        self.sides = 1 + self.shift
        view = np.empty((2, self.n_variables))
        self.rise, self.fall = view[0], view[1]
        cdef Py_ssize_t v
        for v in range(self.n_variables):
            self.post(v)
            self.n_free += self.is_free(v)
            self.n_support += self.beta[v] != 0

    cdef inline bint is_free(self, Py_ssize_t v) noexcept nogil:
        return (self.lo[v] < self.beta[v]) & (self.beta[v] < self.hi[v])

    cdef inline void post(self, Py_ssize_t v) noexcept nogil:
        self.rise[v] = self.p[v] if self.beta[v] < self.hi[v] else -INFINITY
        self.fall[v] = self.p[v] if self.beta[v] > self.lo[v] else INFINITY

    def survey(self):
        cdef Py_ssize_t v, g
        cdef double up, down
        cdef double[2] top = [-INFINITY, -INFINITY], bottom = [INFINITY, INFINITY]
        cdef double[2] top_error = [0, 0], bottom_error = [0, 0], total = [0, 0], count = [0, 0]
        for v in range(self.n_variables):
            g = self.group[v]
            up = self.rise[v] - self.score[v >> self.shift]
            down = self.fall[v] - self.score[v >> self.shift]
            if up > top[g]:
                top[g], top_error[g] = up, self.error[v >> self.shift]
            if up == down:
                total[g], count[g] = total[g] + up, count[g] + 1
            if down < bottom[g]:
                bottom[g], bottom_error[g] = down, self.error[v >> self.shift]
        for g in range(2):
            self.levels[g] = multiplier(top[g], bottom[g], total[g], count[g])
        if not isnan(self.level):
            top[0], bottom[0] = max(top[0], self.level), min(bottom[0], self.level)
            self.levels[0] = self.level
        g = top[1] - bottom[1] > top[0] - bottom[0]
        self.top, self.bottom, self.gap = top, bottom, top[g] - bottom[g]
        self.blur = min(top_error[g], bottom_error[g])

    def certain_extremes(self):
        """For each group, (top, bottom) at the worst that the errors allow."""
        cdef Py_ssize_t v, g
        cdef double score, error
        cdef double[2] top = [-INFINITY, -INFINITY], bottom = [INFINITY, INFINITY]
        for v in range(self.n_variables):
            g = self.group[v]
            score, error = self.score[v >> self.shift], self.error[v >> self.shift]
            if not isfinite(score + error):
                return [(INFINITY, -INFINITY)] * self.n_groups
            top[g] = max(top[g], self.rise[v] - score + error)
            bottom[g] = min(bottom[g], self.fall[v] - score - error)
        return [(top[g], bottom[g]) for g in range(self.n_groups)]

    cpdef double boundedness(self):
        """From 0, where every support vector is free, to 1, where all are on a bound."""
        return max(0, 1 - self.n_free / (self.n_support + 1.0)) ** 2

    def objective(self):
        cdef Py_ssize_t v
        cdef double total = 0 if isnan(self.level) else -self.level * self.level / 2
        for v in range(self.n_variables):
            total += self.beta[v] * (self.p[v] - self.score[v >> self.shift] / 2)
        return total

    def duality_gap(self, levels, double trust):
        """The primal objective of the model with these multipliers, less the dual objective.

        Each variable adds its gradient, taken from its multiplier, times the room that it has left
        to follow that gradient. Each score may be off by `trust` times its error bound.
        """
        cdef double[2] level = [levels[0], levels[self.n_groups - 1]]
        cdef double gradient, error, up, down, total = 0
        cdef Py_ssize_t v
        for v in range(self.n_variables):
            gradient = self.p[v] - self.score[v >> self.shift] - level[self.group[v]]
            error, up, down = trust * self.error[v >> self.shift], 0, 0
            if not isfinite(gradient + error):
                return INFINITY
            if gradient + error > 0:
                up = (self.hi[v] - self.beta[v]) * (gradient + error)
            if gradient - error < 0:
                down = (self.lo[v] - self.beta[v]) * (gradient - error)
            total += max(up, down)
        return total

    def slacks(self):
        """How far each row is from violating its group's multiplier: 0 or less if it does."""
        result = np.empty(self.n_rows)
        cdef double[::1] slack = result
        cdef Py_ssize_t r, v
        cdef double least, at
        for r in range(self.n_rows):
            least = INFINITY
            for v in range(r << self.shift, (r + 1) << self.shift):
                at = self.score[r] + self.levels[self.group[v]]
                least = min(least, at - self.rise[v], self.fall[v] - at)
            slack[r] = least
        return result

    def doubtful(self, double margin, double small):
        """The places of the rows whose error exceeds `small`, and could bring them within
        `margin` of their group's top or bottom."""
        result = np.empty(self.n_rows + 1, np.intp)
        cdef Py_ssize_t[::1] places = result
        cdef Py_ssize_t r, v, count = 0
        cdef double reach
        cdef bint clear
        for r in range(self.n_rows):
            clear, reach = True, self.error[r] + margin
            for v in range(r << self.shift, (r + 1) << self.shift):
                clear &= self.rise[v] - self.score[r] + reach <= self.top[self.group[v]]
                clear &= self.fall[v] - self.score[r] - reach >= self.bottom[self.group[v]]
            places[count] = r
            count += not (clear or self.error[r] <= small)
        return result[:count]

    def variables_of(self, places):
        return (2 * places[:, None] + (0, 1)).ravel() if self.shift else places

    def subset(self, places):
        """A copy of the rows at `places`."""
        chosen = self.variables_of(places)
        return ActiveSet(
            self.rows[places], self.variables.take(chosen, axis=1), self.sums.take(places, axis=1),
            self.groups[chosen], self.n_groups, self.level)

    def worst(self, Py_ssize_t size, const Py_ssize_t[::1] previous, uint64_t seed):
        """Up to `size` variables, newest first: violators from both ends of each group, and up to
        half that number of the free variables in `previous`.

        Where most support vectors end on a bound, they get there in opposed pairs. The very worst
        violators then crowd together, all of one sign, and once a few have moved the rest need
        not. So most are drawn by chance, in proportion to their violation, near violators too.
        """
        result = np.empty(size, np.intp)
        cdef Py_ssize_t[::1] chosen = result
        cdef Py_ssize_t[::1] candidates = np.empty(self.n_variables + 1, np.intp)
        keys_array = np.empty(self.n_variables + 1)
        cdef double[::1] keys = keys_array, ends
        cdef uint8_t[::1] taken = np.zeros(self.n_variables, np.uint8)
        cdef Py_ssize_t i, v, end, g, count, quota, ties, sure, n_chosen = 0, n_kept = 0
        cdef double cut, sign, extreme, key, reach = 0.1 * self.gap * self.boundedness()
        for i in range(previous.shape[0]):
            if self.is_free(previous[i]) and n_kept < size // 2:
                taken[previous[i]] = 2
                n_kept += 1
        for end in range(2 * self.n_groups):
            g, count = end // 2, 0
            ends, sign = (self.fall, -1) if end % 2 else (self.rise, 1)
            cut = -self.top[g] if end % 2 else self.bottom[g]
            for v in range(self.n_variables):
                key = sign * (ends[v] - self.score[v >> self.shift])
                candidates[count], keys[count] = v, key
                count += (key > cut) & (self.group[v] == g) & (taken[v] == 0)
            ties = quota = (size - n_kept - n_chosen) // (2 * self.n_groups - end)
            if count > quota:
                sure = count - 1 - <int>((quota - 1) * max(1 - 2 * self.boundedness(), 0.06))
                extreme = np.partition(keys_array[:count], sure)[sure]
                for i in range(count):
                    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL
                    key = keys[i] - sign * self.levels[g] + reach
                    if keys[i] >= extreme:  # Ties with the last sure one must not oust the worst.
                        keys[i] = INFINITY if keys[i] > extreme else DBL_MAX
                    else:
                        keys[i] = max(key / (1 + <int>(seed >> 54)), 0) + min(key, 0)
                cut = np.partition(keys_array[:count], count - quota)[count - quota]
                for i in range(count):
                    ties -= keys[i] > cut
            for i in range(count):
                if keys[i] > cut or (keys[i] == cut and ties > 0):
                    ties -= keys[i] == cut
                    chosen[n_chosen], taken[candidates[i]] = candidates[i], 1
                    n_chosen += 1
        for i in range(previous.shape[0]):
            if taken[previous[i]] == 2:
                chosen[n_chosen] = previous[i]
                n_chosen += 1
        return result[:n_chosen]

    def arrange(self, const Py_ssize_t[::1] chosen):
        """For sorted variables: the same in group order, their rows, a table of their gradient,
        beta, lo and hi, and the number in group 0."""
        cdef Py_ssize_t i, v, g, place = 0, split = 0, count = chosen.shape[0]
        result = np.empty(count, np.intp), np.empty(count, np.intp), np.empty((4, count))
        cdef Py_ssize_t[::1] arranged = result[0], rows = result[1]
        cdef double[:, ::1] table = result[2]
        for g in range(self.n_groups):
            for i in range(count):
                v = chosen[i]
                if self.group[v] == g:
                    arranged[place], rows[place] = v, self.row[v >> self.shift]
                    table[0, place] = self.p[v] - self.score[v >> self.shift]
                    table[1, place], table[2, place] = self.beta[v], self.lo[v]
                    table[3, place] = self.hi[v]
                    place += 1
            if g == 0:
                split = place
        return (*result, split)

    def assign(self, const Py_ssize_t[::1] chosen, const double[::1] beta):
        """Set the variables `chosen`. Returns the rows whose coefficient changed, and by what."""
        result = np.empty(chosen.shape[0], np.intp), np.empty(chosen.shape[0])
        cdef Py_ssize_t[::1] rows = result[0]
        cdef double[::1] changes = result[1]
        cdef Py_ssize_t i, v, count = 0
        cdef double change
        for i in range(chosen.shape[0]):
            v = chosen[i]
            change = beta[i] - self.beta[v]
            if change == 0:
                continue
            self.n_free -= self.is_free(v)
            self.n_support += (beta[i] != 0) - (self.beta[v] != 0)
            self.beta[v] = beta[i]
            self.n_free += self.is_free(v)
            self.post(v)
            self.level += change
            if count and rows[count - 1] == self.row[v >> self.shift]:
                changes[count - 1] += change
            else:
                rows[count], changes[count] = self.row[v >> self.shift], change
                count += 1
        return result[0][:count], result[1][:count]

    def coefficients(self):
        """Each row's coefficient: the sum of its variables."""
        beta = self.variables[1]
        return beta[::2] + beta[1::2] if self.shift else beta
