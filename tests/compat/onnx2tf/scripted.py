"""Calling `kerf onnx2tf` as a script would, and small models for it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from support import kerf, litert, oracle, tflite
from support.models import build, random, random_feeds

FLOATS = ["net_float16.tflite", "net_float32.tflite"]
INTEGERS = [
    "net_full_integer_quant.tflite",
    "net_full_integer_quant_with_int16_act.tflite",
    "net_integer_quant.tflite",
    "net_integer_quant_with_int16_act.tflite",
]
DYNAMIC_RANGE = "net_dynamic_range_quant.tflite"
SAVED_MODEL = ["saved_model.pb", "variables"]


def segmenter(shape="1,3,10,6"):
    """Like YOLO's: a list of detections, and a map of masks."""
    return build(
        f"""(float[{shape}] images) => (output0, output1) {{
            c = Conv<pads=[1,1,1,1]>(images, w)
            features = Relu(c)
            output1 = Conv<pads=[1,1,1,1]>(features, v)
            output0 = Reshape(features, flat)
        }}""",
        {"w": random(16, 3, 3, 3), "v": random(8, 16, 3, 3), "flat": [0, 16, -1]},
    )


def last(array):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def names(self):
        return sorted(path.name for path in self.folder.iterdir())

    def file(self, kind="float32"):
        return tflite.describe((self.folder / f"net_{kind}.tflite").read_bytes())


def attempt(model, folder, *flags):
    onnx.save(model, folder / "net.onnx")
    done = kerf.run("onnx2tf", "-i", folder / "net.onnx", "-o", folder / "out", *flags)
    return Result(done.returncode, done.stdout, done.stderr, folder / "out")


def convert(model, folder, *flags):
    result = attempt(model, folder, *flags)
    assert result.status == 0, result.stderr
    return result


def assert_computes(file, model, turned=(), feeds=None, tolerance=oracle.TOLERANCE):
    """Exactly the inputs and outputs in `turned` must be channels-last."""
    feeds = feeds or random_feeds(model)
    fed = [last(array) if name in turned else array for name, array in feeds.items()]
    fed = {tensor.name: array for tensor, array in zip(file.inputs, fed, strict=True)}
    for tensor in file.inputs:
        assert tflite.fits(fed[tensor.name].shape, tensor.shape)
    results = zip(litert.run_on_reals(file, fed), oracle.run(model, feeds), strict=True)
    for output, (actual, expected) in zip(model.graph.output, results, strict=True):
        expected = last(expected) if output.name in turned else expected
        oracle.assert_close(actual, expected, output.name, tolerance)
