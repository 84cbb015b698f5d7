"""A terse way to write ONNX graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from widemargin.core.extras import require

onnx = require("onnx", "onnx")
DOUBLE, INT64 = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64


class Builder:
    """Collects nodes. A tensor is known by its name; any other input becomes a constant."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._numbers = numbers or count()

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or self._fresh(operator)
        self.nodes.append(onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "i":
            array = array.astype(np.int64)
        name = self._fresh("constant")
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name

    def scan(self, step: Callable[[Builder, str, str], str], state: str, items: Any) -> str:
        """The last state, where state = step(builder, state, item) along the first axis."""
        return self("Scan", state, items, body=self._body(step, 2), num_scan_inputs=1)

    def map_rows(self, function: Callable[[Builder, str], str], rows: str) -> str:
        """The results of function(builder, row), stacked. Only one row's work is held at once."""
        # onnxruntime cannot scan an empty batch, so a row of zeros goes along and is dropped.
        padded = self("Pad", rows, [0, 0, 1, 0])
        results = self("Scan", padded, body=self._body(function, 1), num_scan_inputs=1)
        return self("Slice", results, [0], [-1], [0])

    def graph(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        return onnx.helper.make_graph(self.nodes, name, inputs, outputs, self.constants)

    def _body(self, function: Callable[..., str], n_inputs: int) -> Any:
        inner = Builder(self._numbers)
        names = [self._fresh("argument") for _ in range(n_inputs)]
        names.append(function(inner, *names))
        *inputs, output = (onnx.helper.make_tensor_value_info(each, DOUBLE, None) for each in names)
        return inner.graph(self._fresh("body"), inputs, [output])

    def _fresh(self, kind: str) -> str:
        return f"{kind.lower()}_{next(self._numbers)}"
