"""An average over a large image is one integer kernel, so its result is rounded once."""

import numpy as np
import pytest

from support import models, oracle, quantized, targets
from support.integer_cases import BITS, exact_weights, least_snr
from support.models import random

AVERAGES = {
    "global": "GlobalAveragePool(d)",
    "mean": "ReduceMean(d, plane)",
    "window": "AveragePool<kernel_shape=[{0},{0}]>(d)",
}
FORMS = pytest.mark.parametrize("form", AVERAGES)
CHANNELS = 8


def image(size, seed=0):
    """Its channels' means differ, or there would be nothing to measure."""
    return random(1, CHANNELS, size, size, seed=seed) + random(CHANNELS, 1, 1, seed=seed)


def imported(form, size):
    text = f"""(int8[1,{CHANNELS},{size},{size}] x) => (y) {{ d = DequantizeLinear(x, s, z)
        a = {AVERAGES[form].format(size)} y = QuantizeLinear(a, t, z) }}"""
    return models.build(text, {"s": 0.05, "t": 0.021, "z": np.int8(-9), "plane": [2, 3]})


def after_a_layer(form, size):
    text = f"""(float[1,{CHANNELS},{size},{size}] x) => (y) {{ d = Conv(x, w)
        a = {AVERAGES[form].format(size)} y = Conv(a, w) }}"""
    return models.build(text, {"w": exact_weights(CHANNELS, CHANNELS, 1, 1), "plane": [2, 3]})


def arithmetic_of(file):
    return [
        (op.name, op.outputs[0].dtype.kind)
        for op in file.operators
        if op.name not in ("QUANTIZE", "DEQUANTIZE", "TRANSPOSE", "RESHAPE", "CONV_2D")
    ]


@FORMS
@pytest.mark.parametrize("size", [7, 56, 112, 600])
@pytest.mark.parametrize("target", [*quantized.QUANTIZING_TARGETS, "micro"])
def test_imported(target, form, size):
    model = imported(form, size)
    feeds = {"x": np.int8(np.clip(image(size) * 20, -128, 127))}
    file = quantized.convert_for(target, model, ["--integer-only"])
    [expected] = oracle.run(model, feeds)
    for runner, [[actual]] in quantized.run_everywhere(target, file, [feeds]).items():
        assert np.abs(actual.astype(int) - expected).max() <= 1, runner
    if target in ("litert", "micro"):
        assert arithmetic_of(file) == [("MEAN", "i")]


@FORMS
@pytest.mark.parametrize("size", [56, 224])
@pytest.mark.parametrize("scheme", BITS)
@pytest.mark.parametrize("target", ["litert", "micro"])
def test_calibrated(target, scheme, form, size):
    model, feeds = after_a_layer(form, size), [{"x": image(size, seed)} for seed in range(4)]
    file = quantized.convert_for(target, model, ["--quantize", scheme], feeds)
    assert arithmetic_of(file) == [("MEAN", "i")]
    expected = [oracle.run(model, run) for run in feeds]
    for runner, actual in quantized.run_everywhere(target, file, feeds).items():
        assert quantized.snrs(actual, expected)[0] > least_snr(BITS[scheme]), runner


@FORMS
@pytest.mark.parametrize("size", [56, 112, 320])
def test_an_ethos_u_takes_it_whole(form, size):
    device = targets.load("ethos_u")
    layout = ["--channels-last=x"] if size > 256 else []  # which it could only transpose in pieces
    flags = ["--quantize", "int8", "--io-type", "int8", *layout]
    samples = [{"x": image(size)}] * 4
    calibrated = quantized.convert_for("ethos_u", after_a_layer(form, size), flags, samples)
    for file in (device.convert(imported(form, size), *layout), calibrated):
        assert arithmetic_of(file) == [("MEAN", "i")]
        device.assert_accepted(file)


def test_sixteen_bit_sums_that_could_overflow_are_staged():
    model, feeds = after_a_layer("global", 300), [{"x": image(300)}] * 4
    file = quantized.convert_for("litert", model, ["--quantize", "int16x8"], feeds)
    assert arithmetic_of(file) == [("MEAN", "i")] * 2


def test_a_long_sum_that_stays_float_is_still_staged():
    text = """(int8[1,2,1024,1024] x) => (y) { d = DequantizeLinear(x, s)
        q = QuantizeLinear(d, t) e = DequantizeLinear(q, t) y = GlobalAveragePool(e) }"""
    model = models.build(text, {"s": 0.1, "t": 0.3})
    file = targets.load("litert").convert(model)
    assert arithmetic_of(file) == [("MEAN", "f")] * 2
    feeds = {"x": np.full((1, 2, 1024, 1024), 33, np.int8)}
    for [[actual]] in quantized.run_everywhere("litert", file, [feeds]).values():
        np.testing.assert_allclose(actual, 3.3, rtol=1e-4)
