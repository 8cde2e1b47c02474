"""`--profile micro`, on the interpreter of TensorFlow Lite Micro."""

import numpy as np
import pytest

from random_graphs import campaign
from support import integer_cases as cases
from support import kerf, litert, models, oracle, quantized, targets
from support.check import check
from support.corpus import CORPUS
from support.installs import DIGITS
from support.profiles import micro

LARGE = np.int32([[2**31 - 1, -(2**31), 2**24 + 1], [-65537, 65536, 0]])


def check_on_micro(text, constants=None, feeds=None, opset=20):
    return check(models.build(text, constants, opset), feeds, target="micro")


def convert_and_compare(model, flags, samples):
    """The file, its least ratio of signal to noise, and the least that kerf printed."""
    file, printed = quantized.convert(
        model, [*micro.FLAGS, *flags], quantized.all_measured(samples)
    )
    actual = [litert.run_on_reals(file, feeds, "micro", micro.run) for feeds in samples]
    expected = [oracle.run(model, feeds) for feeds in samples]
    return file, min(quantized.snrs(actual, expected)), min(printed.values())


def float_ops(file):
    return [op.name for op in file.operators if op.outputs[0].dtype.kind == "f"]


# ---- Whole models ----


def test_the_demo_in_float():
    check(DIGITS, target="micro")


def test_the_demo_in_int8_needs_no_fpu():
    samples = [{"image": np.abs(models.random(1, 1, 8, 8, seed=seed))} for seed in range(16)]
    flags = ["--dim=batch=1", "--quantize=int8", "--io-type=int8"]
    file, found, printed = convert_and_compare(DIGITS, flags, samples)
    assert found > max(printed - 3, 20)
    assert float_ops(file) == []


@pytest.mark.corpus
@pytest.mark.skipif(not CORPUS.exists(), reason="run `make corpus` first")
def test_mobilenet_v3_large():
    path = CORPUS / "mobilenet_v3_large.onnx"
    with np.load(path.with_suffix(".npz")) as recorded:
        feeds = {value.name: recorded[value.name] for value in models.inputs(models.load(path))}
    check(path, feeds, target="micro")
    file, found, printed = convert_and_compare(path, ["--quantize=int8"], [feeds])
    assert found > printed - 3
    assert float_ops(file) == ["DEQUANTIZE"]


# ---- What it lacks ----


@pytest.mark.parametrize(
    "body",
    [
        "y = Gelu(x)",
        'y = Gelu<approximate="tanh">(x)',
        "t = Round(x) y = Sign(t)",
        "y = Tile(x, repeats)",
        "y = Clip(x, minus_one, one)",
        "y = ReduceProd(x)",
        "y, i = TopK(x, three)",
        "y = ScatterND(x, row, ones)",
        f"t = Neg(x) y = Concat<axis=1>({', '.join('xt' * 58)})",
    ],
)
def test_lowers(body):
    constants = {"repeats": [2, 13], "minus_one": -1.0, "one": 1.0, "three": [3], "row": [[1]]}
    constants["ones"] = np.ones((1, 7), np.float32)
    used = {name: value for name, value in constants.items() if name in body}
    check_on_micro(f"(float[3,7] x) => (y) {{ {body} }}", used)


def test_powers_keep_their_special_cases():
    bases = np.float32([[-2.5], [-1], [0], [0.3], [1], [3]])
    exponents = np.float32([-3, -2, -0.5, 0, 0.7, 1, 2, 5])
    check_on_micro(
        "(float[6,1] x, float[8] e) => (y) { y = Pow(x, e) }", feeds={"x": bases, "e": exponents}
    )


def test_a_long_recurrence_stays_a_loop():
    file = check_on_micro(
        "(float[300,1,3] x) => (y) { y = GRU<hidden_size=4>(x, w, r) }",
        {"w": models.random(1, 12, 3), "r": models.random(1, 12, 4) / 4},
    )
    assert file.ops["WHILE"] == 1


def test_top_k_gives_ties_to_the_first():
    x = np.float32([[1, -np.inf, 1, -np.inf, 3]])
    check_on_micro("(float[1,5] x) => (i) { v, i = TopK(x, k) }", {"k": [5]}, {"x": x})


@pytest.mark.parametrize(
    "body",
    [
        "y = Transpose(x)",
        "y = Gather<axis=1>(x, picks)",
        "c = Less(x, zero) y = Where(c, x, seven)",
        "y = Mod(x, seven)",
        "y = Mod<fmod=1>(x, seven)",
        "y = ArgMax<axis=1>(x)",
        "y = ReduceMin(x)",
        "y = Cast<to=9>(x)",
        "y = Cast<to=2>(x)",
    ],
)
def test_int32_stays_exact(body):
    constants = {"picks": [2, 0], "zero": np.int32(0), "seven": np.int32(-7)}
    used = {name: value for name, value in constants.items() if name in body}
    check_on_micro(f"(int32[2,3] x) => (y) {{ {body} }}", used, {"x": LARGE})


def test_takes_an_image_of_bytes():
    file = check_on_micro(
        "(uint8[2,128] x) => (y) { y = Cast<to=1>(x) }",
        feeds={"x": np.arange(256, dtype=np.uint8).reshape(2, 128)},
    )
    assert file.ops == {"DEQUANTIZE": 1}


def test_an_image_of_bytes_goes_straight_to_integer_layers():
    model = models.build(
        """(uint8[1,6,6,3] x) => (y) {
            t = Transpose<perm=[0,3,1,2]>(x) f = Cast<to=1>(t) y = Conv(f, w) }""",
        {"w": models.random(4, 3, 3, 3)},
    )
    pixels = np.random.default_rng(0).integers(256, size=(4, 1, 6, 6, 3), dtype=np.uint8)
    file, found, _ = convert_and_compare(model, ["--quantize=int8"], [{"x": x} for x in pixels])
    assert found >= cases.least_snr(8)
    assert float_ops(file) == ["DEQUANTIZE"]


def test_int64_becomes_int32_with_a_notice(tmp_path):
    model = models.build(
        "(int64[5] ids) => (label) { rows = Gather(table, ids) label = ArgMax<axis=1>(rows) }",
        {"table": models.random(9, 4)},
    )
    file = check(model, {"ids": np.int64([0, -1, 8, 3, -9])}, target="micro")
    assert (file.inputs[0].dtype, file.outputs[0].dtype) == (np.int32, np.int32)
    notices = kerf.run("convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "m.h").stderr
    assert 'input "ids" is int32' in notices
    assert 'output "label" is int32' in notices


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(float[N] x) => (y) { y = Relu(x) }", "--dim N=SIZE"),
        ("(float[4] x) => (y) { y = NonZero(x) }", "needs static shapes"),
        ("(float[0,4] x) => (y) { y = Relu(x) }", "empty"),
        ("(float[4] x) => (y) { y = Atan(x) }", "has no atan2"),
        ("(float[4] x) => (y) { t = Cast<to=10>(x) y = Neg(t) }", "from float32 to float16"),
        (
            "(int64[4] x) => (y) { c = Constant<value_int=5000000000>() y = Add(x, c) }",
            "holds int64 in 32 bits",
        ),
    ],
)
def test_refuses(text, reason):
    with pytest.raises(kerf.Refused, match=reason):
        kerf.convert(models.build(text), *micro.FLAGS)


@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int4"])
def test_refuses_schemes_that_leave_the_data_float(scheme):
    result = kerf.run("inspect", DIGITS, *micro.FLAGS, "--quantize", scheme)
    assert result.returncode == 2
    assert "use --quantize int8" in result.stderr


# ---- Integer kernels ----

NO_KERNEL = {"SQRT", "EXP", "LOG"}
STAYS_FLOAT = {
    "int8": NO_KERNEL | {"RSQRT", "SOFTMAX"},  # those two lose too much ahead of a layer
    "int16x8": NO_KERNEL
    | (cases.LACKS_16_BITS - {"HARD_SWISH"})
    | {"RSQRT", "SOFTMAX", "REDUCE_MIN", "REDUCE_MAX", "BROADCAST_TO", "RESIZE_BILINEAR", "GATHER"},
}


@pytest.mark.parametrize("mode", ["int8", pytest.param("int16x8", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", cases.OPERATORS)
def test_integer_kernel(name, mode):
    builtin = name.split()[0]
    model = cases.between_convolutions(cases.OPERATORS[name])
    samples = [models.random_feeds(model, seed) for seed in range(cases.SAMPLES)]
    file, found, _ = convert_and_compare(model, ["--quantize", mode], samples)
    bits = min(cases.BITS[mode], 14 if builtin in cases.INTERPOLATED else 16)
    assert found >= cases.least_snr(bits)
    assert (float_ops(file) != ["DEQUANTIZE"]) == (builtin in STAYS_FLOAT[mode])


@pytest.mark.parametrize("io_type", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("mode", cases.BITS)
def test_integer_interface(mode, io_type):
    model = cases.between_convolutions(cases.OPERATORS["SOFTMAX"])
    samples = [models.random_feeds(model, seed) for seed in range(cases.SAMPLES)]
    flags = ["--quantize", mode, "--integer-only", "--io-type", io_type]
    file, found, _ = convert_and_compare(model, flags, samples)
    assert found >= cases.least_snr(8)
    assert float_ops(file) == []


@pytest.mark.parametrize(
    ("op", "length", "scale", "is_integer"),
    [
        ("Softmax", 511, 1e-6, True),
        ("Softmax", 1000, 0.01, False),
        ("Softmax", 40, 1e-8, False),
        ("LogSoftmax", 4095, 1e-6, True),
        ("LogSoftmax", 9000, 0.01, False),
        ("Sigmoid", 40, 3.9, True),
        ("Sigmoid", 40, 4.1, False),
        ("Tanh", 40, 9.0, False),
        ("Tanh", 40, 1e-10, False),
    ],
)
def test_fixed_point_kernels_keep_within_their_reach(op, length, scale, is_integer):
    step, zero = {"Tanh": (1 / 128, 0), "LogSoftmax": (1 / 16, 127)}.get(op, (1 / 256, -128))
    model = models.build(
        f"""(int8[{length}] x) => (y) {{
            a = DequantizeLinear(x, scale) b = {op}(a) y = QuantizeLinear(b, step, zero) }}""",
        {"scale": scale, "step": step, "zero": np.int8(zero)},
    )
    feeds = {"x": np.int8(np.arange(length) % 3 - 1)}
    file = targets.load("micro").convert(model)
    assert (float_ops(file) == []) == is_integer
    assert np.abs(micro.run(file, feeds)[0].astype(int) - oracle.run(model, feeds)[0]).max() <= 1


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 1500), marks=pytest.mark.slow)], ids=str
)
def test_quantized_random_graphs(seeds):
    reports = list(campaign.run(seeds, quantize=True, target="micro"))
    assert not any(reports), "\n".join(filter(None, reports))
    share = 0.495 if seeds.start else 0.45
    assert reports.count(None) >= share * len(seeds), "too few graphs have an integer form"


def test_a_float_layer_gets_each_scale_of_its_weights():
    """Micro's DEQUANTIZE would use the first for all."""
    constants = {
        "codes": models.random(40, 3, dtype=np.int8),
        "scales": np.float32([0.01, 0.5, 3]),
    }
    check_on_micro(
        "(float[2,40] x) => (y) { w = DequantizeLinear(codes, scales) y = MatMul(x, w) }", constants
    )
