"""The StableHLO writer: its text, its static shapes, and every translation on XLA and on IREE."""

import shlex

import numpy as np
import onnx
import pytest

from support import kerf, oracle
from support.check import check
from support.corpus import CONVOLUTIONAL, CORPUS, OTHERS, check_recorded_inputs
from support.models import build, random
from support.targets import stablehlo

NAN, INF = np.nan, np.inf


@pytest.fixture
def with_iree(monkeypatch):
    monkeypatch.setattr(stablehlo, "RUNNERS", ("xla", "iree"))


def check_hlo(model, feeds=None, *flags):
    return check(model, feeds, flags, target="stablehlo")


def refusal(model, *flags):
    with pytest.raises(kerf.Refused) as refused:
        stablehlo.convert(model, *flags)
    return str(refused.value)


def many(inputs, results, initializers=None, steps="", opset=20):
    """One model with an output for each expression, since IREE is slow to start."""
    names = [f"y{index}" for index in range(len(results))]
    lines = [f"{name} = {result}" for name, result in zip(names, results, strict=True)]
    text = f"({inputs}) => ({', '.join(names)}) {{ {steps}\n{chr(10).join(lines)} }}"
    return build(text, initializers, opset)


def each(ops, operands):
    return [f"{op}({operands})" for op in ops.split()]


def floats(*numbers):
    return np.array(numbers, np.float32)


# ---- Translations ----


@pytest.mark.usefixtures("with_iree")
def test_float_arithmetic():
    unary = "Abs Neg Sign Floor Ceil Round Exp Sin Cos Tanh Sigmoid Erf Gelu HardSwish Elu Atan"
    results = each(unary, "x")
    results += each("Sub Div Min Max PRelu Less LessOrEqual Equal", "x, y")
    results += ["Log(size)", "Reciprocal(root)", "Pow(size, y)", "Pow(x, whole)", "Relu(x)"]
    results += ["Mod<fmod=1>(x, y)", 'Gelu<approximate="tanh">(x)', "Where(low, x, y)"]
    steps = "size = Abs(x) root = Sqrt(size) low = Less(x, y) whole = Round(y)"
    x = floats(-2.5, -1.5, -0.3, 0.5, 1.5, 2.5, 3.25, -4).reshape(2, 4)
    check_hlo(many("float[2,4] x, float[4] y", results, steps=steps), {"x": x})


@pytest.mark.usefixtures("with_iree")
def test_integer_arithmetic_and_casts():
    results = each("Div Mod Mod<fmod=1> Pow BitwiseAnd BitwiseXor", "a, b")
    results += each("Add Div Mod Max Less BitwiseOr", "u, v")
    results += [
        "Abs(a)",
        "Sign(a)",
        "Abs(u)",
        "BitwiseNot(u)",
        "Xor(p, q)",
        "Not(p)",
        "Or(p, mask)",
    ]
    results += ["Cast<to=1>(u)", "Cast<to=7>(u)", "Cast<to=1>(p)", "Cast<to=9>(x)", "Cast<to=6>(x)"]
    results += ["Cast<to=2>(x)", "Cast<to=3>(a)", "Cast<to=1>(half)", "Mul(a, huge)"]
    steps = "p = Less(a, b) q = Cast<to=9>(u) half = Cast<to=10>(x)"
    constants = {"mask": [True, False, False, True], "huge": 2**40 + 1}
    inputs = "int64[4] a, int64[4] b, uint8[4] u, uint8[4] v, float[4] x"
    feeds = {
        "a": np.array([7, -7, 300, -1]),
        "b": np.array([2, 3, -7, -3]),
        "u": np.uint8([200, 0, 255, 2]),
        "v": np.uint8([100, 3, 129, 250]),
        "x": floats(0.25, 0, 300.7, 2049.3),
    }
    check_hlo(many(inputs, results, constants, steps), feeds)


@pytest.mark.usefixtures("with_iree")
def test_reductions():
    results = [f"Reduce{op}(x, axes)" for op in ["Sum", "Mean", "Prod", "Min", "Max"]]
    results += ["ReduceMax(p, axes)", "ReduceMin(p, axes)", "ReduceMin(u, axes)"]
    results += ["Softmax<axis=1>(x)", "LogSoftmax(x)", "CumSum<exclusive=1, reverse=1>(x, two)"]
    results += ["ArgMax<axis=2>(tied)", "ArgMin<axis=1>(tied)", "ArgMax<axis=2>(u)"]
    results += ["Identity(top)", "Identity(where)", "Identity(top_u)"]
    steps = """tied = Round(x) p = Less(x, tied)
               top, where = TopK(tied, k) top_u, where_u = TopK(u, k)"""
    model = many(
        "float[2,3,5] x, uint8[2,3,5] u", results, {"axes": [0, 2], "two": 2, "k": [3]}, steps
    )
    check_hlo(model, {"u": random(2, 3, 5, dtype=np.uint8) * 28})


@pytest.mark.usefixtures("with_iree")
def test_products_and_windows():
    results = [
        "MatMul(x, m)",
        "MatMul(x, batched)",
        "MatMul(n, n)",
        "Conv<pads=[1,0,2,1], strides=[2,1], dilations=[1,2]>(x, w, bias)",
        "Conv<group=2>(x, grouped)",
        "Conv<group=4, pads=[1,1,1,1]>(x, depthwise)",
        "ConvTranspose<strides=[2,3], pads=[1,0,0,1], output_padding=[1,0]>(x, w, bias)",
        "ConvTranspose<group=2, strides=[2,2]>(x, grouped)",
        "MaxPool<kernel_shape=[3,2], pads=[1,1,1,0], strides=[2,1], dilations=[1,2]>(x)",
        "AveragePool<kernel_shape=[3,2], pads=[1,0,1,0], strides=[2,2], ceil_mode=1>(x)",
    ]
    constants = {
        "m": random(7, 3),
        "batched": random(4, 7, 2),
        "w": random(4, 4, 3, 2),
        "bias": random(4),
        "grouped": random(4, 2, 2, 2),
        "depthwise": random(4, 1, 3, 3),
    }
    check_hlo(many("float[2,4,6,7] x, int32[3,3] n", results, constants))


@pytest.mark.usefixtures("with_iree")
def test_movement_and_indexing():
    results = ["Transpose<perm=[2,0,1]>(x)", "Tile(x, repeats)", "Concat<axis=1>(x, x)"]
    results += [
        "Slice(x, starts, ends, axes, steps)",
        "Pad(x, pads)",
        'Pad<mode="reflect">(x, pads)',
    ]
    results += ["Gather<axis=1>(x, at)", "Gather<axis=2>(x, one)", "GatherND(x, at)"]
    results += ["ScatterND(x, at, rows)", 'ScatterND<reduction="add">(x, at, rows)']
    results += ['ScatterElements<axis=1, reduction="max">(rows, at, pairs)']
    results += ['Resize<mode="linear">(x, "", scales)', "Identity(x)", "Identity(scales)"]
    constants = {"repeats": [2, 1, 2], "starts": [2, 0], "ends": [-9, 4], "axes": [1, 2]}
    constants |= {"steps": [-2, 3], "pads": [0, 1, 2, 0, 2, 1], "scales": [1.0, 2.0, 1.5]}
    inputs = "float[2,3,4] x, int64[3,2] at, int64 one, float[3,4] rows, float[3,2] pairs"
    feeds = {"at": np.array([[1, 2], [0, 0], [1, 2]]), "one": np.array(-1)}
    check_hlo(many(inputs, results, constants), feeds)


@pytest.mark.usefixtures("with_iree")
def test_branches_within_a_loop():
    model = build(
        """(float[3] x, int64 trips) => (float[3] y) {
            y = Loop(trips, "", x) <body = g (int64 i, bool go, float[3] v) => (on, w) {
                on = Identity(go)
                odd = Mod(i, two)
                flag = Cast<to=9>(odd)
                w = If(flag) <then_branch = t () => (float[3] a) { a = Mul(v, weights) },
                              else_branch = e () => (float[3] b) {
                                  s = Add(v, weights) b = Sub(s, x) }>
            }>
        }""",
        {"two": 2, "weights": random(3)},
    )
    file = check_hlo(model, {"trips": np.array(5)})
    assert (file.ops["while"], file.ops["if"]) == (1, 1)
    assert file.text.count(random(3).tobytes().hex().upper()) == 1


@pytest.mark.usefixtures("with_iree")
def test_special_values():
    results = each("Sign Relu Tanh Sigmoid Exp Log Erf Round IsNaN", "x")
    results += ["Pow(x, y)", "Max(x, y)", "Mod<fmod=1>(x, y)", "Cast<to=9>(x)"]
    x, y = floats(NAN, INF, -INF, 0, 0, 1, -2, 1e9), floats(0, -1, 3, 0, 2, INF, 0.5, 7)
    model = many("float[8] x, float[8] y", results)
    check_hlo(model, {"x": x, "y": y})


@pytest.mark.usefixtures("with_iree")
def test_nan_in_an_argmax():
    x = floats(NAN, 1, 2, 1, NAN, 2, -INF, -INF, NAN).reshape(3, 3)
    check_hlo(many("float[3,3] x", ["ArgMax<axis=1>(x)", "ArgMin<axis=1>(x)"]), {"x": x})


def test_doubles_keep_their_digits():
    model = build(
        "(double[3] x) => (y) { s = Add(x, big) y = Sub(s, big) }", {"big": np.array(1e9)}
    )
    check_hlo(model)


# ---- Workarounds ----

# By rule: the runtime at fault, a model and its inputs.
FAULTS = {
    "hide-divisor-from-xla": (
        "xla",
        build("(float[64] x) => (y) { q = Div(x, d) y = Floor(q) }", {"d": 41.0}),
        {"x": 41 * np.arange(64, dtype=np.float32)},
    ),
    "take-power-of-magnitude": (
        "iree",
        build("(float[5] x, float[5] p) => (y) { y = Pow(x, p) }"),
        {"x": floats(-2, -2, -2, 0, 1), "p": floats(3, 2, 0.5, 0, INF)},
    ),
}


@pytest.mark.usefixtures("with_iree")
@pytest.mark.parametrize("rule", FAULTS)
def test_a_workaround_is_right_and_still_needed(rule):
    runner, model, feeds = FAULTS[rule]
    check_hlo(model, feeds)
    [plain] = stablehlo.run(stablehlo.convert(model, "--skip-rule", rule), feeds, runner)
    [expected] = oracle.run(model, feeds)
    assert not np.allclose(plain, expected, equal_nan=True), f"{runner} is mended: remove the rule"


# ---- The text ----

AWKWARD = 'a "b"\\\n\t%0 é'


@pytest.mark.usefixtures("with_iree")
def test_names_and_metadata_stay_text():
    model = build("(float[2] x, float[1] unused) => (y, x) { y = Neg(x) }")
    model.graph.node[0].name = model.graph.input[1].name = AWKWARD
    onnx.helper.set_model_props(model, {"labels": AWKWARD, "task": ""})
    module = stablehlo.parse(check_hlo(model).text)
    metadata = module.operation.attributes["onnx.metadata"]
    assert [[text.value for text in pair] for pair in metadata] == [
        ["labels", AWKWARD],
        ["task", ""],
    ]
    negate = module.body.operations[0].regions[0].blocks[0].operations[0]
    assert negate.location.name_str == AWKWARD


def test_a_name_need_not_be_utf8(tmp_path):
    model = build("(float[2] QQ) => (y) { y = Neg(QQ) }")
    model.graph.node[0].name = "QQ"
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString().replace(b"QQ", b"\xff\xc3"))
    file = stablehlo.convert(path)
    [y] = stablehlo.run(file, {"\udcff\udcc3": floats(1, -2)}, "xla")
    assert y.tolist() == [-1, 2]


def test_large_weights_are_streamed_in_order():
    model = build("(float[2,700] x) => (y) { y = Gemm<transB=1>(x, w) }", {"w": random(600, 700)})
    assert check_hlo(model).text == stablehlo.convert(model).text


def test_quantizing_is_refused(tmp_path):
    model = build("(float[2,3] x) => (y) { y = MatMul(x, w) }", {"w": random(3, 2)})
    source = kerf.on_disk(model, tmp_path)
    result = kerf.run("convert", source, "-o", tmp_path / "model.mlir", "--quantize", "fp16")
    assert result.returncode == 2
    assert "--quantize does not apply to StableHLO" in result.stderr


# ---- Static shapes ----


def test_the_advised_flags_fix_every_dynamic_input():
    model = build("(float[N,M] a, float[N,1] b, float[?,2] c) => (y, c) { y = Add(a, b) }")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "it's long"
    flags = shlex.split(refusal(model).partition("add ")[2].replace("SIZE", "3"))
    assert flags == ["--dim", "N=3", "--dim", "it's long=3", "--shape", "c=3,2"]
    assert stablehlo.convert(model, *flags).outputs[0].shape == (3, 3)


WINDOW = {"zero": [0], "one": [1], "three": [3], "two": [2], "lowest": 0, "highest": 5}


def at(*starts):
    return [{"i": np.array([start])} for start in starts]


@pytest.mark.parametrize(
    ("steps", "starts"),
    [
        ("j = Add(i, one) s = Slice(x, i, j) y = Squeeze(s, zero)", [0, 7, -3]),
        ("j = Add(i, three) s = Slice(x, i, j, zero, two) y = MatMul(pair, s)", [0, 5, -8]),
        ("j = Sub(i, two) m = Neg(one) s = Slice(x, i, j, zero, m) y = MatMul(pair, s)", [2, 7]),
        ("j = Add(i, three) s = Slice(x, i, j) r = Relu(s) y = Add(r, rows)", [0, 5, 7, -5]),
        ("k = Clip(i, lowest, highest) j = Add(k, three) y = Slice(x, k, j)", [-4, 2, 9]),
        (
            "k = Squeeze(i) t = Squeeze(three) j = Add(k, t) u = Squeeze(one) r = Range(k, j, u)"
            " e = Gather(x, r) y = Add(e, rows)",
            [0, 5],
        ),
    ],
    ids=["squeezed", "strided", "backward", "broadcast", "clipped", "range"],
)
def test_a_computed_start_with_one_possible_length(steps, starts):
    constants = WINDOW | {"pair": random(5, 2), "rows": random(3, 4)}
    check_hlo(build(f"(float[8,4] x, int64[1] i) => (y) {{ {steps} }}", constants), at(*starts))


@pytest.mark.usefixtures("with_iree")
def test_a_slice_at_the_index_of_a_loop():
    model = build(
        """(float[41,4] x) => (float[40,2,4] y) {
            y = Loop(trips, "") <body = g (int64 i, bool go) => (bool on, float[2,4] window) {
                on = Identity(go)
                start = Unsqueeze(i, zero)
                end = Add(start, two)
                window = Slice(x, start, end)
            }>
        }""",
        WINDOW | {"trips": 40},
    )
    file = check_hlo(model)
    assert (file.ops["while"], file.ops["dynamic_slice"]) == (1, 1)


def test_a_declared_output_shape_proves_nothing():
    model = build(
        "(float[8,4] x, int64[1] i) => (float[3,4] y) { j = Add(i, three) y = Slice(x, i, j) }",
        WINDOW,
    )
    [y] = oracle.run(model, {"x": random(8, 4), "i": [6]})
    assert y.shape == (2, 4)
    assert 'node "y" (Slice)' in refusal(model)


@pytest.mark.parametrize(
    ("steps", "op", "reason"),
    [
        ("n = NonZero(x) y = Neg(n)", "NonZero", "how many elements"),
        ("k = Clip(i, lowest, highest) j = Add(k, three) y = Slice(x, k, j)", "Slice", "length"),
        (
            """c = Cast<to=9>(i) y = If(c) <then_branch = t () => (a) { a = Neg(x) },
                else_branch = e () => (b) { b = Concat<axis=0>(x, x) }>""",
            "If",
            "different shapes",
        ),
        (
            """y = Loop(i, "", x) <body = g (int64 n, bool go, float[?] v) => (on, w) {
                on = Identity(go) w = Concat<axis=0>(v, v) }>""",
            "Loop",
            "from trip to trip",
        ),
    ],
    ids=["nonzero", "slice past the end", "branches", "growing"],
)
def test_a_size_that_only_running_reveals_is_refused(steps, op, reason):
    message = refusal(build(f"(float[7] x, int64[1] i) => (y) {{ {steps} }}", WINDOW))
    assert f"({op})" in message
    assert reason in message


@pytest.mark.usefixtures("with_iree")
def test_windows_that_iree_could_not_compile():
    text = """(float[1,16,2,8,8] x, float[1,48,56,56] z) => (y, sum) {
        y = Conv<pads=[1,0,0,1,0,0], strides=[2,1,1]>(x, w)
        local = Conv<group=48, pads=[1,1,1,1], strides=[2,2]>(z, taps)
        pooled = AveragePool<kernel_shape=[1,1], strides=[2,2]>(z)  sum = Add(local, pooled) }"""
    weights = {"w": random(8, 16, 3, 1, 1), "taps": random(48, 1, 3, 3)}
    model = build(text, weights)
    check(model, target="stablehlo")
    with pytest.raises(Exception, match="iree-compile"):
        check(model, flags=["--skip-rule=cut-data-to-its-only-window"], target="stablehlo")


@pytest.mark.corpus
@pytest.mark.skipif(not CORPUS.exists(), reason="run `make corpus` first")
@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
def test_corpus_on_iree(name, monkeypatch):
    monkeypatch.setattr(stablehlo, "RUNNERS", ("iree",))
    check_recorded_inputs(name, target="stablehlo")
