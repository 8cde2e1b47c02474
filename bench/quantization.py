"""Compare kerf's quantized files with its peers' on trained models, and print Markdown tables.

Every file has the source's float32 interface and is judged against ONNX Runtime's float outputs, on
inputs that were not used to calibrate. ai-edge-quantizer is given kerf's float file, made without
Winograd. Run `make trained` first; the peers' files are kept, so a second run is much quicker.
"""

import argparse
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common import KERF, TRAINED, Command, hardware, print_header, print_row, run
from kerf.verification.measures import snr_db
from runner import Array
from trials import Trial, calibration_flags, load, outputs

DEPTHWISE = ("mobilenetv3_small", "mobilenetv3_large", "efficientnet_b0", "mobilenetv2")
MODELS = (*DEPTHWISE, "resnet18", "resnet50", "vit", "minilm")
SCHEMES = ("float", "fp16", "dynamic", "int4", "int8", "int8 --integer-only", "int16x8")
SLOW_MS = 100  # XNNPACK has no kernels for 16 bits, so such a file is timed less often
SLOW_RUNS = 3


@dataclass(frozen=True)
class Entry:
    label: str
    path: Path
    outputs: Array  # on the held-out inputs
    printed_db: str = ""
    seconds: str = ""  # to convert


def agreement(trial: Trial, actual: Array) -> float:
    """The share of inputs with the float model's top class, or the mean cosine with its vectors."""
    expected = trial.float_held_out
    if trial.is_classifier:
        return float(np.mean(actual.argmax(1) == expected.argmax(1)))
    lengths = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    return float(np.mean(np.sum(actual * expected, axis=1) / np.maximum(lengths, 1e-30)))


def kerf_entry(trial: Trial, scheme: str, args: argparse.Namespace, folder: Path) -> Entry:
    path = folder / f"{scheme}.tflite"
    command: Command = [KERF, "convert", trial.model, "-o", path]
    if scheme != "float":
        command += ["--quantize", *scheme.split(), *calibration_flags(trial.calibration, folder)]
    start = time.perf_counter()
    report = run([*command, *(args.flags if scheme != "float" else [])])
    seconds = time.perf_counter() - start
    if args.verbose:
        print(f"```\n{report}```\n")
    printed = re.search(r"^snr +\S+ +(\S+) dB", report, re.MULTILINE)
    actual = outputs(path, trial.held_out)
    return Entry(f"kerf {scheme}", path, actual, printed[1] if printed else "", f"{seconds:.1f}")


def peer_entries(trial: Trial, folder: Path) -> list[Entry]:
    """Of each peer's files, the one with the best ratio."""
    plain = folder / "plain.tflite"
    run([KERF, "convert", trial.model, "-o", plain, "--skip-pass=winograd"])
    peers = {
        "NNCF": trial.nncf_files(),
        "ai-edge-quantizer": trial.ai_edge_files(plain),
        "ONNX Runtime": trial.onnxruntime_files(),
    }
    entries = []
    for peer, files in peers.items():
        _, best = max((snr_db(found, trial.float_held_out), file) for file, found in files.items())
        entries.append(Entry(f"{peer} ({best.stem})", best, files[best]))
    return entries


def latencies_ms(trial: Trial, entries: list[Entry], runs: int) -> list[float]:
    runners = [load(entry.path, trial.held_out[0]) for entry in entries]
    times: list[list[float]] = [[] for _ in entries]
    for turn in range(runs):
        for runner, own in zip(runners, times, strict=True):
            if turn < SLOW_RUNS or own[0] < SLOW_MS:
                runner.run_ms()  # the others have emptied the caches
                own.append(runner.run_ms())
    return [statistics.median(own) for own in times]


def size_mb(path: Path) -> float:
    parts = [path, path.with_suffix(".bin")] if path.suffix == ".xml" else [path]
    return sum(part.stat().st_size for part in parts) / 1e6


def compare(name: str, args: argparse.Namespace, folder: Path) -> None:
    trial = Trial(name)
    entries = []
    for scheme in args.schemes:
        try:
            entries.append(kerf_entry(trial, scheme, args, folder))
        except subprocess.CalledProcessError as error:
            print(f"{name}, {scheme}: {error.stderr}")
    entries += [] if args.alone else peer_entries(trial, folder)
    times = latencies_ms(trial, entries, args.runs) if args.runs else None
    measure, style = ("Top-1 agreement", ".1%") if trial.is_classifier else ("Mean cosine", ".4f")
    titles = "Ratio (dB)", "Printed (dB)", "Size (MB)", "Latency (ms)", "Converting (s)"
    print_header(name, measure, *titles)
    for i, entry in enumerate(entries):
        print_row(
            entry.label,
            format(agreement(trial, entry.outputs), style),
            f"{snr_db(entry.outputs, trial.float_held_out):.1f}",
            entry.printed_db,
            f"{size_mb(entry.path):.1f}",
            f"{times[i]:.2f}" if times else "",
            entry.seconds,
        )
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--schemes", nargs="*", choices=SCHEMES, default=SCHEMES)
    parser.add_argument(
        "--flags", type=shlex.split, default=[], help="more for kerf, as in --flags='--min-snr 30'"
    )
    parser.add_argument("--runs", type=int, default=31, help="timings of each file; 0 for none")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--verbose", action="store_true", help="show what kerf prints")
    args = parser.parse_args()
    if missing := [name for name in args.models if not (TRAINED / name / "held_out.npz").exists()]:
        parser.error(f"{', '.join(missing)}: not among the models that `make trained` has made")

    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, args, Path(folder))
    if args.runs:
        print(f"Medians of interleaved runs on one thread; {hardware()}.")
        print("NNCF's and ONNX Runtime's files run on their own runtimes, the others on LiteRT.\n")


if __name__ == "__main__":
    main()
