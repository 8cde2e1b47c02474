"""A model that comes quantized gives its own codes, and the very reals that those stand for."""

import numpy as np
import pytest

from support import kerf, litert, models, oracle, quantized, targets
from support.models import random

TARGETS = pytest.mark.parametrize("target", quantized.QUANTIZING_TARGETS)
PAIR = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)"
LAYER = """f = DequantizeLinear(w, ws) c = Conv(d, f)
    r = QuantizeLinear(c, s, z) e = DequantizeLinear(r, s, z)"""


def results(target, model, feeds, *flags):
    """The file, what ONNX Runtime gives, and what each of the target's runners gives."""
    file = quantized.convert_for(target, model, flags)
    runs = quantized.run_everywhere(target, file, [feeds]).values()
    return file, oracle.run(model, feeds)[0], [run[0][0] for run in runs]


@TARGETS
@pytest.mark.parametrize(
    "nodes",
    [
        "y = Identity(d)",
        "y = Sign(d)",
        "y = Ceil(d)",
        "y = Equal(d, zero)",
        "t = Abs(d) u = Sqrt(t) v = QuantizeLinear(u, fine, z) y = DequantizeLinear(v, fine, z)",
        "t = Mul(d, great) v = QuantizeLinear(t, s, z) y = DequantizeLinear(v, s, z)",
        f"{LAYER} y = Sign(e)",
        f"{LAYER} t = MaxPool<kernel_shape=[1,2]>(e) y = Sign(t)",
        f"{LAYER} t = Sign(d) y = Concat<axis=1>(t, e)",
    ],
)
def test_the_zero_point_stands_for_zero(target, nodes):
    codes = np.random.default_rng(0).integers(-1, 2, (8, 8, 1, 1), np.int8)
    constants = {"s": 0.08, "z": np.int8(3), "w": codes, "ws": 1.0}  # so that no sum is rounded
    constants |= {"zero": 0.0, "fine": 1e-4, "great": -1e9}
    model = models.build(f"(float[1,8,8,8] x) => (y) {{ {PAIR} {nodes} }}", constants, 19)
    file, expected, actual = results(target, model, {"x": random(1, 8, 8, 8) / 4})
    for y in actual:
        np.testing.assert_allclose(y, expected, rtol=2e-7, atol=0)
    if target == "openvino" and "Conv" in nodes:
        assert {("Convolution", "u8"), ("Convolution", "i8")} & set(file.kernels())


# The integer kernels of these have one scale for their results: 1/256, 1/128 and 1/16.
FIXED = [
    ("Sigmoid", 1 / 128, 0),
    ("Sigmoid", 1 / 255, -128),
    ("Sigmoid", 1 / 300, -128),
    ("Tanh", 1 / 127, 0),
    ("Tanh", 1 / 64, 9),
    ("Softmax", 1 / 255, -128),
    ("LogSoftmax", 1 / 13, 127),
]
EVERY_CODE = {"x": np.random.default_rng(0).permutation(np.arange(-128, 128, dtype=np.int8))}


def between_codes(op, step, zero):
    text = f"""(int8[256] x) => (y) {{ d = DequantizeLinear(x, s, z) r = Reshape(d, rows)
        t = {op}(r) y = QuantizeLinear(t, step, zero) }}"""
    constants = {"s": 1 / 32, "z": np.int8(7), "rows": [64, 4]}
    return models.build(text, constants | {"step": step, "zero": np.int8(zero)})


@TARGETS
@pytest.mark.parametrize(("op", "step", "zero"), FIXED)
def test_a_result_is_rounded_once(target, op, step, zero):
    _, expected, actual = results(target, between_codes(op, step, zero), EVERY_CODE)
    for y in actual:
        assert np.sum(y != expected) <= 1  # a sigmoid of 0 is a tie at 1/255


@pytest.mark.parametrize(("target", "flags"), [("litert", ["--integer-only"]), ("micro", [])])
@pytest.mark.parametrize(("op", "step", "zero"), FIXED[:-1])
def test_without_floats_it_is_computed_in_sixteen_bits(target, flags, op, step, zero):
    """Those are 128 times finer, so about one code in a hundred is near enough to a tie to miss."""
    file, expected, actual = results(target, between_codes(op, step, zero), EVERY_CODE, *flags)
    assert all(op.outputs[0].dtype.kind == "i" for op in file.operators)
    for y in actual:
        assert np.abs(y.astype(int) - expected).max() <= 1
        assert np.mean(y != expected) < 0.03


@pytest.mark.parametrize(("op", "step", "zero"), FIXED[:-1])
def test_an_ethos_u_takes_that(op, step, zero):
    device = targets.load("ethos_u")
    device.assert_accepted(device.convert(between_codes(op, step, zero)))


def test_rounding_twice_is_a_last_resort_with_a_notice(tmp_path):
    model = kerf.on_disk(between_codes(*FIXED[-1]), tmp_path)
    result = kerf.run("convert", model, "-o", tmp_path / "m.tflite", "--integer-only")
    assert result.returncode == 0
    assert "some codes are one off" in result.stderr


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_bytes_that_are_moved_as_floats_are_not_rounded(dtype, scheme):
    resize = 'Resize<coordinate_transformation_mode="asymmetric">(x, "", "", sizes)'
    model = models.build(f"({dtype}[1,8,2,8] x) => (y) {{ y = {resize} }}", {"sizes": [3, 8, 2, 8]})
    feeds = {"x": np.arange(128).astype(dtype).reshape(1, 8, 2, 8)}
    file, _ = quantized.convert(model, [f"--quantize={scheme}"], [{"x": feeds["x"] // 3}])
    for kernels in litert.KERNELS:
        oracle.assert_close(litert.run(file, feeds, kernels)[0], oracle.run(model, feeds)[0])
