"""Infinities, NaN, masks, long sums and large angles, as real models meet them, on every target."""

import numpy as np
import pytest

from support import kerf, models, targets, tflite
from support.check import check

LEAST = float(np.finfo(np.float32).min)
ZEROS_AND_MORE = np.float32([4, 0, 1, 9, -2, 0, 0.25, -100])
NUMERATORS = np.float32([1, 0, -3, 0, 2, -1, 100, 0])
CONSTANTS = {"zero": 0.0, "one": 1.0, "cap": 500.0, "root": -0.5, "least": LEAST, "huge": 1e30}
CONSTANTS |= {"never": -np.inf, "tiny": 1e-3, "last": [-1], "gain": [1.0], "shift": [0.0]}

on_every_target = pytest.mark.parametrize("target", [targets.DEFAULT, *targets.OTHERS])


def build(text, opset=20, **constants):
    words = set("".join(c if c.isalnum() else " " for c in text).split())
    used = {name: value for name, value in CONSTANTS.items() if name in words}
    return models.build(text, used | constants, opset)


def side_by_side(inputs, bodies, **constants):
    """One model of several bodies, whose own names end in $ and whose results are y$."""
    outputs = ", ".join(f"y{index}" for index in range(len(bodies)))
    nodes = " ".join(body.replace("$", str(index)) for index, body in enumerate(bodies))
    return build(f"({inputs}) => ({outputs}) {{ {nodes} }}", **constants)


def assert_needed(rule, model, feeds, target=targets.DEFAULT, flags=(), **options):
    with pytest.raises(AssertionError, match=f" from {target}"):
        check(model, feeds, [*flags, f"--skip-rule={rule}"], target=target, **options)


# ---- Infinities and NaN ----

MAKERS = {
    "inverse root": "a$ = Abs(d) r$ = Pow(a$, root)",
    "reciprocal": "r$ = Reciprocal(d)",
    "quotient": "r$ = Div(x, d)",
    "scaled quotient": "q$ = Div(x, d) s$ = Mul(q$, tiny) r$ = Sub(one, s$)",
    "entropy": "a$ = Abs(d) l$ = Log(a$) r$ = Mul(l$, x)",
    "difference of logs": "a$ = Abs(d) b$ = Abs(x) l$ = Log(a$) m$ = Log(b$) r$ = Sub(l$, m$)",
    "log of a ratio": "q$ = Div(x, d) r$ = Log(q$)",
    "exponential": "e$ = Exp(x) r$ = Add(e$, d)",
    "rectified": "q$ = Div(x, d) r$ = Relu(q$)",
    "clipped": "q$ = Div(x, d) r$ = Clip(q$, root, cap)",
    "raised": "q$ = Div(x, d) n$ = Neg(q$) r$ = Exp(n$)",
    "greater": "q$ = Div(x, d) r$ = Max(q$, x)",
}
GUARDS = {
    "IsInf": "y$ = IsInf(r$)",
    "IsNaN": "y$ = IsNaN(r$)",
    "Equal": "y$ = Equal(r$, never)",
    "Less": "size$ = Abs(r$) y$ = Less(size$, huge)",
    "nan_to_num": "u$ = IsNaN(r$) t$ = Where(u$, zero, r$) i$ = IsInf(t$) y$ = Where(i$, cap, t$)",
}
PAIR = "float[8] x, float[8] d"
PAIR_FEEDS = {"x": NUMERATORS, "d": ZEROS_AND_MORE}


def one_of(inputs, body, **constants):
    return side_by_side(inputs, [body], **constants)


@on_every_target
@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_sees_what_it_sees_in_the_source(guard, target):
    bodies = [f"{maker} {GUARDS[guard]}" for maker in MAKERS.values()]
    check(side_by_side(PAIR, bodies), PAIR_FEEDS, target=target)


@on_every_target
def test_returned_infinities(target):
    makers = ["inverse root", "reciprocal", "scaled quotient", "log of a ratio", "exponential"]
    bodies = [f"{MAKERS[name]} y$ = Identity(r$)" for name in makers]
    bodies += ["hidden = Add(d, never) y$ = ReduceLogSumExp(hidden, last)"]
    check(side_by_side(PAIR, bodies), PAIR_FEEDS | {"x": NUMERATORS + 0.5}, target=target)


@pytest.mark.parametrize(
    ("rule", "flags"),
    [("overflow-by-leaking", []), ("overflow-by-selecting", ["--avoid=LEAKY_RELU"])],
)
def test_overflow_is_told_from_the_greatest_float(rule, flags):
    ops = ["Add(x, d)", "Sub(x, d)", "Mul(x, d)", "Div(x, d)", "MatMul(x, w)"]
    bodies = [f"r$ = {op} y$ = IsInf(r$)" for op in ops]
    model = side_by_side(PAIR, bodies, w=np.ones((8, 2), np.float32))
    numbers = np.float32([LEAST, -LEAST, np.inf, 2e38, 1e20, 1, 0.5, -1])
    feeds = [{"x": np.full(8, x), "d": numbers} for x in numbers]
    check(model, feeds, flags)
    assert_needed(rule, model, feeds, flags=flags)


@pytest.mark.parametrize("flags", [[], ["--avoid=LEAKY_RELU"]])
@pytest.mark.parametrize("op", ["Mul(x, never)", "Div(never, x)", "Div(zero, x)", "Mul(x, zero)"])
def test_a_constant_that_is_its_own_half(op, flags):
    model = one_of("float[8] x", f"r = {op} y$ = IsInf(r)")
    check(model, {"x": ZEROS_AND_MORE}, ["--verify-passes", *flags])


def test_infinities_pass_through_loops_and_branches():
    text = """(float[8] x, float[8] d, bool c, int64 trips) => (bool[8] y) {
        start = Reciprocal(d)
        end = Loop(trips, c, start) <body = step (int64 i, bool go, float[8] s)
            => (bool on, float[8] t) { on = Identity(go) t = Add(s, x) }>
        r = If(c) <then_branch = scaled () => (float[8] p) { p = Mul(end, tiny) },
                   else_branch = kept () => (float[8] q) { q = Identity(x) }>
        y = IsInf(r) }"""
    check(build(text), PAIR_FEEDS | {"c": np.array(True), "trips": np.array(3)})


def test_the_logarithm_of_an_infinity_is_clipped_as_one():
    check(one_of(PAIR, "a = Abs(d) q = Div(one, a) l = Log(q) y$ = Min(l, cap)"), PAIR_FEEDS)


@pytest.mark.parametrize("target", ["litert", "openvino"])
def test_nan_passes_through_exp(target):
    model = one_of(PAIR, f"{MAKERS['raised']} {GUARDS['IsNaN']}")
    assert_needed("pass-nan-through", model, PAIR_FEEDS, target)


@pytest.mark.parametrize("target", ["openvino", "saved_model"])
def test_a_nan_spoils_its_whole_softmax(target):
    model = one_of(PAIR, "l = Log(d) p = Softmax(l) y$ = IsNaN(p)")
    check(model, PAIR_FEEDS, target=target)
    assert_needed("spread-nan-along-row", model, PAIR_FEEDS, target)


def test_nan_passes_through_an_average():
    body = "q = Div(x, d) p = AveragePool<kernel_shape=[2], strides=[2]>(q) y$ = IsNaN(p)"
    feeds = {name: array.reshape(1, 1, 8) for name, array in PAIR_FEEDS.items()}
    check(one_of("float[1,1,8] x, float[1,1,8] d", body), feeds)
    # With no infinities, which bring a form of their own.
    body = body.replace("q = Div(x, d)", "r = Div(x, d) q = Tanh(r)")
    model = one_of("float[1,1,8] x, float[1,1,8] d", body)
    check(model, feeds)
    assert_needed("pool-nans-apart", model, feeds)


@pytest.mark.parametrize(
    ("body", "ops"),
    [
        ("q = Div(x, d) y$ = Tanh(q)", {"DIV": 1, "TANH": 1}),
        ("q = Div(x, d) y$ = Less(q, one)", {"DIV": 1, "LESS": 1}),
        ("a = Abs(d) s = Add(a, tiny) y$ = Div(x, s)", {"ABS": 1, "ADD": 1, "DIV": 1}),
        ("p = Mul(x, d) y$ = Add(p, x)", {"MUL": 1, "ADD": 1}),
    ],
)
def test_nothing_is_paid_where_no_infinity_shows(body, ops):
    assert tflite.describe(kerf.convert(one_of(PAIR, body))).ops == ops


# ---- Masks ----

PADDING = "n$ = Sub(one, pad) m$ = Mul(n$, least)"
STACKS = {
    "selected and added": f"{PADDING} a$ = Where(causal, s$, least) t$ = Add(a$, m$)",
    "both added": f"{PADDING} c$ = Where(causal, zero, least) a$ = Add(s$, c$) t$ = Add(a$, m$)",
    "joined first": f"{PADDING} c$ = Where(causal, zero, least) a$ = Add(c$, m$) t$ = Add(s$, a$)",
    "least and infinite": f"{PADDING} a$ = Where(causal, s$, never) t$ = Add(a$, m$)",
    "an input and a constant": "c$ = Where(causal, zero, least) a$ = Add(s$, c$) t$ = Add(a$, fed)",
    "two selects": "k$ = Less(zero, pad) a$ = Where(k$, s$, least) t$ = Where(causal, a$, least)",
}
MASK_INPUTS = "float[4,4] x, float[4] pad, float[4] fed"
CAUSAL = np.tri(4, dtype=bool)


def masks_for(*pad):
    return {"pad": np.float32(pad), "fed": (1 - np.float32(pad)) * np.float32(LEAST)}


@on_every_target
@pytest.mark.parametrize("scores", ["Identity(x)", "MatMul(x, x)"])
def test_stacked_masks(scores, target):
    bodies = [f"s$ = {scores} {stack} y$ = Softmax(t$)" for stack in STACKS.values()]
    model = side_by_side(MASK_INPUTS, bodies, causal=CAUSAL)
    check(model, masks_for(0, 0, 1, 1), target=target)


@on_every_target
def test_a_guard_finds_the_rows_that_two_masks_shut(target):
    guard = "p$ = Softmax(t$) u$ = IsNaN(p$) y$ = Where(u$, zero, p$)"
    bodies = [f"s$ = MatMul(x, x) {stack} {guard}" for stack in STACKS.values()]
    model = side_by_side(MASK_INPUTS, bodies, causal=np.tri(4, k=-1, dtype=bool))
    check(model, [masks_for(0, 0, 0, 0), masks_for(0, 1, 0, 1)], target=target)


def test_stacked_masks_cost_nothing():
    body = f"s$ = MatMul(x, x) {STACKS['selected and added']} y$ = Softmax(t$)"
    model, rule = one_of(MASK_INPUTS, body, causal=CAUSAL), "keep-stacked-masks-apart"
    plain = tflite.describe(kerf.convert(model, f"--skip-rule={rule}"))
    assert tflite.describe(kerf.convert(model)).ops == plain.ops
    assert_needed(rule, model, masks_for(0, 0, 1, 1))


@on_every_target
def test_masks_before_other_ops(target):
    endings = ["ArgMax<axis=1>(t$)", "Sigmoid(t$)"]
    bodies = [f"s$ = Identity(x) {STACKS['both added']} y$ = {end}" for end in endings]
    model = side_by_side(MASK_INPUTS, bodies, causal=CAUSAL[::-1, ::-1].copy())
    check(model, masks_for(0, 1, 0, 0), target=target)


def test_a_masked_sigmoid_is_bounded():
    model = one_of(MASK_INPUTS, f"{PADDING} t$ = Add(x, m$) y$ = Sigmoid(t$)")
    assert "MAXIMUM" in check(model, masks_for(0, 1, 0, 0)).ops  # only AVX-512 shows the fault


# ---- Long sums ----

PRIME = 500_009
LEVEL = np.where(np.arange(PRIME) % 1000, 200.3, 199).astype(np.float32)
NOISY = LEVEL + 3 * models.random(PRIME).round()
LOGITS = np.where(np.arange(PRIME), -0.3, 0).astype(np.float32)


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


SUMS = {
    "mean": ("ReduceMean(x)", LEVEL, np.mean),
    "sum": ("ReduceSum(x, last)", LEVEL, np.sum),
    "norm": ("ReduceL2(x)", LEVEL, np.linalg.norm),
    "global pool": ("GlobalAveragePool(x)", LEVEL, np.mean),
    "standardized": (
        "InstanceNormalization(x, gain, shift)",
        NOISY,
        lambda x: (x - x.mean()) / x.std(),
    ),
    "softmax": ("Softmax(x)", LOGITS, softmax),
}


def in_float64(function):
    """ONNX Runtime's own sums drift."""

    def expect(model, feeds):
        y = function(feeds["x"].astype(np.float64))
        return [np.float32(y).reshape(np.shape(y) or (1, 1, 1))]

    return expect


@pytest.mark.parametrize("target", ["litert", "openvino", "saved_model", "stablehlo"])
@pytest.mark.parametrize("size", ["n", PRIME])
@pytest.mark.parametrize("kind", SUMS)
def test_long_sums(kind, size, target):
    op, data, function = SUMS[kind]
    model = build(f"(float[1,1,{size}] x) => (y) {{ y = {op} }}")
    lengths = [PRIME, 1025, 7] if size == "n" and target != "stablehlo" else [PRIME]
    feeds = [{"x": data[None, None, :length]} for length in lengths]
    check(model, feeds, expect=in_float64(function), target=target)


@pytest.mark.parametrize("target", ["litert", "openvino", "saved_model"])
@pytest.mark.parametrize("shape", [(1, PRIME, 2), (2, 1, PRIME), (500, 1000, 1)])
def test_long_sums_over_several_dynamic_axes(shape, target):
    model = build("(float[a,b,c] x) => (y) { y = ReduceMean(x) }")
    check(model, {"x": np.resize(LEVEL, shape)}, expect=in_float64(np.mean), target=target)


@pytest.mark.parametrize(
    ("kind", "rule", "target"),
    [
        ("softmax", "spell-out-long-softmax", "litert"),
        ("standardized", "centre-before-long-norm", "openvino"),
    ],
)
def test_long_kernels_still_drift(kind, rule, target):
    op, data, function = SUMS[kind]
    model = build(f"(float[1,1,n] x) => (y) {{ y = {op} }}")
    feeds, expect = {"x": data[None, None]}, in_float64(function)
    assert_needed(rule, model, feeds, target, expect=expect)


def test_channels_last_does_not_make_an_onnx_sum_drift():
    model = build("(float[1,1,n] x) => (y) { y = ReduceMean(x, last) }")
    feeds = {"x": np.full((1, 1, 150_001), 201, np.float32)}
    check(model, feeds, ["--channels-last"], target="onnx")
    assert_needed("stage-outer-sum", model, feeds, "onnx", ["--channels-last"])


@pytest.mark.parametrize(("sizes", "pads"), [("1..4096", 0), ("1..100000", 1)])
def test_a_range_of_sizes_spares_the_stages(sizes, pads):
    model = build("(float[n] x) => (y) { y = ReduceSum(x) }")
    assert tflite.describe(kerf.convert(model, f"--dim=n={sizes}")).ops["PAD"] == pads


# ---- Large angles ----

TIMES = np.float32([1.7e9, -1.7e9, 1.7e12, 1.7e18, 3e38, 4e7, 1, 0])


@on_every_target
@pytest.mark.parametrize("size", [8, 2000, "n"])
def test_sines_of_large_numbers(size, target):
    bodies = [f"y$ = {op}(x)" for op in ("Sin", "Cos", "Tan")]
    count = 8 if size == "n" else size
    feeds = [{"x": np.resize(TIMES, count)}, {"x": models.random(count) / 4}]
    check(side_by_side(f"float[{size}] x", bodies), feeds, target=target)


def test_the_sine_of_a_timestamp_times_frequencies():
    text = "(int64[8,1] t) => (y) { f = Cast<to=1>(t) a = MatMul(f, w) y = Sin(a) }"
    model = build(text, w=[[1.0, 0.5, 0.25]])
    feeds = {"t": 1_700_000_000 + 1000 * np.arange(8)[:, None]}
    check(model, feeds)
    assert_needed("hide-angles-from-xnnpack", model, feeds)


@pytest.mark.parametrize(
    "angle",
    [
        "t = Tanh(x) a = Mul(t, cap)",
        "p = MatMul(x, w) r = Relu(p) a = MatMul(r, w)",
        "s = Shape<end=1>(x) k = Squeeze(s) i = Range(start, k, step) a = Cast<to=1>(i)",
    ],
)
def test_nothing_is_paid_for_small_angles(angle):
    constants = {"w": models.random(4, 4), "start": 0, "step": 1}
    model = build(f"(float[n,4] x) => (y) {{ {angle} y = Sin(a) }}", **constants)
    file = tflite.describe(kerf.convert(model, "--dim=n=1..100000"))
    (sine,) = (op for op in file.operators if op.name == "SIN")
    assert len(sine.inputs[0].shape) <= 2


# ---- Ranges of floats ----


@pytest.mark.parametrize("target", ["litert", "openvino", "saved_model", "onnx"])
def test_a_range_has_as_many_elements_as_in_onnx_runtime(target):
    model = build("(float a, float b, float d) => (float[n] y) { y = Range(a, b, d) }")
    triples = [(0, 1, 0.01), (0.1, 0.7, 0.1), (-1.3, 0.2, 0.03), (1, -0.4, -0.07), (0, 0.9, 0.3)]
    triples += [(-0.7, 0.5, 0.15), (0.3, 1.5, 0.2), (0, 2, 0.25), (0.5, 2.3, 0.09)]
    feeds = [dict(zip("abd", np.float32(triple), strict=True)) for triple in triples]
    check(model, feeds, target=target)


def test_a_range_of_floats_needs_no_float64(tmp_path):
    model = build("(float b) => (float[n] y) { y = Range(zero, b, tiny) }")
    result = kerf.run("convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "m.tflite")
    assert "float64" not in result.stdout + result.stderr


# ---- Timestamps ----

SECONDS = 1.7e9 + np.array([0, 0.125, 1.001, 59.5, 3600.25, 86399.9, 6400, 100_000.75])
ON_TIMES = [
    "y$ = Sub(t, epoch)",
    "m$ = ReduceMin(t) y$ = Sub(t, m$)",
    "m$ = ReduceMean(t) y$ = Sub(t, m$)",
    "s$ = ReduceSum(t) m$ = Mul(t, eight) y$ = Sub(s$, m$)",
    "y$ = Softmax(t)",
    "r$ = Gather(t, previous) d$ = Sub(t, r$) y$ = Abs(d$)",
    "y$ = Mod<fmod=1>(t, day)",
    "q$ = Div(t, day) f$ = Floor(q$) y$ = Sub(q$, f$)",
    "a$ = Mul(t, rate) y$ = Sin(a$)",
    "a$ = Mul(t, rate) y$ = Cos(a$)",
    "c$ = Clip(t, epoch, later) y$ = Sub(c$, epoch)",
]
TIME_CONSTANTS = {"epoch": np.float64(1.7e9 + 1), "later": np.float64(1.7e9 + 61.5)}
TIME_CONSTANTS |= {"day": np.float64(86400), "rate": np.float64(2 * np.pi / 60)}
TIME_CONSTANTS |= {"previous": [0, 0, 1, 2, 3, 4, 5, 6], "eight": np.float64(8)}


def as_floats(body):
    return body.replace("y$", "z$") + " y$ = Cast<to=1>(z$)"


@pytest.mark.parametrize("target", ["litert", "saved_model", "stablehlo", "onnx"])
def test_timestamps_in_float64(target):
    bodies = [*map(as_floats, ON_TIMES), "y$ = Less(t, epoch)", "y$ = Equal(t, later)"]
    bodies += ["h$ = Add(t, rate) y$ = Cast<to=7>(h$)", "y$ = Add(t, rate)"]
    model = side_by_side("double[8] t", bodies, **TIME_CONSTANTS)
    near = 1.7e9 + np.array([0.5, 1, 1.5, 2, 61.5, 61.25, 3, 4])
    check(model, [{"t": SECONDS}, {"t": near}, {"t": -SECONDS}], target=target)


@on_every_target
def test_timestamps_that_come_as_integers(target):
    bodies = [as_floats(body) for body in ON_TIMES]
    bodies[0] = "t = Cast<to=11>(i) " + bodies[0]
    model = side_by_side("int32[8] i", bodies, **TIME_CONSTANTS)
    check(model, {"i": SECONDS.astype(np.int32)}, target=target)


@pytest.mark.parametrize("target", ["litert", "saved_model"])
@pytest.mark.parametrize("dtype", ["int64", "uint64", "uint32"])
def test_scattering_long_integers(dtype, target):
    bodies = [f'y$ = ScatterND<reduction="{how}">(x, at, u)' for how in ("add", "min", "max")]
    model = side_by_side(f"{dtype}[4,2] x, int64[n,1] at, {dtype}[n,2] u", bodies)
    updates = 1_700_000_000_000 + np.array([[0, 5], [2**31, -(2**41)], [7, 2**62], [2**32, -1]])
    feeds = {"x": (updates[::-1] + 3).astype(dtype), "u": updates.astype(dtype)}
    check(model, feeds | {"at": np.array([[1], [1], [3], [1]])}, target=target)


def test_float64_arithmetic_keeps_infinities():
    bodies = [f"y$ = {op}(t, u)" for op in ("Less", "Equal", "Max")]
    bodies += [f"r$ = {op}(t, u) y$ = IsInf(r$)" for op in ("Add", "Sub", "Mul", "Div")]
    numbers = np.array([np.inf, -np.inf, 0, 0.1, -2, 1e20])
    t, u = (grid.ravel() for grid in np.meshgrid(numbers, numbers[:-1]))
    check(side_by_side("double[30] t, double[30] u", bodies), {"t": t, "u": u})


def test_openvino_refuses_to_subtract_rounded_timestamps():
    model = one_of("double[8] t", as_floats(ON_TIMES[0]), **TIME_CONSTANTS)
    openvino = targets.load("openvino")
    with pytest.raises(kerf.Refused, match="--input-type NAME=float32"):
        openvino.convert(model)
    openvino.convert(model, "--input-type=t=float32")


@on_every_target
def test_a_bias_may_be_a_mask(target):
    model = build(
        """(float[3,2] x, bool[3,2] keep) => (y, logits) {
            p = MatMul(x, w)  logits = Add(p, bans)  m = Where(keep, logits, least)
            s = Softmax<axis=0>(m)  n = IsNaN(s)  y = Where(n, zero, s) }""",
        w=models.random(2, 2),
        bans=np.float32([-np.inf, 0]),
    )
    check(model, {"keep": np.ones((3, 2), bool)}, target=target)


@on_every_target
def test_infinities_pass_a_test_for_nan(target):
    model = build(
        "(float[4] a, float[4] b) => (y) { s = Add(a, b) n = IsNaN(s) y = Where(n, one, s) }"
    )
    feeds = {"a": np.float32([np.inf, -np.inf, np.inf, 2]), "b": np.float32([1, 1, -np.inf, 3])}
    check(model, feeds, target=target)


@on_every_target
def test_a_dilated_average_that_misses_its_input_is_zero(target):
    pool = "AveragePool<dilations=[3,3], kernel_shape=[2,2], pads=[1,1,1,1]>"
    check(build(f"(float[1,3,2,5] x) => (y) {{ y = {pool}(x) }}"), target=target)
