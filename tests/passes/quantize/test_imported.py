"""Whole models as ONNX Runtime's quantizers write them."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from support import kerf, litert, models, oracle, targets, tflite
from support.check import shape_flags
from support.models import random
from support.quantized import snr

LAYERS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"}


def weights(*shape):
    return random(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def classifier():
    text = """(float[N,3,16,16] x) => (y) {
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w1, b8)
        r = Relu(a)
        p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(r)
        d = Conv<pads=[1,1,1,1], group=8>(p, w2, c8)
        s = Sigmoid(d)
        m = Mul(d, s)
        e = Conv(m, w3)
        t = Add(e, p)
        j = Concat<axis=1>(t, m)
        g = GlobalAveragePool(j)
        f = Flatten(g)
        y = Gemm<transB=1>(f, w4, b10)
    }"""
    constants = {"w1": weights(8, 3, 3, 3), "w2": weights(8, 1, 3, 3), "w3": weights(8, 8, 1, 1)}
    biases = {"b8": random(8) / 4, "c8": random(8, seed=1) / 4, "b10": random(10) / 4}
    return models.build(text, constants | biases | {"w4": weights(10, 16)})


def encoder():
    text = """(int64[2,9] ids) => (y) {
        e = Gather(table, ids)
        n = LayerNormalization(e, gain, b)
        q = MatMul(n, w1)
        k = MatMul(n, w2)
        t = Transpose<perm=[0,2,1]>(k)
        s = MatMul(q, t)
        p = Softmax(s)
        c = MatMul(p, n)
        h = MatMul(c, w3)
        a = Add(h, b)
        y = Add(a, e)
    }"""
    constants = {f"w{i}": random(32, 32, seed=i) / 12 for i in (1, 2, 3)}
    others = {"table": random(10, 32), "gain": 1 + random(32) / 8, "b": random(32) / 4}
    return models.build(text, constants | others)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.feeds = (models.random_feeds(model, seed) for seed in range(1, 9))

    def get_next(self):
        return next(self.feeds, None)


def convert_and_compare(path, least):
    """The file's description and kerf's report."""
    model, converted = onnx.load(path), path.with_suffix(".tflite")
    report = kerf.output("convert", path, "-o", converted, "--verify-passes")
    file = tflite.describe(converted.read_bytes())
    feeds = models.random_feeds(model)
    expected = oracle.run(model, feeds)
    assert snr(kerf.evaluate(path, feeds), expected) > least
    for kernels in litert.KERNELS:
        assert snr(litert.run(file, feeds, kernels), expected) > least, kernels
    return file, report


def layers_of(file):
    return [op for op in file.operators if op.name in LAYERS]


def assert_scales_kept(path, file):
    known = set()
    for tensor in onnx.load(path).graph.initializer:
        if "scale" in tensor.name:
            known.update(numpy_helper.to_array(tensor).ravel().tolist())
    for layer in layers_of(file):
        assert {*layer.inputs[1].scales, *layer.outputs[0].scales} <= known


STATIC = pytest.mark.parametrize(
    ("activations", "weight_type", "per_channel"),
    [
        (QuantType.QInt8, QuantType.QInt8, True),
        (QuantType.QUInt8, QuantType.QInt8, True),
        (QuantType.QUInt8, QuantType.QInt8, False),
        (QuantType.QUInt8, QuantType.QUInt8, False),
    ],
)


def options(weight_type, per_channel):
    """On some processors, ONNX Runtime's products of uint8 and full int8 saturate."""
    is_signed = weight_type == QuantType.QInt8
    return {"weight_type": weight_type, "per_channel": per_channel, "reduce_range": is_signed}


def quantize_statically(model, path, form, activations, weight_type, per_channel):
    given = options(weight_type, per_channel)
    quantization.quantize_static(
        model, path, Samples(model), form, activation_type=activations, **given
    )
    return path


@STATIC
@pytest.mark.parametrize("form", list(QuantFormat))
def test_static_classifier(form, activations, weight_type, per_channel, tmp_path):
    path = quantize_statically(
        classifier(), tmp_path / "m.onnx", form, activations, weight_type, per_channel
    )
    file, report = convert_and_compare(path, 35)
    dtype = np.uint8 if weight_type == QuantType.QUInt8 else np.int8
    assert [layer.outputs[0].dtype for layer in layers_of(file)] == [dtype] * 4
    assert_scales_kept(path, file)
    assert file.ops["TRANSPOSE"] == 1
    if form == QuantFormat.QDQ:
        floats = {op.name for op in file.operators if op.outputs[0].dtype.kind == "f"}
        assert floats == {"MUL", "DEQUANTIZE", "LOGISTIC"}, report  # MUL clamps the input
        assert file.ops["DEQUANTIZE"] == 2, report


@STATIC
@pytest.mark.parametrize("form", list(QuantFormat))
def test_static_encoder(form, activations, weight_type, per_channel, tmp_path):
    path = quantize_statically(
        encoder(), tmp_path / "m.onnx", form, activations, weight_type, per_channel
    )
    file, report = convert_and_compare(path, 35)
    assert [layer.outputs[0].dtype.itemsize for layer in layers_of(file)] == [1] * 3
    assert_scales_kept(path, file)
    assert "float   LayerNormalization" in report


@STATIC
@pytest.mark.parametrize("network", [classifier, encoder])
def test_static_on_micro(network, activations, weight_type, per_channel, tmp_path):
    path = quantize_statically(
        network(), tmp_path / "m.onnx", QuantFormat.QDQ, activations, weight_type, per_channel
    )
    micro, feeds = targets.load("micro"), models.random_feeds(onnx.load(path))
    file = micro.convert(path, *shape_flags(feeds))
    assert snr(micro.run(file, feeds), oracle.run(path, feeds)) > 35
    if weight_type == QuantType.QInt8:  # it has no layers for weights with a zero point
        assert {layer.outputs[0].dtype.name for layer in layers_of(file)} == {"int8"}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("network", [classifier, encoder])
def test_dynamic(network, weight_type, per_channel, tmp_path):
    path = tmp_path / "m.onnx"
    quantization.quantize_dynamic(network(), path, **options(weight_type, per_channel))
    file, _ = convert_and_compare(path, 30)
    hybrid = [layer for layer in layers_of(file) if layer.inputs[1].dtype == np.int8]
    assert len(hybrid) == 3  # of the classifier's, all but the depthwise one
    assert_scales_kept(path, file)
    assert not {"ROUND", "REDUCE_MIN"} & file.ops.keys()
