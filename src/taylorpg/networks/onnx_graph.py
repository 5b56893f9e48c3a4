"""Building an ONNX graph with ordinary operators."""

from typing import Any

import numpy as np

from taylorpg.errors import import_extra

OPSET, IR_VERSION = 17, 8


class Graph:
    """Values are named by strings. Any other input of a node becomes a constant."""

    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "Exporting", "onnx")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def input(self, name: str, dtype: Any, shape: tuple[int, ...]) -> str:
        self._inputs.append(self._declared(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...]) -> None:
        shaped = self("Reshape", self.cast(value, dtype), np.array([-1, *shape]))
        self._nodes.append(self._onnx.helper.make_node("Identity", [shaped], [name]))
        self._outputs.append(self._declared(name, dtype, shape))

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(self._onnx.helper.make_node(operator, names, [f"value_{len(self._nodes)}"], **attributes))
        return self._nodes[-1].output[0]

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, value: str, start: int, stop: int) -> str:
        return self("Slice", value, [start], [stop], [1])

    def serialised(self) -> bytes:
        helper = self._onnx.helper
        graph = helper.make_graph(self._nodes, "agent", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, producer_name="taylorpg", opset_imports=opsets, ir_version=IR_VERSION)
        self._onnx.checker.check_model(model)
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        self._constants.append(
            self._onnx.numpy_helper.from_array(np.asarray(value), f"constant_{len(self._constants)}")
        )
        return self._constants[-1].name

    def _declared(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        helper = self._onnx.helper
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["batch", *shape])
