"""If, Loop and Scan: folded where the conversion can see through them, and kept where not."""

import itertools

import numpy as np
import pytest

from support import kerf, oracle
from support.check import assert_refused, check
from support.models import build, random

BOTH_WAYS = [{"c": np.array(True)}, {"c": np.array(False)}]
SHORT, LONG = 3, 40  # trips: few enough to unroll, and too many


def trips(*counts):
    return [{"n": np.array(count, np.int64)} for count in counts]


# ---- If ----

CHOICE = """y = If(c) <then_branch = t () => (float[?,3] a) { a = Add(x, w) },
                       else_branch = e () => (float[?,3] b) { m = Mul(x, x) b = Sub(m, w) }>"""


@pytest.mark.parametrize("truth", [True, False, [True]])
def test_constant_condition_inlines_a_branch(truth):
    model = build(f"(float[2,3] x) => (float[2,3] y) {{ {CHOICE} }}", {"c": truth, "w": random(3)})
    assert not check(model).ops["IF"]


@pytest.mark.parametrize("rows", ["2", "N"])
def test_condition_at_run_time(rows):
    text = f"(bool c, float[{rows},3] x) => (float[{rows},3] y) {{ {CHOICE} }}"
    assert check(build(text, {"w": random(3)}), BOTH_WAYS).ops["IF"] == 1


def test_untaken_branch_may_hold_what_kerf_refuses():
    text = """(float[2] x) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                   else_branch = e () => (float[2] b) { s = Cast<to = 8>(x) b = Cast<to = 1>(s) }>
    }"""
    check(build(text, {"c": True}))
    assert_refused(build(text, {"c": False}), '"s"', "string")


def test_branches_return_constants_captures_and_repeats():
    model = build(
        """(bool c, float[2] x, float[2] z) => (float[2] p, float[2] q, float[2] r, int64 k) {
        p, q, r, k = If(c) <
            then_branch = t () => (float[2] a, float[2] b, float[2] d, int64 i) {
                a = Identity(x) b = Identity(x) d = Identity(w) i = Constant<value_int = 4>() },
            else_branch = e () => (float[2] a, float[2] b, float[2] d, int64 i) {
                a = Add(x, z) b = Identity(a) d = Identity(z) i = Constant<value_int = 5>() }>
        }""",
        {"w": random(2)},
    )
    check(model, BOTH_WAYS)


def test_branches_that_capture_nothing():
    model = build(
        """(bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Identity(v) },
                   else_branch = e () => (float[2] b) { b = Neg(v) }>
        }""",
        {"v": random(2)},
    )
    check(model, BOTH_WAYS)


def test_branch_returns_a_size_or_a_broadcast():
    model = build(
        """(bool c, float[N] x) => (int64[1] s, float[40,40] y) {
        s = If(c) <then_branch = t () => (int64[1] a) { a = Shape(x) },
                   else_branch = e () => (int64[1] b) { m = Concat<axis = 0>(x, x) b = Shape(m) }>
        y = If(c) <then_branch = t () => (float[40,40] a) { a = Expand(v, square) },
                   else_branch = e () => (float[40,40] b) { b = ConstantOfShape(square) }>
        }""",
        {"v": random(40), "square": [40, 40]},
    )
    check(model, BOTH_WAYS)


def test_branches_of_different_sizes():
    model = build("""(bool c, float[N,3] x) => (float[?,3] y, int64[2] s) {
        v = If(c) <then_branch = t () => (float[?,3] a) { a = Concat<axis = 0>(x, x) },
                   else_branch = e () => (float[?,3] b) { b = Neg(x) }>
        y = Relu(v)
        s = Shape(v)
    }""")
    check(model, BOTH_WAYS)


def test_nested_branches_capture_through_two_levels():
    model = build("""(bool c, bool d, float[N] x) => (float[N] y) {
        u = Sin(x)
        y = If(c) <
            then_branch = t () => (float[N] a) {
                v = Cos(x)
                a = If(d) <then_branch = tt () => (float[N] p) { p = Add(u, v) },
                           else_branch = te () => (float[N] q) { q = Mul(x, v) }> },
            else_branch = e () => (float[N] b) { b = Neg(u) }>
    }""")
    truths = [np.array(True), np.array(False)]
    check(model, [{"c": c, "d": d} for c, d in itertools.product(truths, truths)])


@pytest.mark.parametrize("pairwise", ["m = Reshape(x, pair) a = Neg(m)", "a = Add(x, w)"])
def test_branch_teaches_nothing_about_sizes(pairwise):
    model = build(
        f"""(float[N] x) => (float[N] y) {{
        n = Size(x)
        c = Equal(n, two)
        y = If(c) <then_branch = t () => (float[?] a) {{ {pairwise} }},
                   else_branch = e () => (float[?] b) {{ b = Neg(x) }}>
        }}""",
        {"two": 2, "pair": [2], "w": random(2)},
    )
    check(model, [{"x": random(2)}, {"x": random(5)}])


SQUEEZE_IF_UNIT = """(float[2,N] x) => (float y) {
    s = Shape<start = 1>(x)
    c = Equal(s, one)
    v = If(c) <then_branch = t () => (a) { a = Squeeze(x, one) },
               else_branch = e () => (b) { b = Identity(x) }>
    y = ReduceSum<keepdims = 0>(v)
}"""


@pytest.mark.parametrize("size", [1, 4])
def test_rank_that_a_fixed_size_decides(size):
    check(build(SQUEEZE_IF_UNIT, {"one": [1]}), flags=["--dim", f"N={size}"])


def test_rank_decided_at_run_time_is_refused():
    assert_refused(build(SQUEEZE_IF_UNIT, {"one": [1]}), "rank 1 or 2", "--dim")


def test_rank_that_what_follows_decides():
    def transposing(order):
        text = SQUEEZE_IF_UNIT.replace("ReduceSum<keepdims = 0>", f"Transpose<perm = {order}>")
        return build(text.replace("(float y)", "(y)"), {"one": [1]})

    check(transposing([1, 0]), [{"x": random(2, size)} for size in (2, 5)])
    x = random(2, 1)
    oracle.assert_close(kerf.evaluate(transposing([0]), {"x": x})[0], x[:, 0])


def test_branch_that_cannot_run_is_dropped(tmp_path):
    model = build(
        """(bool c, float[6] x) => (float[?] y) {
        y = If(c) <then_branch = t () => (float[?] a) { a = Neg(x) },
                   else_branch = e () => (float[?] b) { b = Reshape(x, five) }>
        }""",
        {"five": [5]},
    )
    assert not check(model, {"c": np.array(True)}).ops["IF"]
    result = kerf.run("convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "out.tflite")
    assert "else_branch" in result.stdout + result.stderr


# ---- Loop ----


def accumulation(inputs, count, condition, again, initializers=(), rows="2"):
    """A loop over y = y / 2 + x * i that also yields each y."""
    return build(
        f"""(float[{rows},3] x{inputs}) => (float[{rows},3] y, float[?,{rows},3] ys) {{
        y, ys = Loop({count}, {condition}, x) <body = body
            (int64 i, bool go, float[{rows},3] v) => (bool again, float[{rows},3] w,
                                                      float[{rows},3] seen) {{
            f = Cast<to = 1>(i)
            step = Mul(x, f)
            kept = Mul(v, half)
            w = Add(kept, step)
            seen = Neg(w)
            again = {again}
        }}>
        }}""",
        {"half": 0.5, **dict(initializers)},
    )


@pytest.mark.parametrize("rows", ["2", "N"])
@pytest.mark.parametrize("count", [1, SHORT, LONG])
@pytest.mark.parametrize("condition", ['""', "yes"])
def test_constant_trip_count(count, condition, rows):
    model = accumulation("", "n", condition, "Identity(go)", {"n": count, "yes": True}, rows)
    file = check(model)
    assert file.ops["WHILE"] == (count == LONG)
    assert file.outputs[1].shape[0] == count


@pytest.mark.parametrize(("count", "enters"), [(0, True), (-2, True), (5, False)])
def test_no_trips(count, enters):
    model = accumulation("", "n", "c", "Identity(go)", {"n": count, "c": enters})
    assert not check(model).ops["WHILE"]


@pytest.mark.parametrize("condition", ['""', "yes"])
def test_trip_count_at_run_time(condition):
    model = accumulation(", int64 n", "n", condition, "Identity(go)", {"yes": True})
    check(model, trips(0, 1, 5, -1))


@pytest.mark.parametrize("count", ['""', "most"])
@pytest.mark.parametrize("last", [SHORT, LONG])
def test_condition_that_folds(count, last):
    constants = {"most": 2**63 - 1, "yes": True, "last": last}
    file = check(accumulation("", count, "yes", "Less(i, last)", constants))
    assert ("WHILE" in file.ops) == (last == LONG)


@pytest.mark.parametrize("count", ['""', "four"])
def test_conditions_at_run_time(count):
    model = accumulation(", bool c, int64 n", count, "c", "Less(i, n)", {"four": 4})
    check(model, [c | n for c in BOTH_WAYS for n in trips(0, 2, 7)])


def test_body_ends_a_loop_that_was_given_no_condition():
    check(accumulation(", int64 n", "nine", '""', "Less(i, n)", {"nine": 9}), trips(2, 20))


def test_index_and_condition_declared_as_vectors():
    model = build("""(int64[1] n, bool[1] c) => (int64[?,1] y) {
        y = Loop(n, c) <body = body (int64[1] i, bool[1] go) => (bool[1] again, int64[1] j) {
            again = Identity(go)
            j = Mul(i, i)
        }>
    }""")
    check(model, {"n": np.array([4]), "c": np.array([True])})


@pytest.mark.parametrize("start", [0, 2])
def test_carried_value_that_grows(start):
    model = build(
        """(int64 n, float[1,3] x) => (float[?,3] y, float[?] sums) {
        y, sums = Loop(n, "", first) <body = body
            (int64 i, bool go, float[?,3] v) => (bool again, float[?,3] w, float sum) {
            again = Identity(go)
            doubled = Add(v, v)
            w = Concat<axis = 0>(doubled, x)
            sum = ReduceSum<keepdims = 0>(w)
        }>
        }""",
        {"first": random(start, 3)},
    )
    check(model, trips(0, 1, 4))


def test_carried_values_that_swap_and_pass_through():
    model = build("""(int64 n, float[2] x, float[3] z, int32[2] k)
            => (float[?] p, float[?] q, int32[2] r) {
        p, q, r = Loop(n, "", x, z, k) <body = body
            (int64 i, bool go, float[?] a, float[?] b, int32[2] c)
                => (bool again, float[?] d, float[?] e, int32[2] f) {
            again = Identity(go)
            d = Identity(b)
            e = Identity(a)
            f = Identity(c)
        }>
    }""")
    check(model, trips(0, 1, 2, 3))


def test_carried_values_of_one_shape_that_swap():
    model = build("""(int64 n, float[2] x, float[2] z) => (float[2] p, float[2] q, float[2] r) {
        p, q, r = Loop(n, "", x, z, x) <body = body
            (int64 i, bool go, float[2] a, float[2] b, float[2] c)
                => (bool again, float[2] d, float[2] e, float[2] f) {
            again = Identity(go)
            d = Identity(b)
            e = Identity(a)
            f = Constant<value_floats = [1.0, 2.0]>()
        }>
    }""")
    check(model, trips(0, 1, 2, 3))


def test_yield_whose_size_is_known_only_in_the_body():
    model = build(
        """(int64 n, float[6,2] x) => (float[?,?,2] y) {
        y = Loop(n, "") <body = body (int64 i, bool go) => (bool again, float[?,2] window) {
            again = Identity(go)
            start = Unsqueeze(i, zero)
            end = Add(start, two)
            window = Slice(x, start, end, zero)
        }>
        }""",
        {"zero": [0], "two": [2]},
    )
    check(model, trips(0, 1, 5))


def test_loop_over_a_dynamic_axis():
    model = build(
        """(float[N,3] x) => (float[3] y, float[N,3] ys) {
        s = Shape(x)
        n = Gather(s, zero)
        y, ys = Loop(n, "", h) <body = body
            (int64 i, bool go, float[3] v) => (bool again, float[3] w, float[3] seen) {
            again = Identity(go)
            row = Gather(x, i)
            mixed = MatMul(v, m)
            sum = Add(mixed, row)
            w = Tanh(sum)
            seen = Identity(w)
        }>
        }""",
        {"zero": 0, "h": random(3), "m": random(3, 3)},
    )
    check(model, [{"x": random(rows, 3)} for rows in (1, 4, 0)])


@pytest.mark.parametrize("inner", [SHORT, LONG])
def test_nested_loops_and_branches(inner):
    model = build(
        """(int64 n, float[2] x) => (float[2] y, float[?,?,2] ys) {
        y, ys = Loop(n, "", x) <body = outer
            (int64 i, bool go, float[2] v) => (bool again, float[2] w, float[?,2] ws) {
            again = Identity(go)
            w, ws = Loop(m, "", v) <body = inner
                (int64 j, bool on, float[2] a) => (bool more, float[2] b, float[2] seen) {
                more = Identity(on)
                c = Less(j, i)
                b = If(c) <then_branch = t () => (float[2] p) { p = Add(a, x) },
                           else_branch = e () => (float[2] q) { q = Sub(x, a) }>
                seen = Neg(b)
            }>
        }>
        }""",
        {"m": inner},
    )
    check(model, trips(1, 3))


@pytest.mark.parametrize("dtype", ["float16", "double", "int8", "int64", "uint16", "bool"])
def test_regions_carry_any_type(dtype):
    model = build(f"""(int64 n, bool c, {dtype}[2] x) => ({dtype}[?] y, {dtype}[?,2] ys) {{
        y, ys = Loop(n, "", x) <body = body
            (int64 i, bool go, {dtype}[?] v) => (bool again, {dtype}[?] w, {dtype}[2] seen) {{
            again = Identity(go)
            w = If(c) <then_branch = t () => ({dtype}[?] a) {{ a = Concat<axis = 0>(v, x) }},
                       else_branch = e () => ({dtype}[?] b) {{ b = Identity(v) }}>
            seen = Identity(x)
        }}>
    }}""")
    check(model, [c | n for c in BOTH_WAYS for n in trips(0, 3)])


def test_carried_value_whose_size_depends_on_data():
    model = build(
        """(int64 n, float[7] x) => (float[?] y, int64[?] counts) {
        y, counts = Loop(n, "", x) <body = body
            (int64 i, bool go, float[?] v) => (bool again, float[?] w, int64 count) {
            mean = ReduceMean(v)
            above = Greater(v, mean)
            w = Compress(v, above)
            count = Size(w)
            again = Greater(count, one)
        }>
        }""",
        {"one": 1},
    )
    check(model, trips(0, 1, 5))


RANK_CHANGING = """=> (float y) {
    v = Loop(n, "", x) <body = body (int64 i, bool go, a) => (bool again, b) {
        again = Identity(go)
        flat = Reshape(a, all)
        b = Add(flat, flat)
    }>
    y = ReduceMax<keepdims = 0>(v)
}"""


def test_long_loop_is_unrolled_when_it_must_be():
    model = build(f"(float[2,2] x) {RANK_CHANGING}", {"n": LONG, "all": [-1]})
    assert not check(model).ops["WHILE"]


def test_changing_rank_at_run_time_is_refused():
    assert_refused(build(f"(float[2,2] x, int64 n) {RANK_CHANGING}", {"all": [-1]}), "rank")


def test_problem_in_a_body_is_reported_once(tmp_path):
    model = accumulation("", "n", '""', "Mystery(go)", {"n": LONG})
    report = kerf.run("inspect", kerf.on_disk(model, tmp_path)).stdout
    (problem,) = [line for line in report.splitlines() if line.startswith("problem")]
    assert "Mystery" in problem


# ---- Scan ----

SCAN_BODY = """body = body (float[2] h, float[2,3] a, float[2] b)
        => (float[2] g, float[2,3] p, float[2] q) {
    m = ReduceMax<axes = [1], keepdims = 0>(a)
    s = Sum(h, m, b)
    g = Tanh(s)
    p = Neg(a)
    q = Mul(g, b)
}"""


@pytest.mark.parametrize("length", [SHORT, LONG, "T"])
@pytest.mark.parametrize("seed", range(4))
def test_scan_axes_and_directions(length, seed):
    generator = np.random.default_rng(seed)
    axes = [generator.integers(-rank, rank) for rank in (3, 2, 3, 2)]
    directions = generator.integers(2, size=4)

    def shape(sizes, axis):
        sizes.insert(axis % (len(sizes) + 1), length)
        return ",".join(map(str, sizes))

    model = build(
        f"""(float[2] h0, float[{shape([2, 3], axes[0])}] x, float[{shape([2], axes[1])}] z)
            => (float[2] last, float[{shape([2, 3], axes[2])}] ps,
                float[{shape([2], axes[3])}] qs) {{
        last, ps, qs = Scan(h0, x, z) <num_scan_inputs = 2, {SCAN_BODY},
            scan_input_axes = [{axes[0]}, {axes[1]}], scan_output_axes = [{axes[2]}, {axes[3]}],
            scan_input_directions = [{directions[0]}, {directions[1]}],
            scan_output_directions = [{directions[2]}, {directions[3]}]>
        }}""",
        opset=16,
    )
    assert ("WHILE" in check(model).ops) == (length != SHORT)


def test_scan_with_unread_outputs():
    model = build(
        f"""(float[2] h0, float[T,2,3] x, float[T,2] z) => (float[T,2] qs) {{
        last, ps, qs = Scan(h0, x, z) <num_scan_inputs = 2, {SCAN_BODY}>
        }}""",
        opset=9,
    )
    check(model)


def batched_scan(length, lengths='""'):
    return build(
        f"""(float[3,2] h0, float[3,{length},2,3] x, float[3,{length},2] z)
            => (float[3,2] last, float[3,{length},2,3] ps, float[3,{length},2] qs) {{
        last, ps, qs = Scan({lengths}, h0, x, z) <num_scan_inputs = 2, directions = [1, 0],
                                                  {SCAN_BODY}>
        }}""",
        {"lengths": [1, 2, 1]},
        opset=8,
    )


@pytest.mark.parametrize("length", [SHORT, "T"])
def test_scan_of_opset_8(length):
    check(batched_scan(length))


def test_scan_with_lengths_is_refused():
    assert_refused(batched_scan(SHORT, "lengths"), "sequence_lens")


@pytest.mark.parametrize(
    "body",
    [
        "u = ConvTranspose<strides=[2,2]>(s, w) t = MaxPool<kernel_shape=[2,2], strides=[2,2]>(u)",
        "k = ArgMax<axis=1>(s) f = Cast<to=1>(k) t = Add(s, f)",
    ],
)
def test_a_body_knows_the_sizes_of_its_results(body):
    text = f"""(float[N,2,H,W] x, int64 n) => (float[N,2,H,W] y) {{
        y = Loop<body = b (int64 i, bool c, float[N,2,H,W] s) => (bool d, float[N,2,H,W] t) {{
            d = Identity(c) {body} }}>(n, "", x) }}"""
    model = build(text, {"w": random(2, 2, 2, 2)})
    check(model, {"n": np.array(2), "x": random(2, 2, 3, 4)})
