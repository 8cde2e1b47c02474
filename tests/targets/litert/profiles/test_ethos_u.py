"""What kerf writes for an Ethos-U, Vela puts on the NPU whole, and it keeps its values."""

import numpy as np
import pytest

from support import kerf, litert, models, oracle, quantized
from support.corpus import CORPUS
from support.interface import Interface
from support.profiles import ethos_u

INT8 = ("--quantize", "int8", "--io-type", "int8")
INT16 = ("--quantize", "int16x8", "--io-type", "int16")

# Eight bits over normal data give about 40 dB, and each case rounds only a few times.
LEAST_SNR = 24

CONSTANTS = {
    "w": models.random(4, 4, 3, 3),
    "depthwise": models.random(4, 1, 3, 3),
    "doubling": models.random(8, 1, 3, 3),
    "broad": models.random(4, 1, 7, 7),
    "grouped": models.random(4, 2, 3, 3),
    "line": models.random(4, 4, 3),
    "left": models.random(5, 12),
    "right": models.random(12, 5),
    "slopes": models.random(4, 1, 1) / 4,
    "divisors": np.float32([1, 2, 3, 4]).reshape(4, 1, 1),
    "half": 0.5,
    "three": 3.0,
    "margins": [0, 0, 1, 2, 0, 0, 2, 1],
    "all_margins": [1, 1, 0, 0, 0, 2, 1, 0],
    "picks": [3, 0, 1, 1],
    "wide": [3, 4, 12, 12],
    "repeats": [1, 2, 1, 3],
    **{f"i{n}": [n] for n in (0, 1, 2, 3, 99)},
    "back": [-1],
    "far": [-999],
    "plane": [2, 3],
    "apart": [1, 3],
    **{f"x{n}": np.float32([1, 1, n, n]) for n in (2, 3, 4, 8, 16)},
    "x2x4": np.float32([1, 1, 2, 4]),
    "to23": [1, 4, 23, 23],
}

IMAGE = "1,4,12,12"
SAME = 'auto_pad="SAME_UPPER"'
LINEAR = 'mode="linear"'
ASYMMETRIC = f'{LINEAR}, coordinate_transformation_mode="asymmetric"'
CORNERS = f'{LINEAR}, coordinate_transformation_mode="align_corners"'
NEAREST_CORNERS = 'nearest_mode="round_prefer_ceil", coordinate_transformation_mode="align_corners"'

# The input's shape, the nodes, and the operators that must be written, less reshapes and
# transposes. Neighbours lie on the two sides of a limit.
ACCEPTED = [
    (IMAGE, "y = Conv<strides=[3,3], pads=[1,1,1,1]>(x, w)", "CONV_2D PAD"),
    ("1,4,13,13", f"y = Conv<strides=[3,3], {SAME}>(x, w)", "CONV_2D"),
    ("1,4,13,13", f"y = Conv<strides=[4,4], {SAME}>(x, w)", "CONV_2D STRIDED_SLICE"),
    (IMAGE, "y = Conv<strides=[4,4]>(x, w)", "CONV_2D"),
    (IMAGE, "y = Conv<strides=[4,4], pads=[1,1,1,1]>(x, w)", "CONV_2D PAD STRIDED_SLICE"),
    (IMAGE, "y = Conv<strides=[4,4], group=2>(x, grouped)", "CONV_2D STRIDED_SLICE"),
    (IMAGE, "y = Conv<strides=[4,5], dilations=[2,2]>(x, w)", "CONV_2D STRIDED_SLICE"),
    (IMAGE, "y = Conv<dilations=[3,4]>(x, w)", "CONV_2D"),
    ("3,4,12,12", "y = Conv<group=2>(x, grouped)", "CONV_2D"),
    (IMAGE, "y = Conv<group=4, strides=[3,3]>(x, depthwise)", "DEPTHWISE_CONV_2D"),
    (IMAGE, "y = Conv<group=4, strides=[4,6]>(x, depthwise)", "DEPTHWISE_CONV_2D STRIDED_SLICE"),
    (IMAGE, "y = Conv<group=4>(x, doubling)", "DEPTHWISE_CONV_2D"),
    (IMAGE, "y = Conv<group=4>(x, broad)", "DEPTHWISE_CONV_2D"),
    (IMAGE, "y = ConvTranspose<strides=[2,2]>(x, w)", "TRANSPOSE_CONV"),
    ("1,4,12", "y = ConvTranspose<strides=[2]>(x, line)", "TRANSPOSE_CONV"),
    (IMAGE, "y = ConvTranspose<strides=[2,1]>(x, w)", "CONV_2D PAD"),
    (IMAGE, "y = ConvTranspose<strides=[3,3]>(x, w)", "CONV_2D PAD"),
    (IMAGE, "y = ConvTranspose<strides=[2,2], output_padding=[1,1]>(x, w)", "CONV_2D PAD"),
    (IMAGE, f"a = Abs(x) y = AveragePool<kernel_shape=[8,8], {SAME}>(a)", "ABS AVERAGE_POOL_2D"),
    (
        IMAGE,
        f"a = Abs(x) y = AveragePool<kernel_shape=[9,8], {SAME}>(a)",
        "ABS AVERAGE_POOL_2D MUL PAD",
    ),
    (IMAGE, "y = MaxPool<kernel_shape=[4,4], strides=[4,4]>(x)", "MAX_POOL_2D"),
    (IMAGE, f"y = MaxPool<kernel_shape=[6,6], strides=[4,4], {SAME}>(x)", "MAX_POOL_2D PAD"),
    ("1,4,260,9", "y = MaxPool<kernel_shape=[256,1]>(x)", "MAX_POOL_2D"),
    ("1,32,5,5", "y = ReduceMean(x, plane)", "MEAN"),
    ("3,32,5,5", "y = ReduceMean(x, plane)", "MEAN"),
    (IMAGE, "y = ReduceMean(x, i1)", "MEAN"),
    ("2,3,40,3", "y = ReduceMean(x, apart)", "MEAN"),
    ("8,4096", "s = Mul(x, x) y = ReduceMean(s, i1)", "MEAN MUL"),
    ("8,4097", "s = Mul(x, x) y = ReduceMean(s, i1)", "MUL SUM"),
    ("2,65536", "y = ReduceMean(x, i0)", "MEAN"),
    ("2,65537", "y = ReduceMean(x, i0)", "CONCATENATION MEAN SLICE"),
    ("2,3,40,3", "y = ReduceSum(x, apart)", "SUM"),
    ("2,3,40,3", "y = ReduceMax(x, apart)", "REDUCE_MAX"),
    ("2,3,40,3", "y = ReduceMin(x, apart)", "MINIMUM SLICE"),
    (IMAGE, "y = Softmax<axis=1>(x)", "SOFTMAX"),
    ("256,256,2", "y = Softmax(x)", "SOFTMAX"),
    ("257,256,2", "y = Softmax(x)", "CONCATENATION SLICE SOFTMAX"),
    (IMAGE, "y = Resize(x, , x8)", "RESIZE_NEAREST_NEIGHBOR"),
    ("3,4,5,5", "y = Resize(x, , x2)", "CONCATENATION"),
    (IMAGE, "r = Resize(x, , x2) y = Concat<axis=0>(r, r)", "CONCATENATION"),
    (IMAGE, f"y = Resize<{NEAREST_CORNERS}>(x, , , to23)", "CONCATENATION SLICE"),
    (IMAGE, "y = Resize(x, , x16)", "CONCATENATION"),
    (IMAGE, "y = Resize(x, , x3)", "CONCATENATION"),
    (IMAGE, "y = Resize(x, , x2x4)", "CONCATENATION"),
    (IMAGE, f"y = Resize<{LINEAR}>(x, , x2)", "RESIZE_BILINEAR"),
    (IMAGE, f"y = Resize<{LINEAR}>(x, , x4)", "FULLY_CONNECTED"),
    (IMAGE, f"y = Resize<{ASYMMETRIC}>(x, , x4)", "RESIZE_BILINEAR"),
    (IMAGE, f"y = Resize<{CORNERS}>(x, , , to23)", "RESIZE_BILINEAR"),
    (IMAGE, f"y = Resize<{CORNERS}>(x, , x2)", "FULLY_CONNECTED"),
    (IMAGE, "y = Slice(x, i0, i99, i2, i2)", "STRIDED_SLICE"),
    (IMAGE, "y = Slice(x, i0, i99, i1, i2)", "STRIDED_SLICE"),
    ("64", "y = Slice(x, i1, i99, i0, i2)", "STRIDED_SLICE"),
    (IMAGE, "y = Slice(x, back, far, i1, back)", "CONCATENATION SLICE"),
    ("256", "y = Slice(x, back, far, i0, back)", "CONCATENATION SLICE"),
    (IMAGE, "y = Gather<axis=1>(x, picks)", "CONCATENATION SLICE"),
    (IMAGE, "y = Pad(x, all_margins)", "PAD"),
    (IMAGE, "y = Pad(x, margins, half)", "PADV2"),
    (IMAGE, 'y = Pad<mode="reflect">(x, margins)', "CONCATENATION SLICE"),
    (IMAGE, "y = Tile(x, repeats)", "TILE"),
    (IMAGE, "y = Expand(x, wide)", "CONCATENATION"),
    ("2,65536", "y = Transpose(x)", ""),
    ("2,65537", "y = Transpose(x)", "CONCATENATION SLICE"),
    ("2,2,256,256", "y = Transpose<perm=[2,1,0,3]>(x)", ""),
    ("2,2,257,256", "y = Transpose<perm=[2,1,0,3]>(x)", "CONCATENATION SLICE"),
    ("3,7,12", "y = MatMul(x, right)", "FULLY_CONNECTED"),
    ("3,12,7", "y = MatMul(left, x)", "FULLY_CONNECTED"),
    ("6,6", "y = MatMul(x, x)", "BATCH_MATMUL"),
    (IMAGE, "y = Pow(x, three)", "MUL"),
    (IMAGE, "y = Neg(x)", "MUL"),
    (IMAGE, "y = Div(x, divisors)", "MUL"),
    (IMAGE, "y = PRelu(x, slopes)", "PRELU"),
    (IMAGE, "y = HardSwish(x)", "HARD_SWISH"),
    (IMAGE, "e = Elu(x) s = Sigmoid(e) y = Tanh(s)", "ELU LOGISTIC TANH"),
]

REFUSED = [
    ("1,4,260,9", "y = MaxPool<kernel_shape=[257,1]>(x)", "over 256 high"),
    ("4,128", "y = ArgMax<axis=1>(x)", "more than 127"),
    (IMAGE, "y = ReduceMax<keepdims=0>(x)", "a tensor has no axes"),
    ("1,65537", "y = Softmax(x)", "an axis has over 65,536"),
    ("257", "y = Slice(x, back, far, i0, back)", "gather"),
    (IMAGE, "y = Sin(x)", "no floats, and this sin would stay float"),
    (IMAGE, "e = Exp(x) y = Div(x, e)", "this div would stay float"),
    ("1,65537", "y = MatMul(x, long)", "too many weights"),
]


def build(shape, nodes, **more):
    used = {name: value for name, value in (CONSTANTS | more).items() if name in nodes}
    return models.build(f"(float[{shape}] x) => (y) {{ {nodes} }}", used)


def convert_and_compare(model, flags, feeds, least_snr=LEAST_SNR, calibrates=True):
    """With no `least_snr`, the file must be about as accurate as kerf says."""
    flags = [*ethos_u.FLAGS, "--channels-last", *flags]
    file, printed = quantized.convert(model, flags, [feeds] if calibrates else [])
    ethos_u.assert_accepted(file)
    interface = Interface(models.load(model), flags, ethos_u.HAS_INT64)
    interface.assert_kept_by(file)
    [output], [expected] = interface.outputs, oracle.run(model, feeds)
    feeds = {name: interface.arrange(name, x) for name, x in feeds.items()}
    for kernels in litert.KERNELS:
        actual = litert.run_on_reals(file, feeds, kernels)
        found = quantized.snr(actual, [interface.arrange(output.name, expected)])
        assert found >= (least_snr or printed[output.name] - 3), kernels
    return file


@pytest.mark.parametrize(("shape", "nodes", "ops"), ACCEPTED)
def test_runs_on_the_npu(shape, nodes, ops):
    model = build(shape, nodes)
    file = convert_and_compare(model, INT8, models.random_feeds(model))
    assert sorted(set(file.ops) - {"RESHAPE", "TRANSPOSE", "QUANTIZE"}) == ops.split()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "nodes"),
    [case[:2] for case in ACCEPTED if not {"BATCH_MATMUL", "ELU", "PRELU"} & {*case[2].split()}],
)
def test_runs_on_the_npu_in_16_bits(shape, nodes):
    model = build(shape, nodes)
    convert_and_compare(model, INT16, models.random_feeds(model))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((127,), 0), ((1, 8, 16), 2), ((4, 127), 1), ((2, 127, 3, 2), 1)]
)
def test_finds_an_extreme(op, shape, axis):
    model = build(",".join(map(str, shape)), f"y = {op}<axis={axis}>(x)")
    ranks = models.random(*shape).argsort(axis).astype(np.float32)  # so that codes do not tie
    convert_and_compare(model, INT8, {"x": ranks}, np.inf)


def test_takes_the_minimum_of_an_output_of_high_rank():
    """Vela crashes on this model's REDUCE_MIN."""
    model = models.build(
        "(float[2,3,1,2,2] x) => (y, z) { y = Tanh(x) r = Reshape(y, rows) z = ReduceMin(r, i0) }",
        {"rows": [2, 12], "i0": [0]},
    )
    file, _ = quantized.convert(model, [*ethos_u.FLAGS, *INT8], [models.random_feeds(model)])
    ethos_u.assert_accepted(file)


@pytest.mark.parametrize(("shape", "nodes", "reason"), REFUSED)
def test_says_why_not(shape, nodes, reason):
    model = build(shape, nodes, long=models.random(65537, 2))
    with pytest.raises(kerf.Refused, match=reason):
        quantized.convert(
            model, [*ethos_u.FLAGS, *INT8, *quantized.NO_FLOOR], [models.random_feeds(model)]
        )


@pytest.mark.parametrize(("dtype", "node"), [("bool", "ReduceMin(x)"), ("int32", "MatMul(x, w)")])
def test_refuses_plain_numbers_as_such(dtype, node):
    constants = {"w": models.random(4, 3, dtype=np.int32)} if "w" in node else {}
    model = models.build(f"({dtype}[2,4] x) => (y) {{ y = {node} }}", constants, opset=20)
    with pytest.raises(kerf.Refused, match="it works on plain numbers"):
        quantized.convert(model, [*ethos_u.FLAGS, *INT8], [models.random_feeds(model)])


def test_lists_each_node_in_the_way():
    model = build(IMAGE, "a = Sin(x) b = Relu(a) y = Cos(b)")
    with pytest.raises(kerf.Refused, match=r"(?s)2 nodes.*Sin.*Cos"):
        quantized.convert(model, [*ethos_u.FLAGS, *INT8], [models.random_feeds(model)])


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("", "add --quantize int8 --calibration DATA --io-type int8"),
        ("--io-type int8", "add --quantize int8 --calibration DATA --io-type int8"),
        ("--quantize dynamic", "use --quantize int8 --calibration DATA --io-type int8"),
        ("--quantize int8 --calibration x.npy", "add --io-type int8"),
        ("--quantize int16x8 --calibration x.npy", "add --io-type int16"),
        ("--quantize int8 --calibration x.npy --io-type int8 --keep-float y", "use --min-snr"),
    ],
)
def test_names_the_flags_that_are_missing(flags, advice, tmp_path):
    model = kerf.on_disk(build(IMAGE, "y = Conv(x, w)"), tmp_path)
    result = kerf.run("convert", model, "-o", tmp_path / "m.tflite", *ethos_u.FLAGS, *flags.split())
    assert result.returncode
    assert advice in result.stderr


def quantized_model(dtype):
    return models.build(
        f"""(float[{IMAGE}] x) => (y) {{
            xq = QuantizeLinear(x, x_scale, zero) xd = DequantizeLinear(xq, x_scale, zero)
            wd = DequantizeLinear(wq, w_scale) c = Conv<pads=[1,1,1,1]>(xd, wd)
            cq = QuantizeLinear(c, y_scale, zero) y = DequantizeLinear(cq, y_scale, zero) }}""",
        {
            "wq": np.int8(30 * CONSTANTS["w"]),
            "zero": dtype(np.iinfo(dtype).min + 120),
            "x_scale": 0.03,
            "w_scale": 0.01,
            "y_scale": 0.06,
        },
    )


@pytest.mark.parametrize("io_type", ["int8", "uint8"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_quantized_model_keeps_its_scales(dtype, io_type):
    model = quantized_model(dtype)
    feeds = models.random_feeds(model)
    file = convert_and_compare(model, ["--io-type", io_type], feeds, 40, calibrates=False)
    assert file.inputs[0].scales + file.outputs[0].scales == pytest.approx([0.03, 0.06])
    assert file.ops["QUANTIZE"] == (2 if io_type == "uint8" else 0)


def test_a_quantized_model_needs_an_integer_interface():
    with pytest.raises(kerf.Refused, match="add --io-type int8"):
        kerf.convert(quantized_model(np.int8), *ethos_u.FLAGS)


def test_the_check_sees_an_operator_left_to_the_cpu():
    model = build(IMAGE, "y = Conv<group=4, strides=[4,4]>(x, depthwise)")
    file, _ = quantized.convert(model, [*INT8, "--integer-only"], [models.random_feeds(model)])
    with pytest.raises(AssertionError, match=r"leaves .*DEPTHWISE_CONV_2D"):
        ethos_u.assert_accepted(file)


@pytest.mark.corpus
@pytest.mark.skipif(not CORPUS.exists(), reason="run `make corpus` first")
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v3_large"])
def test_a_real_model_runs_on_the_npu(name):
    path = CORPUS / f"{name}.onnx"
    with np.load(path.with_suffix(".npz")) as recorded:
        feeds = {value.name: recorded[value.name] for value in models.inputs(models.load(path))}
    # Random weights magnify every error, so these miss the floor.
    convert_and_compare(path, (*INT8, *quantized.NO_FLOOR), feeds, least_snr=None)
