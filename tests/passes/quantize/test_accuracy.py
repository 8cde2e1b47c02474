"""What calibration does for accuracy, and what kerf says of it. Each model has one trap."""

import numpy as np
import pytest

from support import kerf, models
from support.calibrated import INT8, SOUND, chain, detector, draw, quantize, weights
from support.models import random

# ---- Ranges ----


@pytest.mark.parametrize("flags", [(), ("--io-type", "int16")])
def test_scores_keep_their_resolution_beside_boxes(flags):
    result = quantize(detector(), *INT8, *flags)
    assert result.dtypes("CONV_2D") == ["int8"] * result.file.ops["CONV_2D"]
    assert result.ratio_of(np.s_[:, :4]) > SOUND
    assert result.ratio_of(np.s_[:, 4:]) > SOUND


@pytest.mark.parametrize("flags", [(), ("--integer-only",)])
@pytest.mark.parametrize("gate", ["Relu", "Sigmoid"])
def test_a_layer_sees_both_parts_of_a_mixed_concatenation(gate, flags):
    text = f"""(float[1,8,16,16] x) => (y) {{
        great = Conv(x, wg) s = Conv(x, ws) small = {gate}(s)
        both = Concat<axis=1>(great, small) y = Conv(both, w) }}"""
    mixing = weights(8, 32, 1, 1) * np.repeat([1 / 640, 1], 16).reshape(32, 1, 1).astype(np.float32)
    constants = {"wg": weights(16, 8, 1, 1) * 640, "ws": weights(16, 8, 1, 1, seed=1), "w": mixing}
    assert quantize(models.build(text, constants), *INT8, *flags).ratios[0] > SOUND


@pytest.mark.parametrize("flags", [(), ("--integer-only",)])
@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_the_pad_value_of_a_pool_stays_out_of_the_range(scheme, flags):
    text = """(float[1,8,16,16] x) => (y) { a = Conv<pads=[1,1,1,1]>(x, w1)
        p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a) y = Conv(p, w2) }"""
    model = models.build(text, {"w1": weights(8, 8, 3, 3), "w2": weights(8, 8, 1, 1)})
    result = quantize(model, "--quantize", scheme, *flags)
    assert result.ratios[0] > SOUND
    assert (result.file.ops["QUANTIZE"], result.file.ops["DEQUANTIZE"]) == (1, 1)


@pytest.mark.parametrize("flags", [(), ("--integer-only",)])
@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_a_mask_stays_out_of_the_range(fill, flags):
    text = """(float[8,8] x) => (y) {
        s = MatMul(x, w1) m = Add(s, mask) p = Softmax(m) y = MatMul(p, w2) }"""
    mask = np.triu(np.full((8, 8), fill, np.float32), 1)
    model = models.build(text, {"w1": weights(8, 8), "w2": weights(8, 8, seed=1), "mask": mask})
    assert quantize(model, *INT8, *flags).ratios[0] > SOUND


def test_a_rare_outlier_is_clipped():
    model = models.build("(float[4096,16] x) => (y) { y = MatMul(x, w) }", {"w": weights(16, 16)})
    samples = draw(model)
    samples[1]["x"][0, 0] = 60
    operators = quantize(model, samples=samples).file.operators
    (rounded,) = (op.inputs[0] for op in operators if op.name == "FULLY_CONNECTED")
    assert 8 < rounded.scales[0] * (127 - rounded.zeros[0]) < 58


def test_outlier_channels_do_not_starve_the_others():
    text = """(float[32,64] x) => (y) { n = LayerNormalization(x, gain, shift)
        h = MatMul(n, w1) g = Erf(h) y = MatMul(g, w2) }"""
    gain = np.where(np.arange(64) < 2, 100, 1).astype(np.float32)
    constants = {"w1": weights(64, 64) / gain[:, None], "w2": weights(64, 64, seed=1)}
    # Weights this small would take the gain in, were they not read twice.
    text = text.replace("=> (y)", "=> (y, n)")
    model = models.build(text, constants | {"gain": gain, "shift": gain / 10})
    assert quantize(model).ratios[0] > SOUND


def test_channels_that_are_seldom_loud_are_not_amplified():
    """Each sample wakes a few channels. Those that the first samples leave quiet are no smaller."""
    model = models.build("(float[256,128] x) => (y) { y = MatMul(x, w) }", {"w": weights(128, 128)})
    gains = np.where(np.random.default_rng(0).random((32, 128)) < 0.02, 1, 0.001).astype(np.float32)
    samples = [{"x": feeds["x"] * gain} for feeds, gain in zip(draw(model, 32), gains, strict=True)]
    assert quantize(model, samples=samples).ratios[0] > SOUND


def test_the_bias_makes_up_for_rounded_weights():
    """With inputs near 100, each output's weight errors add up to a steady offset."""
    w = weights(32, 256)
    w -= w.mean(axis=1, keepdims=True)
    model = models.build("(float[64,256] x) => (y) { y = Gemm<transB=1>(x, w) }", {"w": w})
    samples = [{"x": feeds["x"] + 100} for feeds in draw(model)]
    result = quantize(model, "--quantize", "int16x8", samples=samples)
    steps = np.abs(w).max(axis=1, keepdims=True) / 127
    uncorrected = 100 * (np.round(w / steps) * steps - w).sum(axis=1)
    offsets = np.mean(np.subtract(result.got, result.wanted), axis=(0, 1, 2))
    assert np.abs(offsets).max() < np.abs(uncorrected).max() / 20


def test_dead_channels_and_a_great_bias_do_not_overflow():
    w = weights(16, 16) * np.repeat([0, 1e-12, 1e-6, 1], 4)[:, None].astype(np.float32)
    model = models.build(
        "(float[32,16] x) => (y) { y = Gemm<transB=1>(x, w, b) }", {"w": w, "b": random(16)}
    )
    result = quantize(model)
    assert result.dtypes("FULLY_CONNECTED") == ["int8"]
    assert result.ratios[0] > SOUND


# ---- The interface ----


@pytest.mark.parametrize("io_type", ["float32", "int8", "uint8", "int16"])
@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_names_and_order_are_the_sources(scheme, io_type):
    text = """(float[4,8] "/m/z:1", float[4,8] "/m/a:0") => ("/m/out:1", "/m/out:0") {
        "/m/out:1" = MatMul("/m/z:1", w1) "/m/out:0" = MatMul("/m/a:0", w2) }"""
    model = models.build(text, {"w1": weights(8, 8), "w2": weights(8, 8, seed=1) * 50})
    result = quantize(model, "--quantize", scheme, "--io-type", io_type)
    interface = result.file.inputs + result.file.outputs
    assert [tensor.name for tensor in interface] == ["/m/z:1", "/m/a:0", "/m/out:1", "/m/out:0"]
    assert {tensor.dtype.name for tensor in interface} == {io_type}
    assert min(result.ratios) > SOUND


def test_dynamic_axes_stay():
    text = """(float[N,4,H,W] x) => (y) { a = Conv<pads=[1,1,1,1]>(x, w1) r = Relu(a)
        b = Conv<strides=[2,2], pads=[1,1,1,1]>(r, w2) y = Flatten(b) }"""
    model = models.build(text, {"w1": weights(8, 4, 3, 3), "w2": weights(8, 8, 3, 3)})
    samples = [{"x": random(1, 4, 8 + i, 20 - i)} for i in range(8)]
    inputs = [{"x": random(3, 4, 7, 6)}, {"x": random(1, 4, 30, 9)}]
    result = quantize(model, *INT8, "--io-type", "int8", samples=samples, inputs=inputs)
    assert result.file.inputs[0].shape == (-1, 4, -1, -1)
    assert result.ratios[0] > SOUND


def branching():
    text = """(float[8,16] x, bool c) => (y) { y = If(c) <
        then_branch = t () => (float[8,16] a) { [usual] a = MatMul(x, w1) },
        else_branch = e () => (float[8,16] b) { [rare] b = MatMul(x, w2) }> }"""
    model = models.build(text, {"w1": weights(16, 16), "w2": weights(16, 16, seed=1)})
    return model, [feeds | {"c": np.array(True)} for feeds in draw(model, 8)]


def test_the_branch_that_no_sample_takes_stays_float():
    model, samples = branching()
    inputs = [samples[0], samples[1] | {"c": np.array(False)}]
    result = quantize(model, samples=samples, inputs=inputs)
    assert sorted(result.dtypes("FULLY_CONNECTED")) == ["float32", "int8"]
    assert 'MatMul "rare": no sample reached it' in result.report
    assert result.ratios[0] > SOUND


@pytest.mark.parametrize("place", range(8))
def test_one_sample_is_enough_for_a_branch_even_if_it_is_held_out(place):
    model, samples = branching()
    samples[place]["c"] = np.array(False)
    result = quantize(model, samples=samples)
    assert result.dtypes("FULLY_CONNECTED") == ["int8", "int8"]
    assert result.ratios[0] > SOUND


# ---- The report, and options ----


@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int4", "int8", "int16x8"])
def test_the_printed_ratio_is_the_runtimes(scheme):
    result = quantize(chain(4), "--quantize", scheme)
    assert result.printed == pytest.approx(result.ratios[0], abs=1)


@pytest.mark.parametrize("name", ["L1", "z1"])
@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int8"])
def test_keep_float_takes_a_node_or_its_tensor(scheme, name):
    result = quantize(chain(3), "--quantize", scheme, "--keep-float", name)
    layers = [op for op in result.file.operators if op.name == "FULLY_CONNECTED"]
    is_float = [op.inputs[1].is_constant and op.inputs[1].dtype == np.float32 for op in layers]
    assert is_float == [False, True, False]
    assert result.lines("float") == ['float   Gemm "L1": --keep-float names it']


def test_keep_float_of_an_unknown_name_is_a_usage_error(tmp_path):
    flags = ["-o", tmp_path / "y.tflite", "--quantize", "fp16", "--keep-float", "L9"]
    done = kerf.run("convert", kerf.on_disk(chain(2), tmp_path), *flags)
    assert done.returncode == 2
    assert 'no node or tensor is named "L9"' in done.stderr


def test_an_op_without_a_kernel_is_listed_or_refused():
    text = "(float[8,16] x) => (y) { a = MatMul(x, w) [step] f = Floor(a) y = MatMul(f, w) }"
    model = models.build(text, {"w": weights(16, 16) * 5})
    assert quantize(model).lines("float") == ['float   Floor "step": it has no integer kernel']
    with pytest.raises(kerf.Refused, match=r'"step" \(Floor\).*no integer kernel'):
        quantize(model, *INT8, "--integer-only")


@pytest.mark.parametrize(
    ("size", "stride", "pads", "width", "channels"),
    [(7, 2, 3, 32, 6), (3, 2, 1, 32, 6), (3, 2, 0, 32, 6), (4, 4, 0, 32, 12), (3, 2, 1, 31, 3)],
)
def test_a_strided_stem_takes_columns_as_channels(size, stride, pads, width, channels):
    text = f"""(float[2,3,20,{width}] x) => (y) {{
        y = Conv<strides=[{stride},{stride}], pads=[{pads},{pads},{pads},{pads}]>(x, w) }}"""
    result = quantize(models.build(text, {"w": weights(8, 3, size, size)}))
    (layer,) = (op for op in result.file.operators if op.name == "CONV_2D")
    assert layer.inputs[1].shape[3] == channels
    assert result.ratios[0] > SOUND


def test_a_division_by_a_constant_is_integer():
    text = "(float[8,16] x) => (y) { a = MatMul(x, w) t = Tanh(a) y = Div(t, c) }"
    model = models.build(text, {"w": weights(16, 16), "c": np.linspace(2, 3, 16, dtype=np.float32)})
    result = quantize(model, *INT8, "--integer-only")
    assert result.dtypes("MUL") == ["int8"]
    assert result.ratios[0] > SOUND


@pytest.mark.parametrize("scheme", ["dynamic", "int8"])
def test_weights_have_a_scale_for_each_channel_unless_asked(scheme):
    for flags, count in (((), 64), (("--per-tensor",), 1)):
        file = quantize(chain(1), "--quantize", scheme, *flags).file
        (layer,) = (op for op in file.operators if op.name == "FULLY_CONNECTED")
        assert len(layer.inputs[1].scales) == count
