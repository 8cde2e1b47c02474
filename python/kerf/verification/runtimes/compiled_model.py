"""LiteRT's CompiledModel, which writes results into buffers that are made before the run."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from ai_edge_litert import compiled_model
from ai_edge_litert.environment import Environment
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import CpuOptions, GpuOptions, Options

from kerf.verification.runtimes import Runtime
from kerf.verification.runtimes.litert import VERSION, Flatbuffer
from kerf.verification.settings import Array

Accelerator = Literal["cpu", "gpu"]
ACCELERATORS = {"cpu": HardwareAccelerator.CPU, "gpu": HardwareAccelerator.GPU}


@cache
def _environment() -> Any:
    """Models share one, since each loads the accelerators and logs a screenful."""
    return Environment.create()


class CompiledModel(Flatbuffer, Runtime):
    """It keeps its buffers from run to run, as applications do. It cannot give an output whose
    size depends on data. The GPU computes in float16, unless `enforces_float32`."""

    def __init__(
        self, content: bytes, accelerator: Accelerator = "cpu", enforces_float32: bool = False
    ) -> None:
        super().__init__(content)
        self.version = f"{VERSION}, CompiledModel on the {accelerator.upper()}"
        options = Options(
            hardware_accelerators=ACCELERATORS[accelerator],
            cpu_options=CpuOptions(num_threads=1),
            gpu_options=GpuOptions(enforce_f32=True) if enforces_float32 else None,
        )
        self.compiled = compiled_model.CompiledModel.from_buffer(
            content, environment=_environment(), options=options
        )
        self._key = self.compiled.get_signature_by_index(0)["key"]
        self._shapes: list[tuple[int, ...]] | None = None
        self._given: dict[str, Any] = {}
        self._taken: dict[str, Any] = {}

    def is_fully_accelerated(self) -> bool:
        return bool(self.compiled.is_fully_accelerated())

    def _make_buffers(self, shapes: list[tuple[int, ...]]) -> None:
        model, key = self.compiled, self._key
        for x, shape in zip(self.inputs, shapes, strict=True):
            if x.shape != shape:
                model.resize_input_tensor_by_name(key, x.name, shape)
        self._given = {x.name: model.create_input_buffer_by_name(key, x.name) for x in self.inputs}
        self._taken = {
            y.name: model.create_output_buffer_by_name(key, y.name) for y in self.outputs
        }
        self._shapes = shapes

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        if self._shapes != (shapes := [array.shape for array in arrays]):
            self._make_buffers(shapes)
        # Buffers are copied as bytes, since Python's binding has names for only some types.
        for x, array in zip(self.inputs, arrays, strict=True):
            self._given[x.name].write(np.ascontiguousarray(array, x.dtype).view(np.uint8))
        self.compiled.run_by_name(self._key, self._given, self._taken)
        return [_read(self._taken[y.name], y.dtype) for y in self.outputs]


def _read(buffer: Any, dtype: np.dtype[Any]) -> Array:
    shape = buffer.get_tensor_details()["shape"]
    content = buffer.read(math.prod(shape) * dtype.itemsize, np.uint8)
    return np.asarray(content.view(dtype).reshape(shape))
