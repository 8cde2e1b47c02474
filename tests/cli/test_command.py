"""The command as users meet it: what it prints, its exit status, and what it does to files."""

import re
import resource
import subprocess

import numpy as np
import onnx
import pytest

from support import kerf, models, sanitized, tflite
from support.check import check

CONVOLUTION = """(float[N,3,H,8] image) => (float[N,4,H,8] scores) {
    [stem] features = Conv<pads=[1,1,1,1]>(image, w) [gate] scores = Relu(features)
}"""


def save(folder, text=CONVOLUTION, **constants):
    constants = constants or ({"w": models.random(4, 3, 3, 3)} if text == CONVOLUTION else {})
    return kerf.on_disk(models.build(text, constants), folder)


@pytest.fixture
def model(tmp_path):
    return save(tmp_path)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_convert_prints_the_interface_and_a_summary(model, tmp_path):
    out = tmp_path / "out.tflite"
    lines = kerf.output("convert", model, "-o", out, "--dim=N=1..8").splitlines()
    assert lines[:2] == ["input   image   float32[N,3,H,8]", "output  scores  float32[N,4,H,8]"]
    size = f"{out.stat().st_size / 1000:.1f} kB"
    assert re.fullmatch(rf"wrote   {out}: 3 ops, 2 transposes, {size}, in \d+ ms", lines[2])
    assert len(lines) == 3


def test_verbose_says_what_each_node_became(model, tmp_path):
    flags = ["--verbose", "--channels-last", "--shape", "image=1,3,5,8"]
    text = kerf.output("convert", model, "-o", tmp_path / "out.tflite", *flags)
    assert text.startswith(
        'node "stem" (Conv) of float32[1,3,5,8], float32[4,3,3,3]\n'
        "    CONV_2D float32[1,5,8,4]\n"
        'node "gate" (Relu) of float32[1,4,5,8]\n'
        "    folded or fused away\n"
    )


@pytest.mark.parametrize(
    ("flags", "image", "scores"),
    [
        (["--dim", "N=2"], (2, 3, -1, 8), (2, 4, -1, 8)),
        (["--shape", "image=2,3,5,8"], (2, 3, 5, 8), (2, 4, 5, 8)),
        (["--channels-last"], (-1, -1, 8, 3), (-1, -1, 8, 4)),
        (["--channels-last=scores", "--dim", "H=6"], (-1, 3, 6, 8), (-1, 6, 8, 4)),
    ],
)
def test_flags_change_the_interface_and_nothing_else(model, flags, image, scores):
    file = check(model, flags=flags)
    assert (file.inputs[0].shape, file.outputs[0].shape) == (image, scores)


@pytest.mark.parametrize(
    "sizes", ["2,3,?,8", "[2, 3, -1, 8]", "(2,3,?,8,)", "2x3x?x8", " 2 ,3,?, 8 "]
)
def test_a_shape_may_be_typed_in_the_usual_ways(model, sizes):
    file = tflite.describe(kerf.convert(model, "--shape", f"image={sizes}"))
    assert file.inputs[0].shape == (2, 3, -1, 8)


def test_the_same_model_gives_the_same_bytes(model):
    assert kerf.convert(model) == kerf.convert(model)


def test_metadata_is_kept_but_cannot_instruct_the_runtime():
    source = models.build("(float[2] x) => (y) { y = Tanh(x) }")
    onnx.helper.set_model_props(
        source, {"names": "cat, dog", "reduced_precision_support": "fp16accfp16"}
    )
    stored = tflite.schema.ModelT.InitFromPackedBuf(check(source).content, 0)
    assert {entry.name: bytes(stored.buffers[entry.buffer].data) for entry in stored.metadata} == {
        b"names": b"cat, dog",
        b"source.reduced_precision_support": b"fp16accfp16",
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "Usage:"),
        ("compile MODEL", 'no command "compile"'),
        ("convert MODEL", "convert needs -o"),
        ("convert -o OUT", "convert needs a model"),
        ("convert MODEL MODEL -o OUT", "does not expect"),
        ("convert MODEL -o", "-o needs a value"),
        ("convert MODEL -o OUT --fast", "cannot understand --fast"),
        ("convert MODEL -o OUT --sh image=1", "write --shape in full"),
        ("convert MODEL -o OUT --feed image=x.npy", "convert does not take --feed"),
        ("convert MODEL -o OUT --to coreml", 'no target "coreml"'),
        ("convert MODEL -o OUT.bin", "does not say which format"),
        ("convert MODEL -o OUT --shape 1,3,5,8", "the name is missing"),
        ("convert MODEL -o OUT --shape image=1;3", "separated by commas"),
        ("convert MODEL -o OUT --shape image=1,three", "whole number"),
        ("convert MODEL -o OUT --shape img=1,3,5,8", "image"),
        ("convert MODEL -o OUT --dim N=1.5", "one whole number"),
        ("convert MODEL -o OUT --dim batch=1", "N"),
        ("convert MODEL -o OUT --channels-last=img", "name one of image, scores"),
        ("convert MODEL -o MODEL --to litert", "is part of the input"),
        ("run MODEL -o OUT", 'the input "image" has no data'),
        ("run MODEL -o OUT --feed img=x.npy", "the inputs are: image"),
    ],
)
def test_wrong_usage_is_named_and_writes_nothing(model, tmp_path, arguments, words):
    before = files_in(tmp_path)
    line = arguments.replace("MODEL", str(model)).replace("OUT", str(tmp_path / "out.tflite"))
    result = kerf.run(*line.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert files_in(tmp_path) == before


def test_an_error_names_the_node_its_operands_the_cause_and_what_to_try(model, tmp_path):
    out = tmp_path / "out.tflite"
    out.write_bytes(b"the older file")
    before = files_in(tmp_path)
    result = kerf.run("convert", model, "-o", out, "--shape", "image=1,5,8,8")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-2:] == [
        'kerf: error: node "stem" (Conv) of float32[1,5,8,8], float32[4,3,3,3]: the input\'s'
        " channels (5) and those that the filter expects (3) must be equal",
        "  try: check any sizes given with --shape or --dim, and that its own runtime runs the"
        " model",
    ]
    assert files_in(tmp_path) == before


def test_a_limit_on_the_size_of_files_is_an_error_like_a_full_disk(tmp_path):
    source = save(
        tmp_path, "(float[1,256] x) => (y) { y = MatMul(x, w) }", w=models.random(256, 256)
    )
    out = tmp_path / "out.tflite"
    out.write_bytes(b"the older file")
    before = files_in(tmp_path)
    result = subprocess.run(
        [sanitized.PROGRAM, "convert", source, "-o", out],  # a build that counts lines writes more
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert result.returncode == 1
    assert f"cannot write {out}" in result.stderr
    assert files_in(tmp_path) == before


def test_the_input_is_safe_under_any_name(model, tmp_path):
    (tmp_path / "soft.tflite").symlink_to(model)
    (tmp_path / "hard.tflite").hardlink_to(model)
    before = files_in(tmp_path)
    for name in ("soft.tflite", "hard.tflite"):
        assert "is part of the input" in kerf.run("convert", model, "-o", tmp_path / name).stderr
    assert files_in(tmp_path) == before


def test_inspect_counts_operators_parameters_and_products(model):
    text = kerf.output("inspect", model, "--dim", "N=2", "--dim", "H=5")
    assert "input   image   float32[2,3,5,8]\n" in text
    assert "nodes   2\n        Conv 1, Relu 1\n" in text
    assert f"weights {4 * 3 * 3 * 3} parameters" in text
    assert f"MACs    {2 * 4 * 5 * 8 * 3 * 3 * 3 / 1000:.1f} k\n" in text
    assert text.endswith("Every node converts to LiteRT.\n")
    assert f"MACs    {4 * 8 * 3 * 3 * 3}*N*H\n" in kerf.output("inspect", model)


def test_inspect_lists_every_problem_at_once(tmp_path):
    source = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18, "acme": 1]>
        model (float[2,3] x, float[4] v) => (float[2,3] y, float[2,3] z) {
            [first] a = acme.Wobble(x) [after] b = Relu(a) [second] y = acme.Jiggle(b)
            [third] z = Add(x, v)
        }""")
    path = kerf.on_disk(source, tmp_path)
    result = kerf.run("inspect", path)
    assert result.returncode == 1
    assert re.findall(r'^problem node "(\w+)"', result.stdout, re.M) == ["first", "second", "third"]
    assert "3 nodes will not convert to LiteRT" in result.stderr
    with pytest.raises(kerf.Refused, match="lists all 3 problems"):
        kerf.convert(path)


def test_a_repeated_problem_is_told_once(tmp_path):
    nodes = " ".join(f"[n{i}] t{i + 1} = acme.Wobble(t{i})" for i in range(30))
    source = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 18, "acme": 1]>
        model (float[2] t0) => (float[2] y) {{ {nodes} [last] y = acme.Jiggle(t30) }}""")
    path = kerf.on_disk(source, tmp_path)
    result = kerf.run("inspect", path)
    assert re.findall(r'^problem node "(\w+)"', result.stdout, re.M) == ["n0", "last"]
    assert 'likewise 29 other nodes: "n1", "n2", ...' in result.stdout
    assert "31 nodes will not convert" in result.stderr
    with pytest.raises(kerf.Refused, match=r"(?s)29 other nodes.*lists all 2 problems"):
        kerf.convert(path)


def test_names_reach_the_terminal_as_text(tmp_path):
    source = models.build("(float[2] x) => (y) { y = Tanh(x) }")
    source.graph.input[0].name = source.graph.node[0].input[0] = "x\x1b[2J\n"
    text = kerf.output("inspect", kerf.on_disk(source, tmp_path))
    assert "input   x\\x1b[2J\\x0a " in text


def test_run_keeps_its_files_apart_and_inside_the_folder(tmp_path):
    source = models.build("(float[2] x) => (a, b) { a = Neg(x) b = Abs(x) }")
    for name, node, output in zip(
        ("../y", "/./y"), source.graph.node, source.graph.output, strict=True
    ):
        node.output[0] = output.name = name
    np.save(tmp_path / "x.npy", np.float32([-1, 2]))
    kerf.output(
        "run", kerf.on_disk(source, tmp_path), "--feed", tmp_path / "x.npy", "-o", tmp_path / "a/b"
    )
    results = {path.name: np.load(path).tolist() for path in (tmp_path / "a/b").iterdir()}
    assert results == {"_._y.npy": [1, -2], "_._y-2.npy": [1, 2]}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_run_reads_an_array_however_numpy_stored_it(tmp_path, order, dtype):
    x = models.random(3, 4)
    np.save(tmp_path / "x.npy", x.astype(dtype, order=order))
    source = save(tmp_path, "(float[3,4] x) => (y) { y = Neg(x) }")
    kerf.output("run", source, "--feed", f"x={tmp_path}/x.npy", "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), -x)


def test_run_names_an_input_that_does_not_fit(model):
    with pytest.raises(kerf.Refused, match=r"image.*float32\[1,2,5,8\]"):
        kerf.evaluate(model, {"image": models.random(1, 2, 5, 8)})


def test_passes_are_listed_in_order_with_their_reasons():
    text = kerf.output("passes")
    names = re.findall(r"^(?:front|middle|back) +(\S+)", text, re.M)
    assert names.index("decompose") < names.index("assign-layout") < names.index("legalize")
    assert "before assign-layout: the solver must see every transpose" in text
    assert "only if --channels-last is given" in text
