"""StableHLO, as jaxlib's XLA runs it. IREE takes seconds to compile, so few tests add it."""

import functools
import os
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import stablehlo

from kerf.verification.runtimes.stablehlo import StableHLO, dtype_of

from . import Port, write

RUNNERS = ("xla",)
HAS_DYNAMIC_SHAPES = False

os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")


@dataclass
class File:
    text: str = field(repr=False)
    inputs: list
    outputs: list
    ops: Counter

    @functools.cached_property
    def runtime(self):
        return StableHLO(self.text)


def parse(text):
    """The verified module. No dialect is loaded but the two that it may use."""
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context = ir.Context()
    context.append_dialect_registry(registry)
    stablehlo.register_dialect(context)
    return ir.Module.parse(text, context)


def _ports(types, attributes):
    names = [port["onnx.name"].value_bytes.decode(errors="surrogateescape") for port in attributes]
    return [
        Port(name, dtype_of(tensor.element_type), tuple(tensor.shape))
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
    return file.runtime.run(arguments)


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
