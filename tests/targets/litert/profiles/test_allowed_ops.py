"""--avoid and --litert-version, and what all the flags for devices share."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support import kerf, litert, models, oracle, tflite
from support.check import check
from support.models import random


def applying(body, shape="2,3,4", **constants):
    return models.build(f"(float[{shape}] x) => (y) {{ {body} }}", constants, opset=20)


MODELS = {
    "ABS": applying("y = Abs(x)"),
    "NEG": applying("y = Neg(x)"),
    "POW": applying("y = Pow(x, e)", e=-5.0),
    "PRELU": applying("y = PRelu(x, s)", s=random(4)),
    "LEAKY_RELU": applying("y = LeakyRelu<alpha = 1.5>(x)"),
    "HARD_SWISH": applying("y = HardSwish(x)"),
    "GELU": applying("y = Gelu(x)"),
    "RELU6": applying("y = Clip(x, low, high)", low=0.0, high=6.0),
    "GATHER_ND": applying("y = GatherND(x, i)", i=[[1, 2], [0, 0], [1, 0]]),
    "TILE": applying("y = Tile(x, r)", r=[2, 1, 2]),
    "BROADCAST_TO": applying("y = Expand(x, s)", "N,1,4", s=[9, 1, 3, 4]),
    "BATCH_MATMUL": applying("t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)"),
    "FULLY_CONNECTED": applying("y = MatMul(x, w)", w=random(4, 5)),
    "RESIZE_BILINEAR": applying(
        'y = Resize<mode = "linear">(x, , s)', "1,2,3,4", s=[1.0, 1.0, 2.0, 2.0]
    ),
}
GROUPED = applying("y = Conv<group = 3>(x, w, b)", "1,6,5,5", w=random(9, 2, 3, 3), b=random(9))


@pytest.mark.parametrize("name", MODELS)
def test_an_avoided_operator_is_lowered(name):
    assert name in tflite.describe(kerf.convert(MODELS[name])).ops
    assert name not in check(MODELS[name], flags=["--avoid", name]).ops


def test_powers_of_any_sign():
    model = models.build("(float[6,1] x, float[7] e) => (y) { y = Pow(x, e) }")
    feeds = {"x": np.float32([[-2], [-1], [-0.5], [0.3], [1], [7]])}
    feeds["e"] = np.float32([-3, -2, 0, 1, 2, 5, 8])
    assert "POW" not in check(model, feeds, ["--avoid", "POW"]).ops


def test_products_are_unfolded_with_their_broadcasting():
    model = models.build("(float[2,1,3,4] a, float[1,3,4,5] b) => (y) { y = MatMul(a, b) }")
    assert check(model, flags=["--avoid", "BATCH_MATMUL"]).ops["FULLY_CONNECTED"] == 6


@pytest.mark.parametrize("flags", [["--avoid", "grouped_conv"], ["--litert-version", "2.8"]])
def test_groups_are_split(flags):
    assert check(GROUPED, flags=flags).ops["CONV_2D"] == 3


def scattering(width):
    text = f"""(float[5,{width}] x, float[2,{width}] u) => (y)
        {{ y = ScatterND<reduction = "add">(x, i, u) }}"""
    return models.build(text, {"i": [[2], [2]]})


@pytest.mark.parametrize("width", ["N", 20_000])
def test_a_scatter_needs_no_broadcast(width):
    assert "BROADCAST_TO" not in check(scattering(width), flags=["--avoid", "BROADCAST_TO"]).ops


def test_a_scatter_too_large_for_that_is_refused():
    with pytest.raises(kerf.Refused, match="cannot run this scatter_nd"):
        kerf.convert(scattering(1_000_000), "--avoid", "BROADCAST_TO")


@pytest.mark.parametrize(
    "names", ["abs,Neg", "[ABS, NEG]", "ABS NEG", "ABS,NEG,SPLIT_V", "ABS\r\nNEG\r\n", "{ABS; NEG}"]
)
def test_names_as_users_type_them(names):
    file = tflite.describe(kerf.convert(applying("a = Abs(x) y = Neg(a)"), "--avoid", names))
    assert not {"ABS", "NEG"} & set(file.ops)


def test_convert_lists_every_node_in_the_way(tmp_path):
    count = 40
    body = " ".join(f"t{i + 1} = Sin(t{i})" for i in range(count))
    path = kerf.on_disk(applying(f"t0 = Relu(x) {body} y = Cos(t{count})"), tmp_path)
    result = kerf.run("convert", path, "-o", tmp_path / "m.tflite", "--avoid", "SIN,COS")
    assert result.returncode == 1
    assert not (tmp_path / "m.tflite").exists()
    assert f"{count + 1} nodes will not convert" in result.stderr
    assert result.stderr.count("(Sin)") == 1
    assert f"{count - 1} other nodes" in result.stderr
    assert "has no cos" in result.stderr


def test_the_audit_sees_what_the_writer_adds(tmp_path):
    path = kerf.on_disk(applying("y = Reshape(x, s)", "N,M,4", s=[0, 0, 2, 2]), tmp_path)
    result = kerf.run("inspect", path, "--avoid", "SHAPE")
    assert result.returncode == 1
    assert "cannot run this SHAPE" in result.stdout


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--avoid", "HARDSWISH"], "HARD_SWISH"),
        (["--avoid", ","], "no operator is named"),
        (["--profile", "npu"], "gpu"),
        (["--profile", "gpu", "--to", "onnx"], "--profile describes a device that runs LiteRT"),
        (["--avoid", "ABS", "--to", "onnx"], "--avoid describes"),
        (["--litert-version", "2.4", "--to", "onnx"], "--litert-version describes"),
        (["--litert-version", "2"], "not a version"),
        (["--litert-version", "1.15"], "2.0 and later"),
        (["--max-rank", "2"], "at least 3"),
        (["--max-rank", "4d"], "whole number"),
        (["--tile-form", "single"], "single-axis"),
    ],
)
def test_wrong_usage(flags, phrase, tmp_path):
    result = kerf.run("inspect", kerf.on_disk(MODELS["ABS"], tmp_path), *flags)
    assert result.returncode == 2
    assert phrase in result.stderr


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("profile", "gpu"),
        ("litert-version", "2.8"),
        ("layout", "nchw:nhwc"),
        ("input-type", "uint8"),
    ],
)
def test_blanks_around_a_word_mean_nothing(option, value):
    assert kerf.convert(GROUPED, f"--{option}= {value}\r") == kerf.convert(
        GROUPED, f"--{option}={value}"
    )


def test_scales_that_an_old_runtime_lacks_have_a_way_out():
    model = applying("y = MatMul(x, w)", "2,64", w=random(64, 64))
    flags = ["--quantize", "dynamic", "--litert-version", "2.4"]
    with pytest.raises(kerf.Refused, match="--per-tensor"):
        kerf.convert(model, *flags)
    file = tflite.describe(kerf.convert(model, *flags, "--per-tensor"))
    assert any(tensor.dtype == np.int8 for tensor in file.tensors[0])


def test_the_cpu_profile_is_the_default():
    assert kerf.convert(GROUPED, "--profile", "CPU") == kerf.convert(GROUPED)


@pytest.mark.parametrize(("version", "is_kept"), [("2.8", False), ("2.9", True), ("1.2", True)])
def test_an_operator_is_kept_from_its_first_release(version, is_kept):
    assert ("GELU" in check(MODELS["GELU"], flags=["--litert-version", version]).ops) == is_kept


def test_what_an_old_runtime_lacks_is_refused_with_the_release():
    with pytest.raises(kerf.Refused, match=r"CAST.* needs TensorFlow Lite 2\.13"):
        kerf.convert(applying("y = Cast<to = 10>(x)"), "--keep-io-types", "--litert-version", "2.4")


@pytest.mark.parametrize("scheme", ["dynamic", "int4"])
def test_weights_are_stored_as_an_old_runtime_reads_them(scheme):
    model = applying("y = MatMul(x, w)", "2,64", w=random(64, 64))
    file = tflite.describe(kerf.convert(model, "--quantize", scheme, "--litert-version", "2.14"))
    assert max(op.version for op in file.operators if op.name == "FULLY_CONNECTED") <= 10
    assert any(tensor.dtype == np.int8 for tensor in file.tensors[0])
    feeds = models.random_feeds(model)
    expected = oracle.run(model, feeds)[0]
    assert np.linalg.norm(litert.run(file, feeds)[0] - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("width", "version", "is_packed"),
    [(128, "2.20", False), (128, "2.22", True), (32, "1.4", False), (32, "2.23", False)],
)
def test_four_bits_wait_for_a_runtime_that_reads_them_rightly(width, version, is_packed):
    """The others load the file and give garbage. A row of 32 is a single block."""
    model = applying("y = MatMul(x, w)", f"2,{width}", w=random(width, 64))
    file = tflite.describe(kerf.convert(model, "--quantize", "int4", "--litert-version", version))
    assert any(tensor.is_packed for tensor in file.tensors[0]) == is_packed


@pytest.mark.parametrize(
    ("version", "stated"), [("2.4", b"2.4.0"), ("v2.16.1", b"2.16.0"), ("1.0.1", b"2.17.0")]
)
def test_the_file_states_its_runtime(version, stated):
    content = kerf.convert(MODELS["ABS"], "--litert-version", version)
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    entries = {entry.name: bytes(model.buffers[entry.buffer].data) for entry in model.metadata}
    assert entries[b"min_runtime_version"] == stated.ljust(16, b"\0")
