"""compress-decoder, judged on the real runtimes against ONNX Runtime's float logits."""

import functools
import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from decoders import vocabulary
from support import decoders, kerf, litert, models, targets, tflite

TOKENS = 1536
WIDTH = 128
TEXT = np.random.default_rng(1).choice(vocabulary.SPOKEN, 64)
PLAIN = ("--skip-pass", "compress-decoder")


def change(model, name, function):
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    changed = function(numpy_helper.to_array(tensor)).astype(np.float32)
    tensor.CopyFrom(numpy_helper.from_array(changed, name))


@functools.cache
def loud(width=32):
    """As in a trained model, some channels are far louder than the rest, and have small weights."""
    model = decoders.build(width=width, tokens=TOKENS)
    generator = np.random.default_rng(2)

    def boost(makers, readers, size):
        factors = np.where(generator.random(size) < 0.15, 40, 1)
        change(model, makers, lambda x: x * factors)
        for reader in readers:
            change(model, f"{reader}_weight", lambda x: x / factors[:, None])

    for i in range(2):
        for name in ("q", "o"):  # or random attention would magnify every error
            change(model, f"{name}{i}_weight", lambda x: x / 3)
        boost(f"a{i}_gain", [f"{name}{i}" for name in "qkv"], 4 * width)
        boost(f"b{i}_gain", [f"gate{i}", f"up{i}"], 4 * width)
        boost(f"up{i}_weight", [f"down{i}"], 8 * width)
    return model


def feeds_for(model, text):
    ids = np.array([text], np.int64)
    given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    given["position_ids"] = np.arange(len(text))[None]
    shapes = {
        x.name: [d.dim_value for d in x.type.tensor_type.shape.dim] for x in model.graph.input
    }
    return {
        name: given[name] if name in given else np.zeros((1, shape[1], 0, shape[3]), np.float32)
        for name, shape in shapes.items()
    }


def log_softmax(logits):
    x = np.float64(logits) - logits.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


@functools.cache
def converted(*flags, width=32, target="litert"):
    return targets.load(target).convert(loud(width), *flags)


def divergence(*flags, width=32, target="litert", model=None, text=TEXT):
    runtime = targets.load(target)
    file = (
        runtime.convert(model, *flags) if model else converted(*flags, width=width, target=target)
    )
    model = model or loud(width)
    logits = runtime.run(file, feeds_for(model, text), runtime.RUNNERS[-1])[0][0]
    p, q = log_softmax(decoders.Oracle(model).logits(text)), log_softmax(logits)
    return (np.exp(p) * (p - q)).sum(-1).mean()


def summary(model, folder, *flags):
    path = kerf.on_disk(model, folder)
    return json.loads(kerf.output("convert", path, "-o", folder / "m.tflite", "--json", *flags))


def layers_of(file):
    return [op.inputs[1] for op in file.operators if op.name == "FULLY_CONNECTED"]


@pytest.mark.parametrize("target", ["litert", "openvino", "onnx"])
@pytest.mark.parametrize("scheme", ["dynamic", "int4"])
def test_it_loses_far_less_than_rounding_to_nearest(target, scheme):
    ours = divergence("--quantize", scheme, target=target)
    assert ours < divergence("--quantize", scheme, *PLAIN, target=target) / 2
    assert ours < {"dynamic": 0.01, "int4": 0.25}[scheme]


def test_every_layer_runs_in_xnnpack_on_codes_and_the_table_is_stored_once():
    file = converted("--quantize", "int4")
    assert "FULLY_CONNECTED" not in litert.undelegated(file)
    layers = layers_of(file)
    assert {x.shape for x in layers if x.dtype == np.float32} == {(64, 64), (1, WIDTH)}
    assert sorted(x.shape[0] for x in layers if x.scales) == [64] * 4 + [TOKENS // 12]
    assert sum(x.is_packed for x in layers) == 2 * 5 + 1
    weights = sum(
        np.prod(x.shape) * (0.5 if x.is_packed else 1) for x in layers if x.dtype == np.int8
    )
    root = tflite.schema.Model.GetRootAs(file.content)
    sizes = [
        root.Buffers(i).DataLength() or root.Buffers(i).Size() for i in range(root.BuffersLength())
    ]
    assert weights <= sum(size for size in sizes if size >= 4096) < weights + TOKENS * WIDTH / 4


def test_eight_bits_add_only_one_operator():
    ours, plain = (converted("--quantize", "dynamic", *flags) for flags in ((), PLAIN))
    assert all(x.scales for x in layers_of(ours))
    assert len(layers_of(ours)) == 2 * 7 + 1
    assert ours.ops["MUL"] <= plain.ops["MUL"] + 1 + 5  # it also keeps the five gains
    assert len(ours.content) <= 1.02 * len(plain.content)


@pytest.mark.parametrize("width", [24, 20])
def test_widths_that_are_no_multiples_of_64(width):
    file = converted("--quantize", "int4", width=width)
    assert any(x.is_packed and x.shape[1] == 8 * width for x in layers_of(file))
    ours = divergence("--quantize", "int4", width=width)
    assert ours < divergence("--quantize", "int4", *PLAIN, width=width) / 1.5


@pytest.mark.parametrize("scheme", ["dynamic", "int4"])
def test_the_reported_divergence_is_the_runtimes(scheme, tmp_path):
    text = np.random.default_rng(3).choice(vocabulary.SPOKEN, (8, 128))
    np.save(tmp_path / "text.npy", text)
    flags = ("--quantize", scheme, "--calibration", tmp_path / "text.npy")
    reported = summary(loud(), tmp_path, *flags)["quantization"]["kl_divergence"]
    assert reported == pytest.approx(divergence(*flags, text=text[-1]), rel=0.25)


def test_without_text_nothing_is_measured_and_rotation_still_helps(tmp_path):
    flags = ("--quantize", "int4", "--calibration", "none")
    assert "kl_divergence" not in summary(loud(), tmp_path, *flags)["quantization"]
    model = decoders.build(width=32, tokens=TOKENS)
    generator = np.random.default_rng(4)
    for name in (x.name for x in model.graph.initializer if x.name.endswith("_weight")):
        change(model, name, lambda x: x * generator.standard_exponential(x.shape) / 2**0.5)
    assert divergence(*flags, model=model) < 0.8 * divergence(
        "--quantize", "int4", *PLAIN, model=model
    )


@pytest.mark.slow
def test_the_file_does_not_depend_on_the_cores(tmp_path):
    source, one = kerf.on_disk(loud(), tmp_path), {min(os.sched_getaffinity(0))}
    subprocess.run(
        [kerf.PROGRAM, "convert", source, "-o", tmp_path / "one.tflite", "--quantize", "int4"],
        preexec_fn=lambda: os.sched_setaffinity(0, one),
        capture_output=True,
        check=True,
    )
    assert (tmp_path / "one.tflite").read_bytes() == kerf.convert(source, "--quantize", "int4")


def test_the_cache_keeps_its_meaning_and_check_sees_the_later_passes(tmp_path):
    model = kerf.on_disk(loud(), tmp_path)
    flags = ("--quantize", "int4", "--check")
    report = kerf.output("convert", model, "-o", tmp_path / "m.tflite", *flags)
    figures = [
        float(line.split()[-2])
        for line in report.splitlines()
        if line.endswith(" dB") and " has " in line
    ]
    assert len(figures) == 5
    assert min(figures) > 8


@pytest.mark.parametrize("name", ["up0", "logits", "x0"])
def test_a_kept_node_stays_float(name):
    flags = ("--quantize", "int4", "--calibration", "none", "--keep-float", name)
    file = converted(*flags)
    floats = {x.shape for xs in file.tensors for x in xs if x.is_constant and x.dtype == np.float32}
    assert ((2 * WIDTH, WIDTH) if name == "up0" else (TOKENS, WIDTH)) in floats
    assert divergence(*flags) < 2 * divergence(*flags[:4])


def test_weights_that_are_not_finite_stay_float(tmp_path):
    model = decoders.build(width=32)
    change(model, "o1_weight", lambda x: np.where(np.eye(WIDTH), np.inf, x))
    found = summary(model, tmp_path, "--quantize", "int4")["quantization"]
    assert [node["node"] for node in found["float_nodes"]] == ["o1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (np.zeros(512, np.float32), "takes token ids"),
        (np.full(512, TOKENS), f"the vocabulary has {TOKENS}"),
        (np.full(512, -1), "the token -1"),
        (np.zeros(0, np.int64), "too few"),
    ],
)
def test_unfit_text_is_refused(text, words, tmp_path):
    np.save(tmp_path / "text.npy", text)
    with pytest.raises(kerf.Refused, match=words):
        kerf.convert(loud(), "--quantize", "dynamic", "--calibration", tmp_path / "text.npy")


def test_another_model_still_needs_data_for_every_input(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((4, 8), np.float32))
    model = kerf.on_disk(
        models.build("(float[1,8] x, float[1,8] z) => (y) { y = Add(x, z) }"), tmp_path
    )
    flags = ("--quantize", "int4", "--calibration", f"x={tmp_path / 'x.npy'}")
    result = kerf.run("convert", model, "-o", tmp_path / "m.tflite", *flags)
    assert result.returncode != 0
    assert '"z"' in result.stderr


def exported(test):
    for mark in decoders.MARKS:
        test = mark(test)
    return test


@exported
@pytest.mark.parametrize("family", ["qwen2", "qwen3", "gemma2", "gemma3", "phi", "phi3", "gpt2"])
@pytest.mark.parametrize(
    ("scheme", "target", "most"),
    [("dynamic", "litert", 1.3), ("int4", "openvino", 1), ("int4", "litert", 3)],
)
def test_other_architectures(family, scheme, target, most):
    """Random weights leave little to gain. Only on LiteRT does a tied table go from 8 bits to 4."""
    model = onnx.load(decoders.EXPORTED / "optimum" / family / "model.onnx")
    plain = divergence("--quantize", scheme, *PLAIN, model=model, target=target)
    assert divergence("--quantize", scheme, model=model, target=target) < most * plain


@exported
@pytest.mark.parametrize(
    "source", ["pt2/gpt2/model.pt2", "pt2_static/qwen3/model.pt2", "genai/phi3/model.onnx"]
)
def test_other_exporters(source, tmp_path):
    found = summary(decoders.EXPORTED / source, tmp_path, "--quantize", "dynamic")
    assert 0 < found["quantization"]["kl_divergence"] < 0.02
