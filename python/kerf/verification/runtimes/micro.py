"""TensorFlow Lite Micro's interpreter, on a .tflite file or on the bytes of a C array."""

import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np
from tflite_micro import runtime

from kerf.verification.runtimes import C_ARRAYS, Runtime
from kerf.verification.runtimes.litert import Flatbuffer
from kerf.verification.settings import Array

ARENA_PER_TENSOR = 4096  # for its record, and its kernel's scratch
ARENA_PER_ELEMENT = 8


class Micro(Flatbuffer, Runtime):
    version = f"TensorFlow Lite Micro {metadata.version('tflite-micro')}"

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        graphs = map(self.model.Subgraphs, range(self.model.SubgraphsLength()))
        shapes = (g.Tensors(i).ShapeAsNumpy() for g in graphs for i in range(g.TensorsLength()))
        arena = sum(ARENA_PER_TENSOR + ARENA_PER_ELEMENT * int(np.prod(s)) for s in shapes)
        self._interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena + 2**16)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        for index, array in enumerate(arrays):
            if array.size:  # an empty tensor has no buffer
                self._interpreter.set_input(np.asarray(array, order="C"), index)
        self._interpreter.invoke()
        return [self._read(index) for index in range(len(self.outputs))]

    def _read(self, index: int) -> Array:
        port = self.outputs[index]
        if port.shape and 0 in port.shape:
            return np.empty([int(size) for size in port.shape], port.dtype)
        return np.array(self._interpreter.get_output(index))


def load(path: Path) -> Runtime:
    content = path.read_bytes()
    if path.suffix.lower() in C_ARRAYS:
        code = re.sub(rb"/\*.*?\*/|//[^\n]*", b"", content, flags=re.DOTALL)
        lists = re.findall(rb"=\s*\{([^}]*)\}", code)
        content = bytes.fromhex(max(lists, key=len).replace(b"0x", b"").replace(b",", b"").decode())
    return Micro(content)
