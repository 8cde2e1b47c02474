"""Each of LiteRT's integer and hybrid kernels, as `--quantize` uses it, on both kernel sets."""

import numpy as np
import pytest

from support import kerf, litert, models, oracle, quantized
from support.integer_cases import (
    BITS,
    CODES,
    DB_PER_BIT,
    IMAGE,
    INTERPOLATED,
    LACKS_16_BITS,
    OPERATORS,
    SAMPLES,
    between_convolutions,
    build,
    least_snr,
)
from support.interface import Interface

SLOW = {"SQRT", "RSQRT", "EXP", "LOG", "GELU", "SOFTMAX"}
SLOW_IN = {
    "int8": SLOW | {"ABS", "HARD_SWISH", "PRELU", "AVERAGE_POOL_2D"},
    "int16x8": SLOW | LACKS_16_BITS,
}


def convert_and_compare(model, flags, snr, calibrated=True):
    samples = [models.random_feeds(model, seed) for seed in range(SAMPLES)]
    file, _ = quantized.convert(model, flags, samples if calibrated else [])
    Interface(model, flags).assert_kept_by(file)
    expected = [oracle.run(model, feeds) for feeds in samples]
    for kernels in litert.KERNELS:
        actual = [litert.run_on_reals(file, feeds, kernels) for feeds in samples]
        assert min(quantized.snrs(actual, expected)) >= snr, kernels
    return file


def dtypes_made_by(file, builtin):
    return {op.outputs[0].dtype for op in file.operators if op.name == builtin}


def assert_nothing_is_dead(file):
    read = {x for op in file.operators for x in op.inputs} | set(file.outputs)
    assert [op.name for op in file.operators if op.outputs[0] not in read] == []


@pytest.mark.parametrize("integer_only", [False, True])
@pytest.mark.parametrize("mode", BITS)
@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name, mode, integer_only):
    builtin = name.split()[0]
    model = between_convolutions(OPERATORS[name])
    flags = ["--quantize", mode, *["--integer-only"] * integer_only]
    if integer_only and builtin == "HARD_SWISH":
        builtin = "MUL"  # of the input and a gate
    if integer_only and mode == "int16x8" and builtin in LACKS_16_BITS:
        with pytest.raises(kerf.Refused, match="no integer kernel"):
            convert_and_compare(model, flags, 0)
        return
    bits = min(BITS[mode], 14) if builtin in INTERPOLATED else BITS[mode]
    file = convert_and_compare(model, flags, least_snr(bits))

    stays_float = not integer_only and builtin in SLOW_IN[mode]
    assert dtypes_made_by(file, builtin) == {np.dtype(np.float32 if stays_float else CODES[mode])}
    assert dtypes_made_by(file, "CONV_2D") == {np.dtype(CODES[mode])}
    if integer_only:
        assert [op.name for op in file.operators if op.outputs[0].dtype.kind == "f"] == [
            "DEQUANTIZE"
        ]
    assert_nothing_is_dead(file)


@pytest.mark.parametrize("io_type", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("mode", BITS)
@pytest.mark.parametrize("name", ["ADD", "PAD", "SOFTMAX", "DEPTHWISE_CONV_2D"])
def test_integer_interface(name, mode, io_type):
    flags = ["--quantize", mode, "--integer-only", "--io-type", io_type]
    bits = min(BITS[mode], np.iinfo(io_type).bits, 14 if name in INTERPOLATED else 16)
    file = convert_and_compare(between_convolutions(OPERATORS[name]), flags, least_snr(bits))
    assert all(len(tensor.scales) == 1 for tensor in file.inputs + file.outputs)
    assert all(tensor.dtype.kind != "f" for tensor in file.tensors[0])
    assert_nothing_is_dead(file)


def test_an_input_that_decides_sizes_is_not_rounded():
    model = models.build('(float[1,2,4,4] x, float[4] s) => (y) { y = Resize(x, "", s) }')
    samples = [{"x": models.random(1, 2, 4, 4), "s": np.float32([1, 1, 2.5, 3])}]
    with pytest.raises(kerf.Refused, match='sizes are computed from the input "s"'):
        quantized.convert(model, ["--quantize", "int8", "--io-type", "int8"], samples)


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
@pytest.mark.parametrize("per_tensor", [False, True])
def test_xnnpack_takes_all_of_an_int8_layer(name, per_tensor):
    flags = ["--quantize", "int8", *["--per-tensor"] * per_tensor]
    file = convert_and_compare(between_convolutions(OPERATORS[name]), flags, least_snr(8))
    assert litert.undelegated(file) == []


@pytest.mark.parametrize(
    ("builtin", "text"),
    [
        ("ARG_MAX", "y = ArgMax<axis=1>(a)"),
        ("ARG_MIN", "y = ArgMin<axis=1>(a)"),
        ("LESS", "y = Less(a, b)"),
        ("LESS_EQUAL", "y = GreaterOrEqual(a, map)"),
    ],
)
@pytest.mark.parametrize("magnitude", [1e-3, 1, 1e3])
def test_decisions(builtin, text, magnitude):
    """Only values within a few of 255 steps of each other can swap places."""
    model = build(
        f"(float{list(IMAGE)} x) => (y) {{ a = Conv(x, first) b = Conv(x, second) {text} }}"
    )
    feeds = {"x": models.random(*IMAGE) * np.float32(magnitude)}
    flags = ["--quantize", "int8", "--integer-only", *quantized.NO_FLOOR]
    file, _ = quantized.convert(model, flags, [feeds])
    assert [op.inputs[0].dtype for op in file.operators if op.name == builtin] == [np.int8]
    for kernels in litert.KERNELS:
        assert np.mean(litert.run(file, feeds, kernels)[0] == oracle.run(model, feeds)[0]) > 0.9


# ---- Weights only ----

# Of the weights alone; a hybrid layer also rounds its input to 8 bits. float16 has 11 bits, and a
# block of 32 weights spans only 4 deviations.
WEIGHT_SNR = {"fp16": DB_PER_BIT * 11, "dynamic": DB_PER_BIT * 6, "int4": DB_PER_BIT * 3}

LAYERS = {
    "dense": ("MatMul(x, w)", (5, 256), (256, 64)),
    "dense of rank 3": ("MatMul(x, w)", (2, 3, 256), (256, 67)),
    "dense of any batch": ("MatMul(x, w)", ("N", "T", 256), (256, 64)),
    "dense of odd depth": ("MatMul(x, w)", (5, 255), (255, 64)),
    "dense of even depth": ("MatMul(x, w)", (5, 250), (250, 64)),
    "dense of three outputs": ("MatMul(x, w)", (50, 4096), (4096, 3)),
    "dense of one output": ("MatMul(x, w)", (50, 8192), (8192, 1)),
    "conv": ("Conv<pads=[1,1,1,1]>(x, w)", (2, 32, 6, 6), (32, 32, 3, 3)),
    "dilated": ("Conv<dilations=[2,2]>(x, w)", (2, 32, 7, 7), (32, 32, 3, 3)),
    "pointwise": ("Conv(x, w)", (2, 128, 4, 4), (64, 128, 1, 1)),
    "grouped": ("Conv<group=2>(x, w)", (2, 64, 6, 6), (32, 32, 3, 3)),
    "depthwise": ("Conv<group=512>(x, w)", (1, 512, 6, 6), (512, 1, 5, 5)),
    "transposed": ("ConvTranspose<strides=[2,2]>(x, w)", (2, 32, 4, 4), (32, 32, 3, 3)),
}


def layer(name, activation="Relu"):
    text, shape, weights = LAYERS[name]
    return models.build(
        f"(float[{','.join(map(str, shape))}] x) => (y) {{ t = {text} y = {activation}(t) }}",
        {"w": models.random(*weights)},
    )


def weights_of(file):
    return max((x for x in file.tensors[0] if x.is_constant), key=lambda x: np.prod(x.shape))


@pytest.mark.parametrize("mode", ["fp16", "dynamic", "dynamic --per-tensor", "int4"])
@pytest.mark.parametrize("name", LAYERS)
def test_layer_with_coded_weights(name, mode):
    mode, *more = mode.split()
    file = convert_and_compare(layer(name), ["--quantize", mode, *more], WEIGHT_SNR[mode], False)
    if name == "depthwise" and mode != "fp16":  # it has few weights for each scale
        assert weights_of(file).dtype == np.float32
        return
    assert weights_of(file).dtype == (np.float16 if mode == "fp16" else np.int8)
    assert not set(litert.undelegated(file)) & {"FULLY_CONNECTED", "CONV_2D", "TRANSPOSE_CONV"}
    is_hybrid = mode != "fp16" and not (name == "grouped" and more)
    assert file.ops["DEQUANTIZE"] == (0 if is_hybrid else 1)


def test_int4_weights_are_packed_in_blocks():
    file = convert_and_compare(layer("dense"), ["--quantize", "int4"], WEIGHT_SNR["int4"], False)
    weights = weights_of(file)
    assert (weights.is_packed, weights.block_size) == (True, 32)
    assert len(file.content) < 0.75 * np.prod(weights.shape)


def test_int4_rows_of_one_block_get_eight_bits():
    """LiteRT 2.2 and older misread packed weights with one scale for each row."""
    model = models.build(
        "(float[5,32] x) => (y) { y = MatMul(x, w) }", {"w": models.random(32, 64)}
    )
    file = convert_and_compare(model, ["--quantize", "int4"], WEIGHT_SNR["dynamic"], False)
    assert (weights_of(file).dtype, weights_of(file).is_packed) == (np.int8, False)


@pytest.mark.parametrize("mode", ["fp16", "dynamic", "int4", "int8"])
def test_shared_weights_are_written_once(mode):
    weights = models.random(256, 256) / 16
    model = models.build(
        "(float[4,256] x) => (y) { a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w) }", {"w": weights}
    )
    snr = WEIGHT_SNR.get(mode, WEIGHT_SNR["dynamic"]) - DB_PER_BIT  # for two layers
    file = convert_and_compare(model, ["--quantize", mode], snr, mode == "int8")
    bytes_each = {"fp16": 2, "int4": 0.5}.get(mode, 1)
    assert len(file.content) < 1.5 * bytes_each * weights.size


# ---- Faults of the runtime ----


@pytest.mark.parametrize("mode", BITS)
@pytest.mark.parametrize("shut", [-1e9, np.finfo(np.float32).min])
def test_a_mask_does_not_wrap_when_it_is_quantized(mode, shut):
    """The builtin QUANTIZE converts to int32 before it clamps."""
    model = models.build("(float[16,32] x) => (y) { y = Softmax(x) }")
    x = models.random(16, 32) + 16  # so that the zero point is negative
    x[:, ::3] = shut
    file, _ = quantized.convert(model, ["--quantize", mode, "--integer-only"], [{"x": x}])
    for kernels in litert.KERNELS:
        actual = litert.run(file, {"x": x}, kernels)
        assert quantized.snr(actual, oracle.run(model, {"x": x})) >= least_snr(8)


def test_an_integer_sum_keeps_an_operand_that_others_read():
    """The memory planner would let the product overwrite t, through the reshape."""
    model = between_convolutions("""t = Add(a, b) u = Reshape(t, folded) v = Reshape(b, folded)
        p = Mul(u, v) q = ReduceMean(p, rows) s = ReduceMax(q) r = Add(t, s)""")
    convert_and_compare(model, ["--quantize", "int8", "--integer-only"], least_snr(8))


@pytest.mark.parametrize("kernels", litert.KERNELS)
def test_an_int4_layer_follows_a_resize_that_keeps_the_number_of_rows(kernels):
    model = layer("dense of any batch")
    file, _ = quantized.convert(model, ["--quantize", "int4"])
    interpreter = litert.load(file, kernels).interpreter
    for shape in [(2, 3, 256), (3, 2, 256)]:
        x = models.random(*shape)
        [actual] = interpreter.get_signature_runner()(x=x).values()
        assert actual.shape == (*shape[:2], 64)
        assert quantized.snr([actual], oracle.run(model, {"x": x})) >= WEIGHT_SNR["int4"]


@pytest.mark.parametrize("shape", ["4,9", "N,M,64"])
def test_an_input_that_is_only_passed_on_has_its_scale(shape):
    model = models.build(f"(float[{shape}] x) => (y) {{ y = Identity(x) }}")
    file = convert_and_compare(model, ["--quantize", "int8", "--io-type", "int8"], least_snr(8))
    assert file.inputs[0].scales == file.outputs[0].scales != ()
