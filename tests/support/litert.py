"""Run a .tflite file, given as its `tflite.describe`, on ai-edge-litert."""

from functools import lru_cache

from kerf.verification.runtimes.compiled_model import CompiledModel
from kerf.verification.runtimes.litert import LiteRT

from .interface import retyped
from .tflite import fits

KERNELS = ("xnnpack", "builtin")


def load(file, kernels="xnnpack"):
    return _load(file.content, kernels)


def _load(content, kernels):
    if kernels == "compiled":
        return CompiledModel(content)
    return LiteRT(content, xnnpack={"xnnpack": True, "builtin": False}[kernels])


# A model stays loaded from run to run, as in an app: some faults show only on the next frame.
_loaded = lru_cache(maxsize=3)(_load)


def _assert_true_shapes(file, interpreter):
    """This runtime recomputes shapes, which hides wrong ones from all but those that trust them."""
    for subgraph, tensors in enumerate(file.tensors):
        details = interpreter.get_tensor_details(subgraph)
        computed = {detail["index"]: tuple(detail["shape"].tolist()) for detail in details}
        for tensor in tensors:
            sizes = computed[tensor.index]
            assert fits(sizes, tensor.shape), f"subgraph {subgraph}: {tensor} is really {sizes}"


def run(file, feeds, kernels="xnnpack"):
    """The outputs, in order.

    The builtin kernels compute every tensor, so with them the file's shapes are checked too.
    """
    assert sorted(feeds) == sorted(tensor.name for tensor in file.inputs)
    runtime = _loaded(file.content, kernels)
    outputs = runtime.run([retyped(feeds[tensor.name], tensor.dtype) for tensor in file.inputs])
    if kernels == "builtin":
        _assert_true_shapes(file, runtime.interpreter)
    return outputs


def run_on_reals(file, feeds, kernels="xnnpack", run=run):
    """As `run`, with floats in place of the codes of a quantized interface."""
    codes = {tensor.name: tensor.encode(feeds[tensor.name]) for tensor in file.inputs}
    outputs = run(file, codes, kernels)
    return [tensor.decode(output) for tensor, output in zip(file.outputs, outputs, strict=True)]


def undelegated(file):
    """The names of the entry's operators that XNNPACK leaves to the builtin kernels."""
    runtime = load(file)
    runtime.interpreter.allocate_tensors()
    return runtime.outside_xnnpack()
