"""Time kerf's calibration against ONNX Runtime's inference, and print a Markdown table.

Both use all cores, on the corpus's resnet50. kerf's time per sample is the difference between two
runs, which leaves out the work that does not grow with the number of samples.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from common import CORPUS, KERF, TRAINED, Command, elapsed_ms, hardware, print_header, print_row
from trials import Samples, Session, calibration_flags, load_samples

MODEL = CORPUS / "resnet50.onnx"
FEW, MANY = 32, 96


def kerf_ms(samples: Samples) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "out.tflite")
        command: Command = [KERF, "convert", MODEL, "-o", path, "--quantize=int8"]
        return elapsed_ms([*command, *calibration_flags(samples, Path(folder))], path)


def onnxruntime_ms_each(samples: Samples) -> float:
    session = Session(MODEL, samples[0], threads=os.cpu_count() or 1)
    start = time.perf_counter()
    for sample in samples:
        session.run(sample)
    return 1000 * (time.perf_counter() - start) / len(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="timings of each")
    runs = parser.parse_args().runs
    samples = [{"input": x["image"]} for x in load_samples(TRAINED / "resnet50" / "held_out.npz")]
    times = [
        (kerf_ms(samples[:FEW]), kerf_ms(samples[:MANY]), onnxruntime_ms_each(samples[:FEW]))
        for _ in range(runs)
    ]
    few, many, theirs = (statistics.median(side) for side in zip(*times, strict=True))
    ours = (many - few) / (MANY - FEW)
    print_header(
        "Model",
        f"kerf, {FEW} samples (s)",
        f"kerf, {MANY} samples (s)",
        "kerf per sample (ms)",
        "ONNX Runtime per sample (ms)",
        "Ratio",
    )
    figures = few / 1000, many / 1000, ours, theirs, ours / theirs
    print_row(MODEL.stem, *(f"{x:.1f}" for x in figures))
    print(f"\nMedians of {runs} interleaved runs on all cores; {hardware()}.\n")


if __name__ == "__main__":
    main()
