"""--entry: several shapes or sources in one .tflite, on shared weights."""

import json

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter

import kerf
from kerf.verification.runtimes.compiled_model import CompiledModel
from support import kerf as program
from support import oracle
from support.models import build, random

WEIGHTS = random(256, 256) / 16
SHAPES = {"short": {"dim": {"T": 2}}, "long": {"dim": {"T": 9}}}
ENCODER = build("(float[T,256] x) => (y) { p = MatMul(x, w) y = Tanh(p) }", {"w": WEIGHTS})
BRANCHING = build(
    """(float[N,256] z, bool c) => (float[N,256] y) {
        a = MatMul(z, w)
        y = If(c) <then_branch = t () => (float[N,256] p) { p = Sin(a) },
                   else_branch = e () => (float[N,256] q) { q = Cos(a) }>
    }""",
    {"w": WEIGHTS},
)
TOTAL = build(
    """(float[T,B] x, float[1,B] total) => (y, next) {
        sum = ReduceSum(x, zero)
        next = Add(total, sum)
        y = Neg(next)
    }""",
    {"zero": [0]},
)


def expected(model, **feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def runners(path):
    file = Interpreter(str(path))
    return {key: file.get_signature_runner(key) for key in file.get_signature_list()}


@pytest.mark.parametrize("scheme", [None, "fp16", "dynamic", "int4"])
def test_shapes_share_their_weights(scheme, tmp_path):
    both, one = tmp_path / "both.tflite", tmp_path / "one.tflite"
    kerf.convert(ENCODER, both, entry=SHAPES, quantize=scheme)
    for name, options in SHAPES.items():
        kerf.convert(ENCODER, one, **options, quantize=scheme)
        x = random(options["dim"]["T"], 256)
        alone = runners(one)["serving_default"](x=x)["y"]
        np.testing.assert_array_equal(runners(both)[name](x=x)["y"], alone)
    assert both.stat().st_size < one.stat().st_size + 2000


def test_sources_keep_their_regions_and_share_weights(tmp_path):
    path = tmp_path / "out.tflite"
    kerf.convert(BRANCHING, path, entry={"first": None, "encode": ENCODER, "last": {}})
    assert path.stat().st_size < 1.1 * WEIGHTS.nbytes
    run, x = runners(path), random(3, 256)
    oracle.assert_close(run["encode"](x=x)["y"], expected(ENCODER, x=x))
    for name, c in ("first", True), ("last", True), ("last", False):
        feeds = {"z": x, "c": np.array(c)}
        oracle.assert_close(run[name](**feeds)["y"], expected(BRANCHING, **feeds))


def test_each_entry_is_checked_and_reported(tmp_path):
    (other := tmp_path / "other.onnx").write_bytes(BRANCHING.SerializeToString())
    arguments = [program.on_disk(ENCODER, tmp_path), "-o", tmp_path / "out.tflite"]
    arguments += ["--entry=a", "--dim=T=2", f"--entry=b={other}", "--check", "--quantize=fp16"]
    arguments += ["--verbose", "--report", tmp_path / "page.html"]
    facts = json.loads(program.output("convert", *arguments, "--json"))
    a, b = facts["entries"]
    assert (a["entry"], a["inputs"][0]["shape"], b["inputs"][0]["shape"]) == (
        "a",
        [2, 256],
        ["N", 256],
    )
    for entry, op in (a, "Tanh"), (b, "If"):
        assert entry["quantization"]["scheme"] == "fp16"
        assert any(line.startswith("check   passed") for line in entry["remarks"])
        assert [len(n["became"]) > 0 for n in entry["nodes"] if n["op"] == op] == [True]
    assert "Tanh" in (tmp_path / "page.html").read_text()
    assert "Cos" in (tmp_path / "page.b.html").read_text()


def test_verify_takes_each_entry_in_turn(tmp_path):
    path = tmp_path / "out.tflite"
    kerf.convert(BRANCHING, path, entry={"branch": None, "encode": ENCODER})
    assert kerf.verify(ENCODER, path, entry="encode")
    with pytest.raises(kerf.UsageError, match="entries branch, encode"):
        kerf.verify(BRANCHING, path)


def test_entries_of_one_source_share_a_state_which_can_be_reset(tmp_path):
    path, shapes = tmp_path / "out.tflite", {"one": {"dim": {"T": 1}}, "two": {"dim": {"T": 2}}}
    options = {"state": {"total": "next"}, "dim": {"B": 3}, "reset_entry": "reset"}
    kerf.convert(
        TOTAL, path, entry=shapes | {"apart": {"model": TOTAL, "dim": {"T": 1}}}, **options
    )
    compiled = CompiledModel(path.read_bytes()).compiled

    def interpreted(name, x, run=runners(path)):  # noqa: B008
        return run[name]() if x is None else run[name](x=x)["y"][0, 0]

    def precompiled(name, x):
        if x is None:
            return compiled.run_by_name(name, {}, {})
        given = compiled.create_input_buffer_by_name(name, "x")
        taken = compiled.create_output_buffer_by_name(name, "y")
        given.write(x)
        compiled.run_by_name(name, {"x": given}, {"y": taken})
        return taken.read(1, np.float32)[0]

    frames = [
        (name, np.ones((1 + (name == "two"), 3), "f")) for name in ["one", "two", "apart", "one"]
    ]
    for run in interpreted, precompiled:
        for _ in range(2):
            assert [run(*frame) for frame in frames] == [-1, -3, -1, -4]
            run("reset", None)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (ENCODER, {"entry": SHAPES, "to": "onnx"}, "only one entry"),
        (ENCODER, {"entry": SHAPES, "profile": "micro"}, "only the first entry"),
        (ENCODER, {"entry": ["a", "a"]}, "an earlier entry has that name"),
        (ENCODER, {"entry": {"a": {}, "b": {"dim": {"U": 1}}}}, 'in the entry "b": --dim'),
        (ENCODER, {"reset_entry": "reset"}, "has no state"),
        (
            TOTAL,
            {"state": {"total": "next"}, "entry": {"a": {"dim": {"B": 1}}, "b": {"dim": {"B": 2}}}},
            'share the state "total"',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(model, options, message, tmp_path):
    with pytest.raises(kerf.Error, match=message):
        kerf.convert(model, tmp_path / "out.tflite", **options)
    assert not list(tmp_path.iterdir())
