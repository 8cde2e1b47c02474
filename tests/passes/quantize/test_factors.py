"""Channels that differ a hundred times, on both sides of an activation."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

from support import litert, models, oracle, quantized, targets
from support.calibrated import INT8, draw, quantize, weights
from support.models import random
from support.quantized import NO_FLOOR

WIDE = 32
ACTIVATIONS = {
    "hard-swish": "{0}y = HardSwish({0})",
    "silu": "{0}s = Sigmoid({0}) {0}y = Mul({0}, {0}s)",
    "relu": "{0}y = Relu({0})",
    "relu6": "{0}y = Clip({0}, zero, six)",
}
EXCITE = """p = GlobalAveragePool(by) q = Conv(p, reduce) r = Relu(q) e = Conv(r, expand)
    g = HardSigmoid(e) c = Mul(by, g)"""


def block(activation, excites=False):
    """An inverted residual, whose depthwise filter amplifies the quiet channels."""
    gains = np.geomspace(0.02, 4, WIDE, dtype=np.float32).reshape(-1, 1, 1, 1)
    then = ACTIVATIONS[activation].format
    text = f"""(float[1,8,24,24] x) => (y) {{ a = Conv(x, widen) {then("a")}
        b = Conv<group={WIDE}, pads=[1,1,1,1]>(ay, filter) {then("b")}
        {EXCITE if excites else "c = Identity(by)"} d = Conv(c, project) y = Add(d, x) }}"""
    constants = {
        "widen": weights(WIDE, 8, 1, 1) * gains,
        "filter": weights(WIDE, 1, 3, 3) / gains * gains[::-1],
        "project": weights(8, WIDE, 1, 1) / gains[::-1].reshape(1, -1, 1, 1) * 4,
        "reduce": weights(8, WIDE, 1, 1),
        "expand": weights(WIDE, 8, 1, 1),
        "zero": 0.0,
        "six": 6.0,
    }
    return models.build(text, {name: x for name, x in constants.items() if name in text})


@pytest.mark.parametrize("excites", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_op_stays_in_8_bits(activation, excites):
    model, flags = block(activation, excites), (*INT8, "--integer-only")
    assert quantize(model, *flags, "--per-tensor", *NO_FLOOR).ratios[0] < 12
    result = quantize(model, *flags, inputs=draw(model, first=100))
    assert "int16" not in {tensor.dtype.name for tensor in result.file.tensors[0]}
    assert result.ratios[0] > 20


def assert_meets_the_floor(model, target, *flags):
    with tempfile.TemporaryDirectory() as folder:
        data = quantized.calibration_flags(draw(model), Path(folder))
        file = targets.load(target).convert(model, *INT8, *flags, *data)
    inputs = draw(model, 4, first=100)
    expected = [oracle.run(model, feeds) for feeds in inputs]
    for runner, actual in quantized.run_everywhere(target, file, inputs).items():
        assert quantized.snrs(actual, expected)[0] > 20, runner


@pytest.mark.parametrize("target", [*quantized.QUANTIZING_TARGETS, "micro"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_target_meets_the_floor(activation, target):
    assert_meets_the_floor(block(activation, excites=True), target)


@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_integer_only_with_the_channels_first(activation):
    assert_meets_the_floor(block(activation, excites=True), "onnx", "--integer-only")


def test_channels_have_room_for_inputs_of_another_colour():
    model = block("relu")
    tint = np.where(random(8, 1, 1) > 0, 1.3, 0.5).astype(np.float32)
    inputs = [{"x": feeds["x"] * tint} for feeds in draw(model, 4, first=100)]
    assert quantize(model, *INT8, "--integer-only", inputs=inputs).ratios[0] > 20


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_an_integer_hard_swish_avoids_its_slow_kernel(scheme):
    result = quantize(block("hard-swish"), "--quantize", scheme, "--integer-only")
    assert "HARD_SWISH" not in result.file.ops
    assert scheme != "int8" or litert.undelegated(result.file) == []


@pytest.mark.parametrize("target", ["litert", "onnx"])
@pytest.mark.parametrize("leading", [(40,), ("N", 5), (2, 3, 2, 2, 3)], ids=str)
def test_an_integer_rescaling_takes_any_rank(leading, target):
    """The sigmoid takes no factors, so an op must undo them."""
    gains = np.geomspace(0.01, 3, 16, dtype=np.float32)
    text = f"""(float[{",".join(map(str, leading))},16] x) => (y) {{
        a = MatMul(x, w1) s = Sigmoid(a) t = Mul(a, s) y = MatMul(t, w2) }}"""
    model = models.build(
        text, {"w1": weights(16, 16) * gains, "w2": weights(16, 16) / gains[:, None]}
    )
    assert_meets_the_floor(model, target, "--integer-only")
