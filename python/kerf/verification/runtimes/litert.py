"""LiteRT as applications run it, with XNNPACK. Inner tensors come from its builtin kernels."""

import mmap
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from kerf.verification.runtimes import (
    Encoding,
    Labelled,
    Port,
    Runtime,
    Transparent,
    dynamic_if_negative,
)
from kerf.verification.settings import Array

VERSION = f"LiteRT {metadata.version('ai-edge-litert')}"
LABEL = re.compile(r"(.*);\d+\[([\d,]*)\]", re.DOTALL)
TYPES = {number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()}
OPS = schema.BuiltinOperator
BEFORE_QUANTIZING = (OPS.QUANTIZE, OPS.TRANSPOSE, OPS.RESHAPE, OPS.PAD)
WITH_XNNPACK = OpResolverType.BUILTIN
BUILTIN_ONLY = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


def _each(table: Any, vector: str) -> list[Any]:
    return [getattr(table, vector)(i) for i in range(getattr(table, f"{vector}Length")())]


def text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _is_quantized(tensor: Any) -> bool:
    table = tensor.Quantization()
    has_scales = table and (table.ScaleLength() or table.DetailsType())
    return bool(has_scales) and "int" in TYPES[tensor.Type()]


def port_of(tensor: Any, name: str) -> Port:
    encoding, table = None, tensor.Quantization()
    if _is_quantized(tensor) and table.ScaleLength() == 1 and table.Scale(0):
        encoding = Encoding(table.Scale(0), table.ZeroPoint(0))
    shape = dynamic_if_negative(_each(tensor, "ShapeSignature") or _each(tensor, "Shape"))
    return Port(name, np.dtype(TYPES[tensor.Type()]), shape, encoding=encoding)


class Flatbuffer:
    """What a .tflite file says, whichever interpreter runs it."""

    def __init__(self, content: bytes | mmap.mmap) -> None:
        if not schema.Model.ModelBufferHasIdentifier(content, 0):
            raise ValueError("it is not a LiteRT model")
        self.model = schema.Model.GetRootAs(content, 0)
        self.graph = self.model.Subgraphs(0)
        self.tensors = _each(self.graph, "Tensors")
        self.codes = [
            int(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()))
            for code in _each(self.model, "OperatorCodes")
        ]
        self.inputs = [
            replace(port, span=self._span(index)) for index, port in self._ports("Inputs")
        ]
        self.outputs = [port for _, port in self._ports("Outputs")]

    def _ports(self, side: str) -> Iterator[tuple[int, Port]]:
        """TensorFlow's converter keeps the model's names only in the signature."""
        names = {}
        for signature in _each(self.model, "SignatureDefs"):
            if signature.SubgraphIndex() == 0:
                names = {entry.TensorIndex(): entry.Name() for entry in _each(signature, side)}
        for index in _each(self.graph, side):
            tensor = self.tensors[index]
            yield index, port_of(tensor, text(names.get(index, tensor.Name())))

    def _code(self, op: Any) -> int:
        return self.codes[int(op.OpcodeIndex())]

    def _is_constant(self, tensor: Any) -> bool:
        buffer = self.model.Buffers(tensor.Buffer())
        return bool(buffer.DataLength() or buffer.Size())

    def _has_coded_table(self, graph: Any) -> bool:
        """An embedding's codes have no scale in the file: its rows are cast, and then scaled."""
        rows = set()
        for op in _each(graph, "Operators"):
            if self._code(op) == OPS.GATHER:
                table = graph.Tensors(op.Inputs(0))
                if TYPES[table.Type()] == "int8" and self._is_constant(table):
                    rows.add(op.Outputs(0))
            elif self._code(op) == OPS.CAST and op.Inputs(0) in rows:
                return bool(TYPES[graph.Tensors(op.Outputs(0)).Type()] == "float32")
        return False

    @cached_property
    def _moves(self) -> list[tuple[int, int]]:
        """The operand and the result of each op that an input may pass before it is quantized."""
        if OPS.QUANTIZE not in self.codes:
            return []
        ops = _each(self.graph, "Operators")
        return [(op.Inputs(0), op.Outputs(0)) for op in ops if self._code(op) in BEFORE_QUANTIZING]

    def _span(self, index: int) -> tuple[float, float] | None:
        for source, result in self._moves:
            if source == index and not _is_quantized(self.tensors[index]):
                index = result
        port = port_of(self.tensors[index], "")
        return port.encoding.span(port.dtype) if port.encoding else None

    def precisions(self) -> Iterator[str]:
        for graph in _each(self.model, "Subgraphs"):
            if self._has_coded_table(graph):
                yield "dynamic"
            inputs = _each(graph, "Inputs")
            for index, tensor in enumerate(_each(graph, "Tensors")):
                kind = TYPES[tensor.Type()]
                if kind == "float16":
                    yield "fp16"
                elif kind in ("int4", "uint4"):
                    yield "int4"
                elif kind in ("int8", "uint8", "int16") and _is_quantized(tensor):
                    if self._is_constant(tensor):
                        yield "dynamic"
                    elif index not in inputs:  # a GPU takes plain bytes with the scale 1
                        yield "int16x8" if kind == "int16" else "int8"


class LiteRT(Flatbuffer, Transparent):
    """Given a path, it maps the file instead of reading it."""

    version = VERSION

    def __init__(self, model: bytes | Path, xnnpack: bool = True, keeps_all: bool = False) -> None:
        super().__init__(model if isinstance(model, bytes) else _mapped(model))
        self._source = model
        self._shapes: list[tuple[int, ...]] | None = None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that keeping all tensors is meant for debugging
            self.interpreter = Interpreter(
                model_path=None if isinstance(model, bytes) else str(model),
                model_content=model if isinstance(model, bytes) else None,
                num_threads=1,
                experimental_op_resolver_type=WITH_XNNPACK if xnnpack else BUILTIN_ONLY,
                experimental_preserve_all_tensors=keeps_all,
            )

    @cached_property
    def labelled(self) -> list[Labelled]:
        found = []
        for index, tensor in enumerate(self.tensors):
            label = LABEL.fullmatch(text(tensor.Name()))
            if label and TYPES[tensor.Type()] in np.sctypeDict:
                axes = tuple(map(int, re.findall(r"\d+", label[2])))
                found.append(Labelled(port_of(tensor, label[1]), axes, index))
        return found

    def other_apis(self) -> dict[str, Callable[[], Runtime]]:
        """CompiledModel needs a signature, and makes its buffers before the run."""
        sizes = [size for port in self.inputs + self.outputs for size in port.shape or ()]
        if "?" in sizes or not self.model.SignatureDefsLength():
            return {}
        from kerf.verification.runtimes.compiled_model import CompiledModel

        model = self._source
        return {
            "CompiledModel": lambda: CompiledModel(
                model if isinstance(model, bytes) else model.read_bytes()
            )
        }

    def feed(self, arrays: Sequence[Array]) -> None:
        pairs = list(zip(self.interpreter.get_input_details(), arrays, strict=True))
        if self._shapes != (shapes := [array.shape for array in arrays]):
            for detail, array in pairs:
                if tuple(detail["shape"]) != array.shape:
                    self.interpreter.resize_tensor_input(detail["index"], array.shape, strict=True)
            self.interpreter.allocate_tensors()
            self._shapes = shapes
        for detail, array in pairs:
            if array.size:  # an empty tensor has no buffer
                self.interpreter.set_tensor(detail["index"], np.asarray(array, order="C"))

    def results(self) -> list[Array]:
        return [self._read(detail) for detail in self.interpreter.get_output_details()]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        self.feed(arrays)
        self.interpreter.invoke()
        return self.results()

    def trace(self, arrays: Sequence[Array]) -> Iterator[Array]:
        kept = LiteRT(self._source, xnnpack=False, keeps_all=True)
        kept.run(arrays)
        details = {detail["index"]: detail for detail in kept.interpreter.get_tensor_details()}
        return (kept._read(details[tensor.index]) for tensor in self.labelled)

    def _read(self, detail: dict[str, Any]) -> Array:
        return np.asarray(self.interpreter.get_tensor(detail["index"]))

    def ops(self) -> list[dict[str, Any]]:
        """The entry's operators and, once it is allocated, one for each part that XNNPACK took."""
        return list(self.interpreter._get_ops_details())

    def outside_xnnpack(self) -> list[str]:
        """The interpreter lists each delegated part after the ops that it replaces, so the last
        op to write a tensor is the one that runs."""
        ops = self.ops()
        writers = {tensor: op["index"] for op in ops for tensor in op["outputs"]}
        running, pending = set(), _each(self.graph, "Outputs")
        while pending:
            if (index := writers.pop(pending.pop(), None)) is not None:
                running.add(index)
                pending.extend(ops[index]["inputs"])
        return [name for i in sorted(running) if (name := ops[i]["op_name"]) != "DELEGATE"]


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def load(path: Path) -> Runtime:
    return LiteRT(path.read_bytes())
