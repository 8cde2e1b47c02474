"""Whether a converted file computes what ONNX Runtime does."""

from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from parity.cases import Case
from runner import Array, channels_last

# By the end of the file's name. A wrong layout or scale gives about 0 dB.
MIN_DECIBELS = {"float32": 80, "float16": 40, "quant": 10, "int16_act": 10}


def encode(array: Array, detail: dict[str, Any]) -> Array:
    scale, zero_point = detail["quantization"]
    if scale:
        limits = np.iinfo(detail["dtype"])
        array = np.clip(np.rint(array / scale) + zero_point, limits.min, limits.max)
    return np.ascontiguousarray(array, detail["dtype"])


def decode(array: Array, detail: dict[str, Any]) -> Array:
    scale, zero_point = detail["quantization"]
    return np.asarray((array.astype(np.float64) - zero_point) * (scale or 1))


def compute(path: Path, case: Case) -> list[Array]:
    interpreter = Interpreter(str(path), num_threads=1)
    feeds = {}
    for detail, array in zip(interpreter.get_input_details(), case.inputs.values(), strict=True):
        feed = encode(array if "-kat" in case.flags else channels_last(array), detail)
        interpreter.resize_tensor_input(detail["index"], feed.shape, strict=True)
        feeds[detail["index"]] = feed
    interpreter.allocate_tensors()
    for index, feed in feeds.items():
        interpreter.set_tensor(index, feed)
    interpreter.invoke()
    return [decode(interpreter.get_tensor(d["index"]), d) for d in interpreter.get_output_details()]


def decibels(actual: Array, expected: Array) -> float:
    """The signal-to-noise ratio, in whichever of the two layouts fits better."""
    fitting = [x for x in (expected, channels_last(expected)) if x.shape == actual.shape]
    noise = min((np.linalg.norm(actual - x) for x in fitting), default=np.inf)
    with np.errstate(divide="ignore"):
        return float(20 * np.log10(np.linalg.norm(expected.astype(np.float64)) / noise))


def worst(actual: list[Array], expected: list[Array]) -> float:
    return float(np.min([decibels(*pair) for pair in zip(actual, expected, strict=True)]))


def measure(folder: Path, case: Case) -> dict[str, float]:
    """The worst output of each file."""
    expected = case.expected_outputs()
    paths = sorted(folder.glob("*.tflite"))
    return {path.stem: worst(compute(path, case), expected) for path in paths}


def is_right(stem: str, ratio: float, case: Case) -> bool:
    """Some models lose more than the limit to any float16 weights, as ONNX Runtime then shows."""
    if ratio >= next(limit for ending, limit in MIN_DECIBELS.items() if stem.endswith(ending)):
        return True
    return stem.endswith("float16") and ratio >= worst(
        case.expected_outputs(rounds_weights=True), case.expected_outputs()
    )
