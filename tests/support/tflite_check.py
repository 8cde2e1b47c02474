"""Convert a .tflite file, and compare the result with what LiteRT gives for the source."""

import tempfile
from pathlib import Path

import numpy as np

from kerf.verification.runtimes.litert import LiteRT

from . import kerf, oracle, targets, tflite

RUNS = 3  # of a model that has variables


def saved(content, folder):
    """The name says nothing of the format, which kerf must know by the content."""
    path = Path(folder) / "source.bin"
    path.write_bytes(content)
    return path


def convert(content, *flags, target="litert"):
    """The file's description, as its target's helper gives it."""
    with tempfile.TemporaryDirectory() as folder:
        path = saved(content, folder)
        if target == "litert":
            return tflite.describe(kerf.convert(path, *flags))
        return targets.load(target).convert(path, *flags)


def assert_alike(actual, expected, ports, label, steps=1):
    """Runtimes round in their own ways, so a quantized output may be off by a step."""
    assert len(actual) == len(expected), f"{label} gave the wrong number of outputs"
    for got, want, port in zip(actual, expected, ports, strict=True):
        if port.encoding:
            assert (got.dtype, got.shape) == (want.dtype, want.shape), label
            np.testing.assert_allclose(got, want.astype(int), 0, steps, err_msg=label)
        else:
            oracle.assert_close(got, want, f"{port.name} from {label}")


def check(graph, *flags, feeds=None, xnnpack=False, others=("onnx",)):
    """On the evaluator, LiteRT and the other targets. Returns the converted .tflite file."""
    content, feeds = graph.content(), feeds or graph.feeds
    source = LiteRT(content, xnnpack)
    expected = source.run(feeds)
    names = [graph.table.tensors[index].name for index in graph.table.inputs]
    named = dict(zip(names, feeds, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        evaluated = kerf.evaluate(saved(content, folder), named, *flags)
    assert_alike(evaluated, expected, source.outputs, "kerf run")
    for name in others:
        target, file = targets.load(name), convert(content, *flags, target=name)
        actual = target.run(file, named, target.RUNNERS[0])
        assert_alike(actual, expected, source.outputs, name)
    file = convert(content, *flags)
    for kernels in (False, True):
        converted = LiteRT(file.content, kernels)
        assert_alike(converted.run(feeds), expected, source.outputs, "LiteRT")
        for ours, theirs in zip(
            converted.inputs + converted.outputs, source.inputs + source.outputs, strict=True
        ):
            assert (ours.name, ours.dtype, ours.encoding) == (
                theirs.name,
                theirs.dtype,
                theirs.encoding,
            )
    return file


def check_with_state(graph, *flags, initial=None):
    """Over several runs. On LiteRT the variables stay; on ONNX each is fed back, from `initial` or
    else from zeros."""
    content = graph.content()
    source, file = LiteRT(content, xnnpack=False), convert(content, *flags)
    converted = [LiteRT(file.content, kernels) for kernels in (False, True)]
    pure = convert(content, *flags, target="onnx")
    count = len(source.outputs)
    states = initial or [np.zeros(x.shape, x.dtype) for x in pure.inputs[len(graph.feeds) :]]
    for _ in range(RUNS):
        expected = source.run(graph.feeds)
        for runtime in converted:
            assert_alike(runtime.run(graph.feeds), expected, source.outputs, "LiteRT")
        feeds = dict(zip([x.name for x in pure.inputs], graph.feeds + states, strict=True))
        actual = targets.load("onnx").run(pure, feeds, "as written")
        assert_alike(actual[:count], expected, source.outputs, "onnx")
        states = list(actual[count:])
    return file
