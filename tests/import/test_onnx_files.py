"""ONNX files as exporters write them, files that are not ONNX, and the options that fix sizes."""

import io
import pickle
import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import kerf, oracle, tflite
from support.check import assert_refused, check
from support.models import build, random


def dense_layer():
    text = "(float[N,3] x) => (float[N,4] y) { m = MatMul(x, w) s = Add(m, b) y = Tanh(s) }"
    return build(text, {"w": random(3, 4), "b": random(4)})


def with_initializer(tensor):
    """A model whose output is the tensor, as float32, plus its input."""
    model = build("(float x) => (y) { f = Cast<to = 1>(w) y = Add(f, x) }", {"w": 0.0}, opset=21)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    del model.graph.initializer[:]
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    (model.graph.sparse_initializer if is_sparse else model.graph.initializer).append(tensor)
    return model


def saved(folder, content, name="model.onnx"):
    (folder / name).write_bytes(content)
    return folder / name


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def with_graph_bytes(model, extra):
    """The model's bytes, with more fields at the end of its graph."""
    graph = model.graph.SerializeToString() + extra
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


def problems(model, folder):
    result = kerf.run("inspect", kerf.on_disk(model, folder))
    assert result.returncode == 1
    return [line for line in result.stdout.splitlines() if line.startswith("problem")]


# ---- Tensors ----

TYPED_VALUES = {
    "FLOAT": [1.5, -2, 0, 7],
    "DOUBLE": [1.5, -2, 0, 7],
    "FLOAT16": [1.5, -2, 0, 7],
    "BFLOAT16": [1.5, -2, 0, 7],
    "INT8": [-128, 127, 0, -1],
    "UINT8": [255, 1, 0, 128],
    "INT16": [-32768, 32767, 0, -1],
    "UINT16": [65535, 1, 0, 256],
    "INT32": [-(2**31), 2**31 - 1, 0, -(2**29)],
    "UINT32": [2**32 - 1, 2**31, 0, 2**29],
    "INT64": [-(2**62), 2**62, 0, -(2**60)],
    "UINT64": [2**63, 2**62, 0, 2**60],
    "BOOL": [True, False, False, True],
}


@pytest.mark.parametrize("name", TYPED_VALUES)
def test_typed_data_fields(name):
    tensor = helper.make_tensor("w", getattr(TensorProto, name), [2, 2], TYPED_VALUES[name])
    assert not tensor.raw_data
    check(with_initializer(tensor))


@pytest.mark.parametrize(
    ("element_type", "data"),
    [
        (TensorProto.FLOAT, b"".join(b"\x25" + np.float32(v).tobytes() for v in (1, 2, 4))),
        (TensorProto.FLOAT, field(4, np.float32([1, 2]).tobytes()) + field(4, b"\0\0\x80\x40")),
        (TensorProto.DOUBLE, b"".join(b"\x51" + np.float64(v).tobytes() for v in (1, 2, 4))),
        (TensorProto.INT64, b"\x38\x01" + field(7, b"\x02\x04")),
    ],
    ids=["floats", "two runs", "doubles", "mixed"],
)
def test_data_that_is_not_packed(element_type, data, tmp_path):
    header = TensorProto(name="w", data_type=element_type, dims=[3])
    model = with_initializer(header)
    del model.graph.initializer[:]
    check(saved(tmp_path, with_graph_bytes(model, field(5, header.SerializeToString() + data))))


def sparse(indices):
    values = numpy_helper.from_array(random(3), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])


@pytest.mark.parametrize("indices", [[0, 2, 4], [[0, 1], [1, 0], [1, 2]]])
def test_sparse_initializer(indices):
    check(with_initializer(sparse(indices)))


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (TensorProto(name="w", data_type=1, dims=[3], raw_data=bytes(8)), "8 bytes"),
        (TensorProto(name="w", data_type=1, dims=[1], float_data=[1, 2]), "8 bytes"),
        (TensorProto(name="w", data_type=7, dims=[2**40], int64_data=[1]), "8 bytes"),
        (TensorProto(name="w", data_type=1, dims=[2]), "0 bytes"),
        (TensorProto(name="w", data_type=1, dims=[-1]), "negative"),
        (TensorProto(name="w", data_type=1, dims=[2**40, 2**40, 0]), "too large"),
        (TensorProto(name="w", data_type=1, dims=[1] * 11, float_data=[1]), "axes"),
        (TensorProto(name="w", data_type=99, dims=[1]), "element type 99"),
        (sparse([0, 2, 6]), "out of range"),
        (sparse([0, 2]), "do not match"),
    ],
)
def test_unsound_tensor_is_refused(tensor, cause):
    assert_refused(with_initializer(tensor), '"w"', cause)


@pytest.mark.parametrize(
    ("name", "value"), [("STRING", b"a"), ("COMPLEX64", 1j), ("FLOAT8E5M2", 1.0), ("INT4", 1)]
)
def test_lacking_type_is_refused_only_when_used(name, value):
    tensor = helper.make_tensor("odd", getattr(TensorProto, name), [1], [value])
    model = dense_layer()
    model.graph.initializer.append(tensor)
    assert kerf.convert(model) == kerf.convert(dense_layer())
    tensor.name = "w"
    model = with_initializer(tensor)
    model.graph.node[0].CopyFrom(helper.make_node("Neg", ["w"], ["f"]))
    assert_refused(model, '"w"', name.lower())


@pytest.mark.parametrize(
    "attribute",
    [
        {"value": numpy_helper.from_array(random(2, 3))},
        {"value": numpy_helper.from_array(random(0, 3))},
        {"sparse_value": sparse([1, 2, 5])},
        {"value_float": 1.5},
        {"value_floats": [1.5, -2.0]},
        {"value_int": -3},
        {"value_ints": [4, -3]},
    ],
    ids=lambda attribute: next(iter(attribute)),
)
def test_constant_node(attribute):
    model = with_initializer(TensorProto(name="w"))
    del model.graph.initializer[:]
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], **attribute))
    check(model)


# ---- External data ----


def external(folder, **options):
    path = folder / "model.onnx"
    onnx.save(dense_layer(), path, save_as_external_data=True, size_threshold=0, **options)
    return path


@pytest.mark.parametrize(
    "options", [{"location": "weights.bin"}, {"all_tensors_to_one_file": False}]
)
def test_external_data(options, tmp_path):
    path = external(tmp_path, **options)
    check(path)
    assert kerf.convert(path) == kerf.convert(dense_layer())


def test_external_data_behind_links(tmp_path):
    """A model cache keeps files under their hashes, and links to them under their names."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    external(blobs, location="weights.bin")
    for blob, name in enumerate(["model.onnx", "weights.bin"]):
        (blobs / name).rename(blobs / str(blob))
        (snapshot / name).symlink_to(f"../blobs/{blob}")
    assert kerf.convert(snapshot / "model.onnx") == kerf.convert(dense_layer())


@pytest.mark.parametrize(
    ("place", "is_followed"),
    [
        ("cache/snapshots/main/shards", True),
        ("cache/blobs", True),
        ("cache/snapshots/main-2", False),
        ("other/blobs", False),
        ("private", False),
    ],
)
def test_a_link_leads_only_to_the_folder_or_its_cache(tmp_path, place, is_followed):
    folder, store = tmp_path / "cache/snapshots/main", tmp_path / place
    for path in (folder, store):
        path.mkdir(parents=True)
    path = external(folder, location="weights.bin")
    (folder / "weights.bin").symlink_to((folder / "weights.bin").rename(store / "0"))
    if is_followed:
        assert kerf.convert(path) == kerf.convert(dense_layer())
    else:
        assert_refused(path, "weights.bin, is a link", "outside the model's folder")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("location", "../weights.bin", "within the model's folder"),
        ("location", "a/../../weights.bin", "within the model's folder"),
        ("location", "{folder}/weights.bin", "within the model's folder"),
        ("location", "", "within the model's folder"),
        ("location", "absent.bin", "absent.bin"),
        ("offset", "60", "has only 64"),
        ("offset", str(2**63 - 1), "has only 64"),
        ("offset", "-4", '"-4"'),
        ("offset", "four", '"four"'),
        ("length", "44", "needs 48"),
    ],
)
def test_unsound_external_data_is_refused(key, value, cause, tmp_path):
    path = external(tmp_path, location="weights.bin")
    model = onnx.load(path, load_external_data=False)
    (entry,) = [entry for entry in model.graph.initializer[0].external_data if entry.key == key]
    entry.value = value.format(folder=tmp_path)
    assert_refused(saved(tmp_path, model.SerializeToString()), cause)


def test_external_data_is_never_overwritten(tmp_path):
    path = external(tmp_path, location="weights.tflite")
    before = (tmp_path / "weights.tflite").read_bytes()
    assert kerf.run("convert", path, "-o", tmp_path / "weights.tflite").returncode == 2
    assert (tmp_path / "weights.tflite").read_bytes() == before


# ---- Files that are not models ----

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


def zip_archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(zipfile.ZipInfo("archive/data.pkl"), "weights")
    return content.getvalue()


MISTAKEN_FILES = {
    "empty": lambda: b"",
    "Git LFS pointer": lambda: LFS_POINTER,
    "truncated": lambda: dense_layer().SerializeToString()[:100],
    "zip archive": zip_archive,
    "pickle": lambda: pickle.dumps({"weight": [1.0]}, protocol=2),
    "HTML": lambda: b"\n<!DOCTYPE html><html></html>",
    "safetensors": lambda: (20).to_bytes(8, "little") + b'{"__metadata__":{}} ',
    "not an ONNX model": lambda: b"graph (float x) => (float y) {}",
}


@pytest.mark.parametrize("kind", MISTAKEN_FILES)
def test_mistaken_file_is_named(kind, tmp_path):
    assert_refused(saved(tmp_path, MISTAKEN_FILES[kind](), "given.onnx"), "given.onnx", kind)


def test_external_data_that_is_a_pointer(tmp_path):
    path = external(tmp_path, location="weights.bin")
    saved(tmp_path, LFS_POINTER, "weights.bin")
    assert_refused(path, "weights.bin", "Git LFS pointer")


def test_opset_out_of_range():
    model = dense_layer()
    model.opset_import[0].version = 30
    assert_refused(model, "opset 30", "1 to 29")


def test_domains_that_are_not_imported():
    model = dense_layer()
    text = """g (float[N,2] x) => (float[N,2] y) {
        g = com.microsoft.Gelu(x)
        y = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(g)
    }"""
    model.graph.CopyFrom(onnx.parser.parse_graph(text))
    check(model)


def test_misspelt_attribute_is_ignored_with_a_notice(tmp_path):
    text = "(float[2,4] x) => (float[2,4] y) { y = LayerNormalization<epsion = 9.0>(x, g) }"
    model = build(text, {"g": random(4)})
    check(model)
    result = kerf.run("convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "out.tflite")
    assert 'no attribute "epsion"' in result.stderr


def test_deep_nesting_is_refused(tmp_path):
    graph = b""
    for _ in range(1000):
        graph = field(1, field(5, field(6, graph)))
    assert_refused(saved(tmp_path, with_graph_bytes(dense_layer(), graph)), "nested")


def test_damaged_files_never_crash(tmp_path):
    content = dense_layer().SerializeToString()
    generator = np.random.default_rng(0)
    for position in range(len(content)):
        damaged = bytearray(content)
        damaged[position] = generator.integers(256)
        assert kerf.run("inspect", saved(tmp_path, damaged)).returncode in (0, 1), position
        assert kerf.run("inspect", saved(tmp_path, content[:position])).returncode == 1, position


# ---- Graphs ----


def test_initializers_listed_as_inputs():
    model = dense_layer()
    model.ir_version = 3
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, [3, 4]))
    model.graph.input.append(helper.make_tensor_value_info("b", TensorProto.FLOAT, [4]))
    assert [tensor.name for tensor in check(model).inputs] == ["x"]


def test_long_chain_in_reverse_order():
    length = 50_001
    model = build("(float[2] v0) => (float[2] y) { y = Neg(last) }")
    for i in reversed(range(length)):
        model.graph.node.add(op_type="Identity", input=[f"v{i}"], output=[f"v{i + 1}"])
    model.graph.node[0].input[0] = f"v{length}"
    x = random(2)
    oracle.assert_close(kerf.evaluate(model, {"v0": x})[0], -x)


def test_unsorted_nodes_and_captures():
    model = build("""(bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Sin(n) },
                   else_branch = e () => (float[2] b) { b = Cos(n) }>
        n = Neg(m)
        m = Abs(x)
    }""")
    check(model)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add(x, y) y = Neg(a)", "cycle"),
        ("y = Add(x, ghost)", '"ghost"'),
        ("y = Neg(x) y = Abs(x)", "defined twice"),
        ("y = Clip<min = 2.0>(x)", 'attribute "min"'),
        ("y = com.microsoft.Gelu<slope = 2.0>(x)", 'attribute "slope"'),
        ("y = Relu(x, x)", "input 1"),
        ("y = Add(x)", "input 1"),
        ("a, y = Relu(x)", "output 1"),
        ('y = Softmax<axis = "last">(x)', "must be an integer"),
        ("y = my.domain.Relu(x)", "my.domain.Relu"),
    ],
)
def test_unsound_graph_is_refused(nodes, cause):
    model = dense_layer()
    model.graph.CopyFrom(onnx.parser.parse_graph(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))
    assert_refused(model, cause)


def test_dead_nodes_are_never_imported():
    model = dense_layer()
    model.graph.node.add(op_type="Mystery", input=["x", "ghost"], output=["unread"])
    assert kerf.convert(model) == kerf.convert(dense_layer())


def test_declared_types_of_computed_values_are_ignored():
    model = dense_layer()
    model.graph.value_info.append(helper.make_tensor_value_info("m", TensorProto.INT8, [9]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1]))
    assert kerf.convert(model) == kerf.convert(dense_layer())


def test_default_domain_by_name():
    model = dense_layer()
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    assert kerf.convert(model) == kerf.convert(dense_layer())


@pytest.mark.parametrize("outputs", ["x, y", "w, y", "y, same", "y, y", "w"])
def test_outputs_that_are_not_computed_for_themselves(outputs):
    typed = ", ".join(f"float[2] {name}" for name in outputs.split(", "))
    text = f"(float[2] x) => ({typed}) {{ y = Add(x, w) same = Identity(y) }}"
    check(build(text, {"w": random(2)}))


def test_metadata_is_kept():
    model = dense_layer()
    helper.set_model_props(model, {"labels": "cat,dog,newt"})
    assert b"cat,dog,newt" in kerf.convert(model)


# ---- Every problem at once ----


def test_problems_are_listed_without_their_consequences(tmp_path):
    model = dense_layer()
    model.graph.CopyFrom(
        onnx.parser.parse_graph("""g (float[2] x, bool c) => (float[2] y) {
        a = Mystery(x)
        b = Relu<axis = 1>(a)
        d = Enigma(b)
        e = Relu<axis = 1>(x)
        f = If(c) <then_branch = t () => (p) { p = Riddle(d) },
                   else_branch = e () => (q) { q = Neg(e) }>
        y = Add(f, e)
    }""")
    )
    listed = problems(model, tmp_path)
    assert [line.split('"')[1] for line in listed] == ["a", "d", "e", "p"]


def test_value_info_lets_later_nodes_be_tried(tmp_path):
    model = dense_layer()
    model.graph.CopyFrom(
        onnx.parser.parse_graph("""g (float[N,2] x) => (float[2] y, float[2] z)
            <float[N,2] a, float[7,7] stale> {
        a = Mystery(x)
        y = Relu<axis = 1>(a)
        stale = Enigma(x)
        z = MatMul(x, stale)
    }""")
    )
    assert [line.split('"')[1] for line in problems(model, tmp_path)] == ["a", "y", "stale"]
    report = kerf.run("inspect", kerf.on_disk(model, tmp_path)).stdout
    interface = [line.split()[:2] for line in report.splitlines() if line.startswith(("in", "out"))]
    assert interface == [["input", "x"], ["output", "y"], ["output", "z"]]


# ---- Sizes ----


def two_inputs(a="N,3", b="N,3"):
    return build(f"(float[{a}] a, float[{b}] b) => (float[?,?] y) {{ y = Concat<axis = 0>(a, b) }}")


def input_shapes(model, *flags):
    return [tensor.shape for tensor in tflite.describe(kerf.convert(model, *flags)).inputs]


@pytest.mark.parametrize(
    "dim", [{}, {"dim_value": -1}, {"dim_param": ""}, {"dim_param": "?"}, {"dim_param": "None"}]
)
def test_unnamed_sizes_are_independent(dim):
    model = two_inputs()
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].CopyFrom(onnx.TensorShapeProto.Dimension(**dim))
    check(model, {"a": random(2, 3), "b": random(5, 3)})
    assert input_shapes(model, "--dim", "b:0=4") == [(-1, 3), (4, 3)]


def test_unknown_rank_needs_a_shape():
    model = two_inputs()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert_refused(model, "try: give its shape with --shape a=")
    assert input_shapes(model, "--shape", "a=-1,3") == [(-1, 3), (-1, 3)]


def test_shape_fixes_its_symbols_everywhere():
    assert input_shapes(two_inputs(), "--shape", "b=4,3") == [(4, 3), (4, 3)]


def test_shape_overrides_a_static_size():
    assert input_shapes(two_inputs("1,3"), "--shape", "a=6,-1") == [(6, 3), (-1, 3)]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shape c=1,3", "its inputs are: a, b"),
        ("--shape a=1,3,1", "has 2 axes"),
        ("--dim M=1", "they have: N"),
        ("--shape a=2,3 --shape b=4,3", '"N" 2'),
        ("--shape a=2,3 --dim N=4", '"N" 2'),
        ("--dim N=2 --dim N=4", '"N" 2'),
        ("--shape a=2,3 --shape a=2,4", "two shapes"),
    ],
)
def test_options_that_do_not_fit(flags, cause, tmp_path):
    result = kerf.run("inspect", kerf.on_disk(two_inputs(), tmp_path), *flags.split())
    assert result.returncode == 2
    assert cause in result.stderr


def test_size_that_proves_constant_is_so_from_the_start():
    """The split needs a static size before the product reveals it."""
    text = """(float[2,K] x) => (float[2] y, float[2,4] z) {
        parts = SplitToSequence<axis = 1, keepdims = 0>(x)
        y = SequenceAt(parts, last)
        z = MatMul(x, w)
    }"""
    model = build(text, {"last": -1, "w": random(3, 4)})
    assert input_shapes(model) == [(2, 3)]
    feeds = {"x": random(2, 3)}
    for actual, expected in zip(kerf.evaluate(model, feeds), oracle.run(model, feeds), strict=True):
        oracle.assert_close(actual, expected)


# ---- Functions ----


def with_functions(nodes, *functions, opset=18):
    header = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
    own_header = f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]>'
    definitions = "\n".join(f"{own_header} {function}" for function in functions)
    return onnx.parser.parse_model(
        f"{header} g (float[2,3,4] x, bool c) => (float[2,3,4] y) {{ {nodes} }} {definitions}"
    )


LEAK = "Leak <slope> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"


def test_function_attributes_and_defaults():
    outer = """Outer <rate: float = 0.25, unset> (v) => (w) {
        a = local.Leak<slope: float = @rate>(v)
        b = local.Leak<slope: float = @unset>(v)
        w = Add(a, b)
    }"""
    nodes = "a = local.Outer(x) b = local.Outer<rate = 3.0>(x) y = Mul(a, b)"
    check(with_functions(nodes, LEAK, outer))


def test_function_with_omitted_inputs():
    bound = "Bound (v, low, high) => (w, n) { w = Clip(v, low, high) n = Neg(v) }"
    nodes = """k = Constant<value_float = 0.5>()
        a, unread = local.Bound(x, k)
        b, d = local.Bound(x, "", k)
        y = Sum(a, b, d)"""
    check(with_functions(nodes, bound))


def test_function_reference_within_a_branch():
    choose = """Choose <slope> (v, which) => (w) {
        w = If(which) <then_branch = t () => (a) { a = LeakyRelu<alpha: float = @slope>(v) },
                       else_branch = e () => (b) { b = Neg(v) }>
    }"""
    model = with_functions("y = local.Choose<slope = 2.0>(x, c)", choose)
    check(model, [{"c": np.array(c)} for c in (True, False)])


def test_function_has_its_own_opset():
    """Before opset 13, Softmax works on all axes from the second on."""
    model = with_functions("y = local.F(x)", "F (v) => (w) { w = Softmax(v) }", opset=11)
    feeds = {"x": random(2, 3, 4), "c": np.array(True)}
    powers = np.exp(feeds["x"])
    oracle.assert_close(kerf.evaluate(model, feeds)[0], powers / powers.sum((1, 2), keepdims=True))


def test_function_overloads():
    model = with_functions(
        "a = local.F(x) y = local.F(a)",
        "F (v) => (w) { w = Sin(v) }",
        "F (v) => (w) { w = Abs(v) }",
    )
    model.functions[1].overload = model.graph.node[1].overload = "other"
    check(model)


def test_recursive_function_is_refused():
    functions = ["F (v) => (w) { w = local.G(v) }", "G (v) => (w) { w = local.F(v) }"]
    assert_refused(with_functions("y = local.F(x)", *functions), "calls itself")


@pytest.mark.parametrize(
    ("levels", "body", "cause"),
    [(40, "a = local.F{0}(v) w = local.F{0}(a)", "too large"), (500, "w = local.F{0}(v)", "deep")],
)
def test_inlining_is_bounded(levels, body, cause):
    functions = [f"F{i} (v) => (w) {{ {body.format(i + 1)} }}" for i in range(levels)]
    last = f"F{levels} (v) => (w) {{ w = Identity(v) }}"
    assert_refused(with_functions("y = local.F0(x)", *functions, last), cause)
