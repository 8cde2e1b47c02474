"""ONNX: each file must pass the checker, and then runs on ONNX Runtime."""

import ctypes
from collections import Counter

import numpy as np
import onnx
import onnxruntime

from . import Port, write

RUNNERS = ("as written", "optimized")
HAS_DYNAMIC_SHAPES = True


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from nodes_of(attribute.g)


def _port(value):
    tensor = value.type.tensor_type
    shape = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
    return Port(value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape)


class File:
    def __init__(self, path, folder=None):
        self.path, self._folder, self._sessions = path, folder, {}
        onnx.checker.check_model(path, full_check=True)
        self.model = onnx.load(path, load_external_data=False)
        (self.opset,) = (entry.version for entry in self.model.opset_import)
        self.inputs = [_port(value) for value in self.model.graph.input]
        self.outputs = [_port(value) for value in self.model.graph.output]
        self.ops = Counter(node.op_type for node in nodes_of(self.model.graph))

    def session(self, runner):
        if runner not in self._sessions:
            self._sessions[runner] = session(self.path, optimized=runner == "optimized")
        return self._sessions[runner]


def session(path, optimized, saved_as=None):
    options = onnxruntime.SessionOptions()
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if saved_as:
        options.optimized_model_filepath = str(saved_as)
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def convert(model, *flags):
    return File(*write(model, "model.onnx", *flags))


def _as_value(array):
    """By way of the bytes, since ONNX Runtime does not know NumPy's bfloat16."""
    array = np.array(array, order="C")
    number = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, number)


def _as_array(value):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, dtype).reshape(value.shape())


def run(file, feeds, runner):
    values = {name: _as_value(array) for name, array in feeds.items()}
    return [_as_array(value) for value in file.session(runner).run_with_ort_values(None, values)]
