"""What the estimators share: the call to `train`, and scikit-learn's view of a `Model`.

Parameters and plain arrays are checked by `train` and `Model` alone, and derived attributes are
computed when they are read, since a small fit takes less time than scikit-learn's own checks.
"""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.core import report
from widemargin.core.arrays import Array, Csr
from widemargin.core.class_pairs import pair_table
from widemargin.core.inputs import check_rows, public_sparse_type, to_public
from widemargin.core.settings import (
    ParameterError,
    check_choice,
    check_flag,
    check_megabytes,
    check_number,
)
from widemargin.model.model import Model
from widemargin.training.train import train

from .objects import SupportObjects, are_vectors, train_on_objects

_MOST_DENSE_WEIGHTS = 2**22
# `train` gives None a meaning for these, and scikit-learn does not.
_NUMBERS = {
    "C": "a number above 0",
    "epsilon": "a finite number, 0 or more",
    "nu": "above 0 and at most 1",
}


class ConvergenceWarning(report.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A fit stopped before it reached `tol`. A filter on either parent catches it."""


class KernelMachine(BaseEstimator):
    """An estimator whose whole fitted state is the `Model` in `model_`."""

    _task: ClassVar[str]
    # The parameters that `train` takes under the same name, beside those of the kernel.
    _own_settings: ClassVar[tuple[str, ...]]

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float | None
    verbose: bool | int
    max_iter: int
    standardize: bool
    warm_start: bool
    n_jobs: int | None

    model_: Model
    _objects: SupportObjects | None = None
    _sparse_type: Any = csr_matrix

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of X. A `sample_weight` of k counts as k copies of the row."""
        settings = self._settings()
        y = self._targets(y)
        earlier = settings["start"] = vars(self).get("model_") if self.warm_start else None
        objects = None
        if callable(self.kernel) and not are_vectors(X):
            model, objects = train_on_objects(X, y, sample_weight=sample_weight, **settings)
            shape = getattr(X, "shape", (model.n_features,))
        else:
            if not hasattr(X, "shape"):
                X = check_rows(X)
            elif hasattr(X, "columns"):  # refuses the names that prediction would refuse
                validate_data(BaseEstimator(), X, skip_check_array=True)
            if self.kernel != "precomputed" and earlier and X.shape[1:] != (earlier.n_features,):
                settings["start"] = None  # other features: the old solution says nothing
            model = train(X, y, sample_weight=sample_weight, **settings)
            shape = X.shape
        return self._adopt(model, shape, objects)

    def _settings(self) -> dict[str, Any]:
        """The keywords of `train`. Checks the parameters that it knows by no name or another."""
        check_flag("shrinking", self.shrinking)
        check_flag("warm_start", self.warm_start)
        if not isinstance(self.verbose, bool | np.bool_):
            check_number("verbose", self.verbose, lambda level: level >= 0, "0 or more", int)
        if self.cache_size is not None:
            check_megabytes("cache_size", self.cache_size)
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, bool, "None or a nonzero integer", int)
        settings = {
            "task": self._task,
            "kernel": self.kernel,
            "degree": self.degree,
            "gamma": self.gamma,
            "coef0": self.coef0,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "standardize": self.standardize,
            "memory": self.cache_size,
            "threads": self.n_jobs,
            "progress": bool(self.verbose),
            "warn": False,
        }
        for name in self._own_settings:
            settings[name] = getattr(self, name)
            if settings[name] is None and name in _NUMBERS:
                raise ParameterError(f"{name} must be {_NUMBERS[name]}, not None.")
        return settings

    def _targets(self, y: Any) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        return y if len(shape) == 1 else column_or_1d(y, warn=True)

    def _adopt(
        self, model: Model, shape: tuple[int, ...], objects: SupportObjects | None = None
    ) -> Self:
        """Become fitted. The warning comes first, as a filter may turn it into an error."""
        assert model.report is not None
        if not model.report.converged:
            warnings.warn(model.report.reason, ConvergenceWarning, stacklevel=3)
        return self._hold(model, shape, objects)

    def _hold(
        self, model: Model, shape: tuple[int, ...], objects: SupportObjects | None = None
    ) -> Self:
        self.model_, self.shape_fit_, self._objects = model, tuple(shape), objects
        if isinstance(model.vectors, Csr):
            # As in scikit-learn, the `sparse_interface` that counts is the one during the fit.
            self._sparse_type = public_sparse_type()
        optional = {
            "classes_": model.classes,
            "n_features_in_": shape[1] if len(shape) > 1 else None,
            "feature_names_in_": model.feature_names and np.array(model.feature_names, object),
        }
        for name, value in optional.items():
            if value is None:
                self.__dict__.pop(name, None)
            else:
                setattr(self, name, value)
        return self

    @property
    def _model(self) -> Model:
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self.model_

    def _answer(self, method: str, X: Any, **options: Any) -> Array:
        model = self._model
        if self._objects is not None:
            return self._objects.answer(model, method, X, threads=self.n_jobs, **options)
        if model.feature_names is not None or hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        result: Array = getattr(model, method)(X, threads=self.n_jobs, **options)
        return result

    def _like_input(self, values: Array) -> Any:
        """Coefficients are sparse after a fit on sparse rows, as in scikit-learn."""
        model = self._model
        if isinstance(model.vectors, Csr) and model.kernel.name != "callable":
            return self._sparse_type(values)
        return values

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def report_(self) -> report.Report:
        """The objective, KKT violation and cost of the fit."""
        assert self._model.report is not None
        return self._model.report

    @property
    def fit_status_(self) -> int:
        """0 if the fit reached `tol`, and 1 if it stopped short."""
        return int(not self.report_.converged)

    @property
    def n_iter_(self) -> Any:
        """The solver's steps: for a classifier, an array with one count for each class pair."""
        steps = self.report_.steps
        return int(sum(steps)) if self._model.classes is None else np.array(steps)

    @property
    def support_(self) -> Array:
        """The training row of each support vector."""
        return self._model.support.astype(np.int32, copy=False)

    @property
    def support_vectors_(self) -> Any:
        """The support vectors, in the input's units. Empty for a precomputed kernel."""
        model = self._model
        if self._objects is not None:
            return self._objects.items
        if model.kernel.name == "precomputed":
            return np.empty((0, 0))
        vectors = model.support_vectors
        return self._sparse_type(vectors) if issparse(vectors) else vectors

    @property
    def n_support_(self) -> Array:
        """The number of support vectors in each class, or in all."""
        model = self._model
        counts = [len(model.support)] if model.n_support is None else model.n_support
        return np.array(counts, np.int32)

    @property
    def dual_coef_(self) -> Any:
        """The signed coefficients of the support vectors, in scikit-learn's layout."""
        return self._like_input(self._model.dual_coef)

    @property
    def intercept_(self) -> Array:
        """The constant of each decision value; for a linear model, the one that suits `coef_`."""
        model = self._model
        if model.kernel.name == "linear" and model.scaling is not None:
            origin = np.zeros((1, model.n_features))
            return model.decision_function(origin, shape="ovo").ravel()
        return model.intercept

    @property
    def coef_(self) -> Any:
        """A linear model's weights, in the input's units."""
        model = self._model
        if model.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        too_many = len(model.intercept) * model.n_features > _MOST_DENSE_WEIGHTS
        if too_many and isinstance(model.vectors, Csr) and model.scaling is None:
            if model.hyperplanes is None:
                coef = self._sparse_type(_coef_by_pair(model) @ model.support_vectors)
            else:
                coef = self._sparse_type(to_public(model.hyperplanes.weights))
        else:
            coef = self._like_input(model.coef.view())
        (coef.data if issparse(coef) else coef).flags.writeable = False
        return coef


def _coef_by_pair(model: Model) -> Any:
    """`dual_coef` as a sparse matrix with a row for each decision value."""
    lines, vectors = np.nonzero(model.dual_coef)
    pairs = lines
    if model.n_support is not None:
        owners = np.repeat(np.arange(len(model.n_support)), model.n_support)
        pairs = pair_table(len(model.n_support))[owners[vectors], lines]
    shape = len(model.intercept), len(model.support)
    return csr_matrix((model.dual_coef[lines, vectors], (pairs, vectors)), shape)


def _offers_probabilities(classifier: "Classifier") -> bool:
    if not classifier._probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class Classifier(ClassifierMixin, KernelMachine):
    """One machine for each pair of classes, and a vote among them."""

    _task = "classify"

    probability: bool | str
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    classes_: Array

    @property
    def _probability(self) -> Any:
        # "deprecated" is scikit-learn 1.9's default, and arrives with its `get_params()`.
        return False if self.probability == "deprecated" else self.probability

    def _settings(self) -> dict[str, Any]:
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        seed = self.random_state
        if seed is None:
            seed = 0
        elif isinstance(seed, np.random.RandomState):
            seed = seed.randint(np.iinfo(np.int32).max)
        else:
            wanted = "None, a RandomState or an integer, 0 or more"
            seed = check_number("random_state", seed, lambda seed: seed >= 0, wanted, int)
        return super()._settings() | {
            "class_weight": self.class_weight,
            "probability": self._probability,
            "random_state": seed,
        }

    def predict(self, X: Any) -> Array:
        """The class with the most votes. `break_ties` settles a draw by the decision values."""
        if self.break_ties:
            if self.decision_function_shape == "ovo" and self.__sklearn_is_fitted__():
                raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
            if len(self._model.intercept) > 1:
                return self.classes_[self.decision_function(X).argmax(axis=1)]
        return self._answer("predict", X)

    def decision_function(self, X: Any) -> Array:
        """One value a row; with over two classes, as `decision_function_shape` says."""
        return self._answer("decision_function", X, shape=self.decision_function_shape)

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. The likeliest class may differ from `predict`'s."""
        if self._model.calibration is None:
            raise exceptions.NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self._answer("predict_proba", X)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        logarithms: Array = np.log(self.predict_proba(X))
        return logarithms

    @property
    def class_weight_(self) -> Array:
        """The factor on the weights of each class."""
        return np.array(self._model.params["class_weight"], np.float64)

    @property
    def probA_(self) -> Array:
        """A pair's first class has probability 1 / (1 + exp(A f + B)) at LIBSVM's value f."""
        calibration = self._model.calibration
        return np.empty(0) if calibration is None else -calibration.slope

    @property
    def probB_(self) -> Array:
        """See `probA_`."""
        calibration = self._model.calibration
        if calibration is None:
            return np.empty(0)
        # With two classes, LIBSVM's value is minus ours.
        return calibration.offset if len(self.classes_) == 2 else -calibration.offset


class Regressor(RegressorMixin, KernelMachine):
    """A machine that ignores errors within a tube around its prediction."""

    _task = "regress"

    def predict(self, X: Any) -> Array:
        """The predicted value of each row."""
        return self._answer("predict", X)
