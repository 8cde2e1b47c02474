"""Time `kerf convert` against `cp` of the same file, and print a Markdown table."""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KERF = os.environ.get("KERF", ROOT / "build" / "kerf")
CORPUS = ROOT / ".corpus"
BUDGET_FACTOR = 3
BUDGET_SLACK_MS = 50

Command = list[str | Path]


@dataclass(frozen=True)
class Measurement:
    copy_ms: float
    convert_ms: float
    peak_bytes: int

    @property
    def within_budget(self) -> bool:
        return self.convert_ms <= BUDGET_FACTOR * self.copy_ms + BUDGET_SLACK_MS


def run(command: Command) -> None:
    subprocess.run(command, check=True, capture_output=True, text=True)


def elapsed_ms(command: Command, destination: Path) -> float:
    start = time.perf_counter()
    run(command)
    elapsed = time.perf_counter() - start
    # Left in place, the file would be freed, or written back, during the next timing.
    destination.unlink()
    return 1000 * elapsed


def peak_bytes(command: Command, destination: Path) -> int:
    """A child inherits its parent's peak, so the parent must be GNU time, not this process."""
    report = destination.with_suffix(".rss")
    run(["time", "--format=%M", f"--output={report}", *command])
    destination.unlink()
    return 1024 * int(report.read_text())


def measure(model: Path, runs: int) -> Measurement:
    # Beside the model, so that both commands read and write on one file system.
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        destination = Path(folder) / "out.tflite"
        copy: Command = ["cp", model, destination]
        convert: Command = [KERF, "convert", model, "-o", destination]

        elapsed_ms(copy, destination)  # warms the page cache
        peak = peak_bytes(convert, destination)
        copies, conversions = [], []
        for _ in range(runs):  # interleaved, so that a busy spell slows both alike
            copies.append(elapsed_ms(copy, destination))
            conversions.append(elapsed_ms(convert, destination))
    return Measurement(statistics.median(copies), statistics.median(conversions), peak)


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: the whole corpus")
    parser.add_argument("--runs", type=int, default=9, help="timings of each command")
    args = parser.parse_args()
    models: list[Path] = args.models or sorted(CORPUS.glob("*.onnx"))
    if not models:
        parser.error("there are no models: run `make corpus` first")

    budget = f"Within {BUDGET_FACTOR} x cp + {BUDGET_SLACK_MS} ms"
    print_row("Model", "Size (MB)", "cp (ms)", "kerf (ms)", "Ratio", "Peak RSS (MB)", budget)
    print_row("---", *["---:"] * 5, "---")
    failures = []
    for model in models:
        try:
            result = measure(model, args.runs)
        except subprocess.CalledProcessError as error:
            failures.append(f"{model.stem}: exit status {error.returncode}\n{error.stderr}")
            print_row(model.stem, *[""] * 5, "failed")
            continue
        print_row(
            model.stem,
            f"{model.stat().st_size / 1e6:.1f}",
            f"{result.copy_ms:.1f}",
            f"{result.convert_ms:.1f}",
            f"{result.convert_ms / result.copy_ms:.2f}",
            f"{result.peak_bytes / 1e6:.0f}",
            "yes" if result.within_budget else "**no**",
        )
    print(f"\nMedians of {args.runs} runs, warm page cache; {processor()}, {os.cpu_count()} cores.")
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
