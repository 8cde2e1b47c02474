"""CompiledModel writes into the application's buffers. `check` runs it on any static interface."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from kerf.verification.runtimes.compiled_model import CompiledModel
from support import kerf, litert, models, oracle
from support.check import check
from support.models import build, random


def frames(model):
    return [models.random_feeds(model, seed) for seed in range(3)]


def recurrence(op, gates):
    return build(
        f"(float[200,1,3] x) => (y, h) {{ y, h = {op}<hidden_size=96>(x, w, r) }}",
        {"w": random(1, 96 * gates, 3) / 2, "r": random(1, 96 * gates, 96) / 16},
    )


SELECTS = "mask = Greater(x, zero) found = NonZero(mask)"
CONSTANTS = {"zero": 0.0, "three": [3], "first": [0]}
# In each, the last output is written by a kernel that would not use the buffer.
OWN_MEMORY = {
    "LSTM": recurrence("LSTM", 4),
    "GRU": recurrence("GRU", 3),
    "branch": build(
        """(float[6] x, bool c) => (float y) {
            mask = Greater(x, zero)
            y = If(c) <
                then_branch = t () => (a) { k = Compress(x, mask) a = ReduceSum<keepdims=0>(k) },
                else_branch = f () => (b) { b = ReduceMax<keepdims=0>(x) }>
        }""",
        CONSTANTS,
    ),
    "segments": build(
        """(float[5] x, int64[5] places) => (y) {
            y = ScatterElements<reduction="add">(zeros, places, x)
        }""",
        {"zeros": np.zeros(10, np.float32)},
    ),
    "padding": build(
        """(float[6] x) => (float[6] y) {
            mask = Greater(x, zero) kept = Compress(x, mask) size = Shape(kept)
            rest = Sub(six, size) amounts = Concat<axis=0>(first, rest) y = Pad(kept, amounts)
        }""",
        CONSTANTS | {"six": [6]},
    ),
    "size": build(
        """(float[6] x) => (y) {
            mask = Greater(x, zero) kept = Compress(x, mask) size = Size(kept) y = Cast<to=6>(size)
        }""",
        CONSTANTS,
    ),
    **{
        f"{table.dtype} constant": build(
            f"""(float[6] x) => (total, y) {{
                {SELECTS} total = ReduceSum(found) y = Identity(table)
            }}""",
            CONSTANTS | {"table": table},
        )
        for table in (np.arange(6).reshape(2, 3), np.array([True, False]), np.array(7, np.int8))
    },
}


def without_last_copy(content):
    """The file with its last output taken from before the operators that only copy it."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph, ops = model.subgraphs[0], schema.BuiltinOperator
    outputs = list(graph.outputs)
    copies = (ops.RESHAPE, ops.SLICE, ops.BROADCAST_TO)
    for op in reversed(graph.operators):
        is_copy = model.operatorCodes[op.opcodeIndex].builtinCode in copies
        if is_copy and op.outputs[0] == outputs[-1] and not graph.tensors[op.inputs[0]].buffer:
            outputs[-1] = op.inputs[0]
    graph.outputs = outputs
    model.signatureDefs[0].outputs[-1].tensorIndex = outputs[-1]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize("name", OWN_MEMORY)
def test_outputs_of_kernels_that_take_their_own_memory(name):
    model = OWN_MEMORY[name]
    file = check(model, frames(model))
    assert all(-1 not in y.shape for y in file.outputs)

    feeds = frames(model)[0]
    runtime = CompiledModel(without_last_copy(file.content))
    try:
        got = [runtime.run(list(feeds.values()))[-1] for _ in range(2)]
    except RuntimeError:
        return
    want = oracle.run(model, feeds)[-1].ravel()
    assert not all(np.allclose(y.ravel(), want, atol=1e-4) for y in got), "LiteRT has been mended"


def test_other_outputs_are_not_copied():
    text = f"(float[6] x) => (y) {{ {SELECTS} y = ReduceSum(found) }}"
    assert check(build(text, CONSTANTS)).operators[-1].name == "SUM"
    constant = build("(float[6] x) => (y, z) { y = Relu(x) z = Identity(three) }", CONSTANTS)
    assert check(constant).ops == {"RELU": 1, "RESHAPE": 1}


def test_an_output_that_is_listed_twice():
    model = build("(float[3] x) => (y, y, y_1, y) { y = Relu(x) y_1 = Neg(x) }")
    file = check(model, frames(model))
    assert list(file.signatures[0].outputs) == ["y", "y_2", "y_1", "y_3"]


@pytest.mark.parametrize(
    "text",
    [
        "(float[3] x, float[2] idle) => (y) { y = Relu(x) }",
        "(float[3] x) => (float[3] x) {}",
        f"(float[3] x) => (y, z) {{ {SELECTS} y = ReduceSum(found) z = Identity(zero) }}",
        "(float[3] x) => (float[3] x, y) { y = Identity(x) }",
        "(float[3] x) => (y, z) { y = Relu(x) z = Slice(x, first, first) }",
        "(float[3] x, float[0] past) => (y) { y = Concat<axis=0>(past, x) }",
        f"(float[3] x) => (y, z) {{ {SELECTS} y = ReduceSum(found) z = Slice(x, first, first) }}",
    ],
)
def test_odd_interfaces(text):
    model = build(text, CONSTANTS)
    check(model, frames(model))


def test_inputs_can_be_resized():
    model = build("(float[N,3] x) => (y) { y = Relu(x) }")
    file = check(model)
    for feeds in (models.random_feeds(model, N=rows) for rows in (2, 5, 2)):
        oracle.assert_close(*litert.run(file, feeds, "compiled"), *oracle.run(model, feeds))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (
            f"(float[6] x) => (found) {{ {SELECTS} }}",
            "--pad-outputs pads outputs to a fixed size\n",
        ),
        (
            f"(float[N] x) => (found) {{ {SELECTS} }}",
            "fixed size, once --shape, --dim or the model",
        ),
        (
            "(float[1,9,4] b, float[1,1,9] s) => (found) {found = NonMaxSuppression(b, s, three)}",
            "; --nms fixed pads",
        ),
        (f"(float[6] x) => (y) {{ {SELECTS} y = ReduceSum(found) }}", None),
        ("(float[N] x) => (y) { y = Concat<axis=0>(x, x) }", None),
        (
            """(float[N] x) => (y) {
                size = Shape(x) real = Cast<to=1>(size) root = Sqrt(real) end = Cast<to=7>(root)
                y = Slice(x, first, end)
            }""",
            None,
        ),
    ],
)
def test_a_size_that_depends_on_data_is_told_of(text, advice, tmp_path):
    source = kerf.on_disk(build(text, CONSTANTS), tmp_path)
    notices = kerf.run("convert", source, "-o", tmp_path / "out.tflite").stderr
    if advice:
        assert 'the size of the output "found" depends on data' in notices
        assert advice in notices
    else:
        assert not notices
    assert not kerf.run("convert", source, "-o", tmp_path / "out.onnx").stderr
