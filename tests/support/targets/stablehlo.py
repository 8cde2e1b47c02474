"""StableHLO, as jaxlib's XLA runs it. IREE takes seconds to compile, so few tests add it."""

import functools
import os
import re
from collections import Counter
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from jaxlib import xla_client
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import stablehlo

from . import Port, write

RUNNERS = ("xla",)
HAS_DYNAMIC_SHAPES = False


@dataclass
class File:
    text: str = field(repr=False)
    inputs: list
    outputs: list
    ops: Counter

    @functools.cached_property
    def executable(self):
        client = _client()
        devices = xla_client.DeviceList(tuple(client.devices()))
        return client.compile_and_load(self.text, devices, xla_client.CompileOptions())


@functools.cache
def _client():
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
    return xla_client.make_cpu_client(asynchronous=False)


def parse(text):
    """The verified module. No dialect is loaded but the two that it may use."""
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context = ir.Context()
    context.append_dialect_registry(registry)
    stablehlo.register_dialect(context)
    return ir.Module.parse(text, context)


def _dtype(element):
    kind, bits = re.fullmatch(r"(\D+)(\d+)", str(element)).groups()
    if kind == "bf" or bits == "1":
        return np.dtype(ml_dtypes.bfloat16 if kind == "bf" else bool)
    return np.dtype(f"{kind[0]}{int(bits) // 8}")


def _ports(types, attributes):
    names = [port["onnx.name"].value_bytes.decode(errors="surrogateescape") for port in attributes]
    return [
        Port(name, _dtype(tensor.element_type), tuple(tensor.shape))
        for name, tensor in zip(names, types, strict=True)
    ]


def _op_names(operation):
    for region in operation.regions:
        for inner in region.blocks[0]:
            yield inner.operation.name
            yield from _op_names(inner)


def describe(text):
    module = parse(text)
    [main] = module.body.operations
    attributes, names = main.attributes, list(_op_names(main))
    assert attributes["sym_name"].value == "main"
    assert {name.split(".")[0] for name in names} <= {"stablehlo", "func"}
    signature = attributes["function_type"].value
    return File(
        text,
        _ports(signature.inputs, attributes["arg_attrs"] if signature.inputs else []),
        _ports(signature.results, attributes["res_attrs"]),
        Counter(name.removeprefix("stablehlo.") for name in names),
    )


def convert(model, *flags):
    path, folder = write(model, "model.mlir", *flags)
    with folder:
        return describe(path.read_text("ascii"))


def _run_on_xla(file, arguments):
    import jax

    device = _client().devices()[0]
    with jax.enable_x64():
        buffers = [jax.device_put(argument, device) for argument in arguments]
        return [np.array(result) for result in file.executable.execute(buffers)]


def _run_on_iree(file, arguments):
    from iree import compiler, runtime

    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    flags += ["--iree-llvmcpu-target-cpu=host", "--mlir-disable-threading"]
    binary = compiler.compile_str(file.text, input_type="stablehlo", extra_args=flags)
    results = runtime.load_vm_flatbuffer(binary, driver="local-sync").main(*arguments)
    results = results if len(file.outputs) > 1 else [results]
    # IREE's integers have no sign.
    return [
        np.array(result.to_host()).view(port.dtype)
        for result, port in zip(results, file.outputs, strict=True)
    ]


def run(file, feeds, runner):
    arguments = [np.asarray(feeds[port.name], order="C") for port in file.inputs]
    return {"xla": _run_on_xla, "iree": _run_on_iree}[runner](file, arguments)
