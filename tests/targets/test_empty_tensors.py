"""Tensors that are empty only at run time are right, and so is the next frame."""

import numpy as np
import pytest

from support import kerf, litert, models, oracle, targets, tflite
from support.check import check
from support.isolation import Worker

DYNAMIC_TARGETS = [targets.DEFAULT, "openvino", "saved_model", "onnx"]
CONSTANTS = {
    "half": 0.5,
    "first": [0],
    "second": [1],
    "third": [2],
    "most": [5],
    "filter": models.random(4, 4, 3, 3),
    "matrix": models.random(4, 6),
    "twice": [1.0, 1.0, 2.0, 2.0],
}


def build(text):
    words = set("".join(c if c.isalnum() else " " for c in text).split())
    return models.build(text, {name: x for name, x in CONSTANTS.items() if name in words})


def scores(count):
    return np.float32(np.arange(6) < count)


# What a detector does with its `rows`, of the shape [found, 4, 5, 5].
HEADS = {
    "max pool": "y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(rows)",
    "average pool": "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(rows)",
    "convolutions": "a = Conv(rows, filter) b = Relu(a) y = ConvTranspose(b, filter)",
    "resize": 'y = Resize<mode="linear">(rows, , twice)',
    "dense": "a = ReduceMax<keepdims=0>(rows, plane) y = MatMul(a, matrix)",
    "likeness": "a = Flatten(rows) b = Transpose(a) c = MatMul(a, b) y = Sigmoid(c)",
    "sum of products": "a = Flatten(rows) b = Transpose(a) y = MatMul(b, a)",
    "softmax": "y = Softmax<axis=0>(rows)",
    "log softmax": "y = LogSoftmax<axis=0>(rows)",
    "mean": "y = ReduceMean(rows, first)",
    "greatest": "y = ReduceMax(rows, first)",
    "half of the least": "m = ReduceMin(rows, first) y = Mul(m, half)",
    "best": "n = Shape<end=1>(rows) k = Min(n, most) y, i = TopK<axis=0>(rows, k)",
    "joined": "a = Conv<pads=[1,1,1,1]>(rows, filter) y = Concat<axis=0>(a, x)",
}
CONSTANTS["plane"] = [2, 3]


def detector(head):
    found = "passed = Greater(s, half) rows = Compress<axis=0>(x, passed)"
    return build(f"(float[6,4,5,5] x, float[6] s) => (y) {{ {found} {HEADS[head]} }}")


def detections(*counts):
    return [{"s": scores(count)} for count in counts]


@pytest.mark.parametrize("target", DYNAMIC_TARGETS)
@pytest.mark.parametrize("head", HEADS)
def test_a_frame_without_detections(head, target):
    check(detector(head), detections(3, 0, 3, 0, 0, 5), target=target)


@pytest.mark.parametrize("head", ["convolutions", "softmax"])
def test_the_first_frame_may_be_empty(head):
    check(detector(head), detections(0, 2))


def sized(*runs):
    return [{name: models.random(*shape) for name, shape in run.items()} for run in runs]


INPUTS = {
    "no past": (
        "(float[1,4,1,8] q, float[1,4,8,p] past) => (y) { y = MatMul(q, past) }",
        [{"past": (1, 4, 8, p)} for p in (0, 2, 0, 3)],
    ),
    "sizes that are equal only while running": (
        "(float[3,n] a, float[m,2] b) => (y) { c = Concat<axis=1>(a, a) y = MatMul(c, b) }",
        [{"a": (3, n), "b": (2 * n, 2)} for n in (2, 0, 1)],
    ),
    "no batch": (
        "(float[n,4,h,w] x) => (y) { a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, filter) "
        "y = GlobalAveragePool(a) }",
        [{"x": (n, 4, 5, 6)} for n in (2, 0, 1)],
    ),
    "no room for a window": (
        "(float[1,2,t] x) => (y) { y = MaxPool<kernel_shape=[3]>(x) }",
        [{"x": (1, 2, t)} for t in (5, 2, 3)],
    ),
    "room for part of a window": (
        """(float[1,4,h,w] x) => (y) {
            a = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)  b = Conv<pads=[1,1,1,1]>(a, filter)
            y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(b) }""",
        [{"x": (1, 4, h, w)} for h, w in ((9, 8), (1, 3), (5, 2))],
    ),
    "only padding": (
        "(float[1,4,2,w] x) => (y) { y = Conv<pads=[1,4,3,3], strides=[1,2]>(x, filter) }",
        [{"x": (1, 4, 2, w)} for w in (2, 0, 1)],
    ),
    "broadcast rows": (
        "(float[3,n] x, float[1,n] row) => (y) { a = Mul(x, row) y = Max(a, row) }",
        [{"x": (3, n), "row": (1, n)} for n in (2, 0, 4)],
    ),
    "passed on": (
        "(float[6,n,8] x) => (y) { y = Identity(x) }",
        [{"x": (6, n, 8)} for n in (3, 0, 3)],
    ),
    "a norm of empty rows": (
        """(float[1,3,n] x) => (y) { m = ReduceMean(x, third)  d = Sub(x, m)  s = Mul(d, d)
            v = ReduceMean(s, third)  e = Add(v, half)  r = Sqrt(e)  y = Div(d, r) }""",
        [{"x": (1, 3, n)} for n in (2, 0, 3)],
    ),
    "shrunk to nothing": (
        "(float[2,n] x) => (y) <float[2] scales = {1, 0.6}> { y = Resize(x, , scales) }",
        [{"x": (2, n)} for n in (4, 1, 2)],
    ),
    "no channels": (
        """(float[1,n,3,3] x) => (y, z) <int64[1,1] at = {0}> {
            y = Resize(x, , twice)  z = GatherND(x, at) }""",
        [{"x": (1, n, 3, 3)} for n in (2, 0, 1)],
    ),
    "no rows": (
        "(float[n,4] x) => (y) { y = ReduceMean(x, first) }",
        [{"x": (n, 4)} for n in (0, 3)],
    ),
}


@pytest.mark.parametrize("target", DYNAMIC_TARGETS)
@pytest.mark.parametrize("name", INPUTS)
def test_an_empty_input(name, target):
    text, runs = INPUTS[name]
    check(build(text), sized(*runs), target=target)


@pytest.mark.parametrize("target", DYNAMIC_TARGETS)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_the_extremes_of_no_integers_are_the_limits_of_their_type(dtype, target):
    model = build(
        f"({dtype}[n,2] x) => (y, z) {{ y = ReduceMin(x, first) z = ReduceMax(x, first) }}"
    )
    check(model, [{"x": models.random(n, 2, dtype=dtype)} for n in (3, 0, 1)], target=target)


def test_an_empty_branch_can_be_read():
    model = build("""(float[n,4] x, bool[1] cached) => (float[k,4] y) {
        y = If(cached) <
            then_branch = t () => (float[0,4] p) { p = Constant<value=float[0,4] {}>() },
            else_branch = e () => (float[n,4] q) { q = Relu(x) }> }""")
    check(model, [{"cached": np.array([cached])} for cached in (False, True, False, True)])


def test_an_empty_slice_can_be_read():
    model = build("(float[4,4] x, int64[1] a, int64[1] b) => (float[k,4] y) { y = Slice(x, a, b) }")
    check(model, [{"a": np.int64([a]), "b": np.int64([2])} for a in (1, 2, 0)])


# ---- What it costs ----

NETWORK = """(float[n,4,8,8] x) => (y) {
    a = Conv<pads=[1,1,1,1]>(x, filter) b = Relu(a) c = Conv<pads=[1,1,1,1]>(b, filter)
    d = Add(c, b) e = MaxPool<kernel_shape=[2,2], strides=[2,2]>(d) y = Conv(e, filter) }"""


def copies(file):
    """The operators that fill and crop, as opposed to those that compute sizes."""
    return [
        op.name
        for op in file.operators
        if op.name in ("CONCATENATION", "STRIDED_SLICE") and op.outputs[0].dtype == np.float32
    ]


def test_a_region_is_filled_once():
    assert copies(check(build(NETWORK))) == ["CONCATENATION", "STRIDED_SLICE"]


def test_a_size_with_a_range_costs_nothing():
    assert "SHAPE" not in check(build(NETWORK), flags=["--dim=n=1..8"]).ops


def test_a_size_on_which_the_source_fails_costs_nothing():
    """A convolution needs a pixel, and so does the pool before it."""
    model = build(NETWORK.replace("n,4,8,8", "1,4,h,w").replace(", strides=[2,2]", ""))
    assert "SHAPE" not in check(model, sized({"x": (1, 4, 6, 9)})).ops


@pytest.mark.parametrize("shape", ["n,4,8,8", "n,4,h,w"])
def test_the_shape_of_a_batch_is_known_before_it_runs(shape):
    runtime = litert.load(tflite.describe(kerf.convert(build(NETWORK.replace("n,4,8,8", shape)))))
    for count in (3, 0, 1):
        runtime.feed([models.random(count, 4, 8, 8)])
        [output] = runtime.interpreter.get_output_details()
        assert output["shape"].tolist() == [count, 4, 2, 2]


@pytest.mark.parametrize("window", ["[2,2], strides=[2,2]", "[3,4], strides=[2,3]"])
def test_the_shape_of_a_pooled_image_is_known_before_it_runs(window):
    pool = f"MaxPool<kernel_shape={window}>"
    layers = f"a = {pool}(x) b = {pool}(a) y = Conv<pads=[1,1,1,1]>(b, filter)"
    model = build(f"(float[1,4,h,w] x) => (y) {{ {layers} }}")
    runtime = litert.load(tflite.describe(kerf.convert(model)))
    for feeds in sized(*({"x": (1, 4, h, w)} for h, w in ((40, 37), (5, 7), (9, 16)))):
        runtime.feed([feeds["x"]])
        [output] = runtime.interpreter.get_output_details()
        assert tuple(output["shape"]) == oracle.run(model, feeds)[0].shape


@pytest.mark.parametrize("flags", [[], ["--integer-only", "--io-type=int8"]], ids=str)
def test_a_quantized_batch(flags, tmp_path):
    np.save(tmp_path / "x.npy", models.random(32, 4, 8, 8))
    model = build(NETWORK)
    flags = ["--quantize=int8", f"--calibration={tmp_path / 'x.npy'}", *flags]
    file = tflite.describe(kerf.convert(model, *flags))
    assert {op.outputs[0].dtype.name for op in file.operators if op.name == "CONV_2D"} == {"int8"}
    for kernels in litert.KERNELS:
        for feeds in sized(*({"x": (n, 4, 8, 8)} for n in (3, 0, 2))):
            [got], [want] = litert.run_on_reals(file, feeds, kernels), oracle.run(model, feeds)
            assert got.shape == want.shape
            assert np.square(got - want).sum() <= np.square(want).sum() / 100  # 20 dB


def check_without(rule, head, target):
    check(detector(head), detections(3, 0, 3), [f"--skip-rule={rule}"], target=target)


@pytest.mark.parametrize(
    ("rule", "head", "target"),
    [
        ("fill-empty-data", "likeness", "litert"),
        ("fill-empty-rows", "softmax", "litert"),
        ("fill-empty-data", "max pool", "litert"),
        ("fill-empty-mean", "mean", "litert"),
        ("start-extreme-from-infinity", "greatest", "litert"),
        ("fill-empty-layer", "max pool", "openvino"),
    ],
)
def test_each_workaround_is_still_needed(rule, head, target):
    with Worker() as worker, pytest.raises((AssertionError, RuntimeError)):
        worker.call(check_without, rule, head, target)


@pytest.mark.parametrize("target", DYNAMIC_TARGETS)
def test_a_product_whose_weights_show_that_it_has_no_terms(target):
    text = "(float[2,3] x, int64[2] r) => (y) { t = Tile(x, r) y = Gemm<transB=1>(t, w, b) }"
    model = models.build(text, {"w": models.random(4, 0), "b": models.random(4)})
    check(model, {"r": np.array([1, 0])}, target=target)


def test_no_rows_to_search_and_nothing_in_them():
    model = build("(float[n,n] x) => (y) { y = ArgMax(x) }")
    check(model, sized(*({"x": (n, n)} for n in (2, 0, 3))))
