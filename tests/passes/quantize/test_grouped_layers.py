"""Grouped transposed convolutions, whose filter has a scale for each output of only one group."""

import numpy as np
import pytest

from support import models, oracle, quantized
from support.integer_cases import least_snr
from support.models import random

TARGETS = pytest.mark.parametrize("target", quantized.QUANTIZING_TARGETS)
FORMS = pytest.mark.parametrize(
    ("groups", "inputs", "outputs"), [(2, 1, 1), (8, 1, 1), (2, 2, 3), (3, 1, 2), (4, 3, 1)]
)


@TARGETS
@FORMS
@pytest.mark.parametrize("bias", [0, 5, 1e6])
def test_calibrated(target, groups, inputs, outputs, bias):
    """The greatest bias overflows unless the weights' scales are raised."""
    shape = [1, groups * inputs, 6, 6]
    biases = np.linspace(bias / 2, bias, groups * outputs, dtype=np.float32)
    model = models.build(
        f"""(float{shape} x) => (y) {{
            y = ConvTranspose<strides=[2,2], group={groups}>(x, w, b) }}""",
        {"w": random(groups * inputs, outputs, 2, 2), "b": biases},
    )
    feeds = [{"x": np.random.default_rng(seed).random(shape, np.float32)} for seed in range(8)]
    file = quantized.convert_for(target, model, ["--quantize", "int8"], feeds)
    expected = [oracle.run(model, run) for run in feeds]
    for runner, actual in quantized.run_everywhere(target, file, feeds).items():
        assert quantized.snrs(actual, expected)[0] > least_snr(8), runner


@TARGETS
@FORMS
def test_imported(target, groups, inputs, outputs):
    codes = np.random.default_rng(0).integers(-60, 60, (groups * inputs, outputs, 1, 1), np.int8)
    model = models.build(
        f"""(float[1,{groups * inputs},4,4] x) => (y) {{
            q = QuantizeLinear(x, s, z)
            d = DequantizeLinear(q, s, z)
            f = DequantizeLinear<axis=1>(w, scales)
            c = ConvTranspose<group={groups}>(d, f, b)
            o = QuantizeLinear(c, t, z)
            y = DequantizeLinear(o, t, z) }}""",
        {
            "w": codes,
            "scales": np.geomspace(0.002, 0.02, outputs, dtype=np.float32),
            "b": np.linspace(1, 2, groups * outputs, dtype=np.float32),
            "s": 0.03,
            "t": 0.1,
            "z": np.int8(0),
        },
    )
    feeds = models.random_feeds(model)
    file = quantized.convert_for(target, model, [])
    [expected] = oracle.run(model, feeds)
    for runner, [[actual]] in quantized.run_everywhere(target, file, [feeds]).items():
        assert np.abs(actual - expected).max() <= 0.1001, runner
