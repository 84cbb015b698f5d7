"""Platt's sigmoid, drawn towards the classes' prior odds wherever the evidence for it is weak."""

from libc.math cimport exp, fabs, fmax, log, log1p

import numpy as np

from .logistic cimport Observations, Sigmoid, best_sigmoid

# `python -m benchmarks calibration` shows the effect of each of these.
# The share of the doubt that is cast on the training values, when they call for it.
cdef double TRAINED_SHARE = 0.2
# What one row costs if it is given the least probability that there is, 1e-7.
cdef double WORST_LOSS = 16
# The likelihood-ratio statistic that held-out values reach by chance. It is about twice that of
# independent observations, since each row also helps to predict the rows that predict it.
cdef double CHANCE_STATISTIC = 2
cdef enum:
    MAX_HALVINGS = 60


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


def log_loss(const double[::1] values, const unsigned char[::1] positive,
             const double[::1] weights, double prior, double slope, double offset):
    """The weighted mean log loss of a sigmoid, if the positive rows have the share `prior`."""
    return mean_loss(&values[0], labels_of(positive, weights, prior), Sigmoid(slope, offset))
