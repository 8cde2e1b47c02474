"""Whether a converted file computes what ONNX Runtime does."""

from pathlib import Path

import numpy as np

from kerf.verification.measures import snr_db
from kerf.verification.runtimes.litert import LiteRT
from parity.cases import Case
from runner import Array, channels_last

# By the end of the file's name. A wrong layout or scale gives about 0 dB.
MIN_DECIBELS = {"float32": 80, "float16": 40, "quant": 10, "int16_act": 10}


def compute(path: Path, case: Case) -> list[Array]:
    """Reals go in and come out, also where the interface is quantized."""
    runtime, feeds = LiteRT(path), []
    for port, array in zip(runtime.inputs, case.inputs.values(), strict=True):
        array = array if "-kat" in case.flags else channels_last(array)
        codes = port.encoding.encode(array, port.dtype) if port.encoding else array
        feeds.append(np.asarray(codes, port.dtype))
    outputs = zip(runtime.outputs, runtime.run(feeds), strict=True)
    return [port.encoding.decode(array) if port.encoding else array for port, array in outputs]


def decibels(actual: Array, expected: Array) -> float:
    """The signal-to-noise ratio, in whichever of the two layouts fits better."""
    fitting = [x for x in (expected, channels_last(expected)) if x.shape == actual.shape]
    return max((snr_db(actual, x) for x in fitting), default=-np.inf)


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
