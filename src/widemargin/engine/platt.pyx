"""Platt's sigmoid, by Newton's method with backtracking (Lin, Lin and Weng 2007)."""

from libc.math cimport exp, fabs, fmax, isfinite, log, log1p, sqrt

import numpy as np

cdef enum:
    MAX_STEPS = 200
    MAX_HALVINGS = 60


# The cross-entropy of sigmoid(slope * score + offset), with its gradient and Hessian.
cdef struct Point:
    double slope, offset
    double loss
    double by_slope, by_offset
    double by_slope_slope, by_slope_offset, by_offset_offset


# Row i counts for pro[i] observations of the positive class and con[i] of the other.
cdef Point evaluate(double slope, double offset, const double[::1] scores,
                    const double[::1] pro, const double[::1] con) noexcept nogil:
    cdef Point point = Point(slope, offset, 0, 0, 0, 0, 0, 0)
    cdef double logit, odds, likelier, rarer, residual, curvature
    cdef Py_ssize_t i
    for i in range(scores.shape[0]):
        logit = slope * scores[i] + offset
        odds = exp(-fabs(logit))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        point.loss += (pro[i] + con[i]) * log1p(odds)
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


cdef Point minimise(Point point, const double[::1] scores,
                    const double[::1] pro, const double[::1] con) noexcept nogil:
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
        if decrement <= 1e-11 * point.loss:
            # The loss is too flat to judge this last step, which squares the error.
            point.slope += slope_step
            point.offset += offset_step
            break
        length = 1
        for _ in range(MAX_HALVINGS):
            trial = evaluate(point.slope + length * slope_step,
                             point.offset + length * offset_step, scores, pro, con)
            if trial.loss < point.loss - 1e-4 * length * decrement:
                break
            length /= 2
        else:
            break
        point = trial
    return point


def platt(const double[::1] values, const unsigned char[::1] positive, const double[::1] weights):
    """The slope (at least 0) and offset that minimise the weighted cross-entropy."""
    cdef Py_ssize_t i, n_rows = values.shape[0]
    if positive.shape[0] != n_rows or weights.shape[0] != n_rows:
        raise ValueError("values, positive and weights must have the same length.")
    cdef double[:, ::1] work = np.zeros((3, n_rows))
    cdef double[::1] scores = work[0], pro = work[1], con = work[2]
    cdef double[2] mass = [0, 0], count = [0, 0], doubt
    cdef double largest = 0, mean = 0, deviation = 0, trend = 0, all_pro = 0, all_con = 0
    cdef double share, prior, slope
    cdef bint side
    cdef Point best

    for i in range(n_rows):
        if weights[i] > 0:
            side = positive[i] != 0
            mass[side] += weights[i]
            count[side] += 1
            largest = fmax(largest, fabs(values[i]))
    if count[0] + count[1] == 0:
        return 0.0, 0.0

    # Platt's targets: after n observations of a class, the chance of the other is 1 / (n + 2).
    # Weights that average under 1 are proportions rather than counts, so the rows set n.
    for i in range(2):
        doubt[i] = 1 / (fmax(mass[i], count[i]) + 2)
    for i in range(n_rows):
        if weights[i] > 0:
            share = weights[i] / (mass[0] + mass[1])
            pro[i] = share * (1 - doubt[1] if positive[i] else doubt[0])
            con[i] = share * (doubt[1] if positive[i] else 1 - doubt[0])
            scores[i] = values[i] / largest if largest else 0
            mean += share * scores[i]
            all_pro += pro[i]
            all_con += con[i]
    for i in range(n_rows):
        scores[i] -= mean
        deviation += (pro[i] + con[i]) * scores[i] * scores[i]
        trend += (pro[i] * all_con - con[i] * all_pro) * scores[i]
    deviation = sqrt(deviation)
    prior = log(all_pro / all_con)

    # The loss is convex, so the best slope is positive only if the loss falls on leaving 0.
    # Values that differ by rounding alone say nothing.
    if trend <= 0 or deviation < 1e-13:
        return 0.0, prior
    with nogil:
        for i in range(n_rows):
            scores[i] /= deviation
        best = minimise(evaluate(0, prior, scores, pro, con), scores, pro, con)
    slope = best.slope / deviation
    if not (slope > 0 and isfinite(slope / largest)):
        return 0.0, prior
    return slope / largest, best.offset - slope * mean
