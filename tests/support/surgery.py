"""Checks for a model whose interface the flags change."""

import tempfile

import numpy as np
import onnx

from . import kerf, models, oracle, targets

EVERY_TARGET = [targets.DEFAULT, *targets.OTHERS]


def tensors_of(model, feeds, *names):
    """What ONNX Runtime computes for these tensors of the whole model."""
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    del tapped.graph.output[:]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return oracle.run(tapped, feeds)


def joined(runs):
    """Each output of several runs, joined along axis 0; scalars make a vector."""
    return [np.concatenate([np.atleast_1d(x) for x in same]) for same in zip(*runs, strict=True)]


def per_sample(model, samples, shared=None):
    """The samples as one batch, and ONNX Runtime's results for each, joined along axis 0."""
    session = oracle.session(model)
    results = [session.run(None, sample | (shared or {})) for sample in samples]
    feeds = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}
    return feeds | (shared or {}), joined(results)


def samples_for(model, count):
    return [models.random_feeds(model, seed) for seed in range(count)]


def assert_all_close(actual, expected, label):
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        oracle.assert_close(got, want, f"output {index} from {label}")


def assert_computes(model, flags, feeds, expected, target=targets.DEFAULT):
    """The converted file has exactly the inputs of `feeds`, in order, and gives these outputs."""
    runtime = targets.load(target)
    file = runtime.convert(model, *flags)
    assert [port.name for port in file.inputs] == list(feeds)
    for runner in targets.runners(runtime, file):
        assert_all_close(runtime.run(file, feeds, runner), expected, f"{target} ({runner})")
    if target == targets.DEFAULT:
        assert_all_close(kerf.evaluate(model, feeds, *flags), expected, "kerf run")
    return file


def inspect(model, *flags):
    with tempfile.TemporaryDirectory() as folder:
        return kerf.run("inspect", kerf.on_disk(model, folder), *flags)


def assert_fails(model, flags, status, *phrases):
    result = inspect(model, *flags)
    assert result.returncode == status, result.stderr
    for phrase in phrases:
        assert phrase in result.stderr
