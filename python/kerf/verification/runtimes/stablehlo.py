"""StableHLO text, on the XLA that comes with JAX."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.interpreters.mlir import ir, make_ir_context
from jaxlib import xla_client

from kerf.verification.runtimes import Port, Runtime
from kerf.verification.settings import Array

KINDS = {"f": "float", "bf": "bfloat", "i": "int", "ui": "uint"}


@cache
def _client() -> Any:
    return xla_client.make_cpu_client(asynchronous=False)


def dtype_of(element_type: Any) -> np.dtype[Any]:
    kind, bits = re.split(r"(?=\d)", str(element_type), maxsplit=1)
    return np.dtype(bool if bits == "1" else KINDS[kind] + bits)


def _ports(types: Sequence[Any], function: Any, key: str) -> list[Port]:
    ports = []
    for index, tensor in enumerate(types):
        attributes = function.attributes[key][index] if key in function.attributes else {}
        name = f"#{index}"
        if "onnx.name" in attributes:
            name = attributes["onnx.name"].value_bytes.decode(errors="replace")
        ports.append(Port(name, dtype_of(tensor.element_type), tuple(tensor.shape)))
    return ports


class StableHLO(Runtime):
    version = f"XLA of JAX {jax.__version__}"

    def __init__(self, text: str) -> None:
        module = ir.Module.parse(text, make_ir_context())
        main: Any = ir.SymbolTable(module.operation)["main"]
        signature = main.attributes["function_type"].value
        self.inputs = _ports(signature.inputs, main, "arg_attrs")
        self.outputs = _ports(signature.results, main, "res_attrs")
        self._device = _client().devices()[0]
        devices = xla_client.DeviceList((self._device,))
        self._executable = _client().compile_and_load(text, devices, xla_client.CompileOptions())

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        with jax.enable_x64():  # or it would narrow the arguments
            results = self._executable.execute([jax.device_put(x, self._device) for x in arrays])
            return [np.array(result) for result in results]


def load(path: Path) -> Runtime:
    return StableHLO(path.read_text())
