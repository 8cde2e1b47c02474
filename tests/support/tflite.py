"""Read what a .tflite file says, without running it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from ai_edge_litert import schema_py_generated as schema


def _names(enum):
    return {value: name for name, value in vars(enum).items() if name.isupper()}


_OPERATORS = _names(schema.BuiltinOperator)
_TYPES = _names(schema.TensorType)


@dataclass(frozen=True)
class Tensor:
    index: int
    name: str
    dtype: np.dtype
    shape: tuple  # from shape_signature, so -1 marks a dynamic axis


@dataclass(frozen=True)
class Operator:
    name: str  # as in the schema: "CONV_2D"
    version: int
    inputs: list  # of Tensor; None for one that is left out
    outputs: list
    options: object  # the schema's object, such as Conv2DOptionsT, or None


@dataclass(frozen=True)
class Signature:
    key: str
    inputs: dict  # from name to tensor index
    outputs: dict


@dataclass(frozen=True)
class Description:
    inputs: list
    outputs: list
    signatures: list
    ops: Counter  # by name, over all subgraphs
    operators: list = field(repr=False)  # in the order of the file, over all subgraphs
    tensors: list = field(repr=False)  # a list for each subgraph
    content: bytes = field(repr=False)


def _items(vector):
    return [] if vector is None else list(vector)


def _tensor(index, tensor):
    stored = tuple(map(int, _items(tensor.shape)))
    shape = tuple(map(int, _items(tensor.shapeSignature))) or stored
    name = (tensor.name or b"").decode()
    assert fits(stored, shape), f"{name}: shape {stored} contradicts shape_signature {shape}"
    return Tensor(index, name, np.dtype(_TYPES[tensor.type].lower()), shape)


def _operator(operator, codes, tensors):
    code = codes[operator.opcodeIndex]
    return Operator(
        name=_OPERATORS[max(code.builtinCode, code.deprecatedBuiltinCode)],
        version=code.version,
        inputs=[tensors[i] if i >= 0 else None for i in _items(operator.inputs)],
        outputs=[tensors[i] for i in _items(operator.outputs)],
        options=operator.builtinOptions or operator.builtinOptions2,
    )


def _signature(signature):
    def indices(entries):
        return {entry.name.decode(): entry.tensorIndex for entry in _items(entries)}

    key = signature.signatureKey.decode()
    return Signature(key, indices(signature.inputs), indices(signature.outputs))


def fits(sizes, shape):
    """Whether concrete sizes are an instance of a shape that may hold -1."""
    return len(sizes) == len(shape) and all(
        size >= 0 and dim in (size, -1) for size, dim in zip(sizes, shape, strict=True)
    )


def describe(content):
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    tensors = [
        [_tensor(index, tensor) for index, tensor in enumerate(_items(graph.tensors))]
        for graph in model.subgraphs
    ]
    operators = [
        _operator(operator, model.operatorCodes, own)
        for graph, own in zip(model.subgraphs, tensors, strict=True)
        for operator in _items(graph.operators)
    ]
    return Description(
        inputs=[tensors[0][i] for i in _items(model.subgraphs[0].inputs)],
        outputs=[tensors[0][i] for i in _items(model.subgraphs[0].outputs)],
        signatures=[_signature(signature) for signature in _items(model.signatureDefs)],
        ops=Counter(operator.name for operator in operators),
        operators=operators,
        tensors=tensors,
        content=content,
    )
