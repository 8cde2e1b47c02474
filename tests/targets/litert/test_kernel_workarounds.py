"""Each workaround gives the right result, and LiteRT still goes wrong without it."""

import numpy as np
import pytest

from support import kerf, litert, models, oracle, tflite

# The model, its constants and input, and the kernels that go wrong.
CASES = {
    "clamp-before-quantizing": (
        "(float[4] x) => (y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }",
        {"s": 0.125, "z": np.int8(-5)},
        np.float32([1e9, -1e9, np.inf, -np.inf]),
        "builtin",
    ),
    "divide-by-dequantized-root": (
        "(int8[4] x) => (y) { d = DequantizeLinear(x, s, z) r = Pow(d, power) y = Min(r, cap) }",
        {"s": 0.25, "z": np.int8(0), "power": -0.5, "cap": 9.0},
        np.int8([0, 1, 4, 16]),
        "xnnpack",
    ),
}


@pytest.mark.parametrize("rule", CASES)
def test_a_workaround_is_right_and_still_needed(rule):
    text, constants, x, faulty = CASES[rule]
    model = models.build(text, constants)
    [expected] = oracle.run(model, {"x": x})

    def result(kernels, *flags):
        file = tflite.describe(kerf.convert(model, *flags))
        return litert.run(file, {"x": x}, kernels)[0]

    for kernels in litert.KERNELS:
        np.testing.assert_allclose(result(kernels), expected, rtol=1e-5, err_msg=kernels)
    without = result(faulty, "--skip-rule", rule)
    assert not np.allclose(without, expected, rtol=1e-5), "it is mended: remove the rule"


def test_a_blockwise_layer_is_clamped_apart():
    """The fault is in LiteRT 2.2.0 and not in the one here, so only the right result is checked."""
    model = models.build(
        "(float[1,128] x) => (y) { p = MatMul(x, w) y = Relu(p) }",
        {"w": -1 - models.random(128, 64) ** 2},
    )
    file = tflite.describe(kerf.convert(model, "--quantize", "int4"))
    assert file.ops == {"FULLY_CONNECTED": 1, "RELU": 1}
    for kernels in litert.KERNELS:
        assert not litert.run(file, {"x": np.ones((1, 128), np.float32)}, kernels)[0].any()
