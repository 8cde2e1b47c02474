"""The ONNX target: that its files read like a clean export, and keep what the source has."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from common import peak_bytes
from kerf.verification.runtimes import ort
from support import kerf, oracle, quantized
from support.check import check as check_on
from support.models import build, random
from support.targets import onnx as target
from support.tflite_builder import Fed, Graph
from synthetic import write_heavy_model


def check(model, *args, **options):
    """Also converts the result again."""
    file = check_on(model, *args, target="onnx", **options)
    check_on(file.model, *args, target="onnx", **options)
    return file


WEIGHTS = {
    "w": random(8, 8),
    "b": random(8),
    "g": random(8, seed=1),
    "c": random(4),
    "d": random(4, seed=1),
    "f": random(4, 4, 3, 3),
    "zero": 0.0,
    "six": 6.0,
    "first": 0,
    "last": [-1],
    "two": [2],
    "parts": [3, 5],
    "scales": [1.0, 1.0, 2.0, 2.0],
    "margins": [0, 0, 1, 2, 0, 0, 1, 2],
    "flat": [0, 0, 64],
}
IMAGE = "float[N,4,8,8] x"


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[N,8] x", "y = Gemm(x, w, b)"),
        ("float[N,S,8] x", "t = MatMul(x, w) y = Add(t, b)"),
        ("float[N,S,8] x", "y = MatMul(x, w)"),
        ("float[N,S,8] x", "y = LayerNormalization(x, g, b)"),
        (IMAGE, "y = InstanceNormalization(x, c, d)"),
        (IMAGE, "t = Conv<pads=[1,0,2,1]>(x, f) y = Relu(t)"),
        (IMAGE, "t = ConvTranspose<strides=[2,2], output_padding=[1,1]>(x, f) y = Sigmoid(t)"),
        ("float[N,4,H,W] x", 'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, f, c)'),
        (IMAGE, "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)"),
        (IMAGE, "y = GlobalAveragePool(x)"),
        (IMAGE, "y = Clip(x, zero, six)"),
        (IMAGE, "y = HardSigmoid(x)"),
        (IMAGE, "y = LeakyRelu(x)"),
        (IMAGE, "s, t = Split<axis=3>(x, parts) y = Concat<axis=3>(t, s)"),
        (IMAGE, "y = Gather<axis=1>(x, first)"),
        (IMAGE, "y = Reshape(x, flat)"),
        (IMAGE, 'y = Pad<mode="reflect">(x, margins)'),
        (IMAGE, "y = ReduceSum<keepdims=0>(x, last)"),
        (IMAGE, 'y = DepthToSpace<blocksize=2, mode="CRD">(x)'),
        ("float[N,4,H,W] x", 'y = Resize<mode="linear">(x, , scales)'),
        (IMAGE, "y = ArgMax<axis=1, keepdims=0>(x)"),
        ("float[N,8] x", "v, i = TopK(x, two) y = Gather(w, i)"),
        ("int64[N] x", "y = Gather(w, x)"),
        ("bool[N,3] x", "y = NonZero(x)"),
    ],
)
def test_a_clean_export_keeps_its_ops(inputs, body):
    model = build(f"({inputs}) => (y) {{ {body} }}", WEIGHTS)
    feeds = {"x": np.array([-8, 7, -1, 0])} if inputs.startswith("int64") else None
    file = check(model, feeds)
    assert file.opset == 18
    assert [node.op_type for node in file.model.graph.node] == [
        node.op_type for node in model.graph.node
    ]


@pytest.mark.parametrize(
    ("body", "opset"),
    [("y = Gelu(x)", 20), ('y = Pad<mode="wrap">(x, margins)', 19), ("y = Relu(x)", 18)],
)
def test_the_opset_rises_only_for_an_op(body, opset):
    file = check(build(f"({IMAGE}) => (y) {{ {body} }}", WEIGHTS, opset=22))
    assert (file.opset, file.ops.total()) == (opset, 1)


def test_names_shapes_and_metadata_are_kept():
    model = build("(float[batch,4,H,8] x) => (y) { t = Conv(x, f) y = Tanh(t) }", WEIGHTS)
    model.graph.node[0].name, model.graph.node[1].name = "/stem/Conv", "y\n\u00e9"
    onnx.helper.set_model_props(model, {"labels": "cat, dog"})
    written = check(model).model
    conv, tanh = written.graph.node
    assert (conv.name, tanh.name, len(conv.input)) == ("/stem/Conv", "y\n\u00e9", 2)
    (info,) = written.graph.value_info
    sizes = [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]
    assert sizes == ["batch", 4, "H-2", 6]
    assert written.metadata_props == model.metadata_props


def test_an_odd_interface_is_kept():
    body = "Relu = Relu(x) copy = Identity(Relu) k = Identity(b)"
    check(build(f"(float[2] x, float[1] unused) => (x, Relu, Relu, copy, k) {{ {body} }}", WEIGHTS))


def test_float16_stays_float16():
    halves = {name: WEIGHTS[name].astype(np.float16) for name in "wbg"}
    body = "t = MatMul(x, w) u = LayerNormalization(t, g, b) y = Softmax(u)"
    file = check(build(f"(float16[2,3,8] x) => (y) {{ {body} }}", halves), tolerance=2e-3)
    assert list(file.ops) == ["MatMul", "LayerNormalization", "Softmax"]
    assert {tensor.data_type for tensor in file.model.graph.initializer} == {TensorProto.FLOAT16}


def test_control_flow_stays():
    text = """(float[N] x, int64 n, bool go) => (float[M] y) {
        y = Loop(n, , x) <body = trip(int64 i, bool c, float[K] s) => (bool again, float[L] t) {
            again = Identity(c)
            t = If(go) <then_branch = a() => (float[P] u) { u = Concat<axis=0>(s, x) },
                        else_branch = b() => (float[Q] v) { v = Tanh(s) }>
        }>
    }"""
    feeds = [{"n": np.array(n), "go": np.array(go)} for n in (0, 3) for go in (False, True)]
    file = check(build(text), feeds)
    assert (file.ops["Loop"], file.ops["If"]) == (1, 1)


def test_sums_that_kerf_builds_wrap():
    x = np.full((2, 3), 2**31 - 5, np.uint32)
    model = build("(uint32[2,3] x) => (y) { y = ReduceSum(x, last) }", WEIGHTS)
    check_on(model, {"x": x}, expect=lambda *_: [x.sum(1, x.dtype, keepdims=True)], target="onnx")


def test_onnx_runtime_still_saturates_integer_sums():
    """When this fails, sum-by-running can go."""
    model = build("(int32[3] x) => (y) { y = ReduceSum<keepdims=0>(x) }")
    assert oracle.run(model, {"x": np.array([2**31 - 1, 2**31 - 1, 5], np.int32)})[0] == 2**31 - 1


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("t = LayerNormalization(x, g, b) y = Relu(t)", "fuse-norm"),
        ("y = InstanceNormalization(x, c, d)", "fuse-norm"),
        ("y = HardSigmoid<alpha=0.3, beta=0.4>(x)", "fuse-hard-sigmoid"),
        ('y = DepthToSpace<blocksize=2, mode="CRD">(x)', "fuse-depth-to-space"),
        ('y = DepthToSpace<blocksize=2, mode="DCR">(x)', "fuse-depth-to-space"),
    ],
)
def test_fusions_are_checked(body, rule, tmp_path):
    path = kerf.on_disk(build(f"({IMAGE}) => (y) {{ {body} }}", WEIGHTS), tmp_path)
    text = kerf.output("convert", path, "-o", tmp_path / "out.onnx", "--check", "--verbose")
    assert f"rule    {rule}, in fuse-composites: 1" in text
    assert "check   passed" in text


SUMS = ["a = ReduceSum<keepdims=0>(x)", 'b = Einsum<equation="i->">(x)']


@pytest.mark.parametrize("nodes", [SUMS, SUMS[::-1]])
def test_an_overflowing_sum_does_not_depend_on_the_order_of_nodes(nodes):
    x = np.array([2**31 - 1, 2**31 - 1, 5], np.int32)
    check_on(build(f"(int32[3] x) => (a, b) {{ {' '.join(nodes)} }}"), {"x": x}, target="onnx")


def test_the_output_may_not_be_the_input(tmp_path):
    path = kerf.on_disk(build("(float[2] x) => (y) { y = Relu(x) }"), tmp_path)
    before = path.read_bytes()
    assert "is part of the input" in kerf.run("convert", path, "-o", path).stderr
    assert path.read_bytes() == before


def test_an_imported_model_keeps_its_codes():
    constants = {
        "s": 0.02,
        "z": np.uint8(120),
        "codes": random(4, 4, 3, 3, dtype=np.int8),
        "scales": np.abs(random(4)),
        "zeros": np.zeros(4, np.int8),
    }
    body = """q = QuantizeLinear(x, s, z) t = DequantizeLinear(q, s, z)
        f = DequantizeLinear<axis=0>(codes, scales, zeros) y = Conv(t, f)"""
    model = build(f"({IMAGE}) => (y) {{ {body} }}", constants)
    file = check(model)
    assert file.ops == {"QuantizeLinear": 1, "DequantizeLinear": 2, "Conv": 1}
    stored = [numpy_helper.to_array(tensor) for tensor in file.model.graph.initializer]
    for name, array in constants.items():
        assert any(np.array_equal(np.float32(array), other) for other in stored), name


RESIDUAL = build(
    """(float[1,32,8,8] x) => (y) {
        s = Conv<pads=[1,1,1,1]>(x, f, b) t = Relu(s) u = Conv<pads=[1,1,1,1]>(t, g) v = Add(t, u)
        rows = Reshape(v, shape) p = MatMul(rows, w) y = Add(p, c)
    }""",
    {
        "f": random(32, 32, 3, 3) / 16,
        "g": random(32, 32, 3, 3, seed=1) / 16,
        "b": random(32),
        "shape": [1, 32, 64],
        "w": random(64, 33),
        "c": random(33),
    },
)


@pytest.mark.parametrize(
    ("scheme", "opset", "least_db", "kernels"),
    [
        ("fp16", 18, 60, set()),
        ("dynamic", 18, 35, set()),
        ("int4", 21, 18, {"MatMulNBits"}),
        ("int8", 18, 30, {"QLinearConv", "QLinearAdd", "QGemm"}),
    ],
)
def test_quantized_models_fuse(tmp_path, scheme, opset, least_db, kernels):
    feeds = {"x": random(1, 32, 8, 8)}
    np.save(tmp_path / "x.npy", feeds["x"])
    file = target.convert(RESIDUAL, "--quantize", scheme, "--calibration", tmp_path / "x.npy")
    assert file.opset == opset
    assert file.model.ByteSize() < RESIDUAL.ByteSize() * (0.55 if scheme == "fp16" else 0.35)
    expected = oracle.run(RESIDUAL, feeds)
    for each in (file, target.convert(file.model)):
        for runner in target.RUNNERS:
            assert quantized.snr(target.run(each, feeds, runner), expected) > least_db

    ort.start(file.path, optimized=True, saved_as=tmp_path / "fused.onnx")
    ops = {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    assert kernels <= ops
    assert scheme != "int8" or not ops & {"Conv", "Add", "MatMul", "Gemm"}


def test_int16x8_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", random(1, 32, 8, 8))
    flags = ["--quantize", "int16x8", "--calibration", tmp_path / "x.npy"]
    result = kerf.run(
        "convert", kerf.on_disk(RESIDUAL, tmp_path), "-o", tmp_path / "q.onnx", *flags
    )
    assert "no layers for 16-bit integers" in result.stderr
    assert not (tmp_path / "q.onnx").exists()


@pytest.mark.slow
def test_three_gibibytes_go_to_external_data(tmp_path):
    model, converted = tmp_path / "model.onnx", tmp_path / "out.onnx"
    x = random(1, 16384)
    expected = write_heavy_model(model, x).astype(np.float32)
    peak = peak_bytes([kerf.PROGRAM, "convert", model, "-o", converted], tmp_path)
    model.with_suffix(".data").unlink()
    file = target.File(converted)
    (y,) = target.run(file, {file.inputs[0].name: x}, "as written")
    (tmp_path / "out.onnx.data").unlink()
    oracle.assert_close(y, expected)
    assert peak < 256e6
    for tensor in file.model.graph.initializer:
        place = {entry.key: entry.value for entry in tensor.external_data}
        assert (place["location"], int(place["offset"]) % 65536) == ("out.onnx.data", 0)


@pytest.mark.parametrize("quantize", [[], ["--quantize", "fp16"]], ids=str)
@pytest.mark.parametrize("ids", ["5", "1,5", "B,T"])
@pytest.mark.parametrize("head", ["t = Transpose(table)", "t = Identity(copy)"])
def test_a_tied_embedding_is_stored_once(head, ids, quantize):
    """Exporters that fold constants store the transposed table as another."""
    table = random(300, 32)
    text = f"""(int64[{ids}] ids) => (y) {{
        rows = Gather(table, ids)  h = Tanh(rows)  {head}  y = MatMul(h, t)
    }}"""
    model = build(text, {"table": table, "copy": table.T.copy()})
    file = target.convert(model, *quantize) if quantize else check(model)
    assert sum(np.prod(t.dims) >= table.size for t in file.model.graph.initializer) == 1


@pytest.mark.parametrize("then", ["TRANSPOSE", "LOG"])
def test_small_probabilities_of_another_source_keep_their_digits(then, tmp_path):
    logits = np.float32([[-80, -30, -18, -15], [-12, -9, -1, 2]])
    g = Graph()
    operands = [g.op("LOGISTIC", Fed(logits)), *([[1, 0]] if then == "TRANSPOSE" else [])]
    source = tmp_path / "model.tflite"
    source.write_bytes(g.give(g.op(then, *operands)).content())
    exact = 1 / (1 + np.exp(-logits.astype(float)))

    def check_with(*flags):
        file = target.convert(source, *flags)
        (y,) = target.run(file, {file.inputs[0].name: logits}, "optimized")
        np.testing.assert_allclose(y, exact.T if then == "TRANSPOSE" else np.log(exact), 1e-5)

    check_with()
    with pytest.raises(AssertionError, match="Not equal"):
        check_with("--skip-rule=keep-small-sigmoid-exact")


def test_an_onnx_models_sigmoid_stays():
    assert check(build("(float[4] x) => (y) { y = Sigmoid(x) }")).ops == {"Sigmoid": 1}
