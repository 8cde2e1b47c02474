"""Small files that ask for too much. Each ends within a second of processor time, in 2 GiB."""

import resource
import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest

from support import kerf
from support.check import check
from support.models import random

HUGE = 2**30


def unchecked(text, functions="", **constants):
    """ONNX's own shape inference would not survive some of these."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "local": 1]> test {text} {functions}'
    )
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def calls(levels, body):
    head = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = [f"{head} F{i} (v) => (w) {{ {body.format(i + 1)} }}" for i in range(levels)]
    functions.append(f"{head} F{levels} (v) => (w) {{ w = Sin(v) }}")
    return unchecked("(float[2] x) => (y) { y = local.F0(x) }", "\n".join(functions))


def chain(first, step, count, **constants):
    """The step makes v{1} from v{0}."""
    steps = " ".join(step.format(i, i + 1) for i in range(count))
    return unchecked(f"{first} {steps} y = Identity(v{count}) }}", **constants)


def nested_branches(depth):
    model = unchecked("(float[2] x, bool c) => (y) { y = Neg(x) }")
    graph = model.graph
    for level in range(depth):
        del graph.node[:]
        node = graph.node.add(op_type="If", input=["c"], output=[graph.output[0].name])
        for name in ("else_branch", "then_branch"):
            graph = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            graph.output.add(name=f"{name}{level}")
            graph.node.add(op_type="Neg", input=["x"], output=[f"{name}{level}"])
    return model


def nested_loops():
    """Each makes a sequence, and so must be unrolled."""
    body = "o0 = SequenceInsert(s0, x)"
    for level in range(3):
        body = f"""o{level + 1} = Loop(trips, "", s{level + 1}) <body =
            b (int64 i{level}, bool c{level}, s{level}) => (c{level}, o{level}) {{ {body} }}>"""
    text = (
        f"(float[2] x) => (y) {{ s3 = SequenceEmpty() {body} y = ConcatFromSequence<axis=0>(o3) }}"
    )
    return unchecked(text, trips=4000)


def sparse(**sizes):
    model = unchecked(f"(float[1] x) => (y) {{ y = Concat<axis=0>(x, {', '.join(sizes)}) }}")
    for name, size in sizes.items():
        parts = [onnx.numpy_helper.from_array(np.ones(1, t), name) for t in (np.float32, np.int64)]
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [size]))
    return model


REFUSED = {
    "nesting": (lambda: nested_branches(70), "nested more than 200 deep"),
    "calls": (lambda: calls(500, "w = local.F{0}(v)"), "deep"),
    "inlining": (lambda: calls(40, "a = local.F{0}(v) w = local.F{0}(a)"), "too large"),
    "unrolling": (nested_loops, "4096"),
    "rank": (
        lambda: unchecked(f"(float[{'1,' * 10}1] x) => (y) {{ y = Neg(x) }}"),
        "more than 10 axes",
    ),
    "elements": (
        lambda: unchecked(f"(float[{HUGE},{HUGE},{HUGE}] x) => (y) {{ y = Neg(x) }}"),
        "elements",
    ),
    "sparse": (lambda: sparse(w=2**40), "sparse"),
    "pieces": (
        lambda: unchecked(
            f"(float[{HUGE}] x) => (y) {{ s = SplitToSequence(x) y = SequenceLength(s) }}"
        ),
        "4096",
    ),
    "dimension symbols": (
        lambda: chain(
            "(bool[9] x) => (y) { v0 = NonZero(x)",
            "n{0} = NonZero(v{0}) m{0} = ReduceMax(n{0}, rows) v{1} = Concat<axis=1>(v{0}, m{0})",
            300,
            rows=[0],
        ),
        "depends on too many others",
    ),
    "memory": (lambda: sparse(a=2**20, b=2**28), "the memory to convert it"),
    "constant": (
        lambda: chain(
            "(float[1] x) => (y) { v0 = Identity(w)",
            "v{1} = Concat<axis=0>(v{0}, v{0})",
            40,
            w=random(1024),
        ),
        "GiB",
    ),
}

# Too costly to compute while converting, so left for the runtime.
CONVERTED = {
    "folded bytes": lambda: chain(
        "() => (y) { v0 = Add(a, b)", "v{1} = Sqrt(v{0})", 2000, a=random(1024, 1), b=random(1024)
    ),
    "folded window": lambda: unchecked(
        """() => (y) { square = Add(a, b)
           y = MaxPool<kernel_shape=[500,500], pads=[249,249,250,250]>(square) }""",
        a=random(1, 1, 1000, 1),
        b=random(1000),
    ),
    "broadcast": lambda: unchecked(
        "() => (y) { ones = ConstantOfShape(shape) y = Exp(ones) }", shape=[2**15, 2**15]
    ),
    "dimension expressions": lambda: chain(
        "(float[a,b] x) => (y) { v0 = Identity(x)",
        "s{0} = Shape(v{0}) p{0} = Mul(s{0}, s{0}) q{0} = ReduceSum(p{0}) r{0} = Add(q{0}, s{0})"
        " v{1} = Expand(v{0}, r{0})",
        40,
    ),
}


def convert_under_caps(model, folder, output):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    onnx.save(model, folder / "given.onnx")
    command = [kerf.PROGRAM, "convert", "given.onnx", "-o", output]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=cap)


@pytest.mark.parametrize("name", REFUSED)
def test_past_a_limit_the_model_is_refused(tmp_path, name):
    make, cause = REFUSED[name]
    result = convert_under_caps(make(), tmp_path, "out.tflite")
    assert result.returncode == 1
    assert cause in result.stderr


@pytest.mark.parametrize("name", CONVERTED)
def test_past_a_budget_the_runtime_computes(tmp_path, name):
    result = convert_under_caps(CONVERTED[name](), tmp_path, "out.tflite")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out.tflite").stat().st_size < 8 << 20


def test_what_is_past_the_folding_budget_is_still_right():
    model = chain(
        "(float[1024,1] a) => (float[1024,1024] y) { sum = Add(b, c) v0 = Neg(sum)",
        "v{1} = Sin(v{0})",
        30,
        b=random(1024, 1),
        c=random(1024),
    )
    assert 0 < check(model).ops["SIN"] < 30
