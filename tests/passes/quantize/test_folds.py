"""Which factors are folded into weights that are then rounded. The general property, that none of
it harms, is tested on random networks (random_graphs/rewriting.py)."""

import numpy as np
import pytest

from support import models, oracle, quantized, targets
from support.integer_cases import least_snr
from support.models import random

TARGETS = pytest.mark.parametrize("target", quantized.QUANTIZING_TARGETS)
SCHEMES = pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int4", "int8"])
WIDTH = 128
SPREAD = np.geomspace(1, 1000, WIDTH, dtype=np.float32)
FEW = np.float32(np.where(np.arange(WIDTH) % 40, 1, 256))


def convert(target, model, scheme, feeds, *flags):
    samples = feeds if scheme == "int8" else []
    return quantized.convert_for(target, model, ["--quantize", scheme, *flags], samples)


def worst_ratio(target, file, model, feeds):
    expected = [oracle.run(model, run) for run in feeds]
    runs = quantized.run_everywhere(target, file, feeds).values()
    return min(min(quantized.snrs(actual, expected)) for actual in runs)


def scaled_layer(op, factors, weights):
    text = f"(float[16,{WIDTH}] x) => (y) {{ t = {op}(x, factors) y = MatMul(t, w) }}"
    return models.build(text, {"factors": factors, "w": weights})


def rows(deviations):
    return [{"x": random(16, WIDTH, seed=seed) * deviations} for seed in range(8)]


@TARGETS
def test_a_feature_scaler_stays_outside(target):
    """ONNX Runtime's dynamic quantizer gives 38 dB."""
    model, feeds = scaled_layer("Div", SPREAD, random(WIDTH, 64)), rows(SPREAD)
    assert worst_ratio(target, convert(target, model, "dynamic", feeds), model, feeds) > 38


@TARGETS
@pytest.mark.parametrize("others", [1, np.random.default_rng(0).uniform(0.2, 1.5, WIDTH)], ids=type)
def test_gains_that_the_weights_undo_go_inside(target, others):
    """Outside, both the data and the weights would be uneven. Other gains may have to stay."""
    model = scaled_layer("Mul", np.float32(FEW * others), random(WIDTH, 64) / FEW[:, None])
    file = convert(target, model, "dynamic", [])
    assert worst_ratio(target, file, model, rows(np.float32(1))) > 35
    if target == "litert":
        assert file.ops["MUL"] == np.ndim(others)


@SCHEMES
def test_image_normalization_and_batch_norms_are_folded(scheme):
    text = """(float[1,3,16,16] x) => (y) { n = Div(x, deviation) a = Conv(n, first)
        b = BatchNormalization(a, gain, shift, shift, variance) r = Relu(b) y = Conv(r, second) }"""
    gain = np.abs(random(64))
    gain[:4] = 1e-7  # dead channels
    constants = {"deviation": np.float32([58.4, 57.1, 57.4]).reshape(3, 1, 1), "gain": gain}
    constants |= {"first": random(64, 3, 3, 3), "second": random(64, 64, 1, 1)}
    model = models.build(text, constants | {"shift": random(64), "variance": SPREAD[:64]})
    feeds = [models.random_feeds(model, seed) for seed in range(8)]
    file = convert("litert", model, scheme, feeds)
    assert not {"MUL", "DIV", "ADD", "SUB"} & set(file.ops)


@pytest.mark.parametrize("scheme", ["fp16", "int4"])
@pytest.mark.parametrize(("factor", "is_folded"), [(1 / 6, True), (1e-7, False)])
def test_weights_are_kept_within_the_range_of_float16(scheme, factor, is_folded):
    """Half of the channels are dead, as in the gates of a trained MobileNetV3."""
    weights = random(WIDTH, 64) * np.float32([1, 1e-7] * 32)
    text = f"(float[16,{WIDTH}] x) => (y) {{ t = MatMul(x, w) y = Mul(t, factor) }}"
    file = convert("litert", models.build(text, {"w": weights, "factor": factor}), scheme, [])
    assert file.ops["MUL"] == (not is_folded)


@pytest.mark.parametrize(
    ("scheme", "mean", "is_folded"),
    [("int8", "124,116,104", True), ("int8", "5000", False), ("dynamic", "124,116,104", False)],
)
def test_a_mean_is_folded_only_if_that_adds_no_noise(scheme, mean, is_folded):
    text = "(float[1,3,32,32] x) => (y) { y = Conv<strides=[4,4]>(x, w) }"
    model = models.build(text, {"w": random(64, 3, 4, 4)})
    means = np.float32(mean.split(",")).reshape(-1, 1, 1)
    normal = [models.random_feeds(model, seed) for seed in range(8)]
    feeds = [{"x": run["x"] * 58 + means} for run in normal]
    file = convert("litert", model, scheme, feeds, "--mean", mean, "--scale", "58")
    assert (file.ops["SUB"], file.ops["MUL"]) == (not is_folded, 0)
    expected = [oracle.run(model, run) for run in normal]
    for actual in quantized.run_everywhere("litert", file, feeds).values():
        assert quantized.snrs(actual, expected)[0] > least_snr(9)


@pytest.mark.parametrize(("size", "layers"), [(1, 1), (100, 2)])
def test_narrow_layers_are_joined_only_if_their_ranges_are_alike(size, layers):
    text = f"(float[16,{WIDTH}] x) => (a, b) {{ a = MatMul(x, v) b = MatMul(x, w) }}"
    weights = {"v": random(WIDTH, 8), "w": random(WIDTH, 8, seed=1) * np.float32(size)}
    model, feeds = models.build(text, weights), rows(np.float32(1))
    file = convert("litert", model, "int8", feeds)
    assert file.ops["FULLY_CONNECTED"] == layers
    assert worst_ratio("litert", file, model, feeds) > least_snr(9)


@pytest.mark.parametrize(
    ("shape", "form", "filter_shape"),
    [
        ([1, 64, 6, 6], "dilations=[5,5], pads=[5,5,5,5]", (64, 64, 3, 3)),
        ([1, 8, 5, 6, 6], "pads=[1,1,1,0,1,1], strides=[2,1,1]", (8, 8, 3, 3, 3)),
        ([2, 8, 6, 4, 4], "group=2, dilations=[2,1,1]", (6, 4, 2, 3, 3)),
    ],
)
def test_an_integer_convolution_is_not_a_sum_of_rounded_parts(shape, form, filter_shape):
    text = f"(float{shape} x) => (y) {{ y = Conv<{form}>(x, w, b) }}"
    model = models.build(text, {"w": random(*filter_shape), "b": random(filter_shape[0])})
    feeds = [models.random_feeds(model, seed) for seed in range(8)]
    assert targets.load("litert").convert(model).ops["CONV_2D"] > 1
    file = convert("litert", model, "int8", feeds)
    assert file.ops["CONV_2D"] == 1
    assert worst_ratio("litert", file, model, feeds) > least_snr(9)
