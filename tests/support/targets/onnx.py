"""ONNX: each file must pass the checker, and then runs on ONNX Runtime."""

from collections import Counter

import onnx

from kerf.verification.runtimes import ort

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
            self._sessions[runner] = ort.start(self.path, optimized=runner == "optimized")
        return self._sessions[runner]


def convert(model, *flags):
    return File(*write(model, "model.onnx", *flags))


def run(file, feeds, runner):
    return ort.run(file.session(runner), feeds)
