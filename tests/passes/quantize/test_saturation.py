"""Reals far beyond an encoding get its nearest code, on which LiteRT's builtin QUANTIZE wraps."""

import numpy as np
import pytest

from support import kerf, models, oracle, quantized, tflite
from support.integer_cases import least_snr
from support.models import random

RUNTIMES = [*quantized.QUANTIZING_TARGETS, "micro"]
LOWEST = np.finfo(np.float32).min
ROUNDED = "q = QuantizeLinear(r, s, z) y = DequantizeLinear(q, s, z)"


def assert_same_codes(target, model, feeds):
    file = quantized.convert_for(target, model, [])
    [expected] = oracle.run(model, feeds)
    for runner, [[actual]] in quantized.run_everywhere(target, file, [feeds]).items():
        np.testing.assert_allclose(actual, expected, atol=1e-5, err_msg=runner)


@pytest.mark.parametrize("target", RUNTIMES)
@pytest.mark.parametrize("zero", [np.int8(-5), np.int8(5), np.uint8(100)], ids=repr)
@pytest.mark.parametrize("shape", [[8], [2, 1, 2, 1, 2]], ids=str)
def test_an_imported_input(target, zero, shape):
    model = models.build(f"(float{shape} r) => (y) {{ {ROUNDED} }}", {"s": 0.125, "z": zero})
    reals = np.float32([1, -2, 1e9, -1e9, LOWEST, -LOWEST, np.inf, -np.inf])
    assert_same_codes(target, model, {"r": reals.reshape(shape)})


def test_an_imported_input_of_high_rank_and_any_size():
    text = f"(float[N,1,2,1,1,1,M] r) => (y) {{ {ROUNDED} }}"
    model = models.build(text, {"s": 0.125, "z": np.int8(-5)})
    assert_same_codes(
        "litert", model, {"r": np.float32([1, -1e9, 1e9, 2]).reshape(2, 1, 2, 1, 1, 1, 1)}
    )


# From x, which lies within [-4, 4], to r: with masks and poles, and without.
UNBOUNDED = {
    "selected mask": "c = Less(x, one) r = Where(c, x, lowest)",
    "multiplied mask": "c = Less(x, one) f = Cast<to=1>(c) r = Mul(f, lowest)",
    "pad": "r = Pad(x, pads, lowest)",
    "pole": "t = Relu(x) r = Div(minus_one, t)",
    "logarithm": "t = Relu(x) r = Log(t)",
    "growth": "t = Mul(x, ten) u = Exp(t) r = Neg(u)",
    "great weights": "r = MatMul(x, great)",
}
BOUNDED = {
    "activation": "t = Gelu(x) r = Exp(t)",
    "layer": "t = MatMul(x, w) r = HardSwish(t)",
    "norm": "t = Exp(x) u = Exp(t) v = Mul(u, tiny) r = LayerNormalization(v, gain)",
    "attention": "t = Transpose(x) u = MatMul(x, t) p = Softmax(u) r = MatMul(p, x)",
    "quotient": "t = Mul(x, x) u = Add(t, one) r = Div(x, u)",
}


def from_codes(body):
    constants = {"s": 1 / 32, "z": np.int8(-5), "one": 1.0, "minus_one": -1.0, "ten": 10.0}
    constants |= {"lowest": LOWEST, "pads": [0, 1, 0, 1], "tiny": 1e-10, "gain": random(16)}
    constants |= {"w": random(16, 16), "great": random(16, 16) * 1e9}
    text = f"(int8[16,16] k) => (y) {{ x = DequantizeLinear(k, s, z) {body} {ROUNDED} }}"
    return models.build(text, constants, 20)


@pytest.mark.parametrize("name", UNBOUNDED)
def test_an_imported_mask_or_pole(name):
    codes = np.arange(-128, 128, dtype=np.int8).reshape(16, 16)
    assert_same_codes("litert", from_codes(UNBOUNDED[name]), {"k": codes})


def guards(file):
    return sum(
        op.name == "MUL" and op.options.fusedActivationFunction == 2 for op in file.operators
    )


@pytest.mark.parametrize("name", [*BOUNDED, "pole"])
def test_only_what_may_be_great_is_clamped(name):
    file = tflite.describe(kerf.convert(from_codes((BOUNDED | UNBOUNDED)[name])))
    assert guards(file) == (name not in BOUNDED)


@pytest.mark.parametrize("target", ["litert", "onnx", "micro"])
@pytest.mark.parametrize("shut", [-1e9, LOWEST, -np.inf])
def test_a_mask_that_no_sample_held(target, shut):
    model = models.build("(float[16,32] x) => (y) { y = Softmax(x) }")
    x = random(16, 32) + 16  # so that the zero point is negative
    x[:, ::3] = 0
    flags = ["--quantize", "int8", "--integer-only"]
    file = quantized.convert_for(target, model, flags, [{"x": x}])
    x[:, ::3] = shut
    expected = [oracle.run(model, {"x": x})]
    for runner, actual in quantized.run_everywhere(target, file, [{"x": x}]).items():
        assert quantized.snrs(actual, expected)[0] >= least_snr(8), runner


def test_calibrated_layers_pay_nothing():
    text = "(float[1,3,8,8] x) => (y) { t = Conv<pads=[2,0,0,0]>(x, w) y = Relu(t) }"
    model = models.build(text, {"w": random(8, 3, 3, 3)})
    samples = [models.random_feeds(model, seed) for seed in range(4)]
    assert "MUL" not in quantized.convert_for("litert", model, ["--quantize", "int8"], samples).ops
