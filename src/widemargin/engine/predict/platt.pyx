"""Platt's sigmoid, drawn towards the classes' prior odds wherever the evidence for it is weak.

`best_sigmoid` finds the one of least cross-entropy, by Newton's method (Lin, Lin and Weng 2007).
"""

from libc.math cimport exp, fabs, fmax, isfinite, log, log1p, sqrt

import numpy as np

# `python -m benchmarks calibration` shows the effect of each of these.
# The share of the doubt that is cast on the training values, when they call for it.
cdef double TRAINED_SHARE = 0.2
# What one row costs if it is given the least probability that there is, 1e-7.
cdef double WORST_LOSS = 16
# The likelihood-ratio statistic that held-out values reach by chance. It is about twice that of
# independent observations, since each row also helps to predict the rows that predict it.
cdef double CHANCE_STATISTIC = 2
cdef enum:
    MAX_STEPS = 200
    MAX_HALVINGS = 60
# Decision values that put the margins at +1 and -1 tend to need a slope of about this.
cdef double USUAL_SLOPE = 4


cdef struct Sigmoid:
    double slope, offset


cdef struct Observations:
    # Row i counts for pro[i] observations of the positive class, and con[i] of the other.
    Py_ssize_t size
    const double* values
    const double* pro
    const double* con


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


cdef struct Labels:
    # A row counts for its weight times its class's factor, and these products sum to 1.
    Py_ssize_t size
    const unsigned char* positive
    const double* weights
    double[2] factors


cdef Labels labels_of(const unsigned char[::1] positive, const double[::1] weights,
                      double prior) noexcept nogil:
    """The positive rows together get the share `prior`."""
    cdef Labels labels
    cdef double[2] totals = [0, 0]
    cdef Py_ssize_t i
    labels.size, labels.positive, labels.weights = positive.shape[0], &positive[0], &weights[0]
    for i in range(labels.size):
        totals[positive[i] != 0] += weights[i]
    labels.factors[0], labels.factors[1] = (1 - prior) / totals[0], prior / totals[1]
    return labels


cdef double mean_loss(const double* values, Labels labels, Sigmoid sigmoid) noexcept nogil:
    cdef double total = 0, logit
    cdef bint side
    cdef Py_ssize_t i
    for i in range(labels.size):
        side, logit = labels.positive[i] != 0, sigmoid.slope * values[i] + sigmoid.offset
        total += labels.weights[i] * labels.factors[side] * (
            fmax(-logit if side else logit, 0) + log(1 + exp(-fabs(logit))))
    return total


cdef double mean_size(const double* values, Labels labels, Sigmoid sigmoid) noexcept nogil:
    """The mean of |logit|."""
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(labels.size):
        total += labels.weights[i] * labels.factors[labels.positive[i] != 0] * fabs(
            sigmoid.slope * values[i] + sigmoid.offset)
    return total


cdef Sigmoid fit(const double* held_out, const double* trained, Labels labels, double prior,
                 double doubt, double trained_share, double[:, ::1] work) noexcept nogil:
    """The best sigmoid if a share `doubt` of the labels were drawn afresh from the prior.

    `trained_share` of those doubtful labels go with training values, and the rest with held-out.
    """
    cdef Py_ssize_t i, size = labels.size
    cdef double weight, doubtful
    cdef bint side
    for i in range(size):
        side = labels.positive[i] != 0
        weight = labels.weights[i] * labels.factors[side]
        doubtful = weight * doubt * (1 - trained_share)
        work[0, i] = held_out[i]
        work[1, i] = doubtful * prior + weight * (1 - doubt) * side
        work[2, i] = doubtful * (1 - prior) + weight * (1 - doubt) * (not side)
        if trained_share:
            doubtful = weight * doubt * trained_share
            work[0, size + i] = trained[i]
            work[1, size + i], work[2, size + i] = doubtful * prior, doubtful * (1 - prior)
    size *= 2 if trained_share else 1
    return best_sigmoid(Observations(size, &work[0, 0], &work[1, 0], &work[2, 0]), &work[3, 0])


cdef inline Sigmoid shrunk(Sigmoid sigmoid, double prior, double factor) noexcept nogil:
    cdef double flat = log(prior / (1 - prior))
    return Sigmoid(factor * sigmoid.slope, flat + factor * (sigmoid.offset - flat))


cdef Sigmoid choose(const double* held_out, const double* trained, Labels labels, double prior,
                    double doubt, double n_observed, double[:, ::1] work) noexcept nogil:
    cdef double prior_loss = -prior * log(prior) - (1 - prior) * log1p(-prior)
    cdef Sigmoid gentle, sigmoid = fit(held_out, trained, labels, prior, doubt, 0, work)
    cdef double gentle_loss, statistic, loss = mean_loss(held_out, labels, sigmoid)

    # Held-out values may be tiny beside the training values, and ask for a very steep sigmoid. But
    # a fresh row that falls next to a training row gets that row's value, and may be of the other
    # class. So the steep sigmoid stays only if it gains more than two such rows would cost.
    if mean_size(trained, labels, sigmoid) > 2 * mean_size(held_out, labels, sigmoid):
        gentle = fit(held_out, trained, labels, prior, doubt, TRAINED_SHARE, work)
        gentle_loss = mean_loss(held_out, labels, gentle)
        if n_observed * (gentle_loss - loss) < 2 * WORST_LOSS:
            sigmoid, loss = gentle, gentle_loss

    # James and Stein's shrinkage: keep the share of the gain over the prior that is beyond chance.
    statistic = 2 * n_observed * (prior_loss - loss)
    if not statistic > CHANCE_STATISTIC:
        return shrunk(Sigmoid(0, 0), prior, 0)
    sigmoid = shrunk(sigmoid, prior, 1 - CHANCE_STATISTIC / statistic)

    # Training values flatter the model. If even they do worse than the prior, the folds were
    # unlike the model, as when it stopped short.
    for _ in range(MAX_HALVINGS):
        if mean_loss(trained, labels, sigmoid) <= prior_loss:
            break
        sigmoid = shrunk(sigmoid, prior, 0.5)
    return sigmoid


def cautious_platt(const double[::1] held_out, const double[::1] trained,
                   const unsigned char[::1] positive, const double[::1] weights, double prior,
                   double doubt, double n_observed):
    """The slope (at least 0) and offset for rows with these held-out and training values.

    `prior` is the chance of the positive class, `doubt` the share of the labels to distrust, and
    `n_observed` the number of independent observations that the rows amount to.
    """
    cdef double[:, ::1] work = np.empty((4, 2 * positive.shape[0]))
    cdef Labels labels = labels_of(positive, weights, prior)
    cdef Sigmoid sigmoid
    with nogil:
        sigmoid = choose(&held_out[0], &trained[0], labels, prior, doubt, n_observed, work)
    return sigmoid.slope, sigmoid.offset


def cautious_platts(const Py_ssize_t[::1] starts, const double[::1] held_out,
                    const double[::1] trained, const unsigned char[::1] positive,
                    const double[::1] weights, const double[:, :] evidence):
    """`cautious_platt` for each problem k, of the rows `starts[k]:starts[k + 1]`. `evidence[k]` has
    its last three arguments, and row k of the result its slope and offset."""
    result = np.empty((evidence.shape[0], 2))
    cdef double[:, ::1] sigmoids = result
    cdef Py_ssize_t k, start, stop, largest = 0
    for k in range(evidence.shape[0]):
        largest = max(largest, starts[k + 1] - starts[k])
    cdef double[:, ::1] work = np.empty((4, 2 * largest))
    cdef Labels labels
    cdef Sigmoid sigmoid
    with nogil:
        for k in range(evidence.shape[0]):
            start, stop = starts[k], starts[k + 1]
            labels = labels_of(positive[start:stop], weights[start:stop], evidence[k, 0])
            sigmoid = choose(&held_out[start], &trained[start], labels, evidence[k, 0],
                             evidence[k, 1], evidence[k, 2], work)
            sigmoids[k, 0], sigmoids[k, 1] = sigmoid.slope, sigmoid.offset
    return result


def log_loss(const double[::1] values, const unsigned char[::1] positive,
             const double[::1] weights, double prior, double slope, double offset):
    """The weighted mean log loss of a sigmoid, if the positive rows have the share `prior`."""
    return mean_loss(&values[0], labels_of(positive, weights, prior), Sigmoid(slope, offset))
