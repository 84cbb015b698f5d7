"""A model as an ONNX graph of standard operators in float64.

ONNX's own SVM operators hold float32, which changes labels.
"""

import json

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.atomic import FilePath, replacing
from widemargin.core.class_pairs import pair_table, predicted_labels
from widemargin.core.kernels import OnnxOperands
from widemargin.core.version import __version__
from widemargin.engine.rows.magnitudes import LARGEST_QUERY_ENTRY, LEAST_NONZERO_SQUARE
from widemargin.model.class_names import class_names
from widemargin.model.model import Model
from widemargin.model.probabilities import PROBABILITY_FLOOR, Calibration

from .formula import DenseWeights, Expansion, formula_of, input_names
from .onnx_builder import DOUBLE, INT64, Builder, onnx

OPSET, IR_VERSION = 17, 8
INPUT = "X"


def write_onnx(model: Model, path: FilePath) -> None:
    """Write a graph from X to `prediction`, `decision` and, if calibrated, `probabilities`."""
    # A matrix product outruns scattered sums, so a dense model stays dense.
    formula = formula_of(model, skip_zeros=not isinstance(model.vectors, np.ndarray))
    op = Builder()
    sums = _planes(op, formula) if isinstance(formula, DenseWeights) else _expansion(op, formula)
    nan_if_invalid = op("ReduceSum", op("Sub", INPUT, INPUT), [1])
    values = op("Add", op("Add", sums, formula.intercept), nan_if_invalid, name="decision")

    describe = onnx.helper.make_tensor_value_info
    outputs = [
        describe("prediction", _prediction(op, model, values), ["rows"]),
        describe(values, DOUBLE, ["rows", len(model.intercept)]),
    ]
    metadata = {}
    if model.classes is not None:
        metadata["labels"] = json.dumps(_label_table(model).tolist())
        if model.calibration is not None:
            shares = _probabilities(op, model.calibration, values, len(model.classes))
            outputs.append(describe(shares, DOUBLE, ["rows", len(model.classes)]))
    if (names := input_names(model)) is not None:
        metadata["features"] = json.dumps(names)

    proto = onnx.helper.make_model(
        op.graph("svm", [describe(INPUT, DOUBLE, ["rows", model.n_features])], outputs),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="widemargin",
        producer_version=__version__,
        doc_string=repr(model),
    )
    onnx.helper.set_model_props(proto, metadata)
    with replacing(path) as file:
        file.write(proto.SerializeToString())


def _planes(op: Builder, formula: DenseWeights) -> str:
    return op("MatMul", op("Sub", INPUT, formula.centre), formula.weights.T)


def _expansion(op: Builder, formula: Expansion) -> str:
    values = formula.recipes.onnx(op, formula.kernel, _operands(op, formula))
    if len(formula.group_sizes) == 1:
        return op("MatMul", values, formula.coef.T)
    ends = np.cumsum(formula.group_sizes)
    class_sums = [
        op("MatMul", op("Slice", values, [start], [end], [1]), formula.coef[:, start:end].T)
        for start, end in zip(ends - formula.group_sizes, ends, strict=True)
    ]
    sums = op("Concat", *class_sums, axis=1)
    first, second = np.triu_indices(len(ends), 1)
    width = len(formula.coef)
    return op(
        "Add",
        op("Gather", sums, first * width + second - 1, axis=1),
        op("Gather", sums, second * width + first, axis=1),
    )


def _operands(op: Builder, formula: Expansion) -> OnnxOperands:
    """The measures and their terms, as `Expansion` defines them."""
    n_dense, sparse = formula.dense.shape[1], formula.sparse
    scale_free, queries = formula.kernel.spec.scale_free, INPUT
    if scale_free:
        scaled = op("Mul", INPUT, formula.unit)
        queries = op("Clip", scaled, -LARGEST_QUERY_ENTRY, LARGEST_QUERY_ENTRY)

    def standardized(part: slice) -> str:
        columns = op("Gather", queries, formula.features[part], axis=1)
        return op("Mul", op("Sub", columns, formula.centre[part]), formula.scale[part])

    def distances(inner: Builder, row: str) -> str:
        return inner("ReduceSumSquare", inner("Sub", formula.direct, row), axes=[1], keepdims=0)

    def sparse_products(inner: Builder, row: str) -> str:
        terms = inner("Mul", inner("Gather", row, sparse.indices), sparse.data)
        zeros = inner("Expand", [0.0], [len(sparse)])
        return inner("ScatterElements", zeros, sparse.entry_rows(), terms, reduction="add")

    query_terms = _other_features_term(op, formula, queries)
    z = standardized(slice(n_dense)) if n_dense else None
    if z and formula.kernel.spec.by_distance:
        query_terms = op("Add", query_terms, op("ReduceSumSquare", z, axes=[1]))
    if scale_free:
        # Underflow must not make a row of zeros out of one that is merely short.
        nonzero = op("Cast", op("Greater", op("ReduceSum", op("Abs", INPUT), [1]), 0.0), to=DOUBLE)
        query_terms = op("Max", query_terms, op("Mul", nonzero, LEAST_NONZERO_SQUARE))
    # Starting from the query's term gives the sum its number of rows.
    total = query_terms
    if z:
        total = op("Add", total, op("MatMul", z, formula.dense.T))
    if formula.direct.size:
        total = op("Add", total, op.map_rows(distances, standardized(slice(n_dense, None))))
    if sparse.data.size:
        total = op("Add", total, op.map_rows(sparse_products, queries))
    return OnnxOperands(op("Add", total, formula.vector_terms), query_terms, formula.vector_terms)


def _other_features_term(op: Builder, formula: Expansion, queries: str) -> str:
    """The part of the query's term that `weights` gives, with shape (rows, 1)."""
    by_distance, features = formula.kernel.spec.by_distance, formula.features
    if formula.weights is not None:
        weights = op.constant(formula.weights)
    else:
        # Made at run time, so that the file's size does not depend on the number of features.
        weights = op("Expand", [float(by_distance)], [formula.sparse.shape[1]])
        if by_distance and len(features):
            weights = op("ScatterElements", weights, features, np.zeros(len(features)))
    terms = op("Mul", queries, weights)
    return op("ReduceSum", op("Mul", terms, queries) if by_distance else terms, [1])


def _prediction(op: Builder, model: Model, values: str) -> int:
    """Add the output `prediction`, and return its element type."""
    if model.task == "regress":
        op("Squeeze", values, [1], name="prediction")
        return DOUBLE
    labels = _label_table(model)
    test = "GreaterOrEqual" if model.task == "classify" and len(labels) == 2 else "Greater"
    positive = op("Cast", op(test, values, 0.0), to=INT64)
    if len(labels) == 2:
        winners = op("Squeeze", positive, [1])
    else:
        pairs = pair_table(len(labels))
        is_first = np.triu(np.ones(pairs.shape))
        outcomes = op("Gather", op("Cast", positive, to=DOUBLE), pairs, axis=1)
        votes = op("Add", op("Mul", outcomes, 2.0 * is_first - 1), 1.0 - is_first)
        winners = op("ArgMax", op("ReduceSum", votes, [2], keepdims=0), axis=1, keepdims=0)
    op("Gather", labels, winners, name="prediction")
    return onnx.helper.np_dtype_to_tensor_dtype(labels.dtype)


def _label_table(model: Model) -> Array:
    """The labels in a type that ONNX has: bool, int64, uint64, double or text."""
    classes = predicted_labels(model.classes)
    if classes.dtype == object and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    widest = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64}
    if classes.dtype.kind in widest:
        return classes.astype(widest[classes.dtype.kind])
    return np.array(class_names(model), object)


def _probabilities(op: Builder, calibration: Calibration, values: str, n_classes: int) -> str:
    logits = op("Add", op("Mul", values, calibration.slope), calibration.offset)
    odds_against = op("Exp", op("Neg", logits))
    first = op("Div", 1.0, op("Add", odds_against, 1.0))
    first = op("Clip", first, PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    second = op("Sub", 1.0, first)
    if n_classes == 2:
        return op("Concat", second, first, axis=1, name="probabilities")

    # The second method of Wu, Lin and Weng (2004): p is proportional to the solution of
    # (Q + 11') p = 1. With r[i, j] the probability of i within its pair with j, and r[i, i] = 0,
    # Q[i, j] = -r[i, j] r[j, i] and Q[i, i] is the sum of r[j, i]^2.
    n_pairs, identity = len(calibration.slope), np.eye(n_classes)
    places = np.zeros((n_classes, n_classes), np.int64)
    upper = np.triu_indices(n_classes, 1)
    places[upper], places[upper[::-1]] = np.arange(n_pairs), n_pairs + np.arange(n_pairs)
    r = op("Gather", op("Concat", first, second, axis=1), places, axis=1)
    r = op("Mul", r, 1 - identity)
    diagonal = op("Mul", op("ReduceSumSquare", r, axes=[1]), identity)
    links = op("Mul", r, op("Transpose", r, perm=[0, 2, 1]))
    matrix = op("Add", op("Sub", diagonal, links), 1.0)
    system = op("Pad", matrix, [0, 0, 0, 0, 0, 1], 1.0)

    # Gauss-Jordan elimination, which needs no pivoting since the matrix is positive definite.
    def eliminate(inner: Builder, system: str, unit: str) -> str:
        unit_column = inner("Unsqueeze", unit, [1])
        padded = inner("Pad", unit_column, [0, 0, 1, 0])
        # Older releases of onnxruntime cannot multiply one matrix by an empty batch of them.
        row = inner("ReduceSum", inner("Mul", unit_column, system), [1])
        row = inner("Div", row, inner("MatMul", row, padded))
        factors = inner("Sub", inner("MatMul", system, padded), unit_column)
        return inner("Sub", system, inner("Mul", factors, row))

    solution = op("Gather", op.scan(eliminate, system, identity), n_classes, axis=2)
    solution = op("Max", solution, PROBABILITY_FLOOR**2)
    return op("Div", solution, op("ReduceSum", solution, [1]), name="probabilities")
