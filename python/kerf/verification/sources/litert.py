"""A .tflite file as the source, run by LiteRT's builtin kernels."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import NodeProto

from kerf.errors import UnsupportedError, UsageError
from kerf.verification.frames import Frames
from kerf.verification.runtimes import Port, gist, litert
from kerf.verification.settings import Array, check_names
from kerf.verification.source import RefusedError, Session
from kerf.verification.sources.outline import OTHER, Outline, node

OP_NAMES = {code: name for name, code in vars(litert.OPS).items() if name.isupper()}
KINDS = {
    **dict.fromkeys(["CAST", "RESHAPE", "SQUEEZE", "EXPAND_DIMS"], "Identity"),
    **dict.fromkeys(["SLICE", "STRIDED_SLICE", "TRANSPOSE"], "Transpose"),
    **dict.fromkeys(
        ["WHERE", "UNIQUE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"], "NonZero"
    ),
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"], "Gemm"),
    **{"SHAPE": "Shape", "GATHER": "Gather", "GATHER_ND": "GatherND", "CONCATENATION": "Concat"},
    **{"ARG_MAX": "ArgMax", "ARG_MIN": "ArgMin", "TOPK_V2": "TopK", "EMBEDDING_LOOKUP": "Gather"},
}


class LiteRTGraph(Outline):
    """Its quantized tensors are reals, so that a difference of one step is no more than that."""

    oracle, oracle_version = "LiteRT", litert.VERSION

    def __init__(self, content: bytes, signature: str | None) -> None:
        self.tree = _with_signature(_unpacked(content), signature)
        self.file, self.main = litert.Flatbuffer(_packed(self.tree)), self.tree.subgraphs[0]
        ends = [*self.main.inputs, *self.main.outputs]
        given = dict(zip(ends, [*self.file.inputs, *self.file.outputs], strict=True))
        self.indices = {port.name: int(index) for index, port in given.items()}
        self.names, ports = list[str](), dict[str, Port]()
        for index, tensor in enumerate(self.file.tensors):
            name = given[index].name if index in given else litert.text(tensor.Name())
            if self.indices.setdefault(name, index) != index:
                self.indices[name := f"{name}_{index}"] = index
            self.names.append(name)
            if litert.TYPES[tensor.Type()] in np.sctypeDict:
                ports[name] = _with_symbols(given.get(index) or litert.port_of(tensor, name))
        nodes = [self._node(op) for op in self.main.operators or []]
        inputs, outputs = (
            [self.names[i] for i in side] for side in (self.main.inputs, self.main.outputs)
        )
        super().__init__(
            nodes, inputs, outputs, {name: _as_reals(port) for name, port in ports.items()}
        )
        self.encodings = {name: port.encoding for name, port in ports.items() if port.encoding}
        has_states = any(tensor.isVariable for tensor in self.main.tensors)
        if has_states or litert.OPS.ASSIGN_VARIABLE in self.file.codes:
            self.variables = dict(self._first_values())

    def _first_values(self) -> Iterator[tuple[str, Array]]:
        """What the subgraphs that run once assign."""
        for call in self.main.operators:
            if self.file.codes[call.opcodeIndex] != litert.OPS.CALL_ONCE:
                continue
            graph, names = self.tree.subgraphs[call.builtinOptions.initSubgraphIndex], {}
            for op in graph.operators:
                code, options = self.file.codes[op.opcodeIndex], op.builtinOptions
                if code == litert.OPS.VAR_HANDLE:
                    parts = filter(None, [options.container, options.sharedName])
                    names[op.outputs[0]] = "/".join(map(litert.text, parts))
                elif code == litert.OPS.ASSIGN_VARIABLE:
                    value = graph.tensors[op.inputs[1]]
                    if (data := self.tree.buffers[value.buffer].data) is not None:
                        elements = data.view(litert.TYPES[value.type])
                        yield names[op.inputs[0]], elements.reshape(_indices(value.shape))

    def _node(self, op: Any) -> NodeProto:
        name = OP_NAMES.get(self.file.codes[op.opcodeIndex], "CUSTOM")
        reads, writes = (
            [self.names[i] for i in _indices(side)] for side in (op.inputs, op.outputs)
        )
        kind, axis = (
            KINDS.get(name, OTHER),
            getattr(op.builtinOptions, "axis", -(name == "TOPK_V2")),
        )
        if kind.startswith("Arg"):
            data = self.tree.buffers[self.main.tensors[op.inputs[1]].buffer].data
            kind, axis = (OTHER, 0) if data is None else (kind, data[:4].view(np.int32)[0])
        return node(
            name, kind, reads[::-1] if name == "EMBEDDING_LOOKUP" else reads, writes, axis=int(axis)
        )

    def precisions(self) -> Iterator[str]:
        return self.file.precisions()

    def session(self, inputs: Mapping[str, np.dtype[Any]], outputs: Sequence[str]) -> Session:
        return LiteRTSession(self, list(inputs), list(dict.fromkeys(outputs)))

    def part(self, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        """Where nothing is cut, operators that only write variables stay."""
        needed = self.needs(outputs, inputs) - set(inputs)
        is_whole = set(inputs) == set(self.inputs)
        graph, tree = copy(self.main), copy(self.tree)
        graph.inputs, graph.outputs = (
            [self.indices[name] for name in side] for side in (inputs, outputs)
        )
        graph.operators = [
            op
            for op in self.main.operators or []
            if is_whole or any(self.names[i] in needed for i in _indices(op.outputs))
        ]
        tree.subgraphs, tree.signatureDefs = [graph, *tree.subgraphs[1:]], None
        return _packed(tree)


class LiteRTSession:
    """The builtin kernels give the results, unless only XNNPACK has a custom operator.

    XNNPACK runs in any case: the source does not take what it refuses, such as data that is shorter
    than a window.
    """

    def __init__(self, graph: LiteRTGraph, inputs: list[str], outputs: list[str]) -> None:
        self._inputs, self._outputs = inputs, outputs
        part, has_custom = graph.part(inputs, outputs), litert.OPS.CUSTOM in graph.file.codes
        loads = [partial(litert.LiteRT, part, xnnpack) for xnnpack in sorted({has_custom, True})]
        try:
            self._runtimes = [f() if graph.variables is None else Frames(f, graph) for f in loads]
        except Exception as error:
            raise UnsupportedError(f"LiteRT cannot load the source: {gist(error)}") from None

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        first = self._runtimes[0]
        ports = zip(self._inputs, first.inputs, strict=True)
        arrays = [
            p.encoding.encode(feeds[n], p.dtype) if p.encoding else feeds[n] for n, p in ports
        ]
        try:
            results, *_ = [runtime.run(arrays) for runtime in self._runtimes]
        except Exception as error:
            raise RefusedError(gist(error)) from None
        return {
            name: port.encoding.decode(x).astype(np.float32) if port.encoding else x
            for name, port, x in zip(self._outputs, first.outputs, results, strict=True)
        }


def _unpacked(content: bytes) -> Any:
    """With the weights that lie after the flatbuffer put into it."""
    tree = schema.ModelT.InitFromPackedBuf(content)
    for buffer in tree.buffers or []:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return tree


def _packed(tree: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(tree.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _with_signature(tree: Any, key: str | None) -> Any:
    """Makes its subgraph the first, which is the one that an interpreter runs."""
    signatures = {litert.text(entry.signatureKey): entry for entry in tree.signatureDefs or []}
    check_names("signature", [key] if key else [], signatures, "signature of the source")
    if not key and len(signatures) > 1:
        listed = ", ".join(signatures)
        raise UsageError(f"the source has the signatures {listed}\n  try: --signature NAME")
    if chosen := signatures.get(key or next(iter(signatures), "")):
        tree.subgraphs[0] = tree.subgraphs[chosen.subgraphIndex]
        tree.signatureDefs, chosen.subgraphIndex = [chosen], 0
    return tree


def entry_of(content: bytes, key: str | None, likely: str | None) -> bytes | None:
    """A converted file with just that signature; None if it runs that one as it is. A signature
    without outputs only resets the state."""
    if not schema.Model.ModelBufferHasIdentifier(content, 0):
        return None
    model = schema.Model.GetRootAs(content, 0)
    signatures = map(model.SignatureDefs, range(model.SignatureDefsLength()))
    graphs = {
        litert.text(s.SignatureKey()): s.SubgraphIndex() for s in signatures if s.OutputsLength()
    }
    check_names("entry", [key] if key else [], graphs, "signature of the file")
    if not key and len(graphs) > 1 and (key := likely) not in graphs:
        listed = ", ".join(graphs)
        raise UsageError(
            f"the file has the entries {listed}\n  try: each in turn, with --entry NAME"
        )
    return _packed(_with_signature(_unpacked(content), key)) if key and graphs[key] else None


def _indices(listed: Sequence[int] | None) -> list[int]:
    return [] if listed is None else [index for index in listed if index >= 0]


def _with_symbols(port: Port) -> Port:
    sizes = enumerate(port.shape or ())
    return replace(
        port, shape=tuple(n if isinstance(n, int) else f"{port.name}:{i}" for i, n in sizes)
    )


def _as_reals(port: Port) -> Port:
    return replace(port, dtype=np.dtype(np.float32), encoding=None) if port.encoding else port
