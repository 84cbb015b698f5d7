"""Which variables make up the next working set.

Where most support vectors end on a bound, they get there in opposed pairs. The very worst violators
then crowd together, all of one sign, and once a few have moved the rest need not. So only some
places go to the worst. The others are drawn by chance, in proportion to the violation.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t

import numpy as np

from .active_set cimport ActiveSet

# Where all support vectors are on a bound, variables within this share of the gap of violating are
# drawn too. More finds the opposed pairs sooner, and fills the working set with idle variables.
cdef double NEAR_SHARE = 0.1
# At least this share of the places goes to the worst violators, so that the gap always narrows.
cdef double LEAST_SURE_SHARE = 0.06

cdef enum:
    UNCHOSEN, DRAWN, KEPT


cpdef double boundedness(Py_ssize_t n_free, Py_ssize_t n_support):
    """From 0, where every support vector is free, to 1, where all are on a bound.

    It is the square of the bounded share, so it is large only if nearly all are bounded. The added
    1 keeps it defined with no support vectors.
    """
    return max(0, 1 - n_free / (n_support + 1.0)) ** 2


cdef class Lottery:
    """Draws violators, for a problem with this gap and `boundedness`."""

    cdef double reach, sure_share
    cdef uint64_t state

    def __init__(self, double gap, double boundedness, uint64_t seed):
        self.reach = NEAR_SHARE * gap * boundedness
        self.sure_share = max(1 - 2 * boundedness, LEAST_SURE_SHARE)
        self.state = seed

    cpdef draw(self, keys, Py_ssize_t quota, double threshold):
        """The places of up to `quota` candidates, in order. A candidate violates by its key less
        `threshold`. The keys are overwritten."""
        cdef double[::1] key = keys
        cdef Py_ssize_t i, count = key.shape[0], n_drawn = 0, ties = quota
        if count <= quota or quota == 0:
            return np.arange(min(count, quota), dtype=np.intp)
        cdef Py_ssize_t last_sure = count - 1 - <int>((quota - 1) * self.sure_share)
        cdef double violation, sure_key = np.partition(keys, last_sure)[last_sure]
        cdef int divisor
        for i in range(count):
            divisor = self.next_divisor()
            if key[i] > sure_key:
                key[i] = INFINITY
            elif key[i] == sure_key:
                key[i] = DBL_MAX  # Ties with the last sure one must not oust the worst.
            else:
                # The chance that v / divisor passes a given cut is in proportion to v.
                violation = key[i] - threshold + self.reach
                key[i] = max(violation / divisor, 0) + min(violation, 0)

        cdef double cut = np.partition(keys, count - quota)[count - quota]
        result = np.empty(quota, np.intp)
        cdef Py_ssize_t[::1] drawn = result
        for i in range(count):
            ties -= key[i] > cut
        for i in range(count):
            if key[i] > cut or (key[i] == cut and ties > 0):
                ties -= key[i] == cut
                if n_drawn < quota:  # Only keys that are NaN could offer more.
                    drawn[n_drawn] = i
                    n_drawn += 1
        return result[:n_drawn]

    cdef inline int next_divisor(self) noexcept nogil:
        """From 1 to 1024: the top ten bits of Knuth's linear congruential generator."""
        self.state = self.state * 6364136223846793005ULL + 1442695040888963407ULL
        return 1 + <int>(self.state >> 54)


def choose_working_set(ActiveSet active not None, Py_ssize_t size, const Py_ssize_t[::1] previous,
                       uint64_t seed):
    """Up to `size` variables of a surveyed active set, newest first: violators from both ends of
    each group, and up to half that number of the free variables in `previous`."""
    result, keys = np.empty(size, np.intp), np.empty(active.n_variables + 1)
    cdef Py_ssize_t[::1] chosen = result, drawn
    cdef Py_ssize_t[::1] candidates = np.empty(active.n_variables + 1, np.intp)
    cdef uint8_t[::1] status = np.full(active.n_variables, UNCHOSEN, np.uint8)
    cdef Lottery lottery = Lottery(active.gap, boundedness(active.n_free, active.n_support), seed)
    cdef Py_ssize_t i, g, count, quota, n_chosen = 0, n_kept = 0, ends_left = 2 * active.n_groups
    cdef int direction

    for i in range(previous.shape[0]):
        if active.is_free(previous[i]) and n_kept < size // 2:
            status[previous[i]] = KEPT
            n_kept += 1
    for g in range(active.n_groups):
        for direction in (1, -1):
            count = list_candidates(active, g, direction, status, candidates, keys)
            # An end with too few candidates leaves its places to the later ones.
            quota = (size - n_kept - n_chosen) // ends_left
            ends_left -= 1
            drawn = lottery.draw(keys[:count], quota, direction * active.multipliers[g])
            for i in range(drawn.shape[0]):
                chosen[n_chosen] = candidates[drawn[i]]
                status[chosen[n_chosen]] = DRAWN
                n_chosen += 1
    for i in range(previous.shape[0]):
        if status[previous[i]] == KEPT:
            chosen[n_chosen] = previous[i]
            n_chosen += 1
    return result[:n_chosen]


cdef Py_ssize_t list_candidates(ActiveSet active, Py_ssize_t g, int direction,
                                const uint8_t[::1] status, Py_ssize_t[::1] candidates,
                                double[::1] keys) noexcept:
    """List group g's unchosen variables that would gain by moving up (1) or down (-1) against some
    partner, with direction * gradient as their keys. Returns how many there are."""
    cdef double[::1] p = active.p_if_rising if direction > 0 else active.p_if_falling
    cdef double key, best_partner = active.bottom[g] if direction > 0 else -active.top[g]
    cdef Py_ssize_t v, count = 0
    for v in range(active.n_variables):
        # Each variable is written, and only a candidate is counted, which spares a branch.
        key = direction * (p[v] - active._scores[v >> active.side_bits])
        candidates[count], keys[count] = v, key
        count += (key > best_partner) & (active._groups[v] == g) & (status[v] == UNCHOSEN)
    return count
