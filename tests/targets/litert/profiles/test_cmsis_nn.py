"""`--profile micro` avoids what CMSIS-NN gets wrong. The values come from the reference kernels."""

import numpy as np
import pytest

from support import cmsis_nn, integer_cases, kerf, litert, models, oracle, quantized, tflite
from support.check import check
from support.profiles import micro

INT8 = ("--quantize=int8", "--integer-only", "--io-type=int8")
INT16 = ("--quantize=int16x8", "--integer-only", "--io-type=int16")


def layer(shape, body, *weights, **constants):
    constants |= {"w": models.random(*weights)} if weights else {}
    return models.build(f"(float[{shape}] x) => (y) {{ {body} }}", constants)


def convert(model, flags, samples=None):
    """The file, once it has come near ONNX Runtime on the samples."""
    samples = samples or [models.random_feeds(model, seed) for seed in range(4)]
    flags = [*micro.FLAGS, *flags, *quantized.NO_FLOOR]
    file, _ = quantized.convert(model, flags, quantized.all_measured(samples))
    actual = [litert.run_on_reals(file, feeds, "micro", micro.run) for feeds in samples]
    [snr] = quantized.snrs(actual, [oracle.run(model, feeds) for feeds in samples])
    assert snr > integer_cases.least_snr(8)
    return file


def strided_row(width, taps, pads):
    return layer(f"2,4,{width}", f"y = Conv<strides=[2], pads={pads}>(x, w)", 3, 4, taps)


# Each rule, with models that need it.
WORKAROUNDS = [
    ("convolve-for-row-scales", layer("2,3,8", "t = MatMul(x, w) y = Relu(t)", 8, 5), INT16),
    (
        "flatten-dense-of-one-scale",
        layer("2,3,8", "y = MatMul(x, w)", 8, 5),
        (*INT8, "--per-tensor"),
    ),
    ("stride-down-a-column", strided_row(10, 3, [0, 0]), INT8),
    ("stride-down-a-column", strided_row(9, 5, [2, 2]), INT8),
    (
        "convolve-even-positions",
        layer("1,512,3,3", "y = Conv<pads=[1,1,1,1]>(x, w)", 2, 512, 3, 3),
        INT16,
    ),
    ("convolve-even-positions", layer("1,4096", "y = MatMul(x, w)", 4096, 9), INT16),
    (
        "clamp-after-transposed-conv",
        layer("1,3,4,4", "t = ConvTranspose<strides=[2,2]>(x, w) y = Relu(t)", 3, 2, 2, 2),
        INT16,
    ),
    (
        "merge-planes-of-extreme",
        layer("1,3,4,5", "y = Max(x, w)", 3, 1, 1),
        INT8,
    ),
    ("halve-doubled-softmax", layer("3,12", "y = Softmax(x)"), INT16),
]


@pytest.mark.parametrize(("rule", "model", "flags"), WORKAROUNDS, ids=[x[0] for x in WORKAROUNDS])
def test_a_workaround_is_right_and_needed(rule, model, flags):
    assert not cmsis_nn.faults(convert(model, flags))
    assert cmsis_nn.faults(convert(model, [*flags, "--skip-rule", rule]))


def test_a_doubled_softmax_would_be_halved():
    """The reference kernel never doubles a row, so this follows the codes of the factor."""
    file = convert(layer("3,12", "y = Softmax(x)"), INT16)
    [sum_, subtraction, product] = (
        next(op for op in file.operators if op.name == name) for name in ("SUM", "SUB", "MUL")
    )
    three = subtraction.inputs[0].decode(cmsis_nn.constant(file, subtraction, 0))
    for total, factor in ((1, 1), (2, 0.5)):
        assert sum_.outputs[0].decode(sum_.outputs[0].encode(np.float32(total))) == total
        assert product.inputs[1].decode(subtraction.outputs[0].encode(three - total)) == factor


def spread(attributes, taps, channels=3):
    body = f"y = ConvTranspose<{attributes}>(x, w)"
    return layer(f"1,{channels},4,5", body, channels, 2, taps, taps)


FORMS = {
    "depth to space": (layer("1,8,3,4", 'y = DepthToSpace<blocksize=2, mode="CRD">(x)'), INT8),
    "pad of rank 5": (layer("2,3,2,2,3", "y = Pad(x, p)", p=[1, 0, 1, 0, 1, 0, 1, 0, 2, 0]), INT8),
    "groups": (layer("1,8,5,5", "y = Conv<group=2>(x, w)", 6, 4, 3, 3), INT16),
    "padding within a stride": (spread("strides=[2,2], pads=[1,1,1,1]", 4), INT8),
    "padding past the data": (
        layer("1,3,1,8", "y = ConvTranspose<pads=[2,2,2,2]>(x, w)", 3, 2, 5, 5),
        INT8,
    ),
    "a window within a stride": (spread("strides=[3,3]", 2), INT8),
    "output padding": (spread("strides=[2,2], output_padding=[1,1]", 3), INT8),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_is_lowered(name):
    assert not cmsis_nn.faults(convert(*FORMS[name]))


@pytest.mark.parametrize(
    ("model", "flags", "ops"),
    [
        (spread("strides=[2,2], pads=[1,1,1,1]", 4, channels=17), INT8, {"TRANSPOSE_CONV": 1}),
        (layer("2,3,8", "y = MatMul(x, w)", 8, 5), INT8, {"FULLY_CONNECTED": 1}),
        (layer("2,8", "y = MatMul(x, w)", 8, 5), (*INT16, "--per-tensor"), {"FULLY_CONNECTED": 1}),
        (layer("1,8,3,3", "y = Conv(x, w)", 2, 8, 3, 3), INT16, {"CONV_2D": 1}),
        (layer("1,8,5,5", "y = Conv<group=2>(x, w)", 6, 4, 3, 3), INT8, {"CONV_2D": 1}),
        (layer("3,8", "y = Softmax(x)"), INT16, {"SOFTMAX": 1}),
    ],
)
def test_a_near_miss_stays_one_kernel(model, flags, ops):
    is_image = len(models.declared_shape(model.graph.input[0])) == 4
    samples = [models.random_feeds(model, seed) for seed in range(4)]
    flags = [*flags, "--channels-last"] if is_image else flags
    assert quantized.convert_for("micro", model, flags, samples).ops == ops


@pytest.mark.parametrize("body", ["y = Max(x, z)", "y = MatMul(x, z)", "y = MatMul(x, w)"])
def test_floats_keep_to_rank_4_too(body):
    inputs = "float[2,3,2,4,4] x" + (", float[2,1,2,4,4] z" if "z" in body else "")
    weights = {"w": models.random(4, 5)} if "w" in body else {}
    check(models.build(f"({inputs}) => (y) {{ {body} }}", weights), target="micro")


def test_floats_keep_a_transpose_of_rank_5():
    model = layer("2,3,2,3,2", "y = Transpose<perm=[4,2,0,3,1]>(x)")
    assert check(model, target="micro").ops == {"TRANSPOSE": 1}


@pytest.mark.parametrize(
    "model",
    [
        layer("1,1,70000", "y = Conv(x, w)", 2, 1, 3),
        layer("1,2,40000", "y = Conv<group=2>(x, w)", 2, 1, 3),
    ],
)
def test_a_long_signal_stays_float(model):
    samples = [models.random_feeds(model)]
    assert not cmsis_nn.faults(convert(model, ["--quantize=int8"], samples))
    with pytest.raises(kerf.Refused, match="16 bits that CMSIS-NN counts in"):
        convert(model, INT8, samples)


def test_a_long_transpose_of_bytes_is_refused():
    model = models.build("(int8[2,9400] x) => (y) { y = Transpose(x) }")
    assert cmsis_nn.faults(tflite.describe(kerf.convert(model)))
    with pytest.raises(kerf.Refused, match="16 bits that CMSIS-NN counts in"):
        kerf.convert(model, *micro.FLAGS)
