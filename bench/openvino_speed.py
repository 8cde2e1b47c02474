"""Compare kerf with ovc, OpenVINO's own converter, and print a Markdown table.

It times each conversion, and then the two IRs on the CPU plugin: on one thread, in float32.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from common import CORPUS, KERF, Command, elapsed_ms, hardware, print_header, print_row, run
from kerf.verification.runtimes import openvino
from runner import error_share

OVC = Path(sys.executable).with_name("ovc")
MAX_ERROR = 1e-3  # of the output's range, against PyTorch; a file that is further off is wrong

Clock = Callable[[], float]


def conversion_ms(command: Command, xml: Path, runs: int) -> float:
    """Leaves the IR in place."""
    run(command)  # also warms the page cache
    kept = [path.rename(f"{path}.kept") for path in (xml, xml.with_suffix(".bin"))]
    times = []
    for _ in range(runs):
        times.append(elapsed_ms(command, xml.with_suffix(".bin")))
        xml.unlink()
    for path in kept:
        path.rename(path.with_suffix(""))
    return statistics.median(times)


def load(xml: Path, model: Path) -> openvino.OpenVINO:
    """The IR, after it has run once on the model's recorded inputs, rightly."""
    runtime = openvino.load(xml)
    with np.load(model.with_suffix(".npz")) as arrays:
        outputs = runtime.run([arrays[port.name] for port in runtime.inputs])
        for port, actual in zip(runtime.compiled.outputs, outputs, strict=True):
            expected = next(arrays[name] for name in port.names if name in arrays)
            if not error_share(actual, expected) <= MAX_ERROR:
                raise SystemExit(f"{model.stem}: {xml.stem}'s output is wrong")
    return runtime


def latency_ms(runtime: openvino.OpenVINO, clock: Clock) -> float:
    start = clock()
    runtime.request.infer(share_outputs=True)
    return 1000 * (clock() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: the whole corpus")
    parser.add_argument("--runs", type=int, default=41, help="timings of each IR")
    parser.add_argument("--conversions", type=int, default=3, help="timings of each converter")
    parser.add_argument(
        "--cpu-time", action="store_true", help="time the IRs by CPU time, as on a busy machine"
    )
    args = parser.parse_args()
    models: list[Path] = args.models or sorted(CORPUS.glob("*.onnx"))
    if not models:
        parser.error("there are no models: run `make corpus` first")
    clock = time.process_time if args.cpu_time else time.perf_counter

    print_header(
        "Model", "kerf's IR (ms)", "ovc's IR (ms)", "Ratio", "kerf (ms)", "ovc (ms)", "Speed-up"
    )
    ratios, speedups = [], []
    for model in models:
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            ours, theirs = Path(folder) / "kerf.xml", Path(folder) / "ovc.xml"
            ovc: Command = [OVC, model, "--output_model", theirs, "--compress_to_fp16=False"]
            kerf_ms = conversion_ms([KERF, "convert", model, "-o", ours], ours, args.conversions)
            ovc_ms = conversion_ms(ovc, theirs, args.conversions)
            runtimes = [load(ours, model), load(theirs, model)]
            # Interleaved, so that a busy spell slows both alike.
            times = [[latency_ms(runtime, clock) for runtime in runtimes] for _ in range(args.runs)]
        ratios.append(statistics.median(first / second for first, second in times))
        speedups.append(ovc_ms / kerf_ms)
        latencies = [statistics.median(side) for side in zip(*times, strict=True)]
        print_row(
            model.stem,
            *(f"{x:.2f}" for x in (*latencies, ratios[-1])),
            *(f"{x:.0f}" for x in (kerf_ms, ovc_ms, speedups[-1])),
        )

    mean = statistics.geometric_mean
    print(f"\nLatency ratio, geometric mean: {mean(ratios):.2f}. Worst: {max(ratios):.2f}.")
    print(f"Speed-up of conversion, geometric mean of {len(speedups)}: {mean(speedups):.0f}.")
    print(f"Medians of {args.runs} runs and {args.conversions} conversions; {hardware()}.\n")


if __name__ == "__main__":
    main()
