"""The checker finds each fault that is planted in a file. Most need only LiteRT's CPU spelling."""

import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated as schema

from support import kerf, tflite
from support.models import build, random
from support.profiles import gpu

CONSTANTS = {
    "rows": random(3, 4),
    "batched": random(2, 1, 3, 4),
    "filter": random(2, 2, 3, 3),
    "zero": [0],
    "two": [2],
    "five": [5],
    "picks": [[2, 0], [0, 1]],
    "axis": 1,
    "full": [8, 3],
    "pads": [0, 1, 0, 0, 1, 0],
    "wide_pads": [0, 0, 1, 0, 0, 0, 1, 0],
    "tiny": 1e-7,
    "one": 1.0,
}

# The inputs, the nodes, and part of the fault.
CPU_FILES = [
    ("float[1,2,3,4,5] x", "y = Relu(x)", "has rank 5"),
    ("float x", "y = Relu(x)", "has rank 0"),
    ("float[N,4] x", "y = Relu(x)", "dynamic shape"),
    ("int64[4] x", "y = Add(x, x)", "is int64"),
    ("int32[4] x", "y = Add(x, x)", "is int32"),
    ("int64[4] x", "y = Cast<to=1>(x)", "is int64"),
    ("float[1,3] x", "y = Expand(x, full)", "BROADCAST_TO"),
    ("float[2,3] x", "y = LogSoftmax(x)", "lacks this operator"),
    ("float[2,3] x", "y = Floor(x)", "OpenCL has no kernel"),
    ("float[2,3] x", 'y = Gelu<approximate="tanh">(x)', "`approximate` is ignored"),
    ("float[2,3] x", "y = LeakyRelu<alpha=2.0>(x)", "max(x, min(alpha x, 0))"),
    ("float[2,3] x", "y = CumSum<reverse=1>(x, axis)", "options are ignored"),
    ("float[5] x", "y = Softmax(x)", "no channels"),
    ("float[3,4] x", "y = Mul(x, rows)", "axes are shifted"),
    ("float[2,5,3,4] x", "y = Mul(x, batched)", "a constant has a batch"),
    ("float[1,3,1] x, float[1,3,4] z", "y = Add(x, z)", "first operand is not broadcast"),
    ("float[2,3,4] x, float[1,3,4] z", "y = Add(x, z)", "first operand is not broadcast"),
    ("float[3,4] x", "y = Div(x, x)", "one tensor twice"),
    ("float[3,4] x", "y = Less(x, one)", "one reader"),
    ("bool[1,3,4] c, float[1,3,4] x", "y = Where(c, x, one)", "a branch is broadcast"),
    ("float[3,4] x, float[4,5] z", "y = MatMul(x, z)", "rows are taken as a batch"),
    ("float[2,3,4] x, float[1,4,5] z", "y = MatMul(x, z)", "batches are not broadcast"),
    ("float[2,3,4] x", "t = Transpose<perm=[0,2,1]>(x) y = MatMul(x, t)", "one tensor twice"),
    ("float[2,3,4] x, float[2,3,4] z", "t = Transpose<perm=[0,2,1]>(z) y = MatMul(x, t)", "adj_y"),
    ("float[3,4] x", "y = Concat<axis=0>(x, rows)", "must have rank 4"),
    ("float[5,4] x", "y = Slice(x, zero, two)", "rank 3 or 4"),
    ("float[5,4,3] x", "y = Slice(x, zero, five, zero, two)", "taken for HWC"),
    ("float[2,3,4] x", "y = Pad(x, pads)", "also pads the batch"),
    ("float[1,2,3,4] x", "y = Pad(x, wide_pads, tiny)", "six decimals"),
    ("float[3,4] x", "y = Gather(x, picks)", "int32 vector"),
    (
        "float[1,2,5,5] x",
        "y = ConvTranspose<strides=[2,2], pads=[0,0,1,1]>(x, filter)",
        "SAME padding",
    ),
    ("float[1,2,4,4] x", "t = ConvTranspose(x, filter) y = Relu(t)", "version 4 is above 3"),
]


def faults(content):
    return "\n".join(gpu.faults(tflite.describe(content)))


def model_of(inputs, nodes):
    used = {name: value for name, value in CONSTANTS.items() if name in nodes}
    return build(f"({inputs}) => (y) {{ {nodes} }}", used, opset=20)


@pytest.mark.parametrize(("inputs", "nodes", "fault"), CPU_FILES)
def test_finds_the_fault_in_a_file_for_the_cpu(inputs, nodes, fault):
    assert fault in faults(kerf.convert(model_of(inputs, nodes)))


def edited(content, edit):
    model = schema.ModelT.InitFromPackedBuf(content)
    edit(model, model.subgraphs[0])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def option(name, value):
    return lambda model, graph: setattr(graph.operators[0].builtinOptions, name, value)


def newer_version(model, graph):
    model.operatorCodes[0].version = 5


def idle_result(model, graph):
    graph.outputs = graph.inputs


STRIDED = "float[1,2,5,4] x", "y = Slice(x, zero, five, two, two)"
EDITS = [
    (STRIDED, option("shrinkAxisMask", 1), "shrink mask"),
    (STRIDED, option("newAxisMask", 1), "new-axis"),
    (STRIDED, option("ellipsisMask", 2), "ellipsis"),
    (STRIDED, newer_version, "version 5 is above 4"),
    (STRIDED, idle_result, "an unused result"),
    (STRIDED, idle_result, "no delegated operator writes it"),
    (("float[2,5] x", "y = Softmax(x)"), option("beta", 2), "beta must be 1"),
]


@pytest.mark.parametrize(("source", "edit", "fault"), EDITS)
def test_finds_the_fault_in_a_file_that_passed(source, edit, fault):
    content = kerf.convert(model_of(*source), *gpu.FLAGS)
    assert not faults(edited(content, lambda model, graph: None))
    assert fault in faults(edited(content, edit))
