"""Show how the time and memory of `--quantize int8` grow with samples and with layers.

kerf uses all cores. Its time per sample is the difference between two runs, which leaves out the
work that does not grow, and stands beside ONNX Runtime's time for one inference.
"""

import argparse
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from common import KERF, TRAINED, Command, hardware, peak_bytes, print_header, print_row, run
from trials import Samples, Session, calibration_flags, load_samples, parse_chain

MODEL = TRAINED / "resnet50" / "model.onnx"
SAMPLE_COUNTS = 64, 256, 1024
BLOCK_COUNTS = 10, 100
NARROW, WIDE, SIDE = 24, 96, 28
BLOCK = """a{i} = Conv(x{i}, widen{i}) b{i} = HardSwish(a{i})
    c{i} = Conv<group={wide}, pads=[1,1,1,1]>(b{i}, filter{i}) d{i} = HardSwish(c{i})
    e{i} = Conv(d{i}, project{i}) x{next} = Add(x{i}, e{i})"""


def deep_network(blocks: int) -> onnx.ModelProto:
    """Inverted residuals whose channels differ a hundred times, so the floor takes a search."""
    rng = np.random.default_rng(0)
    body = " ".join(BLOCK.format(i=i, next=i + 1, wide=WIDE) for i in range(blocks))
    kind = f"float[1,{NARROW},{SIDE},{SIDE}]"
    model = parse_chain(kind, body, blocks)
    for i in range(blocks):
        gains = 10 ** rng.uniform(-1, 1, (WIDE, 1, 1, 1))
        filters = {
            "widen": rng.normal(0, NARROW**-0.5, (WIDE, NARROW, 1, 1)) * gains,
            "filter": rng.normal(0, 1 / 3, (WIDE, 1, 3, 3)) / gains,
            "project": rng.normal(0, 3 * (WIDE * blocks) ** -0.5, (NARROW, WIDE, 1, 1)),
        }
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(x.astype(np.float32), f"{name}{i}")
            for name, x in filters.items()
        )
    return model


def command_for(model: Path, samples: Samples, folder: Path) -> Command:
    flags = calibration_flags(samples, folder)
    return [KERF, "convert", model, "-o", folder / "out.tflite", "--quantize=int8", *flags]


def seconds_and_megabytes(command: Command, folder: Path, runs: int) -> tuple[float, float]:
    times, peaks = [], []
    for _ in range(runs):
        start = time.perf_counter()
        peaks.append(peak_bytes(command, folder) / 1e6)
        times.append(time.perf_counter() - start)
    return statistics.median(times), statistics.median(peaks)


def onnxruntime_ms_each(samples: Samples) -> float:
    session = Session(MODEL, samples[0], threads=os.cpu_count() or 1)
    start = time.perf_counter()
    for sample in samples:
        session.run(sample)
    return 1000 * (time.perf_counter() - start) / len(samples)


def vary_samples(folder: Path, runs: int) -> None:
    given = load_samples(MODEL.parent / "held_out.npz")
    print_header("resnet50, samples", "Time (s)", "Memory (MB)")
    times = []
    for count in SAMPLE_COUNTS:
        command = command_for(MODEL, [given[i % len(given)] for i in range(count)], folder)
        seconds, megabytes = seconds_and_megabytes(command, folder, runs)
        times.append(seconds)
        print_row(str(count), f"{seconds:.1f}", f"{megabytes:.0f}")
    ours = 1000 * (times[-1] - times[-2]) / (SAMPLE_COUNTS[-1] - SAMPLE_COUNTS[-2])
    theirs = onnxruntime_ms_each(given)
    print(
        f"\nA further sample takes {ours:.0f} ms, {ours / theirs:.1f} times ONNX Runtime's time.\n"
    )


def vary_layers(folder: Path, runs: int) -> None:
    pictures = np.random.default_rng(0).standard_normal((64, 1, NARROW, SIDE, SIDE), np.float32)
    print_header("Layers", "Spared", "Time (s)", "Memory (MB)")
    for blocks in BLOCK_COUNTS:
        onnx.save(deep_network(blocks), folder / "deep.onnx")
        command = command_for(folder / "deep.onnx", [{"x0": x} for x in pictures], folder)
        spared = re.search(r"^spared +(\d+)", run(command), re.MULTILINE)
        seconds, megabytes = seconds_and_megabytes(command, folder, runs)
        print_row(
            str(3 * blocks), spared[1] if spared else "0", f"{seconds:.2f}", f"{megabytes:.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="timings of each")
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        vary_samples(Path(folder), runs)
        vary_layers(Path(folder), runs)
    print(f"\nMedians of {runs} runs on all cores; {hardware()}.\n")


if __name__ == "__main__":
    main()
