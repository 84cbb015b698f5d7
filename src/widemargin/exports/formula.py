"""A model's decision values as plain arrays, which the C and ONNX exports both write out."""

from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix, dense
from widemargin.core.kernels import ErrorModel, Kernel, Recipes
from widemargin.core.limits import MAX_EXPORT_NUMBERS
from widemargin.engine.rows.magnitudes import unit_of
from widemargin.model.model import Model
from widemargin.model.weight_vectors import natural_size, weights_as_vectors

# |x|^2 + |v|^2 - 2 x.v puts an error of about 1e-16 gamma |v|^2 in the RBF kernel. A feature for
# which gamma v^2 can pass this is subtracted directly.
_LARGEST_EXPANDED_SQUARE = 1e3
# A feature that is zero in more of the support vectors than this is quicker to skip than to read.
_MOSTLY_ZERO = 0.7
_ALWAYS_SMALL = 100_000  # numbers
_LARGEST_NOISE = 2e-3  # of a decision value's natural size


@dataclass(frozen=True, eq=False)
class DenseWeights:
    """values = weights @ (x - centre) + intercept. The centre keeps offsets out of the sum."""

    centre: Array
    weights: Array
    intercept: Array


@dataclass(frozen=True, eq=False)
class Expansion:
    """values = sums of coef * kernel(measure) + intercept, over the support vectors.

    The measure between a query x and a vector is the kernel's reduction: the squared distance, or
    the dot product. With z = (x[features] - centre) * scale, it is the sum of:

    - the vector's row of `dense`, times the leading part of z;
    - the squared distance from the vector's row of `direct` to the rest of z (distances only);
    - the vector's row of `sparse`, times x;
    - the vector's entry in `vector_terms`;
    - the query's term. For a distance it is the squared length of the leading part of z, plus the
      sum of `weights` * x^2. For a product it is the sum of `weights` * x.
    """

    kernel: Kernel
    features: Array
    centre: Array
    scale: Array
    dense: Array
    direct: Array
    sparse: Csr
    vector_terms: Array
    weights: Array | None
    """Zero at `features`. None stands for 1 elsewhere with a distance, and 0 with a product."""
    group_sizes: Array
    """The vectors of each class; a single group if there is a single decision value."""
    coef: Array
    """Row r weighs a vector against the r-th class other than its own."""
    intercept: Array
    unit: float
    """For a scale-free kernel, x above is the query times this, clipped to `LARGEST_QUERY_ENTRY`,
    and its term is at least `LEAST_NONZERO_SQUARE` unless it is all zeros. Otherwise it is 1."""

    @property
    def recipes(self) -> Recipes:
        recipes = self.kernel.spec.recipes
        assert recipes is not None  # The table requires them of every built-in kernel.
        return recipes


def formula_of(model: Model, *, skip_zeros: bool) -> DenseWeights | Expansion:
    """Raises ValueError for a model that no export can reproduce.

    `skip_zeros` keeps features that are mostly zero apart from the dense ones.
    """
    if model.kernel.name == "callable":
        raise ValueError(
            "A model whose kernel is a Python function cannot be exported. Train with a built-in "
            'kernel, or with kernel="precomputed" and compute the kernel where the export runs.'
        )
    # The export takes the encoded columns, as an array.
    model = replace(model, encoding=None, feature_names=None)
    vectors = model.vectors
    n_stored = (vectors.data.size if isinstance(vectors, Csr) else vectors.size) + len(vectors)
    n_weights = len(model.intercept) * model.n_features
    if (planes := model.hyperplanes) is not None:
        if not isinstance(planes.weights, Csr) or n_weights <= max(
            4 * len(planes.weights.data), _ALWAYS_SMALL
        ):
            _check_size(n_weights)
            return DenseWeights(dense(planes.centre)[0], dense(planes.weights), planes.at_centre)
        model = weights_as_vectors(model)
        _check_size(model.dual_coef.size)
        return _expansion(model, model.kernel, model.vectors, skip_zeros)
    if not len(vectors) or (
        model.kernel.name == "linear" and n_weights <= max(4 * n_stored, _ALWAYS_SMALL)
    ):
        _check_size(n_weights)
        return _hyperplanes(model)

    _check_size(model.dual_coef.size)
    if model.kernel.name == "precomputed":
        # The query holds kernel values, and a unit vector picks out each one that is needed.
        picks, starts = model.support.astype(np.int32), np.arange(len(vectors) + 1)
        units = Csr(np.ones(len(picks)), picks, starts, (len(picks), model.n_features))
        return _expansion(model, Kernel("linear"), units, skip_zeros=True)
    expansion = _expansion(model, model.kernel, vectors, skip_zeros)
    if model.kernel.spec.error_model is ErrorModel.POWER:
        _check_noise(model, expansion)
    return expansion


def input_names(model: Model) -> tuple[str, ...] | None:
    """The names of the features that an export takes, if they have any."""
    return model.feature_names if model.encoding is None else model.encoding.feature_names


def _hyperplanes(model: Model) -> DenseWeights:
    centre = np.zeros(model.n_features)
    if not len(model.vectors):
        return DenseWeights(centre, np.tile(centre, (len(model.intercept), 1)), model.intercept)
    # The median of a few vectors finds a feature's offset, and is not led astray by one of them.
    few = model.vectors[:: 1 + len(model.vectors) // 8]
    centre = np.median(_dense_columns(few, np.arange(model.n_features)), axis=0)
    values = model.decision_function(centre[None], shape="ovo")
    return DenseWeights(centre, model.coef, values.ravel())


def _expansion(model: Model, kernel: Kernel, vectors: Matrix, skip_zeros: bool) -> Expansion:
    n_vectors, by_distance, scaling = len(vectors), kernel.spec.by_distance, model.scaling
    may_cancel = kernel.spec.error_model is ErrorModel.EXPONENTIAL
    unit = 1.0
    if kernel.spec.scale_free:
        unit = unit_of(vectors, np.arange(n_vectors))
        vectors = _times(vectors, unit)

    def scale_of(features: Array) -> Array:
        return np.ones(len(features)) if scaling is None else 1 / scaling.deviation[features]

    def mean_of(features: Array) -> Array:
        return np.zeros(len(features)) if scaling is None else scaling.mean[features]

    def too_large(scaled: Array) -> Array:
        return may_cancel & (kernel.gamma * scaled**2 > _LARGEST_EXPANDED_SQUARE)

    rows, columns, entries = _nonzeros(vectors if skip_zeros else vectors[:0])
    entries = entries * scale_of(columns)
    if skip_zeros:
        used, counts = np.unique(columns, return_counts=True)
        common = used[counts > (1 - _MOSTLY_ZERO) * n_vectors]
        features = np.union1d(common, columns[too_large(entries)])
    else:
        features = np.arange(model.n_features)
    kept = ~np.isin(columns, features)
    rows, columns, entries = rows[kept], columns[kept], entries[kept]
    _check_size(n_vectors * len(features) + 3 * len(rows) + model.dual_coef.size)

    # A shift changes no distance, so the centre may be anywhere, and zeros may stay as they are.
    z = _dense_columns(vectors, features)
    centre = np.median(z, axis=0) if by_distance and kernel.spec.may_centre else mean_of(features)
    z = (z - centre) * scale_of(features)
    is_direct = too_large(np.abs(z).max(axis=0))
    order, expanded = np.argsort(is_direct, kind="stable"), z[:, ~is_direct]

    weights, others = None, np.arange(0)
    if scaling is not None:
        weights = np.zeros(model.n_features)
        others = np.setdiff1d(np.arange(model.n_features), features)
        weights[others] = scale_of(others) ** 2 * (1 if by_distance else -mean_of(others))
    if by_distance:
        terms = (expanded**2).sum(axis=1) + np.bincount(rows, entries**2, n_vectors)
        expanded, entries = -2 * expanded, -2 * entries
    else:
        shared = ((mean_of(others) * scale_of(others)) ** 2).sum()
        terms = shared - np.bincount(
            rows, entries * mean_of(columns) * scale_of(columns), n_vectors
        )

    starts = np.searchsorted(rows, np.arange(n_vectors + 1))
    one_group = len(model.intercept) == 1 or model.n_support is None
    return Expansion(
        kernel,
        features[order],
        centre[order],
        scale_of(features[order]),
        expanded,
        direct=z[:, is_direct],
        sparse=Csr(entries * scale_of(columns), columns.astype(np.int32), starts, vectors.shape),
        vector_terms=terms,
        weights=weights if len(others) else None,
        group_sizes=np.asarray([n_vectors] if one_group else model.n_support),
        coef=model.dual_coef,
        intercept=model.intercept,
        unit=unit,
    )


def _times(matrix: Matrix, factor: float) -> Matrix:
    if isinstance(matrix, Csr):
        return Csr(matrix.data.astype(float) * factor, matrix.indices, matrix.indptr, matrix.shape)
    return matrix.astype(float) * factor


def _nonzeros(matrix: Matrix) -> tuple[Array, Array, Array]:
    if isinstance(matrix, Csr):
        return matrix.entry_rows(), matrix.indices, matrix.data
    rows, features = np.nonzero(matrix)
    return rows, features, matrix[rows, features]


def _dense_columns(matrix: Matrix, features: Array) -> Array:
    """The given columns, which are in increasing order."""
    if not isinstance(matrix, Csr):
        return matrix[:, features]
    wanted = np.isin(matrix.indices, features)
    columns = np.zeros((len(matrix), len(features)))
    places = np.searchsorted(features, matrix.indices[wanted])
    columns[matrix.entry_rows()[wanted], places] = matrix.data[wanted]
    return columns


def _check_size(n_numbers: int) -> None:
    if n_numbers > MAX_EXPORT_NUMBERS:
        raise ValueError(
            f"The export would hold {n_numbers:,} numbers or more, and the limit is "
            f"{MAX_EXPORT_NUMBERS:,}. Use fewer classes, features or support vectors."
        )


def _check_noise(model: Model, expansion: Expansion) -> None:
    """Refuse values that are small differences of huge terms: the order of the sum decides them."""
    if model.task == "outliers":
        return  # Its coefficients have one sign.
    sparse, kernel = expansion.sparse, expansion.kernel
    entries = sparse.data * (
        1 if model.scaling is None else model.scaling.deviation[sparse.indices]
    )
    squares = np.einsum("ij,ij->i", expansion.dense, expansion.dense)
    squares += np.bincount(sparse.entry_rows(), entries**2, len(squares))
    gamma, degree, coef0 = kernel.constants
    squares = (gamma * squares + abs(coef0)) ** degree
    # By Cauchy and Schwarz, |k(x, v)| <= size(x) size(v). Rounding errors add in quadrature.
    sizes = np.sqrt(squares)
    terms = np.linalg.norm(np.abs(expansion.coef).max(axis=0) * sizes) * np.median(sizes)
    noise = np.finfo(np.float64).eps * terms * degree
    if not noise <= _LARGEST_NOISE * natural_size(model):
        raise ValueError(
            f"This model's decision values are differences of terms as large as {terms:.1e}, so "
            "rounding decides them and an export would not give the same predictions. Train with "
            "standardize=True."
        )
