"""The sigmoid of least cross-entropy, by Newton's method (Lin, Lin and Weng 2007)."""

from libc.math cimport exp, fabs, fmax, isfinite, log, sqrt

import numpy as np

cdef enum:
    MAX_STEPS = 200
    MAX_HALVINGS = 60
# Decision values that put the margins at +1 and -1 tend to need a slope of about this.
cdef double USUAL_SLOPE = 4


# The cross-entropy of sigmoid(slope * score + offset), with its gradient and Hessian.
cdef struct Point:
    double slope, offset
    double loss
    double by_slope, by_offset
    double by_slope_slope, by_slope_offset, by_offset_offset


cdef Point evaluate(double slope, double offset, Observations seen) noexcept nogil:
    cdef const double* scores = seen.values
    cdef const double* pro = seen.pro
    cdef const double* con = seen.con
    cdef Point point = Point(slope, offset, 0, 0, 0, 0, 0, 0)
    cdef double logit, odds, likelier, rarer, residual, curvature
    cdef Py_ssize_t i
    for i in range(seen.size):
        logit = slope * scores[i] + offset
        odds = exp(-fabs(logit))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        point.loss += (pro[i] + con[i]) * log(1 + odds)
        if logit >= 0:
            point.loss += con[i] * logit
            residual = con[i] * likelier - pro[i] * rarer
        else:
            point.loss -= pro[i] * logit
            residual = con[i] * rarer - pro[i] * likelier
        curvature = (pro[i] + con[i]) * likelier * rarer
        point.by_slope += residual * scores[i]
        point.by_offset += residual
        point.by_slope_slope += curvature * scores[i] * scores[i]
        point.by_slope_offset += curvature * scores[i]
        point.by_offset_offset += curvature
    return point


cdef Point minimise(Point point, Observations seen) noexcept nogil:
    cdef Point trial
    cdef double centre, curvature, slope_step, offset_step, decrement, length
    for _ in range(MAX_STEPS):
        # The 2 x 2 system by elimination, with a floor where the Hessian is all but singular.
        centre = point.by_slope_offset / point.by_offset_offset
        curvature = fmax(point.by_slope_slope - centre * point.by_slope_offset,
                         1e-14 * point.by_slope_slope)
        slope_step = (centre * point.by_offset - point.by_slope) / curvature
        offset_step = -point.by_offset / point.by_offset_offset - centre * slope_step
        decrement = -slope_step * point.by_slope - offset_step * point.by_offset
        if not isfinite(decrement):
            break
        if decrement <= 1e-8 * point.loss:
            # The loss is too flat to judge this last step, which squares the error.
            point.slope += slope_step
            point.offset += offset_step
            break
        length = 1
        for _ in range(MAX_HALVINGS):
            trial = evaluate(point.slope + length * slope_step,
                             point.offset + length * offset_step, seen)
            if trial.loss < point.loss - 1e-4 * length * decrement:
                break
            length /= 2
        else:
            break
        point = trial
    return point


cdef Sigmoid best_sigmoid(Observations seen, double* scratch) noexcept nogil:
    """Its slope is at least 0. The counts must sum to 1, and `scratch` have room for each row."""
    cdef double largest = 0, mean = 0, deviation = 0, trend = 0, all_pro = 0, all_con = 0
    cdef double slope
    cdef Py_ssize_t i
    for i in range(seen.size):
        largest = fmax(largest, fabs(seen.values[i]))
        all_pro += seen.pro[i]
        all_con += seen.con[i]
    cdef Sigmoid flat = Sigmoid(0, log(all_pro / all_con))
    for i in range(seen.size):
        scratch[i] = seen.values[i] / largest if largest else 0
        mean += (seen.pro[i] + seen.con[i]) * scratch[i]
    for i in range(seen.size):
        scratch[i] -= mean
        deviation += (seen.pro[i] + seen.con[i]) * scratch[i] * scratch[i]
        trend += (seen.pro[i] * all_con - seen.con[i] * all_pro) * scratch[i]
    deviation = sqrt(deviation)

    # The loss is convex, so the best slope is positive only if the loss falls on leaving 0.
    # Values that differ by rounding alone say nothing.
    if not (trend > 0 and deviation > 1e-13):
        return flat
    for i in range(seen.size):
        scratch[i] /= deviation
    seen.values = scratch
    slope = USUAL_SLOPE * largest
    cdef Point start = evaluate(slope * deviation, slope * mean, seen)
    if not start.loss < -(all_pro * log(all_pro) + all_con * log(all_con)) / 2:
        start = evaluate(0, flat.offset, seen)
    cdef Point best = minimise(start, seen)
    slope = best.slope / deviation
    if not (slope > 0 and isfinite(slope / largest)):
        return flat
    return Sigmoid(slope / largest, best.offset - slope * mean)


def fit_logistic(const double[::1] values, const double[::1] pro, const double[::1] con):
    """The slope and offset, given each value's share of the observations of either class."""
    cdef double[::1] scratch = np.empty(values.shape[0])
    cdef Sigmoid best = best_sigmoid(
        Observations(values.shape[0], &values[0], &pro[0], &con[0]), &scratch[0])
    return best.slope, best.offset
