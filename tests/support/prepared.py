"""Check a model whose interface or meaning the flags change, against values from elsewhere."""

import tempfile
from pathlib import Path

import numpy as np

from . import kerf, oracle, targets

TARGETS = ("litert", "onnx", "openvino")


def check(model, flags, feeds, expected, target="litert", tolerance=oracle.TOLERANCE):
    """`feeds` and `expected` are as the converted model has them. Returns the file."""
    runtime = targets.load(target)
    file = runtime.convert(model, *flags)
    assert [(port.name, port.dtype) for port in file.inputs] == [
        (name, array.dtype) for name, array in feeds.items()
    ]
    runs = {runner: runtime.run(file, feeds, runner) for runner in runtime.RUNNERS}
    if target == targets.DEFAULT and "--channels-last" not in flags:
        runs["kerf run"] = kerf.evaluate(
            model, feeds, *(x for x in flags if x != "--keep-io-types")
        )
    for runner, actual in runs.items():
        for got, want in zip(actual, expected, strict=True):
            oracle.assert_close(got, np.asarray(want), f"the output of {runner}", tolerance)
    return file


def attempt(model, *flags):
    """The finished conversion, whatever its exit status."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "model.tflite"
        result = kerf.run("convert", kerf.on_disk(model, folder), "-o", output, *flags)
        assert output.exists() == (result.returncode == 0)
        return result


def assert_misuse(model, flags, phrase):
    result = attempt(model, *flags)
    assert result.returncode == 2, result.stderr
    assert phrase in result.stderr
