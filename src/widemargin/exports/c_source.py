"""A model as one C99 file: its interface, its tables, and the code in the c_*.h fragments."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import chain
from pathlib import Path
from string import Template
from textwrap import dedent, indent

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.atomic import FilePath, replacing
from widemargin.core.limits import MAX_EXPORT_STACK
from widemargin.engine.rows.magnitudes import LARGEST_QUERY_ENTRY, LEAST_NONZERO_SQUARE
from widemargin.model.class_names import class_names
from widemargin.model.model import Model
from widemargin.model.probabilities import PROBABILITY_FLOOR

from .formula import DenseWeights, Expansion, formula_of, input_names

LANES = 8
BLOCK = 1024
_LONGEST_STRING = 4095  # bytes that every C99 compiler accepts in a literal
_C_TYPES = {"float64": "double", "int32": "int32_t", "uint16": "uint16_t"}
_PREDICT = {
    "classify": (
        "Returns the class, as an index into ${name}_labels, or -1 if x is invalid.",
        "int",
    ),
    "regress": ("Returns the prediction, or NaN if x is invalid.", "double"),
    "outliers": ("Returns 1 for an inlier, -1 for an outlier, or 0 if x is invalid.", "int"),
}

Constants = dict[str, int | float]
Tables = dict[str, Array]


def write_c(model: Model, path: FilePath) -> None:
    """Write the model as C, with public names that begin with the file's name."""
    formula = formula_of(model, skip_zeros=True)
    name = _identifier(Path(path).stem)
    texts = _texts(model)
    fields = {
        "name": name,
        "NAME": name.upper(),
        "summary": repr(model).strip("<>") + ".",
        "stack": _stack_bytes(model, formula) // 1024,
        "n_features": model.n_features,
        "n_values": len(model.intercept),
        "n_classes": 0 if model.classes is None else len(model.classes),
        "declarations": Template(_declarations(model, texts)).substitute(name=name),
    }

    constants: Constants = {
        "REGRESS": model.task == "regress",
        "CALIBRATED": model.calibration is not None,
    }
    tables = {"intercept": formula.intercept}
    if model.calibration is not None:
        constants["PROBABILITY_FLOOR"] = PROBABILITY_FLOOR
        tables |= {"slope": model.calibration.slope, "offset": model.calibration.offset}
    if isinstance(formula, DenseWeights):
        body = "c_hyperplanes.h"
        tables |= {"centre": formula.centre, "weights": formula.weights}
    else:
        body = "c_expansion.h"
        fields["kernel_map"] = indent(dedent(formula.recipes.c).strip(), "    ")
        constants |= _kernel_constants(formula)
        sizes, laid_out = _layout(formula)
        constants, tables = constants | sizes, tables | laid_out

    pieces = chain(
        [_fragment("c_interface.h", fields)],
        (f"#define {key} ({value * 1!r})\n" for key, value in constants.items()),
        *(_text_table(f"{name}_{key}", value) for key, value in texts.items()),
        *(_number_table(key, value) for key, value in tables.items()),
        [_fragment(body, fields), _fragment("c_outputs.h", fields)],
    )
    with replacing(path) as file:
        file.writelines(piece.encode("ascii") for piece in pieces)


def _identifier(stem: str) -> str:
    name = re.sub("[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _fragment(file_name: str, fields: Mapping[str, object]) -> str:
    return Template(files(__package__).joinpath(file_name).read_text("ascii")).substitute(fields)


def _texts(model: Model) -> dict[str, Sequence[str]]:
    texts: dict[str, Sequence[str]] = {}
    if model.classes is not None:
        texts["labels"] = class_names(model)
    if (names := input_names(model)) is not None:
        texts["features"] = names
    return texts


def _declarations(model: Model, texts: Mapping[str, Sequence[str]]) -> str:
    comment, result = _PREDICT[model.task]
    declared = {comment: result + " ${name}_predict(const double *x)"}
    if model.calibration is not None:
        declared["Writes N_CLASSES probabilities. Returns 0, or -1 if x is invalid."] = (
            "int ${name}_probabilities(const double *x, double *probabilities)"
        )
    for key, strings in texts.items():
        declared[f"The {key} in order, as UTF-8 text."] = (
            f"extern const char *const ${{name}}_{key}[{len(strings)}]"
        )
    return "".join(f"\n/* {comment} */\n{line};\n" for comment, line in declared.items())


def _stack_bytes(model: Model, formula: DenseWeights | Expansion) -> int:
    n_classes = 0 if model.classes is None else len(model.classes)
    doubles = len(model.intercept) + n_classes + (n_classes**2 if model.calibration else 0)
    if isinstance(formula, Expansion):
        doubles += len(formula.features) + 3 * BLOCK
    needed = 8 * doubles + 2048
    if needed > MAX_EXPORT_STACK:
        raise ValueError(
            f"With {n_classes:,} classes and {model.n_features:,} features, the exported C would "
            f"need {needed:,} bytes of stack, and the limit is {MAX_EXPORT_STACK:,}. "
            "Export to .onnx instead."
        )
    return needed


def _kernel_constants(formula: Expansion) -> Constants:
    gamma, degree, coef0 = formula.kernel.constants
    return {
        "BY_DISTANCE": formula.kernel.spec.by_distance,
        # A compiler would warn of the function if the recipe did not call it.
        "EXPONENTIALS": "exponentials(" in formula.recipes.c,
        "SCALE_FREE": formula.kernel.spec.scale_free,
        "UNIT": formula.unit,
        "LARGEST_QUERY_ENTRY": LARGEST_QUERY_ENTRY,
        "LEAST_NONZERO_SQUARE": LEAST_NONZERO_SQUARE,
        "GAMMA": gamma,
        "COEF0": coef0,
        "DEGREE": degree,
        "DEGREE_BITS": degree.bit_length(),
    }


def _layout(formula: Expansion) -> tuple[Constants, Tables]:
    """The sizes and tables that c_expansion.h reads."""
    padding = -formula.group_sizes % LANES
    group_end = np.cumsum(formula.group_sizes + padding)
    n_slots = int(group_end[-1])
    slots = np.arange(len(formula.dense))
    slots += np.repeat(np.cumsum(padding) - padding, formula.group_sizes)

    block_cuts = np.arange(BLOCK, n_slots, BLOCK)

    def by_column(columns: Array, cuts: Array = block_cuts) -> Array:
        """Each run of vectors between two cuts, one column after another."""
        padded = np.zeros((n_slots, columns.shape[1]))
        padded[slots] = columns
        return np.concatenate([run.T.ravel() for run in np.split(padded, cuts)])

    sparse = formula.sparse
    tables = {
        "group_end": group_end.astype(np.int32),
        "coef": by_column(formula.coef.T, np.union1d(block_cuts, group_end)),
        "vector_term": by_column(formula.vector_terms[:, None]),
        "feature": formula.features.astype(np.int32),
        "centre": formula.centre,
        "scale": formula.scale,
        "dense": by_column(formula.dense),
        "direct": by_column(formula.direct),
    }
    if formula.weights is not None:
        tables["weight"] = formula.weights
    elif formula.kernel.spec.by_distance and len(formula.features) < sparse.shape[1]:
        tables["run_end"] = np.append(np.sort(formula.features), [sparse.shape[1]]).astype(np.int32)
    if sparse.data.size:
        blocks, places = np.divmod(slots[sparse.entry_rows()], BLOCK)
        keys = blocks.astype(np.int64) * sparse.shape[1] + sparse.indices
        order = np.argsort(keys, kind="stable")
        lists, starts = np.unique(keys[order], return_index=True)
        list_blocks, list_features = np.divmod(lists, sparse.shape[1])
        block_starts = np.searchsorted(list_blocks, np.arange(-(-n_slots // BLOCK) + 1))
        tables |= {
            "block_start": block_starts.astype(np.int32),
            "list_feature": list_features.astype(np.int32),
            "list_start": np.append(starts, len(keys)).astype(np.int32),
            "posting_vector": places[order].astype(np.uint16),
            "posting_entry": sparse.data[order],
        }
    sizes: Constants = {
        "LANES": LANES,
        "BLOCK": BLOCK,
        "N_VECTORS": n_slots,
        "N_COEF_ROWS": len(formula.coef),
        "N_DENSE": formula.dense.shape[1],
        "N_DIRECT": formula.direct.shape[1],
        "WEIGHTED": formula.weights is not None,
        "N_POSTINGS": sparse.data.size,
    }
    return sizes, {name: table for name, table in tables.items() if table.size}


def _number_table(name: str, table: Array) -> Iterator[str]:
    numbers = table.ravel()
    if not np.isfinite(numbers).all():
        raise ValueError(f"The export's table of {name} overflows float64. Rescale the data.")
    yield f"\nstatic const {_C_TYPES[numbers.dtype.name]} {name}[{numbers.size}] = {{\n"
    for start in range(0, numbers.size, LANES):
        yield ",".join(map(repr, numbers[start : start + LANES].tolist())) + ",\n"
    yield "};\n"


def _text_table(name: str, texts: Iterable[str]) -> Iterator[str]:
    yield f"\nconst char *const {name}[] = {{\n"
    yield from (f"    {_literal(text)},\n" for text in texts)
    yield "};\n"


def _literal(text: str) -> str:
    """A C string in which no character can end it, or form a trigraph or a comment mark."""
    encoded = text.encode()
    if len(encoded) > _LONGEST_STRING or 0 in encoded:
        raise ValueError(
            f"The label or column name {text[:40]!r} cannot be a C string, which holds at most "
            f"{_LONGEST_STRING:,} bytes and no NUL. Rename it, or export to .onnx."
        )
    escaped = re.sub(rb'[^ -~]|["\\?*]', lambda match: b"\\%03o" % match[0][0], encoded)
    return f'"{escaped.decode("ascii")}"'
