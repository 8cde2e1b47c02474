"""Models that are large in one way: in weights, or in nodes."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

BLOCK_NODES = 10
BAND_ROWS = 1024


def _save(
    path: Path, nodes: list[onnx.NodeProto], constants: list[TensorProto], shape: list[int]
) -> None:
    inputs, outputs = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name in (nodes[0].input[0], nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, initializer=constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    path.write_bytes(model.SerializeToString())


def write_heavy_model(path: Path, x: NDArray[np.float32], layers: int = 3) -> NDArray[np.float64]:
    """Square matrix products with external weights. Returns the result for x, from NumPy."""
    width = x.shape[-1]
    random = np.random.default_rng(0)
    nodes, constants, y = [], [], x.astype(np.float64)
    with path.with_suffix(".data").open("wb") as data:
        for layer in range(layers):
            weights = TensorProto(
                name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[width, width]
            )
            weights.data_location = TensorProto.EXTERNAL
            place = {
                "location": Path(data.name).name,
                "offset": data.tell(),
                "length": 4 * width**2,
            }
            for key, value in place.items():
                weights.external_data.add(key=key, value=str(value))
            constants.append(weights)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", weights.name], [f"x{layer + 1}"]))

            product = np.zeros_like(y)
            for first in range(0, width, BAND_ROWS):
                band = random.random((min(BAND_ROWS, width - first), width), np.float32) - 0.5
                band.tofile(data)
                product += y[:, first : first + BAND_ROWS].astype(np.float32) @ band
            y = product
    _save(path, nodes, constants, list(x.shape))
    return y


def write_long_model(path: Path, node_count: int) -> None:
    """Residual blocks that give each pass something to do, all in one layout region."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    constants = [
        numpy_helper.from_array(np.array(shape), name)
        for name, shape in (("tokens", [1, 4, 16]), ("image", [1, 4, 4, 4]))
    ]

    def weights(*shape: int) -> str:
        values = random.uniform(0.1, 0.2, shape).astype(np.float32)
        constants.append(numpy_helper.from_array(values, f"w{len(constants)}"))
        return constants[-1].name

    def add(op: str, *inputs: str, **attributes: list[int]) -> str:
        node = helper.make_node(op, inputs, [f"v{len(nodes)}"])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        nodes.append(node)
        return str(node.output[0])

    x = "x"
    for _ in range(node_count // BLOCK_NODES):
        y = add("Conv", x, weights(4, 4, 3, 3), pads=[1, 1, 1, 1])
        y = add("Relu", add("Mul", y, weights(4, 1, 1)))
        y = add("Transpose", add("Reshape", y, "tokens"), perm=[0, 2, 1])
        y = add("Tanh", add("MatMul", y, weights(4, 4)))
        x = add("Add", x, add("Reshape", add("Transpose", y, perm=[0, 2, 1]), "image"))
    _save(path, nodes, constants, [1, 4, 4, 4])
