"""Race kerf's fastest accurate file against its peers', on trained models, and print a table.

Each side makes float and quantized files with the source's interface, and enters the fastest that
reaches FLOOR_DB on the held-out inputs. The peers are onnx2tf, and litert-torch with
ai-edge-quantizer. Their files are kept, so a second run is much quicker.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common import (
    KERF,
    PEERS,
    ROOT,
    Command,
    hardware,
    onnx2tf_command,
    print_header,
    print_row,
    run,
)
from kerf.verification.measures import snr_db
from quantization import MODELS
from runner import Runner
from trials import Trial, calibration_flags, refresh

FLOOR_DB = 20
SCHEMES = ("dynamic", "int8")
ONNX2TF_KINDS = ("float32", "dynamic_range_quant", "integer_quant")
TRIALS, RUNS = 5, 31


@dataclass(frozen=True)
class Entrant:
    label: str
    runner: Runner
    decibels: float


def attempt(command: Command) -> None:
    """A peer that fails keeps the files that it has made so far."""
    try:
        run(command)
    except subprocess.CalledProcessError as error:
        print(error.stderr[-500:], file=sys.stderr)


def onnx2tf_files(trial: Trial) -> dict[str, Path]:
    folder = trial.folder / "onnx2tf"

    def fill() -> None:
        with tempfile.TemporaryDirectory(dir=folder) as name:
            work = Path(name)
            flags: Command = ["-odrqt", "-oiqt", "-kat", *trial.calibration[0]]
            for input_name, samples in np.load(trial.data[0]).items():
                np.save(work / input_name, samples)
                flags += ["-cind", input_name, work / f"{input_name}.npy", "0", "1"]
            attempt(onnx2tf_command(trial.model, work, *flags))
            for kind in ONNX2TF_KINDS:
                for file in work.glob(f"out/model_{kind}.tflite"):
                    shutil.move(file, folder / f"{kind}.tflite")

    refresh(folder, [PEERS / "onnx2tf" / "digest", trial.model, trial.data[0]], fill)
    return {f"onnx2tf {file.stem}": file for file in folder.glob("*.tflite")}


def litert_torch_files(trial: Trial) -> dict[str, Path]:
    folder = trial.folder / "litert-torch"
    converter, quantizer = PEERS / "litert-torch", PEERS / "ai-edge-quantizer"
    scripts = [
        ROOT / "bench" / f"{x}.py" for x in ("export_trained_litert_torch", "quantize_ai_edge")
    ]

    def fill() -> None:
        plain = folder / "float.tflite"
        attempt([converter / "bin" / "python", scripts[0], trial.folder.name, plain])
        attempt(
            [quantizer / "bin" / "python", scripts[1], "--dynamic", plain, trial.data[0], folder]
        )

    digests = [converter / "digest", quantizer / "digest"]
    refresh(folder, [*digests, *scripts, trial.model, trial.data[0]], fill)
    return {f"litert-torch {file.stem}": file for file in folder.glob("*.tflite")}


def kerf_files(trial: Trial, folder: Path) -> dict[str, Path]:
    samples = calibration_flags(trial.calibration, folder)
    files = {name: folder / f"{name}.tflite" for name in ("float", *SCHEMES)}
    for name, path in files.items():
        flags = [] if name == "float" else ["--quantize", name, *samples]
        run([KERF, "convert", trial.model, "-o", path, *flags])
    return files


def by_speed(trial: Trial, files: dict[str, Path]) -> Iterator[tuple[str, Runner]]:
    runners = {}
    for label, path in files.items():
        try:
            runners[label] = Runner(path, trial.held_out[0])
        except (ValueError, RuntimeError) as error:
            print(f"{path} does not run: {error}", file=sys.stderr)
    least = {label: min(r.run_ms() for _ in range(TRIALS)) for label, r in runners.items()}
    return ((label, runners[label]) for label in sorted(least, key=least.__getitem__))


def fastest(trial: Trial, files: dict[str, Path]) -> Entrant:
    for label, runner in by_speed(trial, files):
        dtypes = [x.dtype for x in runner.feeds]  # a peer may narrow the integers
        typed = (
            {k: x.astype(t) for (k, x), t in zip(s.items(), dtypes, strict=True)}
            for s in trial.held_out
        )
        found = np.concatenate([runner.run(sample)[0] for sample in typed])
        if (decibels := snr_db(found, trial.float_held_out)) >= FLOOR_DB:
            return Entrant(label, runner, decibels)
    raise SystemExit(f"{trial.folder.name}: none of {', '.join(files)} reaches {FLOOR_DB} dB")


def warm_ms(entrant: Entrant) -> float:
    entrant.runner.run_ms()  # the other has emptied the caches
    return entrant.runner.run_ms()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"default: {' '.join(MODELS)}")
    print_header("Model", "kerf's file", "dB", "ms", "The peers' file", "dB", "ms", "Ratio")
    ratios = []
    for name in parser.parse_args().models:
        trial = Trial(name)
        theirs = fastest(trial, onnx2tf_files(trial) | litert_torch_files(trial))
        with tempfile.TemporaryDirectory() as folder:
            ours = fastest(trial, kerf_files(trial, Path(folder)))
            times = [(warm_ms(ours), warm_ms(theirs)) for _ in range(RUNS)]
        ratios.append(statistics.median(first / second for first, second in times))
        cells: list[str] = []
        for entrant, own in zip((ours, theirs), zip(*times, strict=True), strict=True):
            cells += [entrant.label, f"{entrant.decibels:.1f}", f"{statistics.median(own):.2f}"]
        print_row(name, *cells, f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean of {len(ratios)}: {statistics.geometric_mean(ratios):.2f}.")
    print(f"Medians of interleaved runs on one thread; {hardware()}.\n")


if __name__ == "__main__":
    main()
