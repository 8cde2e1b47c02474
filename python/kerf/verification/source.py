"""The source's graph, cut as the converted file is, and for ONNX the runtime that runs it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from kerf.errors import UnsupportedError
from kerf.verification.runtimes import Encoding, Port, gist, ort
from kerf.verification.settings import Array
from kerf.verification.windowed import windowed_caches

WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
NO_MEMORY = re.compile("bad_alloc|Failed to allocate memory")
OUTLINE = "kerf.outline"  # the domain of nodes whose doc_string is their real operator
WEIGHT_SIZE = 1024  # inference reads the values of no larger tensor

# The operands whose values decide the size of a result. The first kind can make it any size.
GROWING = {
    **dict.fromkeys(["ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow"], (0,)),
    **dict.fromkeys(["Expand", "Tile", "Pad", "OneHot", "Upsample", "AffineGrid"], (1,)),
    **dict.fromkeys(["CenterCropPad", "Col2Im", "DFT"], (1,)),
    **{"Range": (0, 1, 2), "Resize": (1, 2, 3), "Loop": (0, 1), "MaxUnpool": (2,)},
}
SELECTING = {
    **dict.fromkeys(["NonZero", "Unique", "If"], (0,)),
    **dict.fromkeys(["Compress", "TopK", "Split"], (1,)),
    **{"Slice": (1, 2, 4), "NonMaxSuppression": (0, 1, 2, 3, 4)},
}


class RefusedError(Exception):
    """The source does not run on these inputs."""


class TooLargeError(RefusedError):
    """For want of memory."""


class Session(Protocol):
    """The source's own runtime, on a part of it. Raises RefusedError."""

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]: ...


class Graph:
    """Look-ups in a model. The nodes of subgraphs count as readers, but not as makers.

    A source of another format has a subclass, whose model is only an outline of it (sources/).
    """

    oracle, oracle_version = "ONNX Runtime", ort.VERSION
    variables: dict[str, Array] | None = None  # if it has any: the first values that are not 0

    def __init__(self, model: ModelProto, folder: Path | None = None) -> None:
        self.model, self.folder = model, folder
        self.encodings: dict[str, Encoding] = {}  # of tensors that sessions take and give as reals
        graph = self.model.graph
        self.nodes = list(_all_nodes(graph))
        self.makers = {name: node for node in graph.node for name in node.output if name}
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [value.name for value in graph.input if value.name not in self.initializers]
        self.outputs = [value.name for value in graph.output]
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.input):
                self.readers[name].append(node)

    @cached_property
    def tensors(self) -> dict[str, None]:
        return dict.fromkeys([*self.inputs, *self.initializers, *self.makers])

    def session(self, inputs: Mapping[str, np.dtype[Any]], outputs: Sequence[str]) -> Session:
        return OnnxSession(self, inputs, outputs)

    def constant(self, name: str) -> Array | None:
        tensor, node = self.initializers.get(name), self.makers.get(name)
        if node and node.op_type == "Constant":
            value = helper.get_attribute_value(node.attribute[0])
            if not isinstance(value, TensorProto):
                return np.asarray(value)
            tensor = value
        return onnx.numpy_helper.to_array(tensor, str(self.folder or "")) if tensor else None

    def port(self, name: str) -> Port | None:
        """A tensor's type, as it is declared or can be inferred."""
        if tensor := self.initializers.get(name):
            return Port(name, helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims))
        graph = self.model.graph
        declared = (value for value in (*graph.input, *graph.output) if value.name == name)
        return next(filter(None, map(_port, declared)), None) or self._inferred.get(name)

    @cached_property
    def _inferred(self) -> dict[str, Port | None]:
        graph = self.model.graph
        small = [t for t in graph.initializer if np.prod(t.dims) <= WEIGHT_SIZE]
        weights = [
            helper.make_tensor_value_info(t.name, t.data_type, t.dims)
            for t in graph.initializer
            if np.prod(t.dims) > WEIGHT_SIZE
        ]
        inputs = [value for value in graph.input if value.name in self.inputs]
        outline = self._with(graph.node, inputs + weights, graph.output, small)
        outline.graph.value_info.extend(graph.value_info)
        inferred = onnx.shape_inference.infer_shapes(outline, data_prop=True).graph
        return {value.name: _port(value) for value in (*inferred.value_info, *inferred.output)}

    def needs(self, outputs: Collection[str], given: Collection[str]) -> set[str]:
        """The tensors that lead to these outputs, not looking behind the given ones."""
        needed, pending = set(), list(outputs)
        while pending:
            if (name := pending.pop()) not in needed:
                needed.add(name)
                if name in self.makers and name not in given:
                    pending += _reads(self.makers[name])
        return needed

    def sized_by_values(self, inputs: Collection[str], outputs: Collection[str]) -> list[NodeProto]:
        """The nodes between these whose results' sizes depend on values, and not only on shapes."""
        needed, varying, found = self.needs(outputs, inputs), set(inputs), []

        def visit(node: NodeProto) -> None:
            if node.op_type in ("Shape", "Size") or varying.isdisjoint(_reads(node)):
                return
            varying.update(filter(None, node.output))
            for subgraph in _subgraphs(node):
                varying.update(value.name for value in subgraph.input)
                for inner in subgraph.node:
                    visit(inner)
            deciding = GROWING.get(node.op_type) or SELECTING.get(node.op_type, ())
            names = [name for i, name in enumerate(node.input) if i in deciding]
            if node.op_type == "Loop":  # its body says whether to go on
                names += [body.output[0].name for body in _subgraphs(node)]
            if not varying.isdisjoint(names):
                found.append(node)

        for node in self.model.graph.node:
            if any(name in needed and name not in inputs for name in node.output):
                visit(node)
        return found

    def cut(self, inputs: Mapping[str, np.dtype[Any]], outputs: Sequence[str]) -> ModelProto:
        """It declares no shape, so that it takes whatever sizes its nodes do."""
        needed, nodes = self.needs(outputs, inputs), []
        for node in self.model.graph.node:
            if any(name in needed and name not in inputs for name in node.output if name):
                nodes.append(node)
        typed = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
            for name, dtype in inputs.items()
        ]
        untyped = [ValueInfoProto(name=name) for name in dict.fromkeys(outputs)]
        weights = [t for n, t in self.initializers.items() if n in needed and n not in inputs]
        model = self._with(nodes, typed, untyped, weights)
        for node in model.graph.node:
            node.output[:] = [f"{name} (cut)" if name in inputs else name for name in node.output]
        return model

    def _with(self, nodes: Any, inputs: Any, outputs: Any, initializers: Any) -> ModelProto:
        model = ModelProto(
            ir_version=max(self.model.ir_version, 4),  # before 4, initializers had to be inputs
            opset_import=self.model.opset_import,
            functions=self.model.functions,
        )
        model.graph.name = "part"
        model.graph.node.extend(nodes)
        model.graph.input.extend(inputs)
        model.graph.output.extend(outputs)
        model.graph.initializer.extend(initializers)
        model.graph.sparse_initializer.extend(self.model.graph.sparse_initializer)
        return model

    def precisions(self) -> Iterator[str]:
        """The schemes of which the model shows signs."""
        ops = {node.op_type for node in self.nodes}
        types = {tensor.data_type for tensor in self.initializers.values()}
        types |= {value.type.tensor_type.elem_type for value in self.model.graph.input}
        types |= {attribute(node, "to", 0) for node in self.nodes if node.op_type == "Cast"}
        if types & {TensorProto.FLOAT16, TensorProto.BFLOAT16}:
            yield "fp16"
        dynamic = {"DequantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeLSTM"}
        if ops & dynamic or any(map(self._decodes, self.nodes)):
            yield "dynamic"
        if "QuantizeLinear" in ops or any(op.startswith("QLinear") for op in ops):
            yield "int8"
        if "MatMulNBits" in ops or types & {TensorProto.INT4, TensorProto.UINT4}:
            yield "int4"

    def _decodes(self, node: NodeProto) -> bool:
        """Whether it casts rows of an embedding's codes to floats."""
        if node.op_type != "Cast" or attribute(node, "to", 0) != TensorProto.FLOAT:
            return False
        lookup = self.makers.get(node.input[0])
        table = lookup and lookup.op_type == "Gather" and self.initializers.get(lookup.input[0])
        return isinstance(table, TensorProto) and table.data_type == TensorProto.INT8


class OnnxSession:
    """It computes each node as it is written."""

    def __init__(
        self, graph: Graph, inputs: Mapping[str, np.dtype[Any]], outputs: Sequence[str]
    ) -> None:
        config = {WEIGHTS_FOLDER: str(graph.folder)} if graph.folder else {}
        caches = windowed_caches(graph.model.graph.node)
        self._caches = [cache for cache in caches if cache.present in outputs]
        self._helpers = {cache.last_places for cache in self._caches} - {*outputs}
        try:
            part = graph.cut(inputs, [*outputs, *self._helpers]).SerializeToString()
            self._session = ort.start(part, optimized=False, config=config)
        except Exception as error:
            raise UnsupportedError(f"ONNX Runtime cannot load the source: {gist(error)}") from None

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        try:
            results = ort.run(self._session, feeds)
        except Exception as error:
            is_too_large = isinstance(error, MemoryError) or NO_MEMORY.search(str(error))
            raise (TooLargeError if is_too_large else RefusedError)(gist(error)) from None
        names = (value.name for value in self._session.get_outputs())
        found = dict(zip(names, results, strict=True))
        for cache in self._caches:
            found[cache.present] = cache.cleared(found[cache.present], found[cache.last_places])
        return {name: array for name, array in found.items() if name not in self._helpers}


def attribute(node: NodeProto, name: str, default: int) -> int:
    return next((entry.i for entry in node.attribute if entry.name == name), default)


def describe(node: NodeProto) -> str:
    op = node.doc_string if node.domain == OUTLINE else node.op_type
    return f'{op} "{node.name or node.output[0]}"'


def _port(value: ValueInfoProto) -> Port | None:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        return None
    sizes = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else (dim.dim_param.strip("?") or f"{value.name}:{axis}")
        for axis, dim in enumerate(tensor.shape.dim)
    )
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return Port(value.name, dtype, sizes if tensor.HasField("shape") else None)


def _subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (entry.g for entry in node.attribute if entry.HasField("g"))


def _all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for subgraph in _subgraphs(node):
            yield from _all_nodes(subgraph)


def _reads(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for subgraph in _subgraphs(node):
        yield from (value.name for value in subgraph.output)
        for inner in subgraph.node:
            yield from _reads(inner)
