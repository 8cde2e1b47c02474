"""StableHLO text, on the XLA that comes with JAX."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_backend
from jax.interpreters.mlir import ir, make_ir_context
from jaxlib import xla_client

from kerf.verification.runtimes import Port, Runtime
from kerf.verification.settings import Array

KINDS = {"f": "float", "bf": "bfloat", "i": "int", "ui": "uint"}


def _ports(types: Sequence[Any], function: Any, key: str) -> list[Port]:
    ports = []
    for index, tensor in enumerate(types):
        attributes = function.attributes[key][index] if key in function.attributes else {}
        name = attributes["onnx.name"].value if "onnx.name" in attributes else f"#{index}"
        kind, bits = re.split(r"(?=\d)", str(tensor.element_type), maxsplit=1)
        dtype = np.dtype(bool if bits == "1" else KINDS[kind] + bits)
        ports.append(Port(name, dtype, tuple(tensor.shape)))
    return ports


class StableHLO(Runtime):
    def __init__(self, path: Path) -> None:
        self.version = f"XLA of JAX {jax.__version__}"
        text = path.read_text()
        module = ir.Module.parse(text, make_ir_context())
        main: Any = ir.SymbolTable(module.operation)["main"]
        signature = main.attributes["function_type"].value
        self.inputs = _ports(signature.inputs, main, "arg_attrs")
        self.outputs = _ports(signature.results, main, "res_attrs")
        backend = get_backend("cpu")
        self._device = backend.devices()[0]
        devices = xla_client.DeviceList((self._device,))
        self._executable = backend.compile_and_load(text, devices, xla_client.CompileOptions())

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        with jax.enable_x64():  # or it would narrow the arguments
            results = self._executable.execute([jax.device_put(x, self._device) for x in arrays])
            return [np.array(result) for result in results]


def load(path: Path) -> Runtime:
    return StableHLO(path)
