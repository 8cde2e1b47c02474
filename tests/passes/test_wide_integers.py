"""64-bit integers on targets that hold them in 32 bits: exact, or refused with the flag to use."""

import numpy as np
import pytest

from support import kerf, targets
from support.check import check
from support.models import build, random

OPENVINO = "openvino"
LAST = np.iinfo(np.int64).max
NOW = 1_700_000_000_000
WIDE = np.array([0, 5, -7, 2**31, 2**32, 2**32 + 5, -(2**31) - 1, -(2**40), NOW, LAST])
CONSTANTS = {
    **{"zero": 0, "one": 1, "five": 5, "prime": 1_000_003, "golden": 2_654_435_761, "now": NOW},
    **{"rows": 10, "day": 86_400_000, "first": [0], "second": [1], "limit": LAST, "giga": 1e9},
    **{"table": random(10, 4), "ids": WIDE, "yes": True},
}


def model(text):
    words = set(text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    return build(text, {name: value for name, value in CONSTANTS.items() if name in words})


def refusal(text, *flags, target=OPENVINO):
    with pytest.raises(kerf.Refused) as refused:
        targets.load(target).convert(model(text), *flags)
    return str(refused.value)


def counting(step):
    return f"""(int64 n, int64[2] x) => (int64[2] y) {{
        start = Sign(x)
        y = Loop(n, yes, start) <body = trip (int64 i, bool go, int64[2] a)
            => (bool on, int64[2] b) {{ on = Identity(go) b = {step} }}> }}"""


# ---- Refused ----


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Identity(x)",
        "y = Add(x, one)",
        "y = Sub(x, z)",
        "y = Less(x, z)",
        "y = Equal(x, z)",
        "y = Less(x, now)",
        "y = ReduceSum(x)",
        "y = ArgMax(x)",
        "y = Mul(x, golden)",
        "d = Sub(x, z) y = Cast<to=1>(d)",
        "d = Sub(x, now) y = Cast<to=1>(d)",
        "s = CumSum(x, zero) y = Cast<to=1>(s)",
        "h = Mul(x, prime) b = Mod(h, rows) y = Gather(table, b)",
        "b = Mod(x, rows) y = Gather(table, b)",
        "d = Mul(day, rows) e = Div(x, d) y = Gather(table, e)",
        "d = Sub(x, z) c = Clip(d, zero, five) y = Gather(table, c)",
        "p = Equal(x, zero) y = Where(p, one, x)",
        "p = Cast<to=9>(x) m = Cast<to=7>(p) y = Mul(x, m)",
        "i = Gather(x, first) r = Gather(table, i) c = Cast<to=7>(r) y = Add(c, x)",
    ],
)
def test_a_value_that_reaches_a_result_is_refused(nodes):
    message = refusal(f"(int64[N] x, int64[N] z) => (y) {{ {nodes} }}")
    assert "holds int64 in 32 bits" in message
    assert "--range x=LOW..HIGH" in message


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("(uint64[2] x) => (y) { y = Add(x, x) }", "--range x="),
        ("(uint32[2] x) => (y) { y = Div(x, x) }", "--range x="),
        ("(int32[2] x) => (y) { w = Cast<to=7>(x) y = Mul(w, prime) }", "--range x="),
        ("(int64[2] mask) => (y) { y = BitwiseXor(mask, five) }", "--range mask="),
        ("(float[2] x) => (y) { y = Cast<to=7>(x) }", "--range x="),
        ("(float[2] x) => (y) { e = Exp(x) n = Mul(e, giga) y = Cast<to=7>(n) }", "--range y="),
        ("(float[10] x) => (y) { i = ArgMax(x) y = Gather(ids, i) }", "--range y="),
        ("(float[N] x) => (y) { i = ArgMax(x) y = Mul(i, prime) }", "--dim"),
        (counting("Mul(a, five)"), "--range y="),
    ],
)
def test_other_sources_of_wide_numbers(text, remedy):
    assert remedy in refusal(text)


# ---- Exact ----


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Cast<to=1>(x)",
        "y = Cast<to=6>(x)",
        "y = Cast<to=9>(x)",
        "y = Equal(x, five)",
        "y = Greater(x, zero)",
        "y = Clip(x, zero, five)",
        "y = Sign(x)",
        "t = Transpose(x) c = Concat<axis=0>(t, t) y = Cast<to=1>(c)",
        "t = Transpose(x) f = Cast<to=1>(t) p = Less(t, five) y = Where(p, f, giga)",
        "h = Mul(x, golden) s = Add(h, now) y = Cast<to=6>(s)",
        "h = Mul(x, prime) y = BitwiseAnd(h, five)",
    ],
)
def test_what_can_be_exact_is(nodes):
    text = f"(int64[N,2] x) => (y) {{ {nodes} }}"
    feeds = [{"x": WIDE.reshape(5, 2)}, {"x": WIDE[None, :2]}, {"x": WIDE[None, 3:5]}]
    check(model(text), feeds, ["--check"], tolerance=1e-7, target=OPENVINO)


def test_a_cast_reads_the_whole_input_from_inside_a_branch_and_past_a_layout():
    text = """(bool c, int64[1,2,5] x) => (float[1,2,5] y) { y = If(c) <
        then_branch = t () => (float[1,2,5] a) { a = Cast<to=1>(x) },
        else_branch = e () => (float[1,2,5] b) { f = Cast<to=1>(x) b = Neg(f) }> }"""
    feeds = [{"c": np.array(c), "x": WIDE.reshape(1, 2, 5)} for c in (True, False)]
    check(model(text), feeds, ["--channels-last"], tolerance=1e-7, target=OPENVINO)


def test_uint32_wraps_as_it_should():
    text = "(uint32[10] x) => (y) { m = Mul(x, k) y = BitwiseXor(m, x) }"
    feeds = {"x": WIDE.astype(np.uint32)}
    check(build(text, {"k": np.uint32(2_654_435_761)}), feeds, target=OPENVINO)


def test_a_float_that_is_cast_and_clamped():
    text = "(float[4] x) => (y) { i = Cast<to=7>(x) y = Clip(i, zero, five) }"
    check(model(text), {"x": np.float32([3e9, -3e9, 2.5, 1e15])}, target=OPENVINO)


@pytest.mark.parametrize("step", [1, -1])
def test_a_bound_that_means_no_limit(step):
    text = "(float[6,6] x, int64[2] ends) => (y) { y = Slice(x, starts, ends, axes, steps) }"
    constants = {"starts": [2, 3], "axes": [0, 1], "steps": [step, step]}
    ends = [LAST, 4] if step > 0 else [LAST, -LAST]
    feeds = [{"ends": np.array(each)} for each in (ends, ends[::-1], [2 + step, 3 + step])]
    check(build(text, constants), feeds, target=OPENVINO)


# ---- Indices, sizes and masks ----

IDS, MASK = np.array([[3, 9, 0], [1, 0, 0]]), np.array([[1, 1, 0], [1, 0, 0]])
TIMES = "s = Shape(m) t = Gather(s, one) r = Range(zero, t, one)"


@pytest.mark.parametrize(
    "nodes",
    [
        "e = Gather(table, x) y = Add(x, one) z = Relu(e)",
        "e = Gather(table, x) y = Equal(x, zero) z = Relu(e)",
        "c = CumSum(m, one) p = Sub(c, one) y = Gather(table, p) z = ReduceSum(m)",
        "c = CumSum(m, one) o = Equal(m, zero) p = Where(o, one, c) y = Cast<to=1>(p) z = Not(o)",
        "o = Sub(one, m) y = Cast<to=1>(o) z = Cast<to=1>(x)",
        """f = Cast<to=1>(m) e = Cast<to=1>(x) z = Mul(e, f) n = ReduceSum(m, second)
           y = Cast<to=1>(n)""",
        f"{TIMES} l = Add(x, one) y = Div(l, five) z = Less(r, y)",
        f"{TIMES} w = Mul(r, t) y = Add(w, r) f = Cast<to=1>(x) z = ArgMax<axis=1>(f)",
    ],
)
def test_ordinary_forms_need_no_flag(nodes):
    text = f"(int64[B,T] x, int64[B,T] m) => (y, z) {{ {nodes} }}"
    check(model(text), {"x": IDS, "m": MASK}, target=OPENVINO)


def test_tokens_and_a_mask_by_its_name_cost_nothing():
    text = """(int64[B,T] x, int64[B,T] attention_mask) => (y, z, n) {
        y = Gather(table, x) z = Equal(x, five) n = ReduceSum(attention_mask, second) }"""
    file = check(model(text), {"x": IDS, "attention_mask": MASK}, target=OPENVINO)
    assert file.ops["Equal"] == 1


@pytest.mark.parametrize("step", ["Add(a, five)", "Add(a, i)", "Max(a, i)"])
def test_counters_need_no_flag(step):
    check(model(counting(step)), [{"n": np.array(n)} for n in (0, 4)], target=OPENVINO)


def test_what_a_layer_measures_needs_no_flag():
    text = "(float[3,10] x) => (y) { h = MatMul(x, table) e = Exp(h) y = Cast<to=7>(e) }"
    check(model(text), {"x": random(3, 10) / 4}, target=OPENVINO)


# ---- Promises ----

HASH = "(int64[4] x) => (y) { h = Mul(x, prime) y = Mod(h, rows) }"


@pytest.mark.parametrize("target", [OPENVINO, "micro"])
def test_a_range_is_enough_only_if_the_arithmetic_stays_within_32_bits(target):
    assert "--range x=" in refusal(HASH, target=target)
    assert "an operand of this mod" in refusal(HASH, "--range=x=0..2148", target=target)
    check(model(HASH), {"x": np.array([0, 7, 2000, 2147])}, ["--range=x=0..2147"], target=target)


def test_the_range_of_an_output_is_enough_for_sums_and_products():
    text = "(int64[3] x, int64[3] z) => (y) { d = Sub(x, now) y = Add(d, z) }"
    feeds = {"x": NOW + np.array([2**40, 5, -9]), "z": np.array([-(2**40), 2**30, 0])}
    check(model(text), feeds, ["--range=y=-2e9..2e9"], target=OPENVINO)


def test_a_range_makes_cheaper_forms_right_on_any_target():
    text = "(int64[4] x) => (y) { y = Div(x, five) }"
    assert check(model(text), flags=["--range=x=0..9"]).ops["DIV"] == 1
    assert check(model(text)).ops["DIV"] > 1


def test_check_and_verify_draw_inputs_within_the_range(tmp_path):
    text = "(int64[50] x) => (y) { i = Sub(x, prime) p = Abs(i) y = Gather(table, p) }"
    source, out = kerf.on_disk(model(text), tmp_path), tmp_path / "out.xml"
    promise = "--range=x=1000003..1000012"
    assert "accepts no made-up input" in kerf.run("convert", source, "-o", out, "--check").stderr
    kerf.output("convert", source, "-o", out, "--check", promise)
    assert kerf.run("verify", source, out).returncode == 3
    kerf.output("verify", source, out, promise)


@pytest.mark.parametrize(
    ("flag", "phrase"),
    [
        ("x=5", "from one number up to another"),
        ("x=5..1", "from one number up to another"),
        ("x=0..inf", "from one number up to another"),
        ("0..5", "ids=0..50256"),
        ("w=0..5", 'no input or output is named "w"'),
        ("x=0.2..0.7", "has no value from 0.2 to 0.7"),
    ],
)
def test_bad_ranges_are_usage_errors(tmp_path, flag, phrase):
    result = kerf.run("inspect", kerf.on_disk(model(HASH), tmp_path), "--range", flag)
    assert (result.returncode, phrase in result.stderr) == (2, True)


def test_a_scatter_s_product_must_fit_on_litert_too():
    text = """(int64[4] x, int64[3,1] i, int64[3] u) => (y) {
        y = ScatterND<reduction="mul">(x, i, u) }"""
    assert "--range u=" in refusal(text, target=targets.DEFAULT)
    feeds = {"x": np.array([2**40, NOW, -(2**40), 3]), "i": np.array([[1], [3], [1]])}
    check(model(text), feeds | {"u": np.array([4, -2, 9])}, ["--range=u=-9..9"])
