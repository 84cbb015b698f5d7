"""Estimators that choose their own C and gamma, as GridSearchCV would.

These parameters mean the same in both:

Cs, gammas : lists of values, or None
    The grid. None chooses a list from the data.
cv : int, splitter, iterable of splits, or None
    As in GridSearchCV: a number gives unshuffled folds, stratified for a classifier.
scoring : str, callable or None
    Any one scikit-learn scorer. None is accuracy, or R^2 for regression.

The rest are those of `SVC` and `SVR`. After `fit`, the estimator is the best one, trained on all
the rows, and has `best_params_`, `best_score_`, `best_index_`, `best_estimator_`, `cv_results_`,
`n_splits_` and `search_`, which is what `widemargin.tune` returns.
"""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from widemargin.core.settings import ParameterError
from widemargin.tuning import Search, Study
from widemargin.tuning.scoring import Scoring, call_scorer

from .base import Classifier, ConvergenceWarning, KernelMachine, Regressor
from .machines import SVC, SVR
from .scorers import model_scorer


class _Searching(KernelMachine):
    _plain: ClassVar[type[KernelMachine]]
    # The parameter that holds the values of each axis.
    _axes: ClassVar[dict[str, str]]

    cv: Any
    scoring: Any

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep each of a constructor's arguments under its own name."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then train the best on all of X. `groups` goes to the splitter.

        `sample_weight` counts in the scores as well as in the fits.
        """
        y, plain = np.asarray(self._targets(y)), self._plain_estimator()
        keywords = plain._settings() | {"sample_weight": sample_weight}
        defaults = {axis: keywords[axis] for axis in self._axes}
        keywords |= {axis: getattr(self, name) for axis, name in self._axes.items()}
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ParameterError("scoring must be one scorer. For several, use GridSearchCV.")
        # Only an estimator knows how to break ties.
        scoring = self.scoring or ("accuracy" if getattr(self, "break_ties", False) else None)
        scorer = None if scoring is None else Scoring(model_scorer(scoring, plain))
        study = Study(X, y, self._splits(X, y, groups), scorer, keywords, defaults=defaults)
        study.run()
        search = study.conclude(slow=ConvergenceWarning)
        assert search.model is not None
        shape = (len(y), search.model.n_features)
        self._adopt(search.model, shape)
        self.best_estimator_ = plain.set_params(**search.best)._hold(search.model, shape)
        self.best_params_, self.best_score_ = search.best, search.best_score
        self.best_index_, self.n_splits_ = search.ranking[0], search.fold_scores.shape[-1]
        self.search_, self.cv_results_ = search, _results(search)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`, as in GridSearchCV."""
        check_is_fitted(self)
        if self.scoring is None:
            return float(self.best_estimator_.score(X, y, sample_weight))
        return call_scorer(get_scorer(self.scoring), self.best_estimator_, X, y, sample_weight)

    def _plain_estimator(self) -> KernelMachine:
        own = {"cv", "scoring", *self._axes.values()}
        params = self.get_params(deep=False)
        return self._plain(**{name: value for name, value in params.items() if name not in own})

    def _splits(self, X: Any, y: Any, groups: Any) -> Any:
        # A generator, so that the data is checked before the splitter sees it.
        yield from check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, groups)


class SVCCV(_Searching, Classifier):
    """An `SVC` whose C and gamma are chosen by cross-validation.

    The parameters are described in `widemargin.estimators.search`.
    """

    _plain = SVC
    _axes: ClassVar = {"C": "Cs", "gamma": "gammas"}

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        bias: str = "free",
        standardize: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class SVRCV(_Searching, Regressor):
    """An `SVR` whose C, gamma and epsilon are chosen by cross-validation.

    Parameters
    ----------
    epsilons : list of values, or None
        None is a list chosen from the data if `Cs` is None too, and otherwise 0.1.

    The other parameters are described in `widemargin.estimators.search`.
    """

    _plain = SVR
    _axes: ClassVar = {"C": "Cs", "gamma": "gammas", "epsilon": "epsilons"}

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        epsilons: Any = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        bias: str = "free",
        standardize: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


def _results(search: Search) -> dict[str, Any]:
    """The table that GridSearchCV calls `cv_results_`."""
    results: dict[str, Any] = {}
    for stage in ("fit", "score"):
        seconds = [[getattr(trial, f"{stage}_seconds") for trial in row] for row in search.trials]
        results[f"mean_{stage}_time"] = np.mean(seconds, axis=1)
        results[f"std_{stage}_time"] = np.std(seconds, axis=1)
    cells = search.grid.cells
    for name, values in search.axes.items():
        dtype = object if any(isinstance(value, str) for value in values) else None
        results[f"param_{name}"] = np.ma.array([cell[name] for cell in cells], dtype, mask=False)
    results["params"] = [dict(cell) for cell in cells]
    scores, means = search.fold_scores.reshape(len(cells), -1), search.scores.ravel()
    results |= {f"split{fold}_test_score": column.copy() for fold, column in enumerate(scores.T)}
    results |= {"mean_test_score": means, "std_test_score": scores.std(axis=1)}
    ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
    return results | {"rank_test_score": ranks.astype(np.int32)}
