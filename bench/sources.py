"""Time the PyTorch and LiteRT readers, and their output, and print a Markdown table.

An archive is compared with the same model as ONNX, and a rewritten .tflite with its source.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from common import CORPUS, KERF, elapsed_ms, hardware, peer_output, print_header, print_row, run
from latency import PEER_NAMES, load_sample
from runner import Array, Runner, in_turns

CONVERSIONS = 9


def converted(source: Path, inputs: dict[str, Array], folder: Path) -> Runner:
    run([KERF, "convert", source, "-o", path := folder / f"{source.suffix[1:]}.tflite"])
    runner = Runner(path, inputs)
    path.unlink()  # it stays mapped
    return runner


def conversion_ratio(archive: Path, model: Path, folder: Path) -> float:
    def time_of(source: Path) -> float:
        return elapsed_ms([KERF, "convert", source, "-o", path := folder / "timed.tflite"], path)

    return statistics.median(time_of(archive) / time_of(model) for _ in range(CONVERSIONS))


def rewriting_ratio(
    source: Path, inputs: dict[str, Array], seconds: float, folder: Path
) -> float | None:
    try:
        theirs = Runner(source, inputs)
    except (OSError, ValueError, RuntimeError):  # the file is missing, or does not load or run
        return None
    return in_turns(converted(source, inputs, folder), theirs, seconds)[1]


def ratios(model: Path, seconds: float, folder: Path) -> list[float | None]:
    archive, inputs = model.with_suffix(".pt2"), load_sample(model).inputs
    ours, theirs = (converted(source, inputs, folder) for source in (archive, model))
    return [
        conversion_ratio(archive, model, folder),
        in_turns(ours, theirs, seconds)[1],
        *(rewriting_ratio(peer_output(p, model), inputs, seconds, folder) for p in PEER_NAMES),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: the whole corpus")
    parser.add_argument("--seconds", type=float, default=1, help="to spend on each race")
    args = parser.parse_args()

    rewritten = (f"Latency, {peer}'s file rewritten" for peer in PEER_NAMES)
    print_header("Model", "Converting, .pt2 to ONNX", "Latency, .pt2 to ONNX", *rewritten)
    rows = []
    for model in args.models or sorted(CORPUS.glob("*.onnx")):
        with tempfile.TemporaryDirectory() as name:
            rows.append(ratios(model, args.seconds, Path(name)))
        print_row(model.stem, *(f"{ratio:.2f}" if ratio else "no file" for ratio in rows[-1]))
    columns = [list(filter(None, column)) for column in zip(*rows, strict=True)]
    for title, summary in (("Geometric mean", statistics.geometric_mean), ("Worst", max)):
        print_row(title, *(f"{summary(column):.2f}" if column else "" for column in columns))
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
