"""--profile gpu in float16, on the accelerator with its default options.

Each model's result fits float16, and some step of it, as it is usually written, does not. The same
file must also match ONNX Runtime on a CPU.
"""

import numpy as np
import pytest

from support import kerf, models, oracle, quantized, targets, tflite, webgpu
from support.check import check, shape_flags
from support.models import build, random
from support.profiles import gpu

LEAST = np.finfo(np.float32).min
LEAST_SNR = 45  # of each row; rounding the inputs alone leaves about 70

CONSTANTS = {
    "zero": 0.0,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "third": 1 / 3,
    "last": [-1],
    "image": [2, 3],
    "e5": 1e-5,
    "e6": 1e-6,
    "e9": 1e-9,
    "e12": 1e-12,
    "million": 1e6,
    "least": LEAST,
    "low": -1e9,
    "lowish": -1e6,
    "half_least": -65504.0,
    "minus_infinity": -np.inf,
    "causal": np.tri(8, dtype=bool),
    "future": np.float32(np.where(np.tri(8), 0, LEAST)),
}


def model_of(feeds, nodes, **constants):
    words = set(nodes.translate(str.maketrans("(),", "   ")).split())
    used = {name: value for name, value in CONSTANTS.items() if name in words}
    types = {"float32": "float", "bool": "bool", "int32": "int32", "int64": "int64"}
    inputs = ", ".join(f"{types[x.dtype.name]}{list(x.shape)} {k}" for k, x in feeds.items())
    return build(f"({inputs}) => (y) {{ {nodes} }}", used | constants, opset=23)


def least_snr(actual, expected):
    """Over the first axis, so that a large row does not hide a small one."""
    actual, expected = (np.float64(x).reshape(len(x), -1) for x in (actual, expected))
    noise, signal = ((actual - expected) ** 2).sum(1), (expected**2).sum(1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.min(np.where(noise == 0, np.inf, 10 * np.log10(signal / noise)))


def snr_in_half(model, feeds, *flags):
    (actual,) = webgpu.run(targets.load("gpu").convert(model, *flags), feeds)
    return least_snr(actual, oracle.run(model, feeds)[0])


def case(nodes, constants=None, **feeds):
    return model_of(feeds, nodes, **constants or {}), feeds


def rows(*shape, scales=(0, 1e-3, 1, 20, 5000)):
    """One of each scale, and then one with an outlier."""
    x = random(len(scales) + 1, *shape) * np.float32([*scales, 1]).reshape(-1, *[1] * len(shape))
    x[-1].flat[3] = 400
    return x


def column(*numbers):
    return np.float32(numbers).reshape(-1, 1)


def gains(count):
    return {"g": random(count) / 4 + 1, "h": random(count, seed=1) / 4}


SQUARES = "s = Mul(x, x) m = ReduceMean(s, last)"
WIDE = column(-6e4, -300, -20, -3, -0.01, 0, 0.01, 1, 5.6, 12, 300, 6e4)

NORMS = {
    "layer 1280": case("y = LayerNormalization(x, g)", gains(1280), x=rows(1280)),
    "layer 2048": case("y = LayerNormalization<epsilon=1e-12>(x, g)", gains(2048), x=rows(2048)),
    "layer 20000": case("y = LayerNormalization(x, g)", gains(20000), x=rows(20000)),
    "layer, two axes": case("y = LayerNormalization<axis=1>(x, g)", gains(40), x=rows(30, 40)),
    "layer, shared mean": case(
        """n = LayerNormalization(x, g) m = ReduceMean(x, last) d = Sub(x, m) t = Tanh(d)
           y = Add(n, t)""",
        gains(64),
        x=rows(64, scales=[1, 1000]),
    ),
    "layer, by moments": case(
        f"""{SQUARES} a = ReduceMean(x, last) b = Mul(a, a) v = Sub(m, b) c = Max(v, zero)
            p = Add(c, e6) r = Sqrt(p) d = Sub(x, a) y = Div(d, r)""",
        x=rows(256),
    ),
    "rms": case("y = RMSNormalization(x, g)", gains(2048), x=rows(2048)),
    "rms, spelled": case(
        "s = Pow(x, two) m = ReduceMean(s, last) p = Add(m, e6) r = Sqrt(p) i = Div(one, r) "
        "y = Mul(x, i)",
        x=rows(512),
    ),
    "rms, gain first": case(
        f"{SQUARES} p = Add(m, e5) r = Sqrt(p) w = Mul(x, g) y = Div(w, r)", gains(64), x=rows(64)
    ),
    "instance": case("y = InstanceNormalization(x, g, h)", gains(3), x=rows(3, 40, 40)),
    "group": case("y = GroupNormalization<num_groups=2>(x, g, h)", gains(4), x=rows(4, 20, 20)),
    "mean and variance": case(
        "y = MeanVarianceNormalization<axes=[2,3]>(x)", x=rows(2, 9, 9, scales=[0.1, 5000])
    ),
    "l2": case("y = LpNormalization(x)", x=rows(512)),
    "l1": case("y = LpNormalization<p=1>(x)", x=rows(512)),
    "l2, clipped": case(
        "n = ReduceL2(x, last) c = Clip(n, e12) k = Shape(x) e = Expand(c, k) y = Div(x, e)",
        x=rows(512),
    ),
    "l2, padded": case("n = ReduceL2(x, last) p = Add(n, e6) y = Div(x, p)", x=rows(512)),
    "l2, at most 1": case("n = ReduceL2(x, last) p = Max(n, one) y = Div(x, p)", x=rows(512)),
    "length": case("y = ReduceL2<keepdims=0>(x, last)", x=rows(512, scales=[0, 1e-3, 1000])),
    "mean square": case("s = Mul(x, x) y = ReduceMean(s, last)", x=rows(512, scales=[0, 1, 200])),
    "generalized mean": case(
        "c = Clip(x, e6) p = Pow(c, three) m = ReduceMean(p, image) y = Pow(m, third)",
        x=rows(2, 7, 7, scales=[0.01, 1, 5000]),
    ),
    "lp pool": case("y = LpPool<kernel_shape=[3,3]>(x)", x=rows(2, 7, 7)),
    "lrn": case("y = LRN<size=5>(x)", x=rows(8, 3, 3)),
}

SUMS = {
    "mean": case("y = ReduceMean(x, image)", x=np.abs(rows(2, 64, 64))),
    "scaled sum": case("s = ReduceSum(x, last) y = Div(s, n)", {"n": 512.0}, x=np.abs(rows(512))),
    "masked mean": case(
        """p = Mul(x, m) s = ReduceSum(p, last) n = ReduceSum(m, last) c = Clip(n, e9)
           y = Div(s, c)""",
        x=np.abs(rows(512)),
        m=np.float32(np.arange(512) < np.c_[[9, 512, 0, 1, 300, 99]]),
    ),
    "softmax, spelled": case(
        "e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)", x=np.round(rows(8, scales=[1, 20]) / 5)
    ),
    "log-sum-exp, spelled": case(
        "e = Exp(x) s = ReduceSum<keepdims=0>(e, last) y = Log(s)", x=random(3, 8) * 20
    ),
    "log-softmax": case("y = LogSoftmax(x)", x=rows(64)),
}

FUNCTIONS = {
    "mish": case("y = Mish(x)", x=WIDE[3:]),
    "mish, far below": case("m = Mish(x) y = Add(m, one)", x=WIDE),
    "softplus": case("s = Softplus(x) y = Add(s, one)", x=WIDE),
    "softplus, spelled": case("e = Exp(x) s = Add(e, one) y = Log(s)", x=column(-3, 0, 12, 80)),
    "asinh": case("y = Asinh(x)", x=WIDE),
    "acosh": case("y = Acosh(x)", x=column(1, 1.5, 300, 6e4)),
    "atanh": case("y = Atanh(x)", x=column(-0.875, 0, 0.001, 0.5)),
    "sinh": case("y = Sinh(x)", x=column(-11.75, -0.001, 0, 1, 11.75)),
    "cosh": case("y = Cosh(x)", x=column(-11.75, 0, 1, 11.75)),
    "gelu": case('g = Gelu<approximate="tanh">(x) y = Add(g, one)', x=WIDE),
    "erf": case("y = Erf(x)", x=WIDE),
    "softsign": case("y = Softsign(x)", x=WIDE),
    "guarded logarithm": case("p = Add(x, e9) y = Log(p)", x=column(0, 0.5, 300)),
    "guarded root": case("p = Max(x, e9) r = Sqrt(p) y = Div(x, r)", x=column(0, 0.5, 300)),
    "guarded quotient": case("p = Add(x, e12) y = Div(x, p)", x=column(0, -0.5, 300)),
    "great factor": case("y = Mul(x, million)", x=column(0, 1e-3, -0.05)),
    "great divisor": case("y = Div(x, million)", x=column(0, 300, -6e4)),
    "small factor": case("y = Mul(x, c)", {"c": 2e-8}, x=column(0, 1e4, -6e4)),
}

# No padding, on the right, on the left, and throughout.
KEPT = np.array([[1] * 8, [1] * 5 + [0] * 3, [0] * 5 + [1] * 3, [0] * 8]).reshape(4, 1, 8)
SCORES = random(4, 8, 8) * 4
PADDING = "n = Sub(one, m) p = Mul(n, least)"
REAL, TRUTHS = {"x": SCORES, "m": np.float32(KEPT)}, {"x": SCORES, "m": KEPT == 1}
SOME = {"x": SCORES[:3], "m": np.float32(KEPT[:3])}

MASKS = {
    "product": case(f"{PADDING} s = Add(x, p) y = Softmax(s)", **REAL),
    "from integers": case(
        "c = Cast<to=1>(m) n = Sub(one, c) p = Mul(n, least) s = Add(x, p) y = Softmax(s)",
        x=SCORES,
        m=np.int32(KEPT),
    ),
    "subtracted": case(
        "n = Sub(one, m) p = Mul(n, c) s = Sub(x, p) y = Softmax(s)", {"c": 1e9}, **REAL
    ),
    "lesser": case("n = Sub(one, m) p = Mul(n, lowish) s = Add(x, p) y = Softmax(s)", **SOME),
    "selected": case("s = Where(m, x, low) y = Softmax(s)", **TRUTHS),
    "infinite": case(
        "s = Where(m, x, minus_infinity) y = Softmax(s)", x=SCORES[:3], m=KEPT[:3] == 1
    ),
    "scaled": case(f"{PADDING} s = Add(x, p) t = Div(s, three) y = Softmax(t)", **REAL),
    "stacked": case(
        f"{PADDING} a = Where(causal, x, least) s = Add(a, p) y = Softmax(s)",
        x=SCORES[:2],
        m=np.float32(KEPT[:2]),
    ),
    "stacked, on the left": case(
        f"{PADDING} a = Add(future, p) s = Add(x, a) y = Softmax(s)", **SOME
    ),
    "stacked, clamped": case(
        f"{PADDING} a = Add(future, p) s = Add(x, a) c = Max(s, least) y = Softmax(c)", **REAL
    ),
    "stacked, guarded": case(
        f"""{PADDING} a = Add(x, p) s = Add(a, p) w = Softmax(s) k = IsNaN(w)
            y = Where(k, zero, w)""",
        **REAL,
    ),
    "stacked, guarded along columns": case(
        f"""{PADDING} a = Add(x, p) s = Add(a, p) w = Softmax<axis=1>(s) k = IsNaN(w)
            y = Where(k, one, w)""",
        **REAL,
    ),
    "float16's own": case(
        "n = Sub(one, m) p = Mul(n, half_least) a = Add(x, p) s = Add(a, p) y = Softmax(s)", **SOME
    ),
    "fed": case("s = Add(x, m) y = Softmax(s)", x=SCORES, m=np.float32(np.where(KEPT, 0, LEAST))),
    "shut rows reopened": case(
        """p = Where(m, zero, least) e = Equal(p, least) f = Cast<to=1>(e) a = ReduceMin(f, last)
           o = Sub(one, a) q = Mul(p, o) s = Add(x, q) y = Softmax(s)""",
        **TRUTHS,
    ),
    "maximum": case(f"{PADDING} s = Add(x, p) y = ReduceMax(s, last)", **SOME),
    "minimum": case(f"{PADDING} s = Sub(x, p) y = ReduceMin(s, last)", **SOME),
    "label": case(f"{PADDING} s = Add(x, p) y = ArgMax<axis=2>(s)", **SOME),
    "gate": case(f"{PADDING} s = Add(x, p) y = Sigmoid(s)", **REAL),
}

CASES = NORMS | SUMS | FUNCTIONS | MASKS


@pytest.mark.parametrize("name", webgpu.sample(list(CASES), 12))
def test_a_cpu_gets_the_same(name):
    check(*CASES[name], target="gpu")


@webgpu.needs_driver
@pytest.mark.parametrize("name", webgpu.sample(list(CASES), 6))
def test_right_in_float16(name):
    assert snr_in_half(*CASES[name]) > LEAST_SNR


NEEDS = {
    "bound-softmax-masks": "product",
    "bound-masks": "maximum",
    "divide-in-units": "l2",
    "sum-in-units": "length",
    "restore-epsilon": "guarded logarithm",
    "split-factor": "small factor",
    "stabilize-softplus": "softplus, spelled",
    "stabilize-softmax": "softmax, spelled",
    "stabilize-log-sum-exp": "log-sum-exp, spelled",
    "centre-before-squaring": "layer, by moments",
}


@webgpu.needs_driver
@pytest.mark.slow
@pytest.mark.parametrize("rule", NEEDS)
def test_a_rule_is_needed(rule):
    model, feeds = CASES[NEEDS[rule]]
    if rule.endswith("masks"):
        with pytest.raises(kerf.Refused, match="float16 cannot hold"):
            kerf.convert(model, *gpu.FLAGS, "--skip-rule", rule)
    else:
        assert not snr_in_half(model, feeds, "--skip-rule", rule) > LEAST_SNR


@webgpu.needs_driver
@pytest.mark.slow
@pytest.mark.parametrize("name", ["infinite", "stacked, on the left"])
def test_a_row_may_start_with_infinities_in_float32_too(name):
    model, feeds = CASES[name]
    file = targets.load("gpu").convert(model, "--assume-float32")
    (actual,) = webgpu.run(file, feeds, enforces_float32=True)
    oracle.assert_close(actual, oracle.run(model, feeds)[0])


def test_a_layer_norm_is_spelled_as_the_delegate_fuses_it():
    file = targets.load("gpu").convert(CASES["layer 2048"][0])
    names = [op.name for op in file.operators]
    assert names == ["MEAN", "SUB", "MUL", "MEAN", "ADD", "RSQRT", "MUL", "MUL"]


def wide_layer(outlier):
    weights = random(2048, 256) / 45
    weights[0] *= outlier
    return case("y = MatMul(x, w)", {"w": weights}, x=random(1, 64, 2048) + 1)


@pytest.mark.parametrize(("outlier", "layers"), [(1, 1), (100, 4)])
def test_only_a_layer_with_outliers_is_cut_into_pieces(outlier, layers):
    assert check(*wide_layer(outlier), target="gpu").ops["FULLY_CONNECTED"] == layers


@webgpu.needs_driver
@pytest.mark.slow
def test_pieces_halve_the_error():
    whole = snr_in_half(*wide_layer(100), "--skip-rule", "multiply-in-pieces")
    assert snr_in_half(*wide_layer(100)) > whole + 4


def test_a_constant_mask_costs_one_op():
    model, _ = case("s = Add(x, future) y = Softmax(s)", x=SCORES[:1, None])
    assert targets.load("gpu").convert(model).ops == {"MINIMUM": 1, "SOFTMAX": 1}


@pytest.mark.parametrize(
    "nodes", ["y = Where(m, x, low)", "y = Mul(x, least)", "y = Add(x, million)", "y = Div(x, e12)"]
)
def test_refuses_a_constant_that_does_not_fit(nodes):
    model, feeds = case(nodes, x=SCORES / 100, m=KEPT == 1)
    with pytest.raises(kerf.Refused, match=r"(?s)float16 cannot hold.*--assume-float32"):
        kerf.convert(model, *gpu.FLAGS)
    check(model, feeds, ["--assume-float32"], target="gpu")


@webgpu.needs_driver
@pytest.mark.slow
def test_verify_can_hold_the_accelerator_to_float32(tmp_path):
    source = kerf.on_disk(case("y = Mul(x, million)", x=SCORES)[0], tmp_path)
    kerf.output("convert", source, "-o", tmp_path / "m.tflite", *gpu.FLAGS, "--assume-float32")
    verify = ("verify", source, tmp_path / "m.tflite", *gpu.FLAGS)
    assert kerf.run(*verify, "--assume-float32").returncode == 0
    assert kerf.run(*verify).returncode == 1


# ---- With samples ----

WEIGHTS = {
    "up": random(16, 32) * 100,
    "down": random(32, 16) * 100,
    "small": random(16, 16) / 1000,
    "bias": random(16) * 1e5,
    "g": random(16) / 4 + 1,
}
LARGE = "a = MatMul(x, up) r = Relu(a) d = MatMul(r, down) h = Add(d, x)"

OVERFLOWS = [
    f"{LARGE} y = LayerNormalization(h, g)",
    f"{LARGE} y = RMSNormalization(h, g)",
    f"{LARGE} b = Add(h, bias) l = LeakyRelu(b) y = MatMul(l, small)",
    f"{LARGE} n = LpNormalization(h) t = Tanh(h) y = Add(n, t)",
    f"{LARGE} s = Sigmoid(h) w = Mul(h, s) c = Clip(w, zero, million) y = Div(c, million)",
    "a = MatMul(x, up) s = Mul(a, a) t = Mul(s, s) y = Div(t, c)",
    "a = MatMul(x, up) t = Transpose(a) p = MatMul(a, t) m = Abs(p) y = Sqrt(m)",
]


def overflowing(nodes):
    used = {k: x for k, x in (WEIGHTS | {"c": 1e8}).items() if f", {k})" in nodes}
    return model_of({"x": random(4, 16)}, nodes, **used)


def with_samples(model, folder):
    return quantized.calibration_flags([models.random_feeds(model, n) for n in range(4)], folder)


@pytest.mark.parametrize("nodes", OVERFLOWS)
def test_rescaling_keeps_the_results(nodes, tmp_path):
    model = overflowing(nodes)
    check(model, flags=with_samples(model, tmp_path), target="gpu")


@webgpu.needs_driver
@pytest.mark.parametrize("nodes", webgpu.sample(OVERFLOWS, 1))
def test_rescales_what_overflows_on_the_samples(nodes, tmp_path):
    model = overflowing(nodes)
    feeds = models.random_feeds(model, 9)
    assert snr_in_half(model, feeds, *with_samples(model, tmp_path)) > LEAST_SNR
    if "bias" not in nodes:
        assert not snr_in_half(model, feeds) > LEAST_SNR


@pytest.mark.parametrize(
    ("nodes", "tensor", "reason"),
    [
        (f"{LARGE} y = Neg(h)", "y", "an output cannot be scaled"),
        (f"{LARGE} y = Sin(h)", "h", "sin needs it unscaled"),
        ("a = Mul(x, c) e = Exp(a) y = Sin(e)", "e", "exp cannot give it scaled"),
    ],
)
def test_refuses_what_cannot_be_scaled(nodes, tensor, reason, tmp_path):
    model = overflowing(nodes) if "up" in nodes else case(nodes, {"c": 9.0}, x=random(4, 16))[0]
    with pytest.raises(kerf.Refused, match=f'(?s)the tensor "{tensor}" .*{reason}.*--assume-f'):
        kerf.convert(model, *gpu.FLAGS, *with_samples(model, tmp_path))


@pytest.mark.parametrize("name", ["fed", "product", "lesser", "rms", "layer 1280"])
def test_samples_change_nothing_that_is_right_without(name, tmp_path):
    model, feeds = CASES[name]
    flags = quantized.calibration_flags([feeds], tmp_path)
    files = [tflite.describe(kerf.convert(model, *gpu.FLAGS, *more)) for more in ([], flags)]
    assert files[0].ops == files[1].ops


# ---- Trained models ----

TRAINED = kerf.ROOT / ".trained"


@webgpu.needs_driver
@pytest.mark.slow
@pytest.mark.skipif(not TRAINED.exists(), reason="run `make trained` first")
@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_a_trained_model_keeps_40_db(name):
    path = TRAINED / name / "model.onnx"
    with np.load(TRAINED / name / "held_out.npz") as data:
        frames = [{key: data[key][index : index + 1] for key in data} for index in (0, 9, 150)]
    assert name != "minilm" or not any(frame["attention_mask"].all() for frame in frames)
    file = targets.load("gpu").convert(path, *shape_flags(frames[0]))
    model = webgpu.load(file)
    for feeds in frames:
        actual = model.run([feeds[x.name] for x in file.inputs])
        snrs = quantized.snrs([actual], [oracle.run(path, feeds)])
        print(f"{name}: {min(snrs):.1f} dB")
        assert min(snrs) > 40
