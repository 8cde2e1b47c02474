"""A converted ONNX file, on ONNX Runtime as applications run it: with its optimizer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import NodeProto

from kerf.verification.runtimes import Encoding, Port, Runtime, ort
from kerf.verification.settings import Array
from kerf.verification.source import Graph
from kerf.verification.sources.onnx import parse

MOVES = ("Transpose", "Reshape", "Identity")


class Onnx(Runtime):
    def __init__(self, path: Path) -> None:
        self.version = ort.VERSION
        self._graph = Graph(parse(path.read_bytes(), str(path)), path.absolute().parent)
        self._session = ort.start(path, optimized=True)
        self.inputs = [self._input(name) for name in self._graph.inputs]
        self.outputs = [self._output(name) for name in self._graph.outputs]

    def _port(self, name: str) -> Port:
        return self._graph.port(name) or Port(name, np.dtype(np.float32), None)

    def _encoding(self, node: NodeProto) -> tuple[Encoding, np.dtype[np.generic]] | None:
        scale, zero = (self._graph.constant(name) for name in [*node.input[1:], ""][:2])
        zero = np.zeros((), np.uint8) if zero is None else zero
        if scale is None or scale.size != 1 or zero.dtype.kind not in "iu":
            return None
        return Encoding(scale.item(), zero.item()), zero.dtype

    def _input(self, name: str) -> Port:
        port = self._port(name)
        while (node := next(iter(self._graph.readers[name]), None)) and node.op_type in MOVES:
            name = node.output[0]
        if node and node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            encoding, dtype = self._encoding(node) or (None, port.dtype)
            if encoding and node.op_type == "QuantizeLinear":
                return replace(port, span=encoding.span(dtype))
            if encoding:
                return replace(port, encoding=encoding, span=encoding.span(port.dtype))
        return port

    def _output(self, name: str) -> Port:
        port = self._port(name)
        while (node := self._graph.makers.get(name)) and node.op_type in MOVES:
            name = node.input[0]
        if node and node.op_type == "QuantizeLinear" and (found := self._encoding(node)):
            return replace(port, encoding=found[0])
        return port

    def precisions(self) -> Iterator[str]:
        return self._graph.precisions()

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return ort.run(self._session, dict(zip(self._graph.inputs, arrays, strict=True)))


def load(path: Path) -> Runtime:
    return Onnx(path)
