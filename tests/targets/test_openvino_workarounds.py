"""Each rule that works around a fault of OpenVINO's CPU plugin, with a model that shows it."""

import platform
import re

import numpy as np
import pytest

from support import kerf, targets
from support.check import check
from support.models import build, random

TARGET = "openvino"
INF = np.inf


def large(*shape, bits, seed=0):
    return np.random.default_rng(seed).integers(1 - 2**bits, 2**bits, shape).astype(np.int32)


def case(text, constants=None, feeds=None, opset=18, **options):
    return {"model": build(text, constants or {}, opset), "feeds": feeds, **options}


def attention():
    heads = " ".join(
        f"{n}0 = MatMul(x, w{n}) {n}1 = Reshape({n}0, split) {n} = Transpose<perm={perm}>({n}1)"
        for n, perm in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
    )
    text = f"""(float[8,2,6] x) => (y) {{ {heads}
        s = MatMul(q, k) p = Softmax(s) o = MatMul(p, v) y = Transpose<perm=[0,1,3,2]>(o) }}"""
    weights = {f"w{name}": random(6, 8, seed=seed) for seed, name in enumerate("qkv")}
    return case(text, weights | {"split": [8, 2, 2, 4]})


def integer_layer(layer, data, weights):
    text = f"""(float{list(data)} x) => (y) {{
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) w = DequantizeLinear(codes, t)
        h = {layer}(d, w, b) y = Relu(h) }}"""
    codes = np.random.default_rng(0).integers(-128, 128, weights, np.int8)
    return case(text, {"s": 0.02, "z": np.uint8(128), "t": 0.002, "codes": codes, "b": random(16)})


WHOLE = np.arange(1, 100, dtype=np.float32)
TERMS = np.tile(np.float32([0.83, -0.31]), (200000, 1))
NEIGHBOURS = {"a": large(40, bits=30), "b": large(40, bits=30) + large(40, bits=2, seed=1)}

CASES = {
    "keep-slice-before-gather": case(
        "(float[4] x) => (y) { s = Slice(x, start, end) y = GatherElements(s, at) }",
        {"start": [0], "end": [2], "at": [-1, -2]},
    ),
    "keep-unit-axis-after-transpose": case(
        "(float[1,3,8,3] x) => (y) { t = Transpose<perm=[0,3,1,2]>(x) u = Unsqueeze(t, first) "
        "y = Conv(u, w) }",
        {"first": [0], "w": random(2, 1, 3, 3, 3)},
    ),
    "keep-attentions-apart": case(
        """(float[3,3,3,8] q, float[3,3,8,3] k, bool[3,3,3,3] m) => (y) {
            a = MatMul(q, k) b = Where(m, a, low) p = Softmax(b) c = MatMul(p, v)
            d = Where(m, c, low) y = Softmax(d) }""",
        {"low": -9.0, "v": random(3, 3, 3)},
    ),
    "keep-lone-row-out-of-attention": case(
        """(float[1,6] x, float[1,6] mask, float[6,1] v) => (y) {
            a = MatMul(w, x) b = Add(a, mask) p = Softmax(b) y = MatMul(p, v) }""",
        {"w": random(1, 1)},
    ),
    "correct-quotient": case(
        "(float[99,1] x, float[99] d) => (y) { q = Div(x, d) y = Floor(q) }",
        feeds={"x": 41 * WHOLE[:, None], "d": WHOLE},
        tolerance=0,
    ),
    "correct-remainder-by-infinity": case(
        "(float[3] x, float[3] d) => (y) { y = Mod<fmod=1>(x, d) }",
        feeds={"x": np.float32([3, -3, 7]), "d": np.float32([INF, INF, 2])},
    ),
    "correct-infinite-extreme": case(
        "(float[3,2] x) => (y) { y = ReduceMax(x, axes) }",
        {"axes": [1]},
        {"x": np.float32([[-INF, -INF], [-INF, 1], [2, 3]])},
    ),
    "restore-float64-infinities": case(
        "(double[3] x) => (y) { y = Cast<to=1>(x) }", feeds={"x": np.float64([INF, -INF, 2])}
    ),
    "select-bytes-for-booleans": case(
        "(bool[3,8] x) => (y) { s = Slice(x, a, b) n = Cast<to=2>(s) y = Where(s, c, n) }",
        {"a": [1], "b": [3], "c": np.uint8([[7]])},
    ),
    "wrap-before-narrowing": case(
        "(int32[40] x) => (y) { n = Cast<to=5>(x) y = Cast<to=1>(n) }",
        feeds={"x": large(40, bits=31)},
    ),
    "multiply-by-lone-weight": case(
        "(float[2,3] x) => (y) { a = Gemm(x, v) h = Tanh(a) g = Gemm(h, w, b) y = Relu(g) }",
        {"v": random(3, 1), "w": random(1, 1), "b": np.float32([0.25])},
    ),
    "keep-broadcast-sum-out-of-conv": case(
        "(float[3,8,W] x, float[A,B,C] z) => (y) { h = Conv(x, w) y = Add(z, h) }",
        {"w": random(2, 8, 3)},
        {"x": random(3, 8, 9), "z": random(3, 1, 7)},
    ),
    "keep-codes-after-concat": case(
        """(float[3,4,9] x, float[3,4,9] u) => (y) {
            p = QuantizeLinear(x, s, z) a = DequantizeLinear(p, s, z)
            q = QuantizeLinear(u, s, z) b = DequantizeLinear(q, s, z) c = Concat<axis=1>(a, b)
            r = QuantizeLinear(c, s, z) d = DequantizeLinear(r, s, z)
            w = DequantizeLinear(codes, t) y = Conv(d, w) }""",
        {"s": 0.03, "t": 0.005, "z": np.uint8(128), "codes": random(2, 8, 3, dtype=np.int8)},
    ),
    "split-saturating-weights": integer_layer("Conv", (1, 16, 6, 6), (16, 16, 3, 3)),
    "split-dynamic-tile": case(
        "(float[2,3,4,5] x, int64[4] r) => (y) { y = Tile(x, r) }",
        feeds=[{"r": np.array(r)} for r in ([7, 6, 4, 2], [1, 2, 2, 2])],
    ),
    "bypass-empty-operand": case(
        "(float[0,3,4] x, int64[3] s) => (y) { y = Reshape<allowzero=1>(x, s) }",
        feeds={"s": np.array([3, 4, 0])},
    ),
    "isolate-integer-comparison": case(
        "(int32[N] a, int32[N] b, float[N] x) => (y) { c = Less(a, b) y = Where(c, x, zero) }",
        {"zero": 0.0},
        NEIGHBOURS | {"x": random(40)},
    ),
    "isolate-integer-select": case(
        "(int32[N] a, int32[N] b, float[N] x) => (y) { c = Less(x, zero) y = Where(c, a, b) }",
        {"zero": 0.0},
        NEIGHBOURS | {"x": random(40)},
    ),
    "isolate-integer-reduction": case(
        "(int32[3,N,5] x) => (y) { r = ReduceProd(x, axes) y = Sub(r, one) }",
        {"axes": [1], "one": np.int32(1)},
        {"x": large(3, 4, 5, bits=7)},
    ),
    "keep-sum-in-stages": case(
        "(float[200000,2] x) => (y) { y = ReduceSum(x, axes) }",
        {"axes": [0]},
        {"x": TERMS},
        expect=lambda *_: [200000 * TERMS[:1]],
    ),
    "keep-channels-out-of-reduction": case(
        "(float[3,3,3] x) => (y) { a = ReduceSum(x, axes) y = PRelu(a, s) }",
        {"axes": [0], "s": random(1, 3, 1, seed=5)},
    ),
    "keep-prelu-out-of-product": case(
        "(float[3,3,3,3] x) => (y) { a = MatMul(x, w) y = PRelu(a, s) }",
        {"w": random(3, 3), "s": random(1, 3, 1, 1, seed=5)},
    ),
    "keep-transpose-out-of-attention": attention(),
    "keep-activation-after-pool": case(
        """(float[1,3,8,8] x) => (y) {
            c = Conv(x, w, b) p = MaxPool<kernel_shape=[2,2]>(c) y = HardSwish(p) }""",
        {"w": random(4, 3, 3, 3), "b": random(4)},
    ),
    "keep-wide-pad-out-of-window": case(
        "(float[2,1,2,2] x) => (y) { y = Conv<pads=[3,7,2,5], strides=[2,3]>(x, w, b) }",
        {"w": random(2, 1, 2, 1), "b": random(2)},
    ),
    "keep-stride-after-split": case(
        """(float[2,2,2,8] x) => (y, z) { a, b = Split<axis=3, num_outputs=2>(x)
            y = Tanh(b) s = Add(a, c) z = Conv<strides=[3,2]>(s, w) }""",
        {"c": random(2, 1, 1), "w": random(2, 2, 1, 1)},
    ),
    "keep-factor-out-of-computed-filter": case(
        """(float[1,12,2,10,3] x, float[8,8,3] t) => (y) {
            u = Transpose<perm=[0,2,1]>(t) w = Reshape(u, s)
            c = Conv<group=4>(x, w) y = Mul(c, f) }""",
        {"s": [8, 3, 2, 2, 2], "f": random(8, 1, 1, 1)},
    ),
    "keep-pad-out-of-transposed-conv": case(
        """(float[2,2,4] x) => (y) {
            p = Pad(x, a) y = ConvTranspose<pads=[2,2], strides=[3]>(p, w) }""",
        {"a": [0, 0, 1, 0, 0, 0], "w": random(2, 3, 4)},
    ),
    "keep-transposed-conv-channels-first": case(
        "(float[2,3,3,2,W] x) => (y) { h = ConvTranspose(x, w) y = Slice(h, a, b, axes) }",
        {"w": random(3, 1, 1, 1, 1), "a": [1], "b": [2], "axes": [3]},
        [{"x": random(2, 3, 3, 2, width)} for width in (1, 2)],
    ),
    "keep-factor-out-of-filter": case(
        "(float[3,3,3,3] x) => (y) { s = Mul(x, f) y = Conv<pads=[1,1,1,1]>(s, w) }",
        {"f": random(3, 1) + 4, "w": random(3, 3, 3, 3)},
    ),
    "hide-near-gelu": case(
        """(float[200] x) => (y) {
            s = Div(x, root) e = Erf(s) g = Add(e, one) m = Mul(x, g) y = Mul(m, half) }""",
        {"root": 1.4150, "one": 1.0, "half": 0.5},
        tolerance=1e-5,
    ),
    "keep-elementwise-after-reshape": case(
        """(int8[2,1,1,8,5,3,1] x, int64[14] p, int8[1] u) => (y) {
            a = Pad<mode="wrap">(x, p) y = ScatterND(a, i, u) }""",
        {"i": [[0] * 7]},
        {"p": np.array([0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 2, 0])},
        opset=19,
    ),
    "keep-abs-after-concat": case(
        "(float[N] x, float[N] w) => (y, z) { j = Concat<axis=0>(x, w) y = Abs(j) z = Exp(j) }",
        feeds={"x": random(5), "w": random(5, seed=1)},
    ),
    "keep-batch-mean-channels-first": case(
        """(float[1,1,1,1] x) => (y) {
            s = Add(w, x) m = Min(k, s) y = ReduceMean<axes=[0,2,3]>(m) }""",
        {"w": random(5, 4, 4, 4), "k": random(4, 4, seed=1)},
        [{"x": random(1, 1, 1, 1, seed=seed)} for seed in range(3)],
        opset=13,
    ),
    "broadcast-over-stacked-weights": case(
        """(float[1,4,4] x) => (y) {
            t = Tile(c, r) v = Conv<strides=[3], pads=[1,1]>(t, w) y = MatMul(x, v) }""",
        {"c": random(7, 6, 4), "r": [1, 2, 1], "w": random(4, 12, 3)},
    ),
    "keep-bias-out-of-mask": case(
        """(bool[1,4] x) => (y) { f = Cast<to=1>(x) d = Sub(one, f) m = Mul(d, lowest)
            s = Add(m, bias) y = Exp(s) }""",
        {"one": 1.0, "lowest": -3e38, "bias": random(3, 4)},
        {"x": np.array([[True, False, True, True]])},
    ),
    "keep-tile-channels-first": case(
        "(float[1,1,2,H,W] x) => (y) { y = Tile(x, r) }",
        {"r": [1, 1, 2, 2, 3]},
        {"x": random(1, 1, 2, 2, 4)},
    ),
    "keep-dequantized-zero-exact": case(
        """(float[4] x) => (y) { r = Relu(x)
            q = QuantizeLinear(r, s, z) d = DequantizeLinear(q, s, z) y = Sign(d) }""",
        {"s": 0.0371, "z": np.uint8(101)},
        {"x": np.float32([-1, 0, 1, 2])},
    ),
    "keep-clamp-after-dequantize": case(
        """(float[3] x) => (y) {
            q = QuantizeLinear(x, s, z) c = Clip(q, low, high) y = DequantizeLinear(c, s, z) }""",
        {"s": 0.15, "z": np.int8(1), "low": np.int8(-8), "high": np.int8(7)},
        {"x": np.float32([-20, 0, 20])},
    ),
    "copy-swapped-loop-values": case(
        """(int64 n, float[2] x, float[2] y) => (float[2] p, float[2] q) {
            p, q = Loop(n, "", x, y) <body = trip (int64 i, bool go, float[2] a, float[2] b)
                => (bool on, float[2] c, float[2] d) {
                on = Identity(go) c = Identity(b) d = Identity(a) }> }""",
        feeds=[{"n": np.array(n), "x": random(2), "y": random(2, seed=1)} for n in range(4)],
    ),
    "keep-dynamic-results-alive": case(
        """(float[N,2] x, bool c, int64 n) => (float[?,2] y) {
            p = If(c) <then_branch = t () => (a) { a = Neg(x) },
                       else_branch = f () => (b) { b = Abs(x) }>
            p1 = CumSum(p, axis) p2 = CumSum(p1, axis) p3 = Tile(p2, r) p4 = CumSum(p3, axis)
            q = Loop(n, "", p4) <body = trip (int64 i, bool go, float[?,2] v) => (bool on, w) {
                on = Identity(go) w = Add(v, v) }>
            q1 = CumSum(q, axis) q2 = CumSum(q1, axis) q3 = Tile(q2, r) q4 = CumSum(q3, axis)
            y = Neg(q4) }""",
        {"axis": 0, "r": [3, 1]},
        [{"x": random(n, 2), "c": np.array(n > 3), "n": np.array(n % 3)} for n in (3, 8, 20)],
    ),
    "copy-dynamic-input-to-output": case(
        "(float[N,M] x) => (float[N,M] y) { y = Identity(x) }",
        feeds=[{"x": random(n, 50)} for n in (2, 1, 30, 4, 300)],
    ),
}

# Without these, the plugin uses memory that is not its own, so the file must not be run.
UNDEFINED = {
    "keep-attentions-apart",
    "keep-broadcast-sum-out-of-conv",
    "split-dynamic-tile",
    "keep-wide-pad-out-of-window",
    "keep-elementwise-after-reshape",
    "keep-dynamic-results-alive",
    "copy-dynamic-input-to-output",
}
# No small model is known that shows these faults.
NOT_SHOWN = {"isolate-integer-comparison", "bypass-empty-operand"}
WITHOUT_VNNI = {"split-saturating-weights"}


# The tests of --state show these.
FOR_STATE = {"copy-input-to-state", "hide-constant-state", "keep-state-from-concat"}


def test_every_workaround_has_a_case():
    listing = kerf.output("passes", "--verbose")
    own = re.findall(r"^back +(?:correct|separate)-layers .*\n(?: .*\n)+", listing, re.MULTILINE)
    assert set(re.findall(r"rule (\S+) +workaround", "".join(own))) == set(CASES) | FOR_STATE


def assert_applies_rightly(rule, case):
    without = targets.load(TARGET).convert(case["model"], "--skip-rule", rule)
    assert check(**case, target=TARGET).ops != without.ops


@pytest.mark.parametrize("rule", CASES)
def test_the_rule_applies_and_the_result_is_right(rule):
    assert_applies_rightly(rule, CASES[rule])


def test_a_dynamic_tile_of_one_pixel():
    text = "(float[N,8,1,1,1] x) => (y) { y = Tile(x, r) }"
    tiled = case(text, {"r": [2, 8, 1, 1, 1]}, {"x": random(3, 8, 1, 1, 1)})
    assert_applies_rightly("keep-tile-channels-first", tiled)


def test_a_sum_after_a_convolution_of_a_dynamic_signal():
    summed = case(
        "(float[N,1,6] x, float[N,4,4] z) => (y) { c = Conv(x, w) r = Relu(z) y = Add(r, c) }",
        {"w": random(4, 1, 3)},
        {"x": random(2, 1, 6), "z": random(2, 4, 4)},
    )
    assert_applies_rightly("keep-broadcast-sum-out-of-conv", summed)


def test_a_slice_across_a_gather():
    sliced = case(
        "(float[1,3] x) => (y) { s = Slice(x, start, end, axes) y = GatherElements(s, at) }",
        {"start": [0], "end": [2], "axes": [1], "at": [[0, 0]]},
    )
    assert_applies_rightly("keep-slice-before-gather", sliced)


def test_a_wide_pad_before_a_pool():
    pooled = case(
        """(float[8,2,2,W] x) => (y) { s = Add(x, c) p = Pad(s, a)
            m = AveragePool<kernel_shape=[1,1], strides=[1,2]>(p) y = Sub(one, m) }""",
        {"c": random(1, 2, 1, 1), "a": [0, 0, 0, 1, 0, 0, 0, 1], "one": 1.0},
        [{"x": random(8, 2, 2, width)} for width in (3, 1, 2)],
    )
    assert_applies_rightly("keep-wide-pad-out-of-window", pooled)


@pytest.mark.parametrize("rule", sorted(CASES.keys() - UNDEFINED - NOT_SHOWN - WITHOUT_VNNI))
def test_the_plugin_still_has_the_fault(rule):
    """When this fails, OpenVINO has been mended and the rule can go."""
    with pytest.raises(
        (AssertionError, RuntimeError), match=r"from openvino \(cpu\)|src/inference"
    ):
        check(**CASES[rule], flags=["--skip-rule", rule], target=TARGET)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 saturates")
@pytest.mark.parametrize(
    ("layer", "data", "weights"),
    [
        ("Conv", (1, 16, 6, 6), (16, 16, 3, 3)),
        pytest.param("ConvTranspose", (1, 16, 6, 6), (16, 16, 3, 3), marks=pytest.mark.slow),
        pytest.param("Gemm", (8, 64), (64, 16), marks=pytest.mark.slow),
    ],
)
def test_eight_bit_weights_without_vnni(layer, data, weights, tmp_path, monkeypatch):
    """oneDNN reads its limit once, so the file runs in another process."""
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    source = kerf.on_disk(integer_layer(layer, data, weights)["model"], tmp_path)
    for flags, status in (([], 0), (["--skip-rule=split-saturating-weights"], 1)):
        kerf.output("convert", source, "-o", tmp_path / "out.xml", *flags)
        assert kerf.run("verify", source, tmp_path / "out.xml", "--atol=1e-3").returncode == status


def test_a_filter_that_a_convolution_and_its_transpose_share():
    text = "(float[3,4,5,5] x) => (y) { a = Conv(x, w) b = Relu(a) y = ConvTranspose(b, w) }"
    model = build(text, {"w": random(4, 4, 3, 3)})
    check(model, target="openvino")
    with pytest.raises(AssertionError, match="y from openvino"):
        check(model, flags=["--skip-rule=untie-transposed-filter"], target="openvino")
