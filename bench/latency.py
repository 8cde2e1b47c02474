"""Compare the latency of kerf's output with its peers', and print Markdown tables.

Each peer's file is raced against a kerf file with the same input and output layouts, and
with static shapes where the peer's are static.
"""

import argparse
import statistics
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from common import CORPUS, KERF, hardware, peer_output, print_header, print_row, run
from runner import Array, Runner, channels_last, error_share, in_turns

PEER_NAMES = ("onnx2tf", "litert-torch")
MAX_ERROR = 1e-3  # of the output's range, against PyTorch; a file that is further off is wrong


@dataclass(frozen=True)
class Sample:
    inputs: dict[str, Array]
    outputs: dict[str, Array]


@dataclass(frozen=True)
class Race:
    kerf_ms: float
    ratio: float
    peer_is_right: bool


def load_sample(model: Path) -> Sample:
    graph = onnx.load(model).graph
    arrays = np.load(model.with_suffix(".npz"))
    return Sample(*({v.name: arrays[v.name] for v in side} for side in (graph.input, graph.output)))


def convert(model: Path, flags: list[str], folder: Path) -> Path:
    path = folder / "kerf.tflite"
    run([KERF, "convert", model, "-o", path, *flags])
    return path


def turned_outputs(runner: Runner, sample: Sample) -> tuple[list[str], float]:
    """The outputs that come channels-last, and the largest error."""
    turned, worst = [], 0.0
    results = runner.runtime.results()
    for actual, (name, expected) in zip(results, sample.outputs.items(), strict=True):
        errors = [error_share(actual, layout) for layout in (expected, channels_last(expected))]
        if errors[1] < errors[0]:
            turned.append(name)
        worst = max(worst, min(errors))
    return turned, worst


def race(model: Path, sample: Sample, peer: Path, seconds: float, folder: Path) -> Race | None:
    try:
        theirs = Runner(peer, sample.inputs)
        turned, peer_error = turned_outputs(theirs, sample)
    except (OSError, ValueError, RuntimeError):  # the file is missing, or does not load or run
        return None
    flags = [f"--channels-last={name}" for name in theirs.turned + turned]
    flags += [f"--shape={name}={sample.inputs[name].shape}" for name in theirs.fixed]
    path = convert(model, flags, folder)
    ours = Runner(path, sample.inputs)
    if turned_outputs(ours, sample)[1] > MAX_ERROR:
        raise SystemExit(f"{model.stem}: kerf's output is wrong")

    return Race(*in_turns(ours, theirs, seconds), peer_error <= MAX_ERROR)


def print_races(races: dict[str, dict[str, Race | None]]) -> None:
    """A file that is wrong, or that does not run, is no rival."""
    print_header("Model", "kerf (ms)", *(f"To {peer}" for peer in PEER_NAMES), "To the faster")
    hardest = []
    for name, own in races.items():
        cells = [
            "no file" if r is None else f"{r.ratio:.2f}" if r.peer_is_right else "wrong"
            for r in own.values()
        ]
        rivals = [r for r in own.values() if r and r.peer_is_right]
        if r := max(rivals, key=lambda r: r.ratio, default=None):
            hardest.append(r.ratio)
            print_row(name, f"{r.kerf_ms:.1f}", *cells, f"{r.ratio:.2f}")
        else:
            print_row(name, "", *cells, "")
    if hardest:
        mean = statistics.geometric_mean(hardest)
        print(f"\nGeometric mean of {len(hardest)}: {mean:.2f}. Worst: {max(hardest):.2f}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: the whole corpus")
    parser.add_argument("--seconds", type=float, default=2, help="to spend on each race")
    args = parser.parse_args()

    races: dict[str, dict[str, Race | None]] = {}
    outside: dict[str, Counter[str]] = {}
    for model in args.models or sorted(CORPUS.glob("*.onnx")):
        sample = load_sample(model)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            runner = Runner(convert(model, [], folder), sample.inputs)
            outside[model.stem] = Counter(runner.runtime.outside_xnnpack())
            races[model.stem] = {
                peer: race(model, sample, peer_output(peer, model), args.seconds, folder)
                for peer in PEER_NAMES
            }

    print_races(races)
    print_row("Model", "Ops outside XNNPACK")
    print_row("---", "---")
    for model_name, ops in outside.items():
        print_row(
            model_name, ", ".join(f"{op} {count}" for op, count in ops.most_common()) or "none"
        )
    print(f"\nMedians of interleaved runs on one thread; {hardware()}.")


if __name__ == "__main__":
    main()
