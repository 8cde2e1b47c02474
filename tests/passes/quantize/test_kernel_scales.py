"""Each integer kernel is right on any scales that kerf gives it.

A model that is already quantized chooses its own scales, so these are single operators between
DequantizeLinear and QuantizeLinear. With scales that suit the data the operator must be integer.
With wild ones it may stay float, and must be right either way.
"""

import zlib
from dataclasses import dataclass, field

import numpy as np
import pytest

from support import kerf, models, oracle, targets
from support.check import check
from support.isolation import Worker

ALL = ("int8", "uint8", "int16")
SIGNED = ("int8", "int16")
BYTES = ("int8", "uint8")
IMAGE = (2, 6, 8, 8)

# 16-bit activation functions are interpolated in tables, to a quarter of an 8-bit step.
TABLE = 64
STEEPEST_RISE = 4096


@dataclass(frozen=True)
class Form:
    text: str  # of a and b, which are fed, and of the weights w
    builtin: str
    dtypes: tuple = ALL
    shapes: tuple = (IMAGE,)
    keeps: bool = False
    fixed: tuple = ()  # the range of the result
    positive: bool = False
    symmetric: bool = False
    steps16: int = 1  # the error allowed in 16 bits
    weights: tuple = ()
    out_axis: int = 0
    constants: dict = field(default_factory=dict)


def binary(text, builtin, other=IMAGE, **more):
    return Form(text, builtin, shapes=(IMAGE, other), **more)


def moving(text, builtin, **constants):
    return Form(text, builtin, keeps=True, constants=constants)


CHANNELS = (1, 6, 1, 1)
FORMS = {
    "abs": Form("Abs(a)", "ABS", SIGNED),
    "sqrt": Form("Sqrt(a)", "SQRT", SIGNED, positive=True),
    "rsqrt": Form("Pow(a, power)", "RSQRT", ("int8",), positive=True, constants={"power": -0.5}),
    "exp": Form("Exp(a)", "EXP", SIGNED, steps16=TABLE),
    "log": Form("Log(a)", "LOG", ("int8",), positive=True),
    "tanh": Form("Tanh(a)", "TANH", fixed=(-1, 1), steps16=TABLE),
    "sigmoid": Form("Sigmoid(a)", "LOGISTIC", fixed=(0, 1), steps16=TABLE),
    "gelu": Form("Gelu(a)", "GELU", steps16=TABLE),
    "hard_swish": Form("HardSwish(a)", "HARD_SWISH", BYTES),
    "elu": Form("Elu(a)", "ELU", ("int8",)),
    "relu": Form("Relu(a)", "RELU"),
    "relu6": Form("Clip(a, low, high)", "RELU6", constants={"low": 0.0, "high": 6.0}),
    "relu1": Form(
        "Clip(a, low, high)", "RELU_N1_TO_1", BYTES, constants={"low": -1.0, "high": 1.0}
    ),
    "leaky": Form("LeakyRelu<alpha=0.2>(a)", "LEAKY_RELU"),
    "leaky_negative": Form("LeakyRelu<alpha=-3.0>(a)", "LEAKY_RELU"),
    "prelu": binary("PRelu(a, b)", "PRELU", CHANNELS, dtypes=BYTES),
    "add": binary("Add(a, b)", "ADD"),
    "add_channels": binary("Add(a, b)", "ADD", CHANNELS),
    "sub": binary("Sub(a, b)", "SUB"),
    "sub_channels": binary("Sub(b, a)", "SUB", CHANNELS),
    "mul": binary("Mul(a, b)", "MUL"),
    "mul_channels": binary("Mul(a, b)", "MUL", CHANNELS),
    "min": binary("Min(a, b)", "MINIMUM", keeps=True),
    "max": binary("Max(a, b)", "MAXIMUM", CHANNELS, keeps=True),
    "sum": Form("ReduceSum(a, axes)", "SUM", constants={"axes": [1, 3]}),
    "mean": Form("ReduceMean(a, axes)", "MEAN", constants={"axes": [3]}),
    "mean_inner": Form("ReduceMean(a, axes)", "MEAN", constants={"axes": [1, 2]}),
    "reduce_max": moving("ReduceMax(a, axes)", "REDUCE_MAX", axes=[2]),
    "softmax": Form("Softmax(a)", "SOFTMAX", fixed=(0, 1), steps16=TABLE),
    "log_softmax": Form("LogSoftmax(a)", "LOG_SOFTMAX", BYTES, fixed=(-255 / 16, 1 / 16)),
    "matmul": binary("MatMul(a, b)", "BATCH_MATMUL", (2, 1, 8, 5), dtypes=SIGNED, symmetric=True),
    "dense": Form("MatMul(a, w)", "FULLY_CONNECTED", weights=(8, 5), out_axis=1),
    "conv": Form("Conv<pads=[1,1,1,1]>(a, w)", "CONV_2D", weights=(5, 6, 3, 3)),
    "grouped": Form("Conv<group=2>(a, w)", "CONV_2D", weights=(4, 3, 3, 3)),
    "depthwise": Form("Conv<group=6>(a, w)", "DEPTHWISE_CONV_2D", weights=(12, 1, 3, 3)),
    "transposed": Form(
        "ConvTranspose<strides=[2,2]>(a, w)", "TRANSPOSE_CONV", weights=(6, 4, 3, 3), out_axis=1
    ),
    "max_pool": moving("MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)", "MAX_POOL_2D"),
    "average": moving("AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)", "AVERAGE_POOL_2D"),
    "bilinear": moving(
        'Resize<mode="linear">(a, "", "", size)', "RESIZE_BILINEAR", size=[2, 6, 16, 32]
    ),
    "pad": moving("Pad(a, pads)", "PAD", pads=[0, 0, 1, 2, 0, 1, 0, 3]),
    "requantize": Form("Identity(a)", "QUANTIZE"),
}


# Weights with such a zero point are what keeps a whole model in uint8.
UNSIGNED_LAYER = "product = QLinearMatMul(other, unit, odd, matrix, unit, odd, unit, odd)"
UNSIGNED = {"unit": 1.0, "odd": np.uint8(7), "matrix": np.uint8([[0, 255], [9, 3]])}


def spread(generator, decades):
    return 10 ** generator.uniform(-decades, decades)


def encoding(dtype, low, high, symmetric=False):
    codes = np.iinfo(dtype)
    low, high = min(low, 0), max(high, 1e-30)
    if symmetric or dtype == "int16":
        return max(-low, high) / codes.max, 0
    scale = (high - low) / (codes.max - codes.min)
    return scale, round(codes.min - low / scale)


def fixed_encoding(dtype, low, high):
    if dtype == "int16":
        return high / 2**15, 0
    scale = (high - low) / 256
    return scale, round(np.iinfo(dtype).min - low / scale)


def constants_for(name, dtype, scale, zero):
    return {f"{name}_scale": np.float32(scale), f"{name}_zero": np.asarray(zero, dtype)}


def coded_weights(form, dtype, generator, decades):
    codes = generator.integers(-127, 128, form.weights)
    scale = spread(generator, decades) / 127
    if dtype == "uint8":
        return {"w_codes": (codes + 128).astype(dtype)} | constants_for("w", dtype, scale, 121)
    if generator.random() < 0.7:
        scale *= generator.uniform(0.2, 1, form.weights[form.out_axis])
    zero = np.zeros(np.shape(scale))
    return {"w_codes": codes.astype("int8")} | constants_for("w", "int8", scale, zero)


def quantized_operator(form, dtype, generator, decades):
    """A model, its feeds, and the steps that the oracle's own float sums may be off.

    Each scale is wrong by up to this many decades.
    """
    codes, constants, feeds = np.iinfo(dtype), dict(form.constants), {}
    for name, shape in zip("ab", form.shapes, strict=False):
        if name == "a" or not form.keeps:
            low, high = generator.uniform([-4, 1], [-1, 4]) * spread(generator, decades)
            symmetric = form.symmetric and name == "b"
            scale, zero = encoding(dtype, 0 if form.positive else low, high, symmetric)
        constants |= constants_for(name, dtype, scale, zero)
        least = zero + 1 if form.positive else codes.min
        feeds[f"{name}_codes"] = generator.integers(least, codes.max + 1, shape).astype(dtype)
    inputs = ", ".join(f"{dtype}{list(x.shape)} {name}" for name, x in feeds.items())
    body = [f"{n[0]} = DequantizeLinear({n}, {n[0]}_scale, {n[0]}_zero)" for n in feeds]
    if form.weights:
        constants |= coded_weights(form, dtype, generator, decades)
        body += [f"w = DequantizeLinear<axis={form.out_axis}>(w_codes, w_scale, w_zero)"]
    body = "\n".join([*body, f"y = {form.text}"])

    steps = 0
    if form.fixed:
        scale, zero = fixed_encoding(dtype, *form.fixed)
    elif not form.keeps:
        [y] = oracle.run(models.build(f"({inputs}) => (y) {{ {body} }}", constants, 21), feeds)
        bounds = np.nan_to_num([y.min(), y.max()]).clip(-1e30, 1e30).astype(float)
        bounds += np.ptp(bounds) * np.array([-0.1, 0.1])
        scale, zero = encoding(dtype, *bounds * spread(generator, decades))
        steps = np.abs(bounds).max() / scale if form.weights or "MatMul" in form.text else 0
    constants |= constants_for("y", dtype, scale, zero)
    body += "\n codes = QuantizeLinear(y, y_scale, y_zero)"
    text = f"({inputs}) => (codes) {{ {body} }}"
    if dtype == "uint8":
        text = f"({inputs}, uint8[1,2] other) => (codes, product) {{ {body} {UNSIGNED_LAYER} }}"
        constants, feeds = constants | UNSIGNED, feeds | {"other": np.uint8([[1, 2]])}
    return models.build(text, constants, 21), feeds, steps * np.finfo(np.float32).eps


def check_form(name, dtype, seed, target=targets.DEFAULT):
    """A device may lack the kernel, but must be as right."""
    form, runtime = FORMS[name], targets.load(target)
    is_suited = seed % 4 == 0 and target == targets.DEFAULT
    generator = np.random.default_rng([zlib.crc32(name.encode()), seed])
    model, feeds, slack = quantized_operator(form, dtype, generator, (0, 1, 2, 4)[seed % 4])
    try:
        file = runtime.convert(model, "--integer-only")
    except kerf.Refused as refusal:
        if is_suited or "would stay float" not in str(refusal):
            raise
        file = runtime.convert(model)
    if is_suited:
        assert form.builtin in file.ops
        assert {op.outputs[0].dtype.name for op in file.operators} == {dtype}, file.ops
    expected = oracle.run(model, feeds)[0]
    for kernels in runtime.RUNNERS:
        actual = runtime.run(file, feeds, kernels)[0]
        errors = np.abs(actual.astype(int) - expected)
        allowed = slack + (form.steps16 if dtype == "int16" else 1)
        if allowed >= TABLE:  # it cuts the corner where the result saturates
            errors[np.abs(expected.astype(int)) > 2**15 - STEEPEST_RISE] //= (
                STEEPEST_RISE // TABLE // 4
            )
        error = errors.max()
        assert error <= allowed, f"seed {seed}, {kernels}: off by {error} steps in {file.ops}"


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


EVERY_KERNEL = pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name, form in FORMS.items() for dtype in form.dtypes]
)


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 40), marks=pytest.mark.slow)])
@EVERY_KERNEL
def test_kernel_is_right_on_any_scales(worker, name, dtype, seeds):
    for seed in seeds:
        worker.call(check_form, name, dtype, seed)


@pytest.mark.slow
@EVERY_KERNEL
def test_kernel_of_micro_is_right_on_any_scales(worker, name, dtype):
    for seed in range(12):
        worker.call(check_form, name, dtype, seed, "micro")


@pytest.mark.parametrize(("name", "seed"), [("add", 15), ("mul", 47)])
def test_a_result_far_out_of_range_saturates(worker, name, seed):
    worker.call(check_form, name, "int8", seed)


def test_integer_only_refuses_a_float_model():
    with pytest.raises(kerf.Refused, match="the model has no scales for it"):
        kerf.convert(models.build("(float[2] x) => (y) { y = Tanh(x) }"), "--integer-only")


def test_codes_keep_their_meaning_for_each_reader():
    """One integer value is read with two encodings, and padded and joined as plain integers."""
    model = models.build(
        """(float[4,6] x, int8[4,6] k) => (q, first, second, padded, joined, third) {
            q = QuantizeLinear(x, fine, low)
            a = DequantizeLinear(q, fine, low)  first = Neg(a)
            b = DequantizeLinear(q, coarse, high)  second = Neg(b)
            c = DequantizeLinear(k, coarse, low)  third = Neg(c)
            padded = Pad(k, pads)
            joined = Concat<axis=0>(q, k, fixed)
        }""",
        {"fine": 1 / 32, "coarse": 0.5, "low": np.int8(-9), "high": np.int8(20)}
        | {"pads": [1, 0, 0, 2], "fixed": models.random(1, 6, dtype=np.int8)},
    )
    file = check(model)
    assert (file.inputs[1].scales, file.inputs[1].zeros) == ((0.5,), (-9,))
