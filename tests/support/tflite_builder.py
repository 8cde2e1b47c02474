"""Small .tflite files, made operator by operator.

An operand is a Tensor, an array (a weight), a Fed array (an input) or None (left out). Python's
own numbers become int32 and float32. Results need no shapes, since LiteRT works them out.
"""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

LAST_SHORT_CODE = 127


def array(value):
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    value = np.asarray(value)
    return value.astype({"i": np.int32, "f": np.float32}.get(value.dtype.kind, value.dtype))


def table(kind, **fields):
    """One of the schema's tables, such as table("Conv2DOptions", strideW=2)."""
    made = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(made, name), f"{kind} has no {name}"
        setattr(made, name, value)
    return made


def _quantization(scale, zero=0, axis=0):
    scales = np.ravel(scale).astype(np.float32)
    zeros = np.broadcast_to(zero, scales.shape).astype(np.int64)
    return table("QuantizationParameters", scale=scales, zeroPoint=zeros, quantizedDimension=axis)


@dataclass
class Type:
    """What a tensor declares. `scale` is a number, or the arguments of `_quantization`."""

    dtype: object = np.float32  # or the schema's name, such as "INT4"
    shape: tuple = ()
    scale: object = None
    fields: dict = field(default_factory=dict)


@dataclass
class Weight:
    value: np.ndarray
    scale: object = None


@dataclass
class Fed(Weight):
    dynamic: tuple = ()  # axes


@dataclass
class Tensor:
    index: int
    type: Type


class Graph:
    def __init__(self, model=None):
        self.model = model or table(
            "Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")]
        )
        self.index = len(self.model.subgraphs)
        self.table = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.table)
        self.feeds = []

    def subgraph(self):
        return Graph(self.model)

    def buffer(self, content):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(content, np.uint8)))
        return len(self.model.buffers) - 1

    def declare(self, kind, content=None):
        name = kind.dtype if isinstance(kind.dtype, str) else np.dtype(kind.dtype).name.upper()
        index = len(self.table.tensors)
        fields = {"name": f"t{index}", "shape": list(kind.shape)} | kind.fields
        if kind.scale is not None:
            scale = kind.scale if isinstance(kind.scale, tuple) else (kind.scale,)
            fields["quantization"] = _quantization(*scale)
        if content:
            fields["buffer"] = self.buffer(content)
        self.table.tensors.append(table("Tensor", type=getattr(schema.TensorType, name), **fields))
        return Tensor(index, kind)

    def parameter(self, kind):
        tensor = self.declare(kind)
        self.table.inputs.append(tensor.index)
        return tensor

    def tensor(self, operand):
        if operand is None or isinstance(operand, Tensor):
            return operand
        if isinstance(operand, Type):
            return self.declare(operand)
        given = operand if isinstance(operand, Weight) else Weight(operand)
        value = array(given.value)
        kind = Type(value.dtype, value.shape, given.scale)
        if not isinstance(given, Fed):
            return self.declare(kind, value.tobytes())
        if given.dynamic:
            sizes = [-1 if axis in given.dynamic else n for axis, n in enumerate(value.shape)]
            kind.fields["shapeSignature"] = sizes
        self.feeds.append(value)
        return self.parameter(kind)

    def _code(self, name):
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        entry = table("OperatorCode", builtinCode=code)
        entry.deprecatedBuiltinCode = min(code, LAST_SHORT_CODE)
        entry.customCode = name if code == schema.BuiltinOperator.CUSTOM else None
        entry.version = 2 if name == "BROADCAST_TO" else 1
        self.model.operatorCodes.append(entry)
        return len(self.model.operatorCodes) - 1

    def op(self, name, *operands, options=None, out=None):
        """`out` is a Type, a dtype or a list of them; by default, the first operand's."""
        inputs = [self.tensor(operand) for operand in operands]
        if out is None:
            out = Type(inputs[0].type.dtype, scale=inputs[0].type.scale)
        kinds = out if isinstance(out, list) else [out]
        outputs = [self.declare(x if isinstance(x, Type) else Type(x)) for x in kinds]
        op = table("Operator", opcodeIndex=self._code(name), outputs=[y.index for y in outputs])
        op.inputs = [x.index if x else -1 for x in inputs]
        kind = type(options).__name__.removesuffix("T")
        if isinstance(options, bytes):
            op.customOptions = np.frombuffer(options, np.uint8)
        elif hasattr(schema.BuiltinOptions, kind):
            op.builtinOptionsType, op.builtinOptions = getattr(schema.BuiltinOptions, kind), options
        elif options:
            op.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
            op.builtinOptions2 = options
        self.table.operators.append(op)
        return outputs if isinstance(out, list) else outputs[0]

    def give(self, *outputs):
        self.table.outputs = [y.index for y in outputs]
        return self

    def sign(self, key, inputs, outputs):
        """Both map names to tensors."""
        sides = {
            side: [table("TensorMap", name=name, tensorIndex=x.index) for name, x in ports.items()]
            for side, ports in (("inputs", inputs), ("outputs", outputs))
        }
        entry = table("SignatureDef", signatureKey=key, subgraphIndex=self.index, **sides)
        self.model.signatureDefs = [*(self.model.signatureDefs or []), entry]

    def note(self, key, content):
        entry = table("Metadata", name=key, buffer=self.buffer(content))
        self.model.metadata = [*(self.model.metadata or []), entry]

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def single(name, *operands, **keywords):
    """A model of one operator."""
    g = Graph()
    results = g.op(name, *operands, **keywords)
    return g.give(*results if isinstance(results, list) else [results])
