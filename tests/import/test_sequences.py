"""Sequences and optionals, which dissolve into their tensors."""

import numpy as np
import pytest

from support import kerf
from support.check import assert_refused, check
from support.models import build, random

THREE = "(float[1,2] a, float[2,2] b, float[N,2] c"


@pytest.mark.parametrize("position", [0, 1, 2, -1, -3])
def test_at_and_length(position):
    text = f"""{THREE}) => (float[?,2] y, int64 n) {{
        s = SequenceConstruct(a, b, c)
        y = SequenceAt(s, p)
        n = SequenceLength(s)
    }}"""
    check(build(text, {"p": position}))


@pytest.mark.parametrize("position", [None, 0, 1, 2, -1, -2])
def test_insert(position):
    text = f"""{THREE}) => (float[?,2] y) {{
        s = SequenceConstruct(a, b)
        t = SequenceInsert(s, c{"" if position is None else ", p"})
        y = ConcatFromSequence<axis = 0>(t)
    }}"""
    check(build(text, {"p": position or 0}))


@pytest.mark.parametrize("position", [None, 0, 1, 2, -1, -3])
def test_erase(position):
    text = f"""{THREE}) => (float[?,2] y) {{
        s = SequenceConstruct(a, b, c)
        t = SequenceErase(s{"" if position is None else ", p"})
        y = ConcatFromSequence<axis = -2>(t)
    }}"""
    check(build(text, {"p": np.int32(position or 0)}))


def test_sequences_made_from_one_do_not_disturb_each_other():
    text = f"""{THREE}) => (float[?,2] p, float[?,2] q, float[?,2] r, float[?,2] u) {{
        none = SequenceEmpty()
        s = SequenceInsert(none, a)
        sb = SequenceInsert(s, b)
        sc = SequenceInsert(s, c)
        shorter = SequenceErase(sb)
        sa = SequenceInsert(shorter, a)
        same = Identity(s)
        p = ConcatFromSequence<axis = 0>(sb)
        q = ConcatFromSequence<axis = 0>(sc)
        r = ConcatFromSequence<axis = 0>(sa)
        u = ConcatFromSequence<axis = 0>(same)
    }}"""
    check(build(text))


@pytest.mark.parametrize("op", ["SequenceAt(s, p)", "SequenceErase(s, p)"])
@pytest.mark.parametrize("position", [3, -4])
def test_position_out_of_range_is_refused(op, position):
    text = f"{THREE}) => (float[?,2] y) {{ s = SequenceConstruct(a, b, c) y = {op} }}"
    assert_refused(build(text, {"p": position}), f"position {position}")


def test_position_at_run_time():
    text = """(float[N,2] a, float[N,2] b, float[{},2] c, int64 p) => (float[?,2] y) {{
        s = SequenceConstruct(a, b, c)
        y = SequenceAt(s, p)
    }}"""
    check(build(text.format("N")), [{"p": np.array(p)} for p in (0, 2, -1, -3)])
    assert_refused(build(text.format("M")), "differ in shape")


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_stack(axis):
    text = f"""(float[N,4] a, float[N,4] b) => (y) {{
        s = SequenceConstruct(a, b)
        y = ConcatFromSequence<axis = {axis}, new_axis = 1>(s)
    }}"""
    check(build(text))


def splitting(split, keepdims):
    text = f"""(float[N,5,2] x) => (float[] first, float[] last, int64 n) {{
        s = SplitToSequence<axis = -2, keepdims = {keepdims}>(x{", split" if split else ""})
        first = SequenceAt(s, zero)
        last = SequenceAt(s, back)
        n = SequenceLength(s)
    }}"""
    return build(text, {"split": split or 0, "zero": 0, "back": -1})


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("split", [None, 1, [1, 4], [2, 0, 3]])
def test_split(split, keepdims):
    check(splitting(split, keepdims))


@pytest.mark.parametrize("chunk", [2, 7])
def test_split_into_longer_chunks_ignores_keepdims(chunk):
    """ONNX says so; ONNX Runtime fails on keepdims = 0."""
    assert check(splitting(chunk, 1)).content == kerf.convert(splitting(chunk, 0))


def test_split_by_lengths_at_run_time():
    text = """(float[5,2] x, int64[2] lengths) => (float[?,2] y) {
        s = SplitToSequence(x, lengths)
        y = SequenceAt(s, one)
    }"""
    check(build(text, {"one": 1}), [{"lengths": np.array(pair)} for pair in ([2, 3], [4, 1])])


def test_split_of_a_dynamic_axis_needs_its_size():
    model = build("""(float[N,2] x) => (float[1,?] y) {
        s = SplitToSequence(x)
        y = ConcatFromSequence<axis = 1>(s)
    }""")
    assert_refused(model, "--dim N=")
    check(model, flags=["--dim", "N=3"])


def test_map():
    text = f"""{THREE}, float[2] t) => (float[?,2] y, float[3] z) {{
        s = SequenceConstruct(a, b, c)
        ys, zs = SequenceMap(s, t, s) <body = body
            (float[?,2] p, float[2] q, float[?,2] r) => (float[?,2] sum, float most) {{
            product = Mul(p, r)
            sum = Add(product, q)
            most = ReduceMax<keepdims = 0>(p)
        }}>
        y = ConcatFromSequence<axis = 0>(ys)
        z = ConcatFromSequence<axis = 0, new_axis = 1>(zs)
    }}"""
    check(build(text))


def collection(inputs, initializers, last="y = ConcatFromSequence<axis = 0, new_axis = 1>(all)"):
    return build(
        f"""(float[2] x{inputs}) => (float[?,2] y) {{
        none = SequenceEmpty()
        all = Loop(n, "", none) <body = body
            (int64 i, bool go, seq(float[2]) s) => (bool again, seq(float[2]) t) {{
            again = Identity(go)
            f = Cast<to = 1>(i)
            v = Add(x, f)
            t = SequenceInsert(s, v)
        }}>
        {last}
        }}""",
        initializers,
    )


def test_loop_that_carries_a_sequence_is_unrolled():
    assert not check(collection("", {"n": 100})).ops["WHILE"]


def test_loop_that_cannot_be_unrolled_is_refused():
    last = "y = SequenceAt(all, n)"
    assert_refused(collection(", int64 n", {}, last), "number of trips")
    assert_refused(collection("", {"n": 10**9}, last), "4096")


@pytest.mark.parametrize("target", ["litert", "onnx"])
@pytest.mark.parametrize(("axis", "new_axis"), [(0, 1), (-1, 1), (1, 0)])
def test_loop_that_collects_a_sequence(axis, new_axis, target):
    """Without a new axis, its elements differ in length, as those of repeat_interleave do."""
    model = build(
        f"""(float[2,3] x, int64 n) => (y, last) {{
        first = SequenceConstruct(x)
        all, last = Loop(n, "", first, x) <body = body
            (int64 i, bool go, seq(float[]) s, float[2,3] v) => (bool again, t, w) {{
            again = Identity(go)
            w = Sin(v)
            count = Unsqueeze(i, zero)
            repeats = Concat<axis = 0>(one, {"one" if new_axis else "count"})
            piece = Tile(w, repeats)
            t = SequenceInsert(s, piece)
        }}>
        y = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(all)
        }}""",
        {"zero": [0], "one": [1]},
    )
    check(model, [{"n": np.array(n)} for n in (3, 0, 40)], target=target)


def test_loop_that_also_reads_its_sequence_is_refused():
    model = collection(", int64 n", {})
    body = model.graph.node[1].attribute[0].g
    body.node.add(op_type="SequenceLength", input=["t"], output=["length"])
    body.output.add(name="length")
    model.graph.node[1].output.append("lengths")
    model.graph.output.add(name="lengths")
    assert_refused(model, "number of trips")


def test_long_loop_that_indexes_a_ragged_sequence():
    text = """(float[41] x) => (float[21] y) {
        s = SplitToSequence(x, two)
        n = SequenceLength(s)
        y = Loop(n, "") <body = body (int64 i, bool go) => (bool again, float sum) {
            again = Identity(go)
            part = SequenceAt(s, i)
            sum = ReduceSum<keepdims = 0>(part)
        }>
    }"""
    check(build(text, {"two": 2}))


def test_strided_view_folds_to_one_gather():
    """How torch writes as_strided with computed sizes: a loop that sums an index per axis."""
    text = """(float[2,6] x) => (float[3,4] y) {
        shape = Shape(x)
        sizes = Div(wide, shape)
        rank = Size(sizes)
        none = SequenceEmpty<dtype = 7>()
        indices, unused = Loop(rank, "", zero, none) <body = body
            (int64 i, bool go, sum, seq(int64[1]) ones) => (bool again, next, seq(int64[1]) more) {
            again = Identity(go)
            reversed = Sub(one, i)
            size = Gather(sizes, reversed)
            stride = Gather(strides, reversed)
            steps = Range(zero, size, one)
            offsets = Mul(steps, stride)
            first = Equal(i, zero)
            layout = If(first) <
                then_branch = t () => (int64[?] a) { a = Identity(flat) },
                else_branch = e () => (int64[?] b) {
                    tail = ConcatFromSequence<axis = 0>(ones)
                    b = Concat<axis = 0>(flat, tail) }>
            along = Reshape(offsets, layout)
            next = Add(sum, along)
            more = SequenceInsert(ones, unit)
        }>
        elements = Reshape(x, flat)
        y = Gather(elements, indices)
    }"""
    constants = {"wide": [6, 24], "strides": [1, 3], "zero": 0, "one": 1, "flat": [-1], "unit": [1]}
    assert set(check(build(text, constants)).ops) <= {"RESHAPE", "GATHER"}


def test_sequence_through_a_branch():
    text = """(bool c, float[2] a, float[3] b) => (float[?] y) {{
        s = If(c) <then_branch = t () => (seq(float[?]) p) {{ p = SequenceConstruct(a, b) }},
                   else_branch = e () => (seq(float[?]) q) {{ q = SequenceConstruct({}) }}>
        y = ConcatFromSequence<axis = 0>(s)
    }}"""
    check(build(text.format("b, b")), [{"c": np.array(c)} for c in (True, False)])
    assert_refused(build(text.format("b")), "length of a sequence")


@pytest.mark.parametrize("optional", ["Optional(w)", "Optional<type = float[2]>()"])
def test_optional(optional):
    text = f"""(float[2] x) => (float[2] y, bool has) {{
        o = {optional}
        has = OptionalHasElement(o)
        y = If(has) <
            then_branch = t () => (float[2] a) {{ v = OptionalGetElement(o) a = Add(x, v) }},
            else_branch = e () => (float[2] b) {{ b = Neg(x) }}>
    }}"""
    assert not check(build(text, {"w": random(2)})).ops["IF"]


def test_optional_operators_on_plain_values():
    text = """(float[2] x) => (float[4] y, bool given, bool omitted) {
        s = SequenceConstruct(x, x)
        o = Optional(s)
        t = OptionalGetElement(o)
        joined = ConcatFromSequence<axis = 0>(t)
        y = OptionalGetElement(joined)
        given = OptionalHasElement(x)
        omitted = OptionalHasElement()
    }"""
    check(build(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(seq(float[2]) s) => (int64 n) { n = SequenceLength(s) }", 'input "s" is a sequence'),
        ("(optional(float[2]) o) => (bool b) { b = OptionalHasElement(o) }", "is an optional"),
        ("(float[2] x) => (seq(float[2]) s) { s = SequenceConstruct(x) }", '"s" is a sequence'),
        ("(float[2] x) => (float[2] y) { s = SequenceConstruct(x) y = Neg(s) }", "be a tensor"),
        ("(float[2] x) => (int64 n) { n = SequenceLength(x) }", "must be a sequence"),
    ],
)
def test_misplaced_containers_are_refused(text, cause):
    assert_refused(build(text), cause)
