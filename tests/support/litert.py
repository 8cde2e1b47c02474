"""Run a .tflite file, given as its `tflite.describe`, on ai-edge-litert."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .tflite import fits

KERNELS = {
    "xnnpack": OpResolverType.BUILTIN,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def _invoke(file, feeds, kernels):
    assert sorted(feeds) == sorted(tensor.name for tensor in file.inputs)
    interpreter = Interpreter(
        model_content=file.content, experimental_op_resolver_type=KERNELS[kernels], num_threads=1
    )
    for tensor in file.inputs:
        if -1 in tensor.shape:
            interpreter.resize_tensor_input(tensor.index, np.shape(feeds[tensor.name]), strict=True)
    interpreter.allocate_tensors()
    for tensor in file.inputs:
        if np.size(feeds[tensor.name]):  # an empty tensor has no buffer to set
            interpreter.set_tensor(tensor.index, np.asarray(feeds[tensor.name], order="C"))
    interpreter.invoke()
    return interpreter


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
    interpreter = _invoke(file, feeds, kernels)
    if kernels == "builtin":
        _assert_true_shapes(file, interpreter)
    return [
        interpreter.get_tensor(output["index"])
        if output["shape"].all()
        else np.empty(output["shape"], output["dtype"])
        for output in interpreter.get_output_details()
    ]


def run_on_reals(file, feeds, kernels="xnnpack", run=run):
    """As `run`, with floats in place of the codes of a quantized interface."""
    codes = {tensor.name: tensor.encode(feeds[tensor.name]) for tensor in file.inputs}
    outputs = run(file, codes, kernels)
    return [tensor.decode(output) for tensor, output in zip(file.outputs, outputs, strict=True)]


def undelegated(file):
    """The names of the entry's operators that XNNPACK leaves to the builtin kernels."""
    interpreter = Interpreter(model_content=file.content, num_threads=1)
    interpreter.allocate_tensors()
    operators = interpreter._get_ops_details()  # the file's, and then one for each delegated part
    parts = [op for op in operators if op["op_name"] == "DELEGATE"]
    makers = {tensor: op for op in operators[: -len(parts) or None] for tensor in op["outputs"]}
    makers |= {tensor: part for part in parts for tensor in part["outputs"]}
    needed, names = {tensor.index for tensor in file.outputs}, {}
    while needed:
        op = makers.get(needed.pop())
        if op and op["index"] not in names:
            names[op["index"]] = op["op_name"]
            needed.update(op["inputs"])
    return [name for _, name in sorted(names.items()) if name != "DELEGATE"]
