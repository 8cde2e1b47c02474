"""Convert a model with 3 GiB of weights, and graphs of 10,000 and 100,000 nodes."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from common import KERF, ROOT, Command, elapsed_ms, hardware, peak_bytes, print_header, print_row
from kerf.verification.runtimes.litert import LiteRT
from runner import error_share
from synthetic import write_heavy_model, write_long_model

WIDTH = 16384
NODE_COUNTS = (10_000, 100_000)
RUNS = 5
MAX_ERROR = 1e-4


def measure_heavy(folder: Path) -> None:
    model, converted = folder / "heavy.onnx", folder / "heavy.tflite"
    x = np.random.default_rng(1).standard_normal((1, WIDTH), np.float32)
    expected = write_heavy_model(model, x)
    copy_ms = elapsed_ms(["cp", model.with_suffix(".data"), converted], converted)
    start = time.perf_counter()
    peak = peak_bytes([KERF, "convert", model, "-o", converted], folder)
    seconds = time.perf_counter() - start
    error = error_share(LiteRT(converted).run([x])[0], expected)

    print_header("Output (GiB)", "cp (s)", "kerf (s)", "Peak memory (MB)", "Error / range")
    size = converted.stat().st_size / 2**30
    print_row(
        f"{size:.2f}",
        f"{copy_ms / 1000:.1f}",
        f"{seconds:.1f}",
        f"{peak / 1e6:.0f}",
        f"{error:.0e}",
    )
    if error > MAX_ERROR:
        raise SystemExit("the large model's output is wrong")


def measure_long(folder: Path) -> None:
    converted = folder / "long.tflite"
    commands: list[Command] = []
    for count in NODE_COUNTS:
        write_long_model(folder / f"{count}.onnx", count)
        commands.append([KERF, "convert", folder / f"{count}.onnx", "-o", converted])
    times = [[elapsed_ms(command, converted) for command in commands] for _ in range(RUNS)]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]

    print_header("Nodes", "kerf (ms)", "Ratio to the first")
    for count, median in zip(NODE_COUNTS, medians, strict=True):
        print_row(f"{count:,}", f"{median:.0f}", f"{median / medians[0]:.1f}")


def main() -> None:
    for measure in (measure_long, measure_heavy):
        # Not in the system's temporary folder, which may be memory.
        with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
            measure(Path(folder))
        print()
    print(f"{hardware()}.")


if __name__ == "__main__":
    main()
