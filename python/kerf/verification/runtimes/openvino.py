"""OpenVINO's CPU plugin, held to float32."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from onnx import TensorProto, helper

from kerf.verification.runtimes import Encoding, Port, Runtime
from kerf.verification.settings import ANY_SIZE, Array

SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}

core = cache(ov.Core)


def dtype_of(kind: Any) -> np.dtype[Any]:
    if kind == ov.Type.bf16:
        return helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    return np.dtype(kind.to_dtype())  # type: ignore[no-any-return]


def _port(output: Any) -> Port:
    dtype, shape = dtype_of(output.element_type), output.partial_shape
    name = output.any_name if output.names else output.node.friendly_name
    if shape.rank.is_dynamic:
        return Port(name, dtype, None)
    sizes = tuple(dim.get_length() if dim.is_static else "?" for dim in shape)
    bounds = {
        axis: (dim.min_length, dim.max_length if dim.max_length >= 0 else ANY_SIZE[1])
        for axis, dim in enumerate(shape)
    }
    return Port(name, dtype, sizes, bounds)


def _reader(node: Any) -> Any:
    return next((target.get_node() for target in node.output(0).get_target_inputs()), None)


def _operand(node: Any, index: int = 0) -> Any:
    return node.input_value(index).get_node()


def _is(node: Any, *types: str) -> bool:
    return node is not None and node.get_type_name() in types


def _numbers(node: Any, *indices: int) -> list[float]:
    """Those of these operands that are one constant number."""
    operands = [_operand(node, index) for index in indices]
    operands = [_operand(op) if _is(op, "Convert") else op for op in operands]
    return [float(op.data.item()) for op in operands if _is(op, "Constant") and op.data.size == 1]


def _input(output: Any) -> Port:
    """Codes are converted, shifted and scaled, and then a FakeQuantize states their range."""
    port, node, zero, scale = _port(output), _reader(output.node), 0.0, 1.0
    if is_codes := port.dtype.kind in "iu" and _is(node, "Convert"):
        node = _reader(node)
        if _is(node, "Subtract") and _numbers(node, 1):
            zero, node = _numbers(node, 1)[0], _reader(node)
        if _is(node, "Multiply") and _numbers(node, 1):
            scale, node = _numbers(node, 1)[0], _reader(node)
    while _is(node, "Transpose", "Reshape"):
        node = _reader(node)
    if not _is(node, "FakeQuantize") or len(span := _numbers(node, 1, 2)) < 2:
        return port
    encoding = Encoding(scale, zero) if is_codes else None
    return replace(port, encoding=encoding, span=(span[0], span[1]))


def _output(output: Any) -> Port:
    """A FakeQuantize that maps a range onto the codes, and then a Convert."""
    port, last = _port(output), _operand(output.node)
    node = _operand(last) if _is(last, "Convert") else None
    if not _is(node, "FakeQuantize") or len(ends := _numbers(node, 1, 2, 3, 4)) < 4:
        return port
    scale = (ends[1] - ends[0]) / (ends[3] - ends[2])
    return replace(port, encoding=Encoding(scale, ends[2] - ends[0] / scale))


def precisions(model: ov.Model) -> Iterator[str]:
    for node in model.get_ops():
        if _is(node, "FakeQuantize"):
            yield "int8"
        elif _is(node, "Constant", "Parameter"):
            kind, reader = node.get_output_element_type(0), _reader(node)
            reader = _reader(reader) if _is(reader, "Gather") else reader  # of an embedding
            is_scaled = _is(reader, "Convert") and _is(_reader(reader), "Multiply", "Subtract")
            if kind in (ov.Type.f16, ov.Type.bf16):
                yield "fp16"
            elif kind in (ov.Type.i4, ov.Type.u4, ov.Type.nf4):
                yield "int4"
            elif kind in (ov.Type.i8, ov.Type.u8) and is_scaled and _is(node, "Constant"):
                yield from ["dynamic"] * reader.get_output_element_type(0).is_real()


class OpenVINO(Runtime):
    version = f"OpenVINO {ov.get_version().partition('-')[0]}"

    def __init__(self, model: ov.Model) -> None:
        self._model = model
        self.compiled = core().compile_model(model, "CPU", SETTINGS)
        # Only one: with dynamic inputs, a second may write to memory that the first has freed.
        self.request = self.compiled.create_infer_request()
        self.inputs = [_input(port) for port in self._model.inputs]
        self.outputs = [_output(port) for port in self._model.outputs]

    def precisions(self) -> Iterator[str]:
        return precisions(self._model)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        for index, array in enumerate(arrays):
            tensor = ov.Tensor(self._model.input(index).element_type, array.shape)
            tensor.data[...] = array.view(tensor.data.dtype)  # which for bfloat16 is float16
            self.request.set_input_tensor(index, tensor)
        self.request.infer()
        pairs = zip(self.request.output_tensors, self.outputs, strict=True)
        return [np.array(tensor.data).view(port.dtype) for tensor, port in pairs]


def load(path: Path) -> OpenVINO:
    return OpenVINO(core().read_model(path))
