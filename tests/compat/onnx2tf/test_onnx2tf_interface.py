"""The layouts, shapes and names that `kerf onnx2tf` gives inputs and outputs."""

import numpy as np
import onnx.utils
import pytest
from scripted import assert_computes, convert, segmenter

from support.models import build, random, random_feeds


@pytest.mark.parametrize("dtype", ["float", "int32"])
@pytest.mark.parametrize("rank", range(1, 7))
def test_inputs_go_by_rank_alone(tmp_path, rank, dtype):
    shape = [2, 3, 4, 5, 2, 3][:rank]
    model = build(f"({dtype}{shape} x) => (y) {{ y = Flatten<axis=0>(x) }}")
    assert_computes(convert(model, tmp_path).file(), model, ["x"] if 3 <= rank <= 5 else [])


@pytest.mark.parametrize("flag", ["-k", "-kt", "-kat"])
def test_a_kept_input_has_the_sources_shape(tmp_path, flag):
    model = build(
        """(float[1,4,4,4] a, float[1,4,4,4] b) => (y) {
            p = Conv(a, w)  q = Conv(b, w)  y = Concat<axis=1>(p, q)
        }""",
        {"w": random(4, 4, 1, 1)},
    )
    assert_computes(convert(model, tmp_path, flag, "b").file(), model, ["a", "y"])


def test_a_misspelt_kept_name_gets_a_notice(tmp_path):
    result = convert(segmenter(), tmp_path, "-kat", "image")
    assert 'no input "image"' in result.stderr
    assert result.file().inputs[0].shape == (1, 10, 6, 3)


@pytest.mark.parametrize(("flags", "turned"), [([], []), (["-tb", "tf_converter"], ["x"])])
def test_only_the_older_backend_turns_the_input_of_a_recurrence(tmp_path, flags, turned):
    model = build(
        "(float[5,2,3] x) => (y) { y = RNN<hidden_size=4>(x, w, r) }",
        {"w": random(1, 4, 3), "r": random(1, 4, 4)},
    )
    assert_computes(convert(model, tmp_path, *flags).file(), model, turned)


def test_the_older_backend_keeps_the_layout_through_a_composite(tmp_path):
    model = build("(float[1,3,4,5] x) => (y) { y = Softplus(x) }")
    assert_computes(convert(model, tmp_path, "-tb", "tf_converter").file(), model, ["x", "y"])


# Whether y is channels-last from the newer backend, as onnx2tf 2.6.9 was seen to make it, and from
# the older one. All sizes are equal, so that only the values can tell the layouts apart.
TAILS = [
    ("y = Sigmoid(c)", True, True),
    ("t = Tanh(c) y = Sub(half, t)", True, True),
    ("y = Concat<axis=1>(c, x)", True, True),
    ("y = MaxPool<kernel_shape=[1,1]>(c)", True, True),
    ("y = Resize(c, , scales)", True, True),
    ("y = Slice(c, one, three, one)", True, True),
    ("y = DepthToSpace<blocksize=2>(c)", True, False),
    ("s = Slice(c, one, three, one) y = Sigmoid(s)", False, True),
    ("y = Add(c, x)", False, True),
    ("y = Mul(c, gains)", False, True),
    ("y = Softmax<axis=1>(c)", False, True),
    ("y = Concat<axis=2>(c, x)", False, True),
    ("y = GlobalAveragePool(c)", False, True),
    ("r = Reshape(c, rows) y = Conv(r, v)", False, True),
    ("r = Reshape(c, rows) y = Sigmoid(r)", False, False),
    ("y = Transpose<perm=[0,2,3,1]>(c)", False, False),
    ("y = Flatten(c)", False, False),
]


@pytest.mark.parametrize(("tail", "new", "old"), TAILS)
def test_an_output_leaves_as_each_backend_computes_it(tmp_path, tail, new, old):
    weights = {"w": random(4, 4, 1, 1), "v": random(16, 4, 1), "gains": random(4, 1, 1)}
    numbers = {"rows": [1, 4, 16], "half": 0.5, "one": [1], "three": [3]}
    model = build(
        f"(float[1,4,4,4] x) => (y) {{ c = Conv(x, w) {tail} }}",
        weights | numbers | {"scales": [1.0, 1.0, 2.0, 2.0]},
    )
    for backend, is_last in [("flatbuffer_direct", new), ("tf_converter", old)]:
        file = convert(model, tmp_path, "-tb", backend).file()
        assert_computes(file, model, ["x", "y"] if is_last else ["x"])


def test_an_output_that_the_model_reads_on_keeps_its_order(tmp_path):
    model = build(
        "(float[1,4,4,4] x) => (f, y) { c = Conv(x, w) f = Relu(c) y = Conv(f, w) }",
        {"w": random(4, 4, 1, 1)},
    )
    assert_computes(convert(model, tmp_path).file(), model, ["x", "y"])


def test_shapes_are_given_in_the_sources_order(tmp_path):
    model = segmenter("N,3,H,W")
    file = convert(model, tmp_path, "-ois", "images:2,3,8,4", "-b", "5").file()
    assert file.inputs[0].shape == (2, 8, 4, 3)
    assert_computes(file, model, ["images", "output1"], random_feeds(model, N=2, H=8, W=4))


@pytest.mark.parametrize(
    ("shape", "fixed"), [("N,3,H,6", (5, -1, 6, 3)), ("1,3,10,6", (1, 10, 6, 3))]
)
def test_a_batch_size_pins_only_a_dynamic_axis(tmp_path, shape, fixed):
    model = segmenter(shape)
    file = convert(model, tmp_path, "-b", "5").file()
    assert file.inputs[0].shape == fixed
    assert_computes(file, model, ["images", "output1"], random_feeds(model, N=5))


@pytest.mark.parametrize(
    ("flags", "inputs", "outputs", "turned"),
    [
        (["-onimc", "features", "-osd"], ["images"], ["features"], ["images", "features"]),
        (["-onimc", "c", "output1"], ["images"], ["c", "output1"], ["images", "output1"]),
        (["-inimc", "c"], ["c"], ["output0", "output1"], ["output1"]),
        (["-inimc", "c", "-osd"], ["c"], ["output0", "output1"], ["c", "output1"]),
    ],
)
def test_cuts(tmp_path, flags, inputs, outputs, turned):
    whole = onnx.shape_inference.infer_shapes(segmenter())
    part = onnx.utils.Extractor(whole).extract_model(inputs, outputs)
    file = convert(segmenter(), tmp_path, *flags).file()
    assert [tensor.name for tensor in file.inputs + file.outputs] == inputs + outputs
    assert_computes(file, part, turned)


def test_names_are_respelt_as_onnx2tf_does(tmp_path):
    model = build('(float[2] "in:0") => ("/head/out") { "/head/out" = Neg("in:0") }')
    file = convert(model, tmp_path, "-ois", "in:0:2").file()
    assert [tensor.name for tensor in file.inputs + file.outputs] == ["in__0", "wa/head/out"]
    file.assert_true_signature()
    assert_computes(file, model, feeds={"in:0": np.float32([1, 2])})


@pytest.mark.parametrize(("fed", "inner"), [("in:0", "/a/b"), ("in__0", "wa/a/b")])
def test_flags_take_either_spelling(tmp_path, fed, inner):
    model = build('(float[N,3,4] "in:0") => (y) { "/a/b" = Neg("in:0") y = Exp("/a/b") }')
    file = convert(model, tmp_path, "-ois", f"{fed}:2,3,4", "-kat", fed, "-onimc", inner).file()
    assert [(t.name, t.shape) for t in file.outputs] == [("wa/a/b", (2, 3, 4))]
    assert file.inputs[0].shape == (2, 3, 4)
