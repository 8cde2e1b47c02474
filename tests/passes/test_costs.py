"""Forms that are chosen by cost give the same values with less work."""

import math

import pytest

from common import peak_bytes
from support import kerf, tflite
from support.check import check
from support.models import build, random


def products(file):
    """The multiplications of the convolutions and dense layers."""
    layers = [op for op in file.operators if op.name in ("CONV_2D", "FULLY_CONNECTED")]
    return sum(math.prod(op.outputs[0].shape) * math.prod(op.inputs[1].shape[1:]) for op in layers)


def share_of_products(model, *skipped):
    without = tflite.describe(kerf.convert(model, *skipped))
    return products(check(model)) / products(without)


def scaled(*shape, seed=0):
    return random(*shape, seed=seed) / math.sqrt(math.prod(shape[1:]))


PYRAMID = build(
    """(float[1,32,32,32] fine, float[1,64,8,8] coarse) => (y) {
        a = Conv(fine, wa, bias)  b = Conv(coarse, wb, bias)
        c = Resize<mode="linear">(b, , scales)  d = Concat<axis=1>(a, c)  y = Conv(d, w, bias) }""",
    {"wa": scaled(128, 32, 1, 1), "wb": scaled(128, 64, 1, 1), "w": scaled(128, 256, 1, 1)}
    | {"bias": random(128), "scales": [1.0, 1.0, 4.0, 4.0]},
)


def test_a_layer_passes_a_concatenation_and_a_resize_and_merges():
    assert share_of_products(PYRAMID, "--skip-rule=mix-earlier") < 0.13


@pytest.mark.parametrize("target", ["openvino", "onnx", "saved_model"])
def test_so_it_does_on_other_targets(target):
    check(PYRAMID, target=target)


@pytest.mark.parametrize(
    ("pool", "share"),
    [("AveragePool<kernel_shape=[2,2], strides=[2,2]>", 1 / 4), ("GlobalAveragePool", 1 / 256)],
)
def test_a_pool_goes_first(pool, share):
    text = f"(float[1,64,16,16] x) => (y) {{ a = Conv(x, w, b) y = {pool}(a) }}"
    model = build(text, {"w": scaled(32, 64, 1, 1), "b": random(32)})
    assert share_of_products(model, "--skip-rule=mix-later") == share


@pytest.mark.parametrize(("width", "layers"), [(8, 2), (512, 1)])
def test_two_layers_merge_unless_the_first_is_narrow(width, layers):
    text = "(float[64,128] x) => (y) { a = MatMul(x, v) y = MatMul(a, w) }"
    model = build(text, {"v": scaled(128, width), "w": scaled(width, 128, seed=1)})
    assert check(model).ops["FULLY_CONNECTED"] == layers


def test_layers_that_will_be_quantized_stay_as_they_were_trained():
    file = tflite.describe(kerf.convert(PYRAMID, "--quantize=fp16"))
    assert file.ops["CONV_2D"] == 3


@pytest.mark.parametrize(("other", "layers"), [("Conv(x, v, b)", 1), ("Conv(r, v, b)", 2)])
def test_branches_from_one_tensor_merge(other, layers):
    text = f"""(float[1,4,6,7] x) => (y) {{
        r = Relu(x)  p = Conv<pads=[1,1,1,1]>(x, w, b)  q = {other}  y = Add(p, q) }}"""
    model = build(text, {"w": random(5, 4, 3, 3), "v": random(5, 4, 1, 1), "b": random(5)})
    assert check(model).ops["CONV_2D"] == layers


@pytest.mark.parametrize(
    ("image", "pads", "share"),
    [
        ((1, 64, 56, 56), 1, 1 / 2),
        ((1, 128, 28, 28), 1, 1 / 3),
        ((1, 256, 14, 14), 1, 0.58),
        ((2, 96, 27, 22), 0, 0.56),
        ((1, 128, 1000), 1, 1 / 2),
        ((1, 32, 16, 24, 24), 1, 1 / 2),
    ],
    ids=str,
)
def test_winograd_saves_products(image, pads, share):
    channels, rank = image[1], len(image) - 2
    text = f"(float{list(image)} x) => (y) {{ y = Conv<pads={[pads] * 2 * rank}>(x, w, b) }}"
    model = build(text, {"w": scaled(channels, channels, *[3] * rank), "b": random(channels)})
    assert share_of_products(model, "--skip-pass=winograd") <= share


def test_winograd_with_dynamic_sizes():
    text = "(float[n,64,h,w] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, f, b) }"
    model = build(text, {"f": scaled(64, 64, 3, 3), "b": random(64)})
    sizes = (1, 64, 9, 12), (2, 64, 1, 1), (0, 64, 4, 4), (1, 64, 16, 7)
    assert check(model, [{"x": random(*size)} for size in sizes]).ops["CONV_2D"] >= 6


def test_winograd_leaves_thin_layers():
    text = "(float[1,8,64,64] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    assert check(build(text, {"w": scaled(8, 8, 3, 3)})).ops["CONV_2D"] == 1


def test_winograd_adds_only_so_much_to_a_file():
    layers = " ".join(f"x{i + 1} = Conv<pads=[1,1,1,1]>(x{i}, w{i})" for i in range(8))
    weights = {f"w{i}": scaled(384, 384, 3, 3, seed=i) for i in range(8)}
    model = build(f"(float[1,384,64,64] x0) => (x8) {{ {layers} }}", weights)
    growth = len(kerf.convert(model)) - sum(w.nbytes for w in weights.values())
    assert 10 << 20 < growth < 21 << 20


@pytest.mark.parametrize("length", ["5", "t"])
def test_heads_that_share_keys_copy_nothing(length):
    model = build(
        f"""(float[2,6,3,4] q, float[2,2,1,{length},4] k) => (y) {{
            e = Expand(k, thrice)  r = Reshape(e, heads)  t = Transpose<perm=[0,1,3,2]>(r)
            s = MatMul(q, t)  p = Softmax(s)  y = MatMul(p, r) }}""",
        {"thrice": [1, 1, 3, 1, 1], "heads": [2, 6, -1, 4]},
    )
    file = check(model, {"k": random(2, 2, 1, 5, 4)}, ["--dim=t=1.."] if length == "t" else [])
    assert not {"BROADCAST_TO", "CONCATENATION"} & set(file.ops)


def test_winograd_serves_layers_that_share_a_filter():
    layers = " ".join(f"x{i + 1} = Conv<pads=[1,1,1,1]>(x{i}, w)" for i in range(3))
    model = build(f"(float[1,128,16,20] x0) => (x3) {{ {layers} }}", {"w": scaled(128, 128, 3, 3)})
    assert share_of_products(model, "--skip-pass=winograd") <= 1 / 2
    assert len(kerf.convert(model)) < 4.2 * scaled(128, 128, 3, 3).nbytes


@pytest.mark.parametrize(
    ("outputs", "width", "attributes", "channels"),
    [
        (1, 64, "pads=[2,2,2,2]", 8),
        (3, 64, "pads=[2,2,2,2]", 6),
        (2, 66, "pads=[0,1,0,0], strides=[1,2]", 8),
        (3, 63, "pads=[2,2,2,2]", 3),
        (8, 64, "pads=[2,2,2,2]", 8),
    ],
)
def test_few_outputs_are_computed_for_several_pixels(outputs, width, attributes, channels):
    text = f"(float[n,16,20,{width}] x) => (y) {{ y = Conv<{attributes}>(x, w, b) }}"
    model = build(text, {"w": scaled(outputs, 16, 5, 5), "b": random(outputs)})
    [layer] = [op for op in check(model).operators if op.name == "CONV_2D"]
    assert layer.outputs[0].shape[-1] == channels


def test_winograds_filters_are_not_all_held_at_once(tmp_path):
    layers = " ".join(f"x{i + 1} = Conv<pads=[1,1,1,1]>(x{i}, w{i})" for i in range(12))
    weights = {f"w{i}": scaled(128, 128, 3, 3, seed=i) for i in range(12)}
    model = build(f"(float[1,128,28,28] x0) => (x12) {{ {layers} }}", weights)
    output = tmp_path / "model.tflite"
    convert = [kerf.PROGRAM, "convert", kerf.on_disk(model, tmp_path), "-o", output]
    plain = peak_bytes([*convert, "--skip-pass=winograd"], tmp_path)
    assert peak_bytes(convert, tmp_path) - plain < 0.7 * output.stat().st_size


def test_winograd_with_a_filter_that_the_file_has_twice():
    text = """(float[1,128,16,20] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, u) b = Conv<pads=[1,1,1,1]>(a, v)
        y = Conv<pads=[1,1,1,1]>(b, w) }"""
    filters = {name: scaled(128, 128, 3, 3) for name in "uvw"}
    filters["v"][1, 0, 0, 0] = 9
    assert len(check(build(text, filters)).content) < 8.2 * filters["u"].nbytes
