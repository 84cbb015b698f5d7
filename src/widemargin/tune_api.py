"""`tune`: the face of a search, which also takes scikit-learn's scorers."""

from typing import Any

from widemargin.core.report import ConvergenceWarning
from widemargin.core.settings import ParameterError, check_flag
from widemargin.tuning import Search, Study
from widemargin.tuning.scoring import Scoring


def tune(
    X: Any,
    y: Any = None,
    *,
    folds: Any = 5,
    scoring: Any = None,
    positive: Any = None,
    refit: bool = True,
    client: Any = None,
    **keywords: Any,
) -> Search:
    """Score a grid of settings by cross-validation, and train the best on all the rows.

    `keywords` are those of `train`. C, gamma, epsilon, nu, degree and coef0 may each be a list of
    values to try. Where C or gamma matters and is left out, the data chooses its list; in
    regression, a list of C so chosen comes with one of epsilon. Several values of a setting that
    the fit would not use are refused.

    `folds` is a number of shuffled, stratified folds, a scikit-learn splitter, or pairs of
    training rows and test rows. `scoring` is accuracy or R^2 by default; it may be a scikit-learn
    scorer or its name, or a function of (model, X, y) that is higher for a better model.
    `positive` is the class that a score such as recall or f1 is about. By default it is 1 or True
    where the labels are 0 and 1, -1 and 1, or False and True, and otherwise the rarer class.
    `client` is a Dask client, whose workers then do the fits.

    A cell that cannot be solved or scored gets NaN and a warning, and the search goes on.
    """
    refit = check_flag("refit", refit)
    study = Study(X, y, folds, resolve_scoring(scoring), keywords, positive=positive)
    study.run(client)
    return study.conclude(refit, ConvergenceWarning if keywords.get("warn", True) else None)


def resolve_scoring(scoring: Any) -> Scoring | None:
    """What `Study` takes for any `scoring` of `tune`."""
    if scoring is None:
        return None
    if isinstance(scoring, str) or type(scoring).__module__.startswith("sklearn."):
        from widemargin.estimators.scorers import model_scoring

        return model_scoring(scoring)
    if not callable(scoring):
        raise ParameterError(
            "scoring must be a scikit-learn scorer or its name, or a function of (model, X, y), "
            f"not {scoring!r}."
        )
    return Scoring(scoring)
