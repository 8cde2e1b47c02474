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
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common import KERF, TRAINED, hardware, print_header, print_row, run
from runner import Array
from trials import Trial, calibration_flags, load, outputs

MODELS = ("resnet18", "resnet50", "vit", "minilm")
SCHEMES = ("float", "fp16", "dynamic", "int4", "int8", "int16x8")
SLOW = "int16x8"  # XNNPACK has no kernels for it
SLOW_INPUTS = 16
SLOW_RUNS = 3


@dataclass(frozen=True)
class Claim:
    printed_db: float
    litert_db: float  # on the calibration samples that kerf measured


@dataclass(frozen=True)
class Entry:
    label: str
    path: Path
    outputs: Array  # on the held-out inputs, or the first of them
    claim: Claim | None = None
    is_slow: bool = False


def snr_db(actual: Array, expected: Array) -> float:
    signal = expected[: len(actual)].astype(np.float64)
    return float(10 * np.log10(np.sum(signal**2) / np.sum((actual - signal) ** 2)))


def agreement(trial: Trial, actual: Array) -> float:
    """The share of inputs with the float model's top class, or the mean cosine with its vectors."""
    expected = trial.float_held_out[: len(actual)]
    if trial.is_classifier:
        return float(np.mean(actual.argmax(1) == expected.argmax(1)))
    lengths = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    return float(np.mean(np.sum(actual * expected, axis=1) / np.maximum(lengths, 1e-30)))


def check_claim(trial: Trial, path: Path, report: str) -> Claim | None:
    ratio = re.search(r"^snr +\S+ +(\S+) dB", report, re.MULTILINE)
    counts = re.search(r"measured on (\d+) of (\d+) samples", report)
    if not ratio or not counts:
        return None
    measured, total = map(int, counts.groups())
    chosen = [i * total // measured for i in range(measured)]
    actual = outputs(path, [trial.calibration[i] for i in chosen])
    return Claim(float(ratio[1]), snr_db(actual, trial.float_calibration[chosen]))


def kerf_entry(trial: Trial, scheme: str, args: argparse.Namespace, folder: Path) -> Entry:
    path = folder / f"{scheme}.tflite"
    flags = []
    if scheme != "float":  # a scheme that needs no samples still measures its ratio on them
        flags = [f"--quantize={scheme}", *calibration_flags(trial.calibration, folder), *args.flags]
    report = run([KERF, "convert", trial.model, "-o", path, *flags])
    if args.verbose:
        print(f"```\n{report}```\n")
    is_slow = scheme == SLOW
    actual = outputs(path, trial.held_out[: SLOW_INPUTS if is_slow else None])
    return Entry(f"kerf {scheme}", path, actual, check_claim(trial, path, report), is_slow)


def peer_entries(trial: Trial, folder: Path) -> list[Entry]:
    """Of ONNX Runtime's files, only the best by each measure."""
    plain = folder / "plain.tflite"
    run([KERF, "convert", trial.model, "-o", plain, "--skip-pass=winograd"])
    edge = trial.ai_edge_files(plain)
    ort = trial.onnxruntime_files()
    by_ratio = sorted(ort, key=lambda file: -snr_db(ort[file], trial.float_held_out))
    best = dict.fromkeys([by_ratio[0], max(by_ratio, key=lambda x: agreement(trial, ort[x]))])
    return [
        *(Entry(f"ai-edge-quantizer ({file.stem})", file, edge[file]) for file in edge),
        *(Entry(f"ONNX Runtime ({file.stem})", file, ort[file]) for file in best),
    ]


def latencies_ms(trial: Trial, entries: list[Entry], runs: int) -> list[float]:
    runners = [load(entry.path, trial.held_out[0]) for entry in entries]
    times: list[list[float]] = [[] for _ in entries]
    for turn in range(runs):
        for entry, runner, own in zip(entries, runners, times, strict=True):
            if turn < SLOW_RUNS or not entry.is_slow:
                own.append(runner.run_ms())
    return [statistics.median(own) for own in times]


def print_entries(trial: Trial, entries: list[Entry], runs: int) -> None:
    times = [f"{x:.1f}" for x in latencies_ms(trial, entries, runs)] if runs else None
    measure, style = ("Top-1 agreement", ".1%") if trial.is_classifier else ("Mean cosine", ".4f")
    print_header(trial.folder.name, "Inputs", measure, "Ratio (dB)", "Size (MB)", "Latency (ms)")
    for i, entry in enumerate(entries):
        print_row(
            entry.label,
            str(len(entry.outputs)),
            format(agreement(trial, entry.outputs), style),
            f"{snr_db(entry.outputs, trial.float_held_out):.1f}",
            f"{entry.path.stat().st_size / 1e6:.1f}",
            times[i] if times else "",
        )
    print()


def compare(name: str, args: argparse.Namespace, folder: Path) -> list[list[str]]:
    """Prints the model's table, and returns its rows for the table of kerf's claims."""
    trial = Trial(name)
    entries = []
    for scheme in args.schemes:
        try:
            entries.append(kerf_entry(trial, scheme, args, folder))
        except subprocess.CalledProcessError as error:
            raise SystemExit(f"{name}, {scheme}: {error}\n{error.stderr}") from None
    entries += [] if args.alone else peer_entries(trial, folder)
    print_entries(trial, entries, args.runs)
    rows = []
    for entry in entries:
        if entry.claim:
            held_out_db = snr_db(entry.outputs, trial.float_held_out)
            figures = entry.claim.printed_db, entry.claim.litert_db, held_out_db
            rows.append([f"{name}, {entry.label}", *(f"{x:.1f}" for x in figures)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--schemes", nargs="*", choices=SCHEMES, default=SCHEMES)
    parser.add_argument(
        "--flags", type=shlex.split, default=[], help="more for kerf, as in --flags='--min-snr 30'"
    )
    parser.add_argument("--runs", type=int, default=15, help="timings of each file; 0 for none")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--verbose", action="store_true", help="show what kerf prints")
    args = parser.parse_args()
    if missing := [name for name in args.models if not (TRAINED / name / "held_out.npz").exists()]:
        parser.error(f"{', '.join(missing)}: not among the models that `make trained` has made")

    claims = []
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            claims += compare(name, args, Path(folder))
    if claims:
        print_header("Ratio (dB)", "kerf prints", "LiteRT, same samples", "LiteRT, held out")
        for row in claims:
            print_row(*row)
        print()
    if args.runs:
        print(f"Medians of interleaved runs on one thread; {hardware()}.")
        print("ONNX Runtime's files run on ONNX Runtime, and the others on ai-edge-litert.\n")


if __name__ == "__main__":
    main()
