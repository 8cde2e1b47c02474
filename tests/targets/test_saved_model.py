"""What is particular to TensorFlow: its loaders, its folder, and its converter to LiteRT."""

import numpy as np
import onnx
import pytest
from onnx import helper

from kerf.verification.runtimes.litert import LiteRT
from support import kerf, models, oracle, targets
from support.check import check
from support.models import build, random

TARGET = "saved_model"
FILES = {"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"}


@pytest.fixture(scope="module")
def runtime():
    return targets.load(TARGET)


@pytest.fixture(scope="module")
def tf(runtime):
    return runtime.tf


def conv(attributes, filter_shape, data="float[N,4,9,8]", op="Conv", outputs=None):
    weights = {"w": random(*filter_shape), "b": random(outputs or filter_shape[0])}
    return build(f"({data} x) => (y) {{ t = {op}<{attributes}>(x, w, b) y = Relu(t) }}", weights)


def unary(node, data="float[2,3,6,5]", opset=18, **weights):
    return build(f"({data} x) => (y) {{ y = {node} }}", weights, opset)


def after_transpose(op, constant, dtype="float"):
    """TensorFlow's converter would swap the operands of `op`, written plainly."""
    body = f"a = Abs(x) b = Add(a, one) t = Transpose(b) y = {op}(c, t)"
    one = np.ones((), np.int32 if dtype == "int32" else np.float32)
    return build(f"({dtype}[2,3] x) => (y) {{ {body} }}", {"c": constant, "one": one})


BRANCH = """(float[N,3] x, bool c) => (float[N,3] y) {
    y = If<then_branch = t () => (float[N,3] a) { a = MatMul(x, w) },
           else_branch = e () => (float[N,3] b) { b = Neg(x) }>(c) }"""
LOOP = """(float[N,3] x, int64 n) => (float[N,3] y) {
    y = Loop<body = b (int64 i, bool c, float[N,3] s) => (bool d, float[N,3] t) {
        d = Identity(c) p = MatMul(s, w) t = Tanh(p) }>(n, "", x) }"""

# Each with the LiteRT operator that TensorFlow's converter should arrive at.
FORMS = {
    "conv": (conv("pads=[1,1,1,1], strides=[2,2]", (6, 4, 3, 3)), "CONV_2D"),
    "groups": (conv("group=2, pads=[1,1,1,1]", (6, 2, 3, 3)), "CONV_2D"),
    "dilated strides": (conv("dilations=[2,3], strides=[2,1]", (6, 4, 3, 2)), "CONV_2D"),
    "dilated groups": (conv("group=2, dilations=[2,2], strides=[2,2]", (6, 2, 3, 2)), "CONV_2D"),
    "depthwise": (conv("group=4, strides=[2,2]", (8, 1, 3, 3)), "DEPTHWISE_CONV_2D"),
    "dilated depthwise": (
        conv("group=4, dilations=[2,2], pads=[2,2,2,2]", (4, 1, 3, 3)),
        "CONV_2D",
    ),
    "uneven depthwise": (conv("group=4, strides=[1,2]", (8, 1, 3, 3)), "CONV_2D"),
    "line": (conv("strides=[2]", (5, 4, 3), "float[N,4,L]"), "CONV_2D"),
    "volume": (conv("pads=[1,1,1,1,1,1]", (3, 2, 3, 3, 3), "float[1,2,4,5,6]"), "CONV_3D"),
    "transposed": (
        conv("strides=[2,2]", (4, 3, 3, 3), op="ConvTranspose", outputs=3),
        "TRANSPOSE_CONV",
    ),
    "pool": (unary("AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)"), "AVERAGE_POOL_2D"),
    "resize": (
        unary('Resize<mode="linear">(x, "", s)', "float[1,3,H,W]", s=[1.0, 1.0, 2.0, 2.0]),
        "RESIZE_BILINEAR",
    ),
    "reflect": (unary('Pad<mode="reflect">(x, p)', p=[0, 0, 1, 2, 0, 0, 2, 1]), "MIRROR_PAD"),
    "gelu": (unary("Gelu(x)", opset=20), "GELU"),
    "hard swish": (unary("HardSwish(x)"), "HARD_SWISH"),
    "erf": (unary("Erf(x)"), "TANH"),
    "dense": (unary("MatMul(x, w)", "float[N,L,4]", w=random(4, 3)), "FULLY_CONNECTED"),
    "layer norm": (unary("LayerNormalization(x, s)", s=random(5)), "RSQRT"),
    "scatter": (
        build(
            '(float[5,2] x, int64[3,1] i) => (y) { y = ScatterND<reduction="max">(x, i, u) }',
            {"u": random(3, 2)},
        ),
        "UNSORTED_SEGMENT_MAX",
    ),
    "computed padding": (
        conv('auto_pad="SAME_LOWER", strides=[2,2]', (6, 4, 2, 3), "float[N,4,H,W]"),
        "CONV_2D",
    ),
    "constant minus transpose": (after_transpose("Sub", random(3, 2)), "SUB"),
    "constant over transpose": (after_transpose("Div", 2.0), "DIV"),
    "integer over transpose": (after_transpose("Div", np.int32(-100), "int32"), "DIV"),
    "branch": (build(BRANCH, {"w": random(3, 3)}), "IF"),
    "loop": (build(LOOP, {"w": random(3, 3)}), "WHILE"),
}


def feeds_for(model):
    feeds = models.random_feeds(model)
    return feeds | ({"i": np.array([[4], [0], [4]])} if "i" in feeds else {})


@pytest.mark.parametrize("form", FORMS)
def test_runs_and_converts_to_builtin_operators(runtime, form):
    model, operator = FORMS[form]
    feeds = feeds_for(model)
    file = check(model, feeds, target=TARGET)
    converted = LiteRT(runtime.to_litert(file))
    assert operator in {op["op_name"] for op in converted.ops()}
    actual = converted.interpreter.get_signature_runner("serving_default")(**feeds)
    oracle.assert_close(actual["y"], oracle.run(model, feeds)[0], "y", oracle.TOLERANCE)


@pytest.mark.parametrize("form", ["constant minus transpose", "constant over transpose"])
def test_the_converter_still_swaps_operands(runtime, form):
    model = FORMS[form][0]
    feeds = feeds_for(model)
    file = runtime.convert(model, "--skip-rule", "keep-operands-in-order")
    interpreter = LiteRT(runtime.to_litert(file)).interpreter
    plain = interpreter.get_signature_runner("serving_default")(**feeds)["y"]
    assert not np.allclose(plain, oracle.run(model, feeds)[0]), "it is mended: remove the rule"


def test_what_onednn_would_get_wrong(tmp_path, monkeypatch):
    """TensorFlow turns oneDNN on by itself only for some processors, and only as it starts."""
    text = """(float[1,5,5,2] x, float[1,3,4,5,2] v, float[2,2,2,2,2,3] u,
               float[6,3] m, float[6,4] n, float[1,4] row)
        => (batch, channels, volume, spread, shares, product) {
        shares = Softmax(u)
        product = Gemm<transA=1>(m, n, row)
        p = Pad(x, more_images) a = Transpose<perm=[0,3,1,2]>(p) batch = Conv(a, w2)
        q = Pad(x, more_channels) b = Transpose<perm=[0,3,1,2]>(q) channels = Conv(b, w3)
        r = Pad(v, wider) c = Transpose<perm=[0,4,1,2,3]>(r)
        volume = Conv<pads=[1,1,1,1,1,1]>(c, w)
        d = Transpose<perm=[0,4,1,2,3]>(v) spread = ConvTranspose(d, w) }"""
    constants = {
        "more_images": [1, 0, 0, 0, 1, 0, 0, 0],
        "more_channels": [0, 0, 0, 0, 0, 0, 0, 1],
        "wider": [0, 0, 0, 1, 0, 0, 0, 0, 2, 0],
        "w2": random(4, 2, 3, 3),
        "w3": random(4, 3, 3, 3),
        "w": random(2, 2, 3, 3, 3),
    }
    source = kerf.on_disk(build(text, constants), tmp_path)
    kerf.output("convert", source, "-o", tmp_path / "saved_model")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    assert "verdict match" in kerf.output("verify", source, tmp_path / "saved_model")


@pytest.mark.parametrize("layer", ["Conv(x, w, b)", "Conv<group=2>(x, each, b)"])
def test_a_constant_after_a_computed_bias(layer):
    text = f"(float[1,2,4,4] x, float[2] b) => (y) {{ c = {layer} y = Add(c, s) }}"
    weights = {"w": random(2, 2, 3, 3), "each": random(2, 1, 3, 3), "s": 0.3}
    check(build(text, weights), target=TARGET)


def test_scatter_keeps_infinities():
    model = FORMS["scatter"][0]
    x = np.full((5, 2), -np.inf, np.float32)
    x[1] = np.finfo(np.float32).min
    check(model, feeds_for(model) | {"x": x}, target=TARGET)


def test_searches_still_start_from_a_finite_number(tf):
    """When this fails, the lowerings in workarounds/limits.c can go."""
    least = np.finfo(np.float32).min
    assert tf.math.unsorted_segment_max([-np.inf], [0], 1)[0] == least
    assert tf.argmax(np.float32([[-np.inf, least, -np.inf]] * 3), axis=1)[0] == 0


def test_a_body_reads_sizes_that_are_bound_outside_it():
    text = """(float[N,2,H,W] x, int64 n) => (float[N,2,H,W] y) {
        y = Loop<body = b (int64 i, bool c, float[N,2,H,W] s) => (bool d, float[N,2,H,W] t) {
            d = Identity(c)
            u = ConvTranspose<strides=[2,2]>(s, w)
            p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(u)
            a = Transpose<perm=[0,2,3,1]>(p) m = MatMul(a, v) r = Transpose<perm=[0,3,1,2]>(m)
            k = ArgMax<axis=1>(r) f = Cast<to=1>(k) t = Add(r, f) }>(n, "", x) }"""
    model = build(text, {"w": random(2, 2, 2, 2), "v": random(2, 2)})
    check(model, {"n": np.array(2), "x": random(2, 2, 3, 4)}, target=TARGET)


@pytest.mark.parametrize(("op", "written"), [("Add", "AddV2"), ("Mul", "Mul")])
def test_no_sum_or_product_has_one_operand_twice(op, written):
    """Forty of those in a row take Grappler more memory than any machine has.

    So the fault itself is not tried, and this does not notice when it is mended.
    """
    chain = " ".join(f"x{i + 1} = {op}(x{i}, x{i})" for i in range(4))
    assert not check(build(f"(float[3] x0) => (x4) {{ {chain} }}"), target=TARGET).ops[written]


def test_two_rows_that_are_added_keep_their_rank():
    text = "(float[1,3] x) => (y) { p = MatMul(x, one) q = MatMul(x, four) y = Add(p, q) }"
    check(build(text, {"one": random(3, 1), "four": random(3, 4)}), target=TARGET)


def test_division_by_a_constant_is_exact(runtime):
    model = build("(float[99] x) => (y) { q = Div(x, c) y = Ceil(q) }", {"c": 7.0})
    file = check(model, {"x": 7 * np.arange(99, dtype=np.float32)}, target=TARGET)
    assert runtime.to_litert(file)


def test_each_call_draws_new_numbers(runtime):
    model = build(
        "(float[8] x) => (y) { a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b) }"
    )
    file = runtime.convert(model)
    first, second = (runtime.run(file, {"x": random(8)})[0] for _ in range(2))
    assert first.all()
    assert (first != second).all()


# ---- The interface ----


def named(inputs, outputs):
    """Output k is input k times k + 2, so that a mix-up shows."""
    nodes = [helper.make_node("Mul", [x, f"k{k}"], [outputs[k]]) for k, x in enumerate(inputs)]
    values = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in names]
        for names in (inputs, outputs)
    ]
    factors = [helper.make_tensor(f"k{k}", 1, [], [k + 2]) for k in range(len(inputs))]
    graph = helper.make_graph(nodes, "named", *values, factors)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])


@pytest.mark.parametrize(
    "inputs", [["z", "input.1", "/a/b:0", "7", "Z"], ["lambda", "größe", "a b\n", "in", "_"]]
)
def test_any_names_serve_by_keyword_by_position_and_in_a_session(tf, runtime, inputs):
    model = named(inputs, ["y:1", "b", "é", "a", "10"])
    feeds = models.random_feeds(model)
    file, expected = check(model, feeds, target=TARGET), oracle.run(model, feeds)

    function = file.loaded.serving_default
    assert [spec.name for spec in function.structured_input_signature[0]] == inputs
    np.testing.assert_array_equal(function(*feeds.values()), expected)

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(file.path))
        signature = meta_graph.signature_def["serving_default"]
        actual = session.run(
            [signature.outputs[port.name].name for port in file.outputs],
            {signature.inputs[name].name: array for name, array in feeds.items()},
        )
    np.testing.assert_array_equal(actual, expected)


def test_names_that_python_confuses_get_parameters_of_their_own(runtime):
    loaded = runtime.convert(named(["a.b", "a_b", "self"], ["p", "q", "r"])).loaded
    one = np.ones(2, np.float32)
    outputs = loaded.signatures["serving_default"](a_b=one, a_b_1=10 * one, self_1=100 * one)
    assert [outputs[name][0] for name in "pqr"] == [2, 30, 400]


def test_a_name_that_is_not_utf8_is_escaped(tf, tmp_path):
    source = tmp_path / "model.onnx"
    source.write_bytes(named(["x??"], ["y??"]).SerializeToString().replace(b"??", b"\xff\xc0"))
    kerf.output("convert", source, "-o", f"{tmp_path}/out/")
    loaded = tf.saved_model.load(f"{tmp_path}/out")
    outputs = loaded.signatures["serving_default"](**{r"x\xff\xc0": tf.ones(2)})
    assert outputs[r"y\xff\xc0"][0] == 2


def test_outputs_may_be_inputs_constants_or_repeats():
    text = "(float[2] x, int64 unused) => (float[2] x, y, y, float[3] c) { y = Neg(x) }"
    check(build(text, {"c": random(3)}), target=TARGET)


def test_a_lone_output_comes_as_a_tensor_and_metadata_is_kept(runtime):
    model = unary("Neg(x)")
    helper.set_model_props(model, {"names": "{0: 'cat'}"})
    file, x = runtime.convert(model), random(2, 3, 6, 5)
    np.testing.assert_array_equal(file.loaded.serving_default(x), -x)
    np.testing.assert_array_equal(file.loaded(x), -x)
    collections = runtime.read_meta_graph(file.path).collection_def
    assert collections["metadata/names"].bytes_list.value == [b"{0: 'cat'}"]


# ---- Frozen graphs ----


def run_frozen(tf, model, feeds, outputs):
    path, _folder = targets.write(model, "model.pb")
    graph_def = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    graph = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    function = graph.prune([f"{name}:0" for name in feeds], [f"{name}:0" for name in outputs])
    return [np.asarray(y) for y in function(*map(tf.constant, feeds.values()))]


@pytest.mark.parametrize("text", [BRANCH, LOOP], ids=["branch", "loop"])
def test_frozen_graphs_with_functions_run_in_one_process(tf, text):
    for op in ("MatMul", "Gemm<transB=1>"):
        model = build(text.replace("MatMul", op), {"w": random(3, 3)})
        feeds = models.random_feeds(model)
        feeds |= {"c": np.array(True)} if "c" in feeds else {"n": np.array(3)}
        actual = run_frozen(tf, model, feeds, ["y"])
        oracle.assert_close(actual[0], oracle.run(model, feeds)[0], "y", oracle.TOLERANCE)


def test_a_frozen_graph_keeps_valid_names_and_reports_the_others(tf, tmp_path):
    model, one = named(["/a:0", "a_0"], ["out/1", "Mul"]), np.ones(2, np.float32)
    actual = run_frozen(tf, model, {"a_0_1": one, "a_0": 10 * one}, ["out/1", "Mul"])
    np.testing.assert_array_equal(actual, [2 * one, 30 * one])
    result = kerf.run("convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "model.pb")
    assert 'the input "/a:0" is the node "a_0_1"' in result.stderr


# ---- The folder ----


@pytest.fixture
def source(tmp_path):
    return kerf.on_disk(unary("Neg(x)", "float[2]"), tmp_path)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_paths_that_select_the_target(tmp_path, source):
    kerf.output("convert", source, "-o", tmp_path / "plain", "--to", "saved-model")
    assert set(contents(tmp_path / "plain")) == FILES
    for name in ("a/b.tflite/", "yolo_saved_model"):
        kerf.output("convert", source, "-o", f"{tmp_path}/{name}")
        assert contents(tmp_path / name) == contents(tmp_path / "plain")
    result = kerf.run("convert", source, "-o", tmp_path / "saved_model" / "other")
    assert "does not say which format" in result.stderr


def test_replaces_an_older_model_and_nothing_else(tf, tmp_path, source):
    folder, old = tmp_path / "saved_model", tf.Module()
    old.weights = tf.Variable([1.0, 2.0])
    tf.saved_model.save(old, str(folder))
    (folder / "notes.txt").write_text("mine")
    kerf.output("convert", source, "-o", folder)
    assert set(contents(folder)) == FILES | {"notes.txt"}
    np.testing.assert_array_equal(tf.saved_model.load(str(folder))(tf.ones(2)), [-1, -1])


def test_never_replaces_its_source(tmp_path, source):
    source = source.rename(tmp_path / "saved_model.pb")
    before = contents(tmp_path)
    assert "is part of the input" in kerf.run("convert", source, "-o", f"{tmp_path}/").stderr
    assert contents(tmp_path) == before
    assert not (tmp_path / "variables").exists()


def test_refuses_to_quantize(tmp_path, source):
    result = kerf.run("convert", source, "-o", f"{tmp_path}/new/", "--quantize", "fp16")
    assert "--quantize does not apply to TensorFlow" in result.stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("output", ["new/", "model.pb"])
def test_refuses_more_than_protobuf_holds(tmp_path, output):
    model, rows = unary("Gather(w, x)", "int64[1]", w=random(2, 1024)), 2**19
    weights = model.graph.initializer[0]
    weights.dims[0] = rows
    onnx.external_data_helper.set_external_data(weights, "weights", 0, rows * 4096)
    weights.ClearField("raw_data")
    with (tmp_path / "weights").open("wb") as sparse:
        sparse.write(random(1024).tobytes())
        sparse.truncate(rows * 4096)
    result = kerf.run("convert", kerf.on_disk(model, tmp_path), "-o", f"{tmp_path}/{output}")
    assert result.returncode == 1
    assert "over 2 GiB" in result.stderr
    assert "--to litert" in result.stderr
    inspected = kerf.run("inspect", tmp_path / "model.onnx", "--to", "saved-model")
    assert inspected.returncode == 1
    assert "over 2 GiB" in inspected.stdout + inspected.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "weights"}


@pytest.mark.parametrize(("op", "sign"), [("ArgMax", -1), ("ArgMin", 1)])
def test_tells_infinity_from_the_greatest_finite_number(op, sign):
    most = np.finfo(np.float32).max
    x = sign * np.float32([[np.inf] * 3, [np.inf, most, np.inf], [most, np.inf, 0]])
    check(build(f"(float[3,3] x) => (y) {{ y = {op}<axis=1>(x) }}"), {"x": x}, target=TARGET)


def test_the_arg_max_of_a_layer_is_one_op():
    model = build(
        "(float[2,3] x) => (y) { m = MatMul(x, w) y = ArgMax<axis=1>(m) }", {"w": random(3, 4)}
    )
    assert "Equal" not in check(model, target=TARGET).ops


@pytest.mark.parametrize("nodes", ["y = Gemm(x, w, b)", "p = MatMul(x, w) y = Add(p, b)"])
def test_a_product_with_no_terms_gives_its_bias(nodes):
    model = build(f"(float[n,k] x, float[k,4] w) => (y) {{ {nodes} }}", {"b": random(4)})
    frames = [{"x": random(5, k), "w": random(k, 4)} for k in (3, 0, 12)]
    check(model, frames, target="saved_model")
