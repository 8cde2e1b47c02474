"""Operators on codes, against ONNX Runtime. Whole models are in passes/quantize."""

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import kerf, litert, oracle, tflite
from support.check import assert_refused, check
from support.models import random
from support.quantized import snr

BYTES = [np.int8, np.uint8]
FASTER_IN_FLOAT = {"SOFTMAX", "AVERAGE_POOL_2D"}


def codes(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    generator = np.random.default_rng([seed, *shape])
    return generator.integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape, about=0.02):
    return np.float32(about * np.exp(random(*shape, seed=1) / 3))


def zero(dtype, offset=0):
    """A zero point at this distance from the middle code."""
    return dtype((np.iinfo(dtype).min + np.iinfo(dtype).max + 1) // 2 + offset)


def build(nodes, feeds, constants):
    """A model whose output is `y`. A constant may be a TensorProto."""
    inputs = ", ".join(
        f"{TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(x.dtype)).lower()}"
        f"{list(x.shape) or ''} {name}"
        for name, x in feeds.items()
    )
    graph = onnx.parser.parse_graph(f"test ({inputs}) => (y) {{ {nodes} }}")
    for name, x in constants.items():
        is_tensor = isinstance(x, TensorProto)
        graph.initializer.append(x if is_tensor else numpy_helper.from_array(np.asarray(x)))
        graph.initializer[-1].name = name
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def results(model, feeds):
    """The file, ONNX Runtime's output, and that of each of kerf's runners."""
    file = tflite.describe(kerf.convert(model, "--keep-io-types"))
    actual = [litert.run(file, feeds, kernels)[0] for kernels in litert.KERNELS]
    actual.append(kerf.evaluate(model, feeds)[0])
    [expected] = oracle.run(model, feeds)
    assert {(y.dtype, y.shape) for y in actual} == {(expected.dtype, expected.shape)}
    return file, expected, actual


def check_exactly(nodes, feeds, constants):
    return check(build(nodes, feeds, constants), feeds, tolerance=1e-6)


def check_within_a_step(nodes, feeds, constants, step=1):
    file, expected, actual = results(build(nodes, feeds, constants), feeds)
    assert len(np.unique(expected)) > 4, "the case says little"
    for y in actual:
        assert np.abs(y.astype(float) - expected).max() <= step * 1.001
    return file


def check_noise(nodes, feeds, constants, least):
    file, expected, actual = results(build(nodes, feeds, constants), feeds)
    assert min(snr([y], [expected]) for y in actual) > least
    return file


def only(file, name):
    [operator] = [operator for operator in file.operators if operator.name == name]
    return operator


def assert_all_integer(file):
    assert all(op.outputs[0].dtype.kind in "iu" for op in file.operators), file.ops


# ---- QuantizeLinear and DequantizeLinear ----

GRAINS = {
    "tensor": ("", ()),
    "axis": ("", (8,)),
    "last axis": ("<axis=-1>", (6,)),
    "blocks": ("<axis=1, block_size=4>", (2, 2, 6)),
    "ragged blocks": ("<axis=2, block_size=4>", (2, 8, 2)),
}


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("grain", GRAINS)
@pytest.mark.parametrize("dtype", [*BYTES, np.int16, np.uint16])
def test_conversions(dtype, grain, is_constant):
    attributes, shape = GRAINS[grain]
    given = {"s": np.asarray(scales(*shape)), "z": codes(*shape, dtype=dtype) // dtype(2)}
    fed, constants = ({}, given) if is_constant else (given, {})
    data = {"Quantize": random(2, 8, 6), "Dequantize": codes(2, 8, 6, dtype=dtype)}
    for op, x in data.items():
        check_exactly(f"y = {op}Linear{attributes}(x, s, z)", {"x": x} | fed, constants)


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_codes_that_are_returned_round_ties_to_even_and_saturate(domain):
    x = np.float32([*np.arange(-20, 20), 1e30, -1e30, np.inf, -np.inf])
    check_exactly(
        f"y = {domain}QuantizeLinear(x, s, z)", {"x": x}, {"s": np.float32(2), "z": np.int8(3)}
    )


def test_half_scales():
    constants = {"s": np.float16(0.0625), "z": np.uint8(100)}
    nodes = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    check_within_a_step(nodes, {"x": random(3, 7, dtype=np.float16)}, constants, 0.0625)


def test_int32_is_dequantized():
    x = codes(4, 3, dtype=np.int32)
    check_exactly("y = DequantizeLinear(x, s)", {"x": x}, {"s": scales(3)})


@pytest.mark.parametrize("x", [random(3, 50), np.abs(random(7)), np.zeros((2, 2), np.float32)])
@pytest.mark.parametrize("outputs", ["y, s, z", "q, y, z", "q, s, y"])
def test_dynamic_quantize(x, outputs):
    check_exactly(f"{outputs} = DynamicQuantizeLinear(x)", {"x": x}, {})


def nibbles(element_type, *shape):
    values = codes(*shape) % 16 - np.int8(8 if element_type == TensorProto.INT4 else 0)
    return helper.make_tensor("", element_type, shape, values.ravel().tolist())


@pytest.mark.parametrize("element_type", [TensorProto.INT4, TensorProto.UINT4])
def test_initializers_of_four_bits(element_type):
    constants = {"w": nibbles(element_type, 5, 7), "s": scales(7), "z": nibbles(element_type, 7)}
    nodes = "d = DequantizeLinear(w, s, z) t = Transpose(d) y = Add(x, t)"
    check_exactly(nodes, {"x": random(7, 5)}, constants)


@pytest.mark.parametrize("element_type", [TensorProto.INT4, TensorProto.UINT4])
def test_blocks_of_four_bits_stay_packed(element_type):
    constants = {
        "w": nibbles(element_type, 128, 24),
        "s": scales(4, 24),
        "z": nibbles(element_type, 4, 24),
    }
    nodes = "d = DequantizeLinear<axis=0, block_size=32>(w, s, z) y = MatMul(x, d)"
    file = check_noise(nodes, {"x": random(2, 3, 128)}, constants, 35)
    assert any(tensor.is_packed and tensor.block_size == 32 for tensor in file.tensors[0])


@pytest.mark.parametrize("element_type", [TensorProto.INT4, TensorProto.UINT4])
def test_activations_of_four_bits(element_type):
    constants = {"s": np.float32(0.15), "z": nibbles(element_type)}
    nodes = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    check_exactly(nodes, {"x": random(7, 9)}, constants)


@pytest.mark.parametrize(
    ("nodes", "constants", "phrase"),
    [
        ("y = QuantizeLinear(x, s, z)", {"z": nibbles(TensorProto.INT4, 1)}, "int4"),
        ("y = QuantizeLinear<output_dtype=17>(x, s)", {}, "float8e4m3fn"),
        ("y = QuantizeLinear(x, t)", {"t": scales(5)}, "5"),
        ("y = QuantizeLinear<axis=2>(x, t)", {"t": scales(4)}, "axis 2"),
        ("y = QuantizeLinear<block_size=2>(x, t)", {"t": scales(2, 3)}, "the scale must have"),
        ("y = QuantizeLinear<block_size=-2>(x, t)", {"t": scales(2, 2)}, "block_size"),
        ("y = DequantizeLinear(x, s)", {}, "float32"),
        (
            "y = com.microsoft.MatMulNBits<K=4, N=2, block_size=16>(x, w, s)",
            {"w": codes(2, 1, 7)},
            "the weights must fill",
        ),
    ],
)
def test_refusals(nodes, constants, phrase):
    assert_refused(build(nodes, {"x": random(2, 4)}, {"s": np.float32(1)} | constants), phrase)


# ---- From codes to codes ----


def encodings(dtype, result_scale):
    return {
        "xs": np.float32(0.03),
        "xz": zero(dtype, -9),
        "ys": np.float32(result_scale),
        "yz": zero(dtype, 5),
    }


def symmetric(*shape):
    """Seven bits: with eight, ONNX Runtime's products with uint8 saturate on some processors."""
    return codes(*shape, dtype=np.int8, seed=2) // np.int8(2)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("attributes", "image", "filter", "kernel"),
    [
        ("<pads=[1,1,1,1]>", (7, 6), (6, 4, 3, 3), "CONV_2D"),
        ("<pads=[2,0,1,3], strides=[2,2]>", (7, 6), (6, 4, 3, 3), "CONV_2D"),
        ("<group=2, dilations=[2,1]>", (7, 6), (6, 2, 2, 3), "CONV_2D"),
        ("<group=4, pads=[1,1,1,1]>", (7, 6), (8, 1, 3, 3), "DEPTHWISE_CONV_2D"),
        ("<group=4, pads=[3,3,3,3]>", (9, 8), (4, 1, 7, 7), "DEPTHWISE_CONV_2D"),
        ("<pads=[1,1]>", (11,), (6, 4, 3), "CONV_2D"),
    ],
)
def test_qlinear_conv(attributes, image, filter, kernel, per_channel, dtype):
    shape = filter[:1] if per_channel else ()
    constants = encodings(dtype, 0.5) | {
        "w": symmetric(*filter),
        "ws": scales(*shape),
        "wz": np.zeros(shape, np.int8),
        "b": codes(filter[0], dtype=np.int16).astype(np.int32),
    }
    nodes = f"y = QLinearConv{attributes}(x, xs, xz, w, ws, wz, ys, yz, b)"
    file = check_within_a_step(nodes, {"x": codes(2, 4, *image, dtype=dtype)}, constants)
    assert_all_integer(file)
    assert only(file, kernel).inputs[1].scales == tuple(np.ravel(constants["ws"]))


def test_asymmetric_weights_stay_uint8():
    weights = {"w": codes(6, 4, 3, 3), "ws": scales(), "wz": np.uint8(117)}
    nodes = "y = QLinearConv(x, xs, xz, w, ws, wz, ys, yz)"
    file = check_within_a_step(nodes, {"x": codes(1, 4, 7, 6)}, encodings(np.uint8, 0.5) | weights)
    assert only(file, "CONV_2D").inputs[1].zeros == (117,)
    assert "QUANTIZE" not in file.ops


def test_weights_that_no_kernel_takes_are_right_in_float():
    weights = {"w": codes(9, 5), "ws": scales(5), "wz": codes(5) // 8 + np.uint8(110)}
    nodes = "y = QLinearMatMul(x, xs, xz, w, ws, wz, ys, yz)"
    check_within_a_step(nodes, {"x": codes(4, 9)}, encodings(np.uint8, 0.3) | weights)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("node", "weights", "data"),
    [
        ("QLinearMatMul(x, xs, xz, w, ws, wz, ys, yz)", (9, 5), (2, 4, 9)),
        ("com.microsoft.QGemm(x, xs, xz, w, ws, wz, b, ys, yz)", (9, 5), (4, 9)),
        (
            "com.microsoft.QGemm<transA=1, transB=1, alpha=0.7>(x, xs, xz, w, ws, wz, b, ys, yz)",
            (5, 9),
            (9, 4),
        ),
    ],
)
def test_qlinear_products(node, weights, data, dtype):
    constants = encodings(dtype, 0.3) | {
        "w": symmetric(*weights),
        "ws": scales(5),
        "wz": np.zeros(5, np.int8),
        "b": codes(5, dtype=np.int16).astype(np.int32),
    }
    file = check_within_a_step(f"y = {node}", {"x": codes(*data, dtype=dtype)}, constants)
    assert_all_integer(file)
    assert file.ops["FULLY_CONNECTED"] == 1


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("node", "result_scale"),
    [
        ("QLinearAdd(x, xs, xz, v, vs, vz, ys, yz)", 0.05),
        ("QLinearAdd(x, xs, xz, c, vs, vz, ys, yz)", 0.05),
        ("QLinearMul(c, vs, vz, x, xs, xz, ys, yz)", 0.08),
        ("QLinearSigmoid(x, xs, xz, ys, yz)", 1 / 255),
        ("QLinearLeakyRelu<alpha=0.2>(x, xs, xz, ys, yz)", 0.04),
        ("QLinearSoftmax<opset=13, axis=1>(x, xs, xz, ys, lowest)", 1 / 256),
        ("QLinearSoftmax<opset=11, axis=2>(x, xs, xz, ys, lowest)", 1 / 256),
        ("QLinearConcat<axis=1>(ys, yz, x, xs, xz, v, vs, vz)", 0.03),
        ("QLinearAveragePool<kernel_shape=[2,2], strides=[2,2]>(x, xs, xz, xs, xz)", 0),
        ("QLinearAveragePool<kernel_shape=[3,3], channels_last=1>(x, xs, xz, xs, xz)", 0),
        ("QLinearGlobalAveragePool(x, xs, xz, ys, yz)", 0.01),
        ("QLinearGlobalAveragePool<channels_last=1>(x, xs, xz, ys, yz)", 0.01),
    ],
)
def test_qlinear_operators(node, result_scale, dtype):
    feeds = {"x": codes(2, 3, 6, 4, dtype=dtype), "v": codes(2, 3, 6, 4, dtype=dtype, seed=1)}
    constants = encodings(dtype, result_scale) | {
        "vs": np.float32(0.017),
        "vz": zero(dtype, 20),
        "c": codes(3, 1, 4, dtype=dtype),
        "lowest": zero(dtype, -128),
    }
    file = check_within_a_step(f"y = com.microsoft.{node}", feeds, constants)
    floats = {op.name for op in file.operators if op.outputs[0].dtype.kind == "f"}
    assert floats <= {"DEQUANTIZE", *FASTER_IN_FLOAT, *["LOGISTIC"] * (result_scale == 1 / 255)}


def test_qlinear_where():
    feeds = {"c": random(4, 5, dtype=bool), "x": codes(4, 5), "v": codes(4, 5, seed=1)}
    nodes = "y = com.microsoft.QLinearWhere(c, x, xs, xz, v, ys, yz, xs, xz)"
    check_within_a_step(nodes, feeds, encodings(np.uint8, 0.02))


# ---- Sums of integers ----


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("depth", [7, 257, 258, 5000, 20000, 33000])
def test_matmul_integer_is_exact(depth, is_constant):
    """Codes near the top give sums far beyond what float32 holds."""
    x, w = codes(3, depth) | np.uint8(0xE0), codes(depth, 4) | np.uint8(0xC0)
    zeros = {"xz": np.uint8(3), "wz": np.uint8([0, 1, 255, 7])}
    fed, constants = ({}, {"w": w}) if is_constant else ({"w": w}, {})
    check_exactly("y = MatMulInteger(x, w, xz, wz)", {"x": x} | fed, constants | zeros)


@pytest.mark.parametrize("channels", [4, 128])
def test_conv_integer_is_exact(channels):
    x, w = codes(1, channels, 5, 4) | np.uint8(0xE0), codes(4, channels // 2, 3, 3) | np.uint8(0xC0)
    nodes = "y = ConvInteger<group=2, pads=[1,1,1,1]>(x, w, xz, wz)"
    check_exactly(nodes, {"x": x}, {"w": w, "xz": np.uint8(9), "wz": np.uint8(2)})


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    "nodes",
    [
        "y = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz, b)",
        "q, s, z = DynamicQuantizeLinear(x) "
        "y = com.microsoft.MatMulIntegerToFloat(q, w, s, ws, z, wz, b)",
        "q, s, z = DynamicQuantizeLinear(x) i = MatMulInteger(q, w, z, wz) f = Cast<to=1>(i) "
        "t = Mul(ws, s) m = Mul(t, f) y = Add(m, b)",
    ],
)
def test_dynamic_products_are_hybrid(nodes, dtype):
    zeros = np.zeros(6, dtype) if dtype == np.int8 else codes(6) // 8 + np.uint8(110)
    weights = symmetric(40, 6) if dtype == np.int8 else codes(40, 6)
    constants = {"w": weights, "ws": scales(6), "wz": zeros, "b": random(6)}
    file = check_noise(nodes, {"x": random(2, 5, 40)}, constants, 35)
    [layer] = [op for op in file.operators if len(op.inputs) == 3 and op.inputs[1].scales]
    assert layer.inputs[1].scales == tuple(constants["ws"])
    assert layer.inputs[0].dtype == np.float32
    assert "ROUND" not in file.ops


@pytest.mark.parametrize("zeros", ["none", "packed", "float"])
@pytest.mark.parametrize(
    ("bits", "depth", "block", "is_hybrid"),
    [
        (4, 96, 32, True),
        (4, 150, 64, True),
        (4, 32, 32, True),
        (4, 48, 16, False),
        (2, 96, 32, True),
        (8, 64, 64, True),
        (8, 96, 32, True),
    ],
)
def test_matmul_n_bits(bits, depth, block, is_hybrid, zeros):
    if zeros == "float" and bits != 4:
        zeros = "packed"  # ONNX Runtime takes no other
    blocks = -(-depth // block)
    constants = {
        "w": codes(10, blocks, block * bits // 8),
        "s": scales(10, blocks) * np.sign(random(10, blocks)) * (random(10, blocks, seed=2) < 1.5),
        "z": codes(10, -(-blocks * bits // 8))
        if zeros == "packed"
        else np.float32(codes(10, blocks) % 16),
        "b": random(10),
    }
    operands = 'x, w, s, "", "", b' if zeros == "none" else 'x, w, s, z, "", b'
    attributes = f"K={depth}, N=10, bits={bits}, block_size={block}"
    nodes = f"y = com.microsoft.MatMulNBits<{attributes}>({operands})"
    file = check_noise(nodes, {"x": random(2, 3, depth)}, constants, 35)
    read = [op.inputs[1] for op in file.operators if op.name == "FULLY_CONNECTED"]
    assert any(weights.dtype == np.int8 for weights in read) == is_hybrid
    assert any(weights.is_packed for weights in read) == (is_hybrid and blocks > 1)


def test_fractional_zero_points():
    constants = {"w": codes(8, 2, 16), "s": scales(8, 2), "z": random(8, 2) + 8}
    nodes = "y = com.microsoft.MatMulNBits<K=64, N=8, block_size=32>(x, w, s, z)"
    check_noise(nodes, {"x": random(3, 64)}, constants, 100)


# ---- Dequantize, a float op, quantize ----


def between_codes(nodes, after="t"):
    return (
        "xq = QuantizeLinear(x, xs, xz) d = DequantizeLinear(xq, xs, xz) "
        f"{nodes} yq = QuantizeLinear({after}, ys, yz) y = DequantizeLinear(yq, ys, yz)"
    )


def assert_integer_within(file):
    assert file.ops["DEQUANTIZE"] == 1, file.ops
    first = [op.name for op in file.operators].index("QUANTIZE")
    assert {op.name for op in file.operators[:first]} <= {"MUL", "RESHAPE"}  # the input's clamp
    assert all(op.outputs[0].dtype.kind == "i" for op in file.operators[first:-1]), file.ops


FILTER = {"w": symmetric(6, 4, 3, 3), "ws": scales(6, about=0.002), "b": random(6)}
CONV = "f = DequantizeLinear<axis=0>(w, ws) c = Conv<pads=[1,1,1,1]>(d, f, b)"


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("t = Clip(c, low, high)", {"low": np.float32(-0.3), "high": np.float32(0.9)}),
        ("t = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(c)", {}),
        ("t = Add(c, shift)", {"shift": random(6, 1, 1)}),
        (
            "t = BatchNormalization(c, gamma, b, b, variance)",
            {"gamma": np.float32([1, -1, 0.5, 0.7, -0.2, 2]), "variance": scales(6, about=1)},
        ),
    ],
)
def test_what_follows_a_convolution_stays_integer(nodes, constants, dtype):
    constants = encodings(dtype, 0.04) | FILTER | constants
    feeds = {"x": random(1, 4, 8, 6)}
    assert_integer_within(
        check_within_a_step(between_codes(f"{CONV} {nodes}"), feeds, constants, 0.04)
    )


def test_sixteen_bit_activations():
    constants = {"xs": np.float32(2e-4), "ys": np.float32(3e-4)} | FILTER
    for dtype in np.int16, np.uint16:
        constants |= {"xz": zero(dtype), "yz": zero(dtype)}
        file = check_noise(between_codes(CONV, "c"), {"x": random(1, 4, 8, 6)}, constants, 60)
        assert only(file, "CONV_2D").inputs[0].dtype == np.int16


def test_half_precision_models_keep_their_codes():
    constants = encodings(np.int8, 0.04) | FILTER
    constants |= {name: constants[name].astype(np.float16) for name in ("xs", "ys", "ws", "b")}
    feeds = {"x": random(1, 4, 8, 6, dtype=np.float16)}
    file = check_within_a_step(between_codes(CONV, "c"), feeds, constants, 0.045)
    assert only(file, "CONV_2D").inputs[0].dtype == np.int8


@pytest.mark.parametrize(
    "moves",
    [
        "p = MaxPool<kernel_shape=[2,2]>(q) e = Pad(p, pads, xz) j = Concat<axis=1>(e, e)",
        "j, rest = Split<axis=2, num_outputs=2>(q)",
        "r = Reshape(q, seven) j = Transpose(r)",
    ],
)
def test_codes_are_moved_as_integers(moves):
    nodes = f"q = QuantizeLinear(x, xs, xz) {moves} y = DequantizeLinear(j, xs, xz)"
    lists = {"pads": [0, 0, 1, 0, 0, 0, 0, 2], "seven": [2, 2, 2, 2, 2, 2, 3]}
    constants = encodings(np.uint8, 1) | lists
    assert_integer_within(check_within_a_step(nodes, {"x": random(1, 4, 8, 6)}, constants, 0.03))


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [("", ()), ("<axis=0>", (50,)), ("<axis=1>", (8,)), ("<axis=1, block_size=4>", (50, 2))],
)
def test_only_the_gathered_rows_are_dequantized(attributes, shape):
    constants = {"w": codes(50, 8), "s": scales(*shape), "z": codes(*shape)}
    nodes = f"t = DequantizeLinear{attributes}(w, s, z) y = Gather(t, ids)"
    file = check_exactly(nodes, {"ids": np.int64([[3, 49, -1], [0, 7, 7]])}, constants)
    assert [t.dtype for t in file.tensors[0] if t.shape == (50, 8)] == [np.uint8]
