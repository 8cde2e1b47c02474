"""Floats of 8 bits or fewer, as weights and between quantizing and dequantizing."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support import kerf, oracle
from support.check import assert_refused, check
from support.models import build, random
from support.nodes import reference

FLOAT8 = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))


def all_numbers(name):
    return np.arange(16 if name == "FLOAT4E2M1" else 256, dtype=np.uint8).view(dtype_of(name))


@pytest.mark.parametrize("name", [*FLOAT8, "FLOAT8E8M0", "FLOAT4E2M1"])
def test_every_code(name):
    numbers = all_numbers(name)
    model = build("() => (y) { y = Cast<to = 1>(w) }", {"w": numbers}, opset=24)
    np.testing.assert_array_equal(kerf.evaluate(model, {})[0], numbers.astype(np.float32))


def test_weights():
    text = "(float[N,3] x) => (y) { f = DequantizeLinear(w, s) y = MatMul(x, f) }"
    weights = (random(3, 4) * 50).astype(dtype_of(FLOAT8[0]))
    assert not check(build(text, {"w": weights, "s": abs(random(4))}, opset=21)).ops["MUL"]


LAYERS = {
    "one scale": ("float[N,96]", "MatMul(x, f)", (96, 128), (), ""),
    "by column": ("float[N,96]", "MatMul(x, f)", (96, 128), (128,), "<axis=1>"),
    "with a bias": (
        "float[N,128]",
        "Gemm<transB=1, alpha=0.3>(x, f, b)",
        (96, 128),
        (96,),
        "<axis=0>",
    ),
    "a filter": ("float[1,16,20,20]", "Conv(x, f, b)", (96, 16, 3, 3), (96,), "<axis=0>"),
    "transposed": ("float[1,32,4,4]", "ConvTranspose(x, f, b)", (32, 96, 2, 2), (96,), "<axis=1>"),
    "a table": ("int64[2,3]", "Gather(f, x)", (96, 128), (96,), "<axis=0>"),
}


def stored_size(model, target="litert", **options):
    """In bytes, once the file is known to be right."""
    file = check(model, target=target, **options)
    return len(file.content) if target == "litert" else file.path.stat().st_size


@pytest.mark.parametrize("target", ["litert", "onnx"])
@pytest.mark.parametrize("layer", LAYERS)
def test_weights_take_two_bytes_each(layer, target):
    data, node, shape, scales, axis = LAYERS[layer]
    weights = (random(*shape) * 50).astype(dtype_of(FLOAT8[0]))
    constants = {"w": weights, "s": np.float32(abs(random(*scales)) / 99)}
    constants |= {"b": random(96)} if "b)" in node else {}
    text = f"({data} x) => (y) {{ f = DequantizeLinear{axis}(w, s) y = {node} }}"
    assert stored_size(build(text, constants, opset=21), target) < 2 * weights.size + 4000


@pytest.mark.parametrize("name", [*FLOAT8, "FLOAT4E2M1"])
@pytest.mark.parametrize("is_power", [True, False])
def test_blocks_are_stored_in_float16_only_if_that_is_exact(name, is_power):
    text = """(float[N,128] x) => (y) {
        f = DequantizeLinear<axis=0, block_size=32>(w, s) y = MatMul(x, f) }"""
    weights, scales = random(128, 96).astype(dtype_of(name)), random(4, 96)
    scales = np.exp2(np.round(scales) if is_power else scales)
    model = build(text, {"w": weights, "s": scales}, opset=23)
    size = stored_size(model, expect=reference, tolerance=1e-6)
    assert size // weights.size == (2 if is_power else 4)


def test_weights_can_be_quantized_again():
    text = "(float[N,96] x) => (y) { f = DequantizeLinear(w, s) y = MatMul(x, f) }"
    weights = (random(96, 128) * 50).astype(dtype_of(FLOAT8[0]))
    model = build(text, {"w": weights, "s": 0.01}, opset=21)
    assert len(kerf.convert(model, "--quantize=dynamic")) < weights.size + 4000


def test_codes_that_are_rearranged():
    text = "(int64[N] i) => (y) { g = Gather(w, i) t = Transpose(g) y = DequantizeLinear(t, s) }"
    model = build(text, {"w": random(10, 4).astype(dtype_of(FLOAT8[2])), "s": 0.5}, opset=21)
    check(model, expect=reference)


def hard_cases(name):
    """Each number, each tie between two, the floats next to those, and numbers out of range."""
    numbers = all_numbers(name).astype(np.float32)
    numbers = np.unique(numbers[np.isfinite(numbers)])
    x = np.concatenate([numbers, (numbers[1:] + numbers[:-1]) / 2, numbers[[0, -1]] * 3])
    x = x[x != 0]
    return np.concatenate(
        [x, np.nextafter(x, np.float32(0)), np.nextafter(x, 2 * x), [0]], dtype="f"
    )


@pytest.mark.parametrize("target", ["litert", "onnx"])
@pytest.mark.parametrize("name", FLOAT8)
def test_activations(name, target):
    text = "(float[N] x) => (y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
    model = build(text, {"s": 0.25, "z": np.zeros((), dtype_of(name))}, opset=21)
    check(model, {"x": hard_cases(name) / 4}, tolerance=0, target=target)


@pytest.mark.parametrize("name", FLOAT8)
def test_cast_without_saturation(name):
    to = TensorProto.DataType.Value(name)
    text = f"(float[N] x) => (y) {{ q = Cast<to = {to}, saturate = 0>(x) y = Cast<to = 1>(q) }}"
    x = hard_cases(name)
    (y,) = kerf.evaluate(build(text, opset=21), {"x": x})
    oracle.assert_close(y, x.astype(dtype_of(name)).astype(np.float32), tolerance=0)


@pytest.mark.parametrize("nodes", ["y = Identity(q)", "y = Concat<axis = 0>(q, q)"])
def test_other_uses_are_refused(nodes):
    text = f"(float[2] x) => (y) {{ q = Cast<to = 17>(x) {nodes} }}"
    assert_refused(build(text, opset=21), "float8e4m3fn")
