"""The five estimators, with scikit-learn's parameters and defaults.

These parameters mean the same in all five:

kernel : str or callable
    The name of a built-in kernel, which the reference lists under "Kernels", or "precomputed".
    A callable `f(A, B)` returns the block of values between two sets of rows.
degree, gamma, coef0
    The kernel's constants. gamma may be "scale", 1 / (n_features * X.var()), or "auto",
    1 / n_features.
tol : float
    The largest KKT violation that the solution may have.
shrinking : bool
    Has no effect: the solver shrinks where it pays.
cache_size : float or None
    MB for the solver's blocks and caches. None chooses by the memory available.
verbose : bool or int
    Show a progress bar.
max_iter : int
    The most steps to take, or -1 for no limit.
standardize : bool
    Scale each feature to mean 0 and deviation 1 before the kernel.
warm_start : bool
    Start each fit from the last one's solution.
n_jobs : int or None
    Threads. None is every core, or a fair share inside a joblib worker.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from widemargin.core.arrays import Array

from .base import Classifier, KernelMachine, Regressor


class SVC(Classifier):
    """Support vector classification.

    Parameters
    ----------
    C : float
        The cost of an error. Larger values fit the training rows more closely.
    probability : bool
        Also calibrate probabilities by cross-validation. `predict` is unchanged.
    class_weight : dict, "balanced" or None
        A factor on the weights of each class.
    decision_function_shape : "ovr" or "ovo"
        With over two classes, a decision value for each class or for each pair.
    break_ties : bool
        Settle a drawn vote by the decision values, rather than for the first class.
    random_state : int, RandomState or None
        The seed of the calibration folds. None is a fixed seed.
    bias : "free" or "regularized"
        Whether the intercept is penalised like the weights.

    The other parameters are described in `widemargin.estimators.machines`.
    """

    _own_settings = ("C", "bias")

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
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
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.bias = bias
        self.standardize = standardize
        self.warm_start = warm_start
        self.n_jobs = n_jobs


class NuSVC(Classifier):
    """Support vector classification, with nu in place of C.

    Parameters
    ----------
    nu : float in (0, 1]
        At most this share of the weight is inside the margin, and at least this share is on
        support vectors.
    probability, class_weight, decision_function_shape, break_ties, random_state
        As in `SVC`.

    The other parameters are described in `widemargin.estimators.machines`.
    """

    _own_settings = ("nu",)

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        standardize: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.standardize = standardize
        self.warm_start = warm_start
        self.n_jobs = n_jobs


class SVR(Regressor):
    """Support vector regression.

    Parameters
    ----------
    C : float
        The cost of an error. Larger values fit the training rows more closely.
    epsilon : float
        Errors up to this size cost nothing.
    bias : "free" or "regularized"
        Whether the intercept is penalised like the weights.

    The other parameters are described in `widemargin.estimators.machines`.
    """

    _own_settings = ("C", "epsilon", "bias")

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        bias: str = "free",
        standardize: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.bias = bias
        self.standardize = standardize
        self.warm_start = warm_start
        self.n_jobs = n_jobs


class NuSVR(Regressor):
    """Support vector regression that finds the width of its own tube.

    Parameters
    ----------
    nu : float in (0, 1]
        At most this share of the weight is outside the tube, and at least this share is on
        support vectors.
    C : float
        The cost of an error. Larger values fit the training rows more closely.

    The other parameters are described in `widemargin.estimators.machines`.
    """

    _own_settings = ("nu", "C")

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        standardize: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.standardize = standardize
        self.warm_start = warm_start
        self.n_jobs = n_jobs


class OneClassSVM(OutlierMixin, KernelMachine):
    """Outlier detection by a boundary around the training rows.

    Parameters
    ----------
    nu : float in (0, 1]
        At most this share of the training weight is flagged, and at least this share is on
        support vectors.

    The other parameters are described in `widemargin.estimators.machines`.
    """

    _task = "outliers"
    _own_settings = ("nu",)

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        standardize: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.standardize = standardize
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the boundary. y is ignored."""
        return super().fit(X, None, sample_weight)

    def _targets(self, y: None) -> None:
        return None

    def predict(self, X: Any) -> Array:
        """+1 for an inlier and -1 for an outlier."""
        return self._answer("predict", X).astype(np.intp, copy=False)

    def decision_function(self, X: Any) -> Array:
        """Above 0 for an inlier."""
        return self._answer("decision_function", X)

    def score_samples(self, X: Any) -> Array:
        """The decision values without their offset. Lower is more unusual."""
        scores: Array = self.decision_function(X) + self.offset_
        return scores

    @property
    def offset_(self) -> Array:
        """decision_function is score_samples less this."""
        return -self.intercept_
