"""Time `kerf convert` against `cp` and onnx2tf on the same file, and print a Markdown table."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from common import (
    CORPUS,
    KERF,
    Command,
    elapsed_ms,
    hardware,
    onnx2tf_command,
    peak_bytes,
    peer_output,
    print_header,
    print_row,
)

BUDGET_FACTOR = 1.5
BUDGET_SLACK_MS = 15


@dataclass(frozen=True)
class Cost:
    ms: float
    peak_bytes: int


def measure_kerf(model: Path, runs: int, folder: Path) -> tuple[float, Cost]:
    """The time of `cp`, and kerf's cost."""
    destination = folder / "out.tflite"
    copy: Command = ["cp", model, destination]
    convert: Command = [KERF, "convert", model, "-o", destination]
    peak = peak_bytes(convert, folder)  # also warms the page cache
    destination.unlink()
    # Interleaved, so that a busy spell slows both alike.
    times = [(elapsed_ms(copy, destination), elapsed_ms(convert, destination)) for _ in range(runs)]
    copy_ms, convert_ms = (statistics.median(side) for side in zip(*times, strict=True))
    return copy_ms, Cost(convert_ms, peak)


def measure_onnx2tf(model: Path, folder: Path) -> Cost | None:
    """Also keeps its float32 file, for latency.py."""
    kept = peer_output("onnx2tf", model)
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.unlink(missing_ok=True)
    command = onnx2tf_command(model, folder)
    start = time.perf_counter()
    try:
        peak = peak_bytes(command, folder)
    except subprocess.CalledProcessError:
        return None
    cost = Cost(1000 * (time.perf_counter() - start), peak)
    shutil.move(folder / "out" / f"{model.stem}_float32.tflite", kept)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: the whole corpus")
    parser.add_argument("--runs", type=int, default=9, help="timings of cp and of kerf")
    parser.add_argument(
        "--alone", action="store_true", help="leave out onnx2tf, which takes minutes"
    )
    args = parser.parse_args()
    models: list[Path] = [model.resolve() for model in args.models] or sorted(CORPUS.glob("*.onnx"))
    if not models:
        parser.error("there are no models: run `make corpus` first")

    budget = f"{BUDGET_FACTOR} x cp + {BUDGET_SLACK_MS} (ms)"
    print_header(
        "Model",
        "Size (MB)",
        "cp (ms)",
        "kerf (ms)",
        budget,
        "kerf peak (MB)",
        "onnx2tf (s)",
        "onnx2tf peak (MB)",
    )
    speedups, over = [], []
    for model in models:
        # Beside the model, so that every command reads and writes on one file system.
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            copy_ms, ours = measure_kerf(model, args.runs, Path(folder))
            theirs = None if args.alone else measure_onnx2tf(model, Path(folder))
        os.sync()  # or the next model's timings would pay for this one's files
        limit = BUDGET_FACTOR * copy_ms + BUDGET_SLACK_MS
        figures = (model.stat().st_size / 1e6, copy_ms, ours.ms, limit)
        peer = (f"{theirs.ms / 1000:.1f}", f"{theirs.peak_bytes / 1e6:.0f}") if theirs else ("", "")
        print_row(model.stem, *(f"{x:.1f}" for x in figures), f"{ours.peak_bytes / 1e6:.0f}", *peer)
        speedups += [theirs.ms / ours.ms] if theirs else []
        over += [model.stem] if ours.ms > limit else []

    print(f"\nOver the budget: {', '.join(over) or 'none'}.")
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print(f"Speed-up over onnx2tf, geometric mean of {len(speedups)}: {mean:.0f}.")
    print(f"Medians of {args.runs} runs (onnx2tf: one), warm page cache; {hardware()}.\n")


if __name__ == "__main__":
    main()
