"""Check a model of one node, given its operands."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from . import kerf, models, oracle
from .check import check


def reference(model, feeds):
    """ONNX's reference implementation, for the forms that ONNX Runtime refuses."""
    return ReferenceEvaluator(model).run(None, feeds)


def formula(function):
    """An oracle that applies a NumPy function to the fed operands."""
    return lambda _, feeds: [function(*feeds.values())]


def shapes(*sizes, **options):
    """An operand that is fed at each of these shapes in turn."""
    return tuple(models.random(*shape, **options) for shape in sizes)


def _array(value):
    array = np.asarray(value)
    from_python = not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if from_python and array.dtype == np.float64 else array


def _declare(name, runs):
    """Sizes that vary between runs become symbols, which are equal where the sizes are."""
    axes = zip(*(array.shape for array in runs), strict=True)
    shape = [s[0] if len(set(s)) == 1 else "n" + "_".join(map(str, s)) for s in axes]
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(runs[0].dtype), shape
    )


def build_node(op, *operands, fed=1, outputs=1, opset=22, **attributes):
    """The model and its list of feeds.

    The first `fed` operands are inputs and the others constants; None is an omitted one. A tuple is
    always an input, and has a value for each run.
    """
    names = ["" if value is None else f"x{i}" for i, value in enumerate(operands)]
    inputs, constants = {}, []
    for index, (name, value) in enumerate(zip(names, operands, strict=True)):
        if isinstance(value, tuple):
            inputs[name] = [_array(run) for run in value]
        elif name and index < fed:
            inputs[name] = [_array(value)]
        elif name:
            constants.append(numpy_helper.from_array(_array(value), name))

    while not names[-1]:
        names.pop()
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        "test",
        [_declare(*item) for item in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in results],
        constants,
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    model.ir_version = max(model.ir_version, 4)
    if domain := graph.node[0].domain:
        model.opset_import.append(helper.make_opsetid(domain, 1))
    count = max(map(len, inputs.values()))
    return model, [
        {name: runs[i % len(runs)] for name, runs in inputs.items()} for i in range(count)
    ]


def check_node(op, *operands, expect=oracle.run, tolerance=oracle.TOLERANCE, **options):
    return check(*build_node(op, *operands, **options), expect=expect, tolerance=tolerance)


def check_evaluation(op, *operands, expect=oracle.run, **options):
    """Only `kerf run`: for types that LiteRT lacks, and infinities, which its kernels saturate."""
    model, runs = build_node(op, *operands, **options)
    for feeds in runs:
        for got, want in zip(kerf.evaluate(model, feeds), expect(model, feeds), strict=True):
            oracle.assert_close(got, want)
