"""Timed runs of a .tflite file, which is fed in the layout that it asks for."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerf.verification.runtimes.litert import LiteRT

Array = NDArray[Any]
MIN_RUNS = 15


def channels_last(array: Array) -> Array:
    return np.moveaxis(array, 1, -1) if array.ndim >= 3 else array


def error_share(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    return float(np.abs(actual - expected).max() / np.ptp(expected))


class Runner:
    def __init__(self, path: Path, inputs: dict[str, Array], xnnpack: bool = True) -> None:
        self.runtime = LiteRT(path, xnnpack)
        self.turned: list[str] = []  # the inputs that the file takes channels-last
        self.fixed: list[str] = []  # and those whose shape it fixes
        self.feeds: list[Array] = []
        for port, (name, array) in zip(self.runtime.inputs, inputs.items(), strict=True):
            if "?" not in (port.shape or ()):
                self.fixed.append(name)
            if name in self.fixed and port.shape != array.shape:
                self.turned.append(name)
                array = channels_last(array)
            self.feeds.append(np.asarray(array, port.dtype, order="C"))
        self.run_ms()

    def run_ms(self) -> float:
        """The thread's processor time, which other work on the machine disturbs least."""
        self.runtime.feed(self.feeds)
        start = time.thread_time()
        self.runtime.interpreter.invoke()
        return 1000 * (time.thread_time() - start)

    def run(self, inputs: dict[str, Array]) -> list[Array]:
        """On other inputs, which must be in the file's own layout."""
        self.feeds = list(inputs.values())
        return self.runtime.run(self.feeds)


def in_turns(ours: Runner, theirs: Runner, seconds: float) -> tuple[float, float]:
    """Our time, and the median ratio over pairs of runs, which a slow spell leaves alone."""
    runs = max(MIN_RUNS, int(1000 * seconds / (ours.run_ms() + theirs.run_ms())))
    times = [(ours.run_ms(), theirs.run_ms()) for _ in range(runs)]
    return statistics.median(a for a, _ in times), statistics.median(a / b for a, b in times)
