"""What the sweep asks of a model. Each function gives the fault that it finds, or None.

A `case` has rows `X`, targets `y` and the `keywords` of `train`.
"""

import dataclasses

import numpy as np

import oracle

EPSILON = 2.0**-52
LEAST_ROWS_HELD_OUT = 100


def fault_in(model, case):
    """Judges a model that is said to have converged: first its dual, then its own outputs."""
    try:
        duals = list(oracle.duals(model, *case.data))
        tol = _tolerance(model, duals[0])
        by_gap = model.report is not None and model.report.criterion == "duality gap"
        if by_gap and model.kernel.name != "linear":
            return "only a linear fit may converge by its duality gap"
        if not (by_gap or all(dual.violation() <= tol for dual in duals)):
            # The oracle's own rounding may be to blame.
            violation = oracle.kkt_violation(model, *case.data, np.longdouble)
            if not violation <= tol:
                return f"violation {violation:.3g} against {tol:.3g}"
    except AssertionError as error:
        return f"infeasible: {error}"
    if model.report is None:
        return None

    values = model.decision_function(case.X, shape="ovo").reshape(case.X.shape[0], -1)
    slack = _slack(model, duals[0])
    for column, (dual, primal, lower) in zip(values.T, oracle.objectives(model, *case.data)):
        # This holds each free support vector to its margin, and every other row to its side.
        if not (misfit := dual.misfit(column[dual.rows])) <= slack:
            return f"decision values off by {misfit:.3g} against {tol:.3g}"
        allowed = slack * dual.bounds().sum() + 1e-9 * abs(primal)
        if by_gap and not dual.violation() <= tol:  # Each pair of classes passes one test.
            allowed = 1e-5 * abs(primal)
        if not abs(primal - lower) <= allowed:
            return f"the primal objective is {primal:.9g}, and the dual {lower:.9g}"
    return None


def fault_in_shortfall(model, case):
    """Judges a model that rounding stopped: it must beat a constant, and be sound if it says so."""
    reason = model.report.reason
    if "float64 cannot resolve" not in reason:
        return None
    try:
        found = list(oracle.objectives(model, *case.data))
    except AssertionError as error:
        return f"infeasible: {error}"
    for dual, primal, lower in found:
        constant = dual.constant_primal()
        allowed = max(2e-3 * abs(constant), 2 * _slack(model, dual) * dual.bounds().sum())
        if not primal <= constant + allowed:
            return f"the primal objective is {primal:.6g}, and a constant's {constant:.6g}"
        # A linear model's weights may be right where its coefficients cannot show it.
        is_sound = "is sound" in reason and "more pairs" not in reason and len(found) == 1
        if is_sound and model.kernel.name != "linear" and not primal - lower <= 0.01 * abs(primal):
            return f"called sound, with a primal objective of {primal:.6g} over {lower:.6g}"
    return None


def fault_on_shifting(model, case):
    """Where the origin plays no part, moving it to the rows' median must give as good a model."""
    params = model.params
    free_sum = params["bias"] == "free" and model.task != "outliers"
    ignores_origin = params["kernel"] == "rbf" or (params["kernel"] == "linear" and free_sum)
    X = oracle.dense(case.X)
    centre = np.median(X, axis=0)
    if not (ignores_origin and (np.abs(centre) > 10 * np.ptp(X, axis=0)).any()):
        return None
    centred = dataclasses.replace(case, X=X - centre)
    twin = centred.train(gamma=params["gamma"])
    if not twin.report.converged:
        return None
    ours, theirs = oracle.objectives(model, *case.data), oracle.objectives(twin, *centred.data)
    for (dual, primal, _), (_, other, _) in zip(ours, theirs):
        if params["nu"] is not None and model.task == "classify":
            continue  # Each has its own margin, and so its own unit.
        allowed = 2 * _slack(model, dual) * dual.bounds().sum() + 2e-5 * abs(primal)
        if not abs(primal - other) <= allowed:
            return f"shifting the columns takes the objective from {primal:.9g} to {other:.9g}"
    return None


def fault_in_probabilities(case):
    """Trained on half the rows, the log loss on the rest must not be far above the prior's."""
    keywords = dict(case.keywords)
    if keywords["task"] != "classify" or len(case.y) < 2 * LEAST_ROWS_HELD_OUT:
        return None
    keywords.pop("sample_weight", None)  # The rows held out would not be from the same source.
    X, y = oracle.dense(case.X), case.y
    fit, test = np.array_split(np.random.default_rng(0).permutation(len(y)), 2)
    if keywords["kernel"] == "precomputed":
        X = X[:, fit]
    try:
        model = dataclasses.replace(case, X=X[fit], y=y[fit], keywords=keywords).train(
            probability=True
        )
        test = test[np.isin(y[test], model.classes)]
        probabilities = model.predict_proba(X[test])
    except ValueError:
        return None  # Half the rows may lack a class, or rule out this nu.
    codes = np.searchsorted(model.classes, y[test])
    shares = (y[fit] == model.classes[:, None]).mean(axis=1)
    loss, prior = -np.log(probabilities[np.arange(len(test)), codes]), -np.log(shares[codes])
    if not loss.mean() <= 1.15 * prior.mean() + 0.01:
        return f"held-out log loss {loss.mean():.3g} against the prior's {prior.mean():.3g}"
    return None


def _tolerance(model, dual):
    tol = model.params["tol"]
    if model.task == "outliers":
        return tol * min(1, model.params["nu"] * dual.weights.sum())
    if model.task == "regress":
        mean = np.average(dual.targets, weights=dual.weights)
        deviation = np.average((dual.targets - mean) ** 2, weights=dual.weights) ** 0.5
        return tol * (min(1, deviation * (1 + 1e-6)) if deviation > 1e-14 * abs(mean) else 1)
    return tol


def _slack(model, dual):
    """How far a decision value may be from where the conditions put it."""
    slack = 2 * _tolerance(model, dual)
    planes = model.hyperplanes
    if planes is None:
        return slack + 1e4 * EPSILON * np.abs(model.intercept).max()
    # A linear model gets no allowance for its intercept, which an offset in the rows makes huge,
    # unless the origin is part of its problem.
    size = max(np.abs(planes.at_centre).max(), np.abs(dual.targets).max())
    if model.task == "outliers" or model.params["bias"] == "regularized":
        size = max(size, (np.abs(model.coef) @ np.abs(oracle.dense(planes.centre)[0])).max())
    by_kkt = model.report.converged and model.report.criterion == "violation"
    return slack + (1e4 * EPSILON if by_kkt else 2e-9) * size
