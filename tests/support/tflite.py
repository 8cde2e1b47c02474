"""Read what a .tflite file says, without running it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kerf.verification.runtimes import Encoding


def _names(enum):
    return {value: name for name, value in vars(enum).items() if name.isupper()}


OPERATORS = _names(schema.BuiltinOperator)
_TYPES = _names(schema.TensorType)


@dataclass(frozen=True)
class Tensor:
    index: int
    name: str
    dtype: np.dtype
    shape: tuple  # from shape_signature, so -1 marks a dynamic axis
    is_constant: bool = False
    is_packed: bool = False  # int4 in the file, where `dtype` says int8
    scales: tuple = ()  # one, or one for each slice along `axis`; none for blocks
    zeros: tuple = ()
    axis: int = 0
    block_size: int = 0

    def encode(self, reals):
        """What to feed this tensor for these reals."""
        if not self.scales or np.asarray(reals).dtype.kind != "f":
            return np.asarray(reals, self.dtype)
        return Encoding(self.scales[0], self.zeros[0]).encode(reals, self.dtype)

    def decode(self, codes):
        if not self.scales:
            return codes
        return Encoding(self.scales[0], self.zeros[0]).decode(codes).astype(np.float32)


@dataclass(frozen=True)
class Operator:
    name: str  # as in the schema: "CONV_2D"
    version: int
    inputs: list  # of Tensor; None for one that is left out
    outputs: list
    table: schema.Operator = field(repr=False)

    @property
    def options(self):
        """The schema's object, such as Conv2DOptionsT, or None."""
        unpacked = schema.OperatorT.InitFromObj(self.table)
        return unpacked.builtinOptions or unpacked.builtinOptions2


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

    def assert_true_signature(self):
        assert len(self.signatures) == 1
        assert self.signatures[0].inputs == {tensor.name: tensor.index for tensor in self.inputs}
        entries = self.signatures[0].outputs
        assert list(entries.values()) == [tensor.index for tensor in self.outputs]
        # An output that is listed twice has its own name the first time.
        assert entries.items() >= {y.name: y.index for y in reversed(self.outputs)}.items()


def _each(table, name):
    """A vector of tables. Reading only the fields in use is much faster than unpacking them all."""
    return [getattr(table, name)(i) for i in range(getattr(table, f"{name}Length")())]


def _numbers(vector):
    return tuple(vector.tolist()) if isinstance(vector, np.ndarray) else ()


def _quantization(table):
    if table is None:
        return {}
    if table.DetailsType() == schema.QuantizationDetails.BlockwiseQuantization:
        return {"block_size": schema.QuantizationParametersT.InitFromObj(table).details.blockSize}
    return {
        "scales": _numbers(table.ScaleAsNumpy()),
        "zeros": _numbers(table.ZeroPointAsNumpy()),
        "axis": table.QuantizedDimension(),
    }


def _tensor(index, tensor):
    stored = _numbers(tensor.ShapeAsNumpy())
    shape = _numbers(tensor.ShapeSignatureAsNumpy()) or stored
    name = (tensor.Name() or b"").decode()
    assert fits(stored, shape), f"{name}: shape {stored} contradicts shape_signature {shape}"
    kind = _TYPES[tensor.Type()].lower()
    return Tensor(
        index,
        name,
        np.dtype({"int4": "int8", "resource": "object"}.get(kind, kind)),
        shape,
        is_constant=tensor.Buffer() > 0,
        is_packed=kind == "int4",
        **_quantization(tensor.Quantization()),
    )


def _operator(operator, codes, tensors):
    code = codes[operator.OpcodeIndex()]
    return Operator(
        name=OPERATORS[max(code.builtinCode, code.deprecatedBuiltinCode)],
        version=code.version,
        inputs=[tensors[i] if i >= 0 else None for i in _numbers(operator.InputsAsNumpy())],
        outputs=[tensors[i] for i in _numbers(operator.OutputsAsNumpy())],
        table=operator,
    )


def _signature(signature):
    def indices(name):
        return {entry.Name().decode(): entry.TensorIndex() for entry in _each(signature, name)}

    return Signature(signature.SignatureKey().decode(), indices("Inputs"), indices("Outputs"))


def fits(sizes, shape):
    """Whether concrete sizes are an instance of a shape that may hold -1."""
    return len(sizes) == len(shape) and all(
        size >= 0 and dim in (size, -1) for size, dim in zip(sizes, shape, strict=True)
    )


def describe(content):
    model = schema.Model.GetRootAs(content, 0)
    graphs = _each(model, "Subgraphs")
    codes = [schema.OperatorCodeT.InitFromObj(code) for code in _each(model, "OperatorCodes")]
    tensors = [
        [_tensor(index, tensor) for index, tensor in enumerate(_each(graph, "Tensors"))]
        for graph in graphs
    ]
    operators = [
        _operator(operator, codes, own)
        for graph, own in zip(graphs, tensors, strict=True)
        for operator in _each(graph, "Operators")
    ]
    return Description(
        inputs=[tensors[0][i] for i in _numbers(graphs[0].InputsAsNumpy())],
        outputs=[tensors[0][i] for i in _numbers(graphs[0].OutputsAsNumpy())],
        signatures=[_signature(signature) for signature in _each(model, "SignatureDefs")],
        ops=Counter(operator.name for operator in operators),
        operators=operators,
        tensors=tensors,
        content=content,
    )
