"""Time an LSTM that gives its whole sequence, at two lengths, and print a Markdown table."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import onnx

from common import KERF, hardware, print_header, print_row, run
from trials import load

WIDTH = 128
LENGTHS = (400, 4000)
RUNS = 15
TARGETS = {"LiteRT": "kerf.tflite", "OpenVINO": "kerf.xml"}


def lstm(steps: int | str) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        lstm (float[{steps},1,{WIDTH}] x) => (float[{steps},1,1,{WIDTH}] y) {{
            y = LSTM<hidden_size={WIDTH}>(x, w, r) }}""")
    rng = np.random.default_rng(0)
    for name in "wr":
        weights = rng.standard_normal((1, 4 * WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


def times_ms(steps: int, is_dynamic: bool, folder: Path) -> dict[str, float]:
    paths = {"ONNX Runtime": folder / "source.onnx"}
    onnx.save(lstm("steps" if is_dynamic else steps), paths["ONNX Runtime"])
    for target, name in TARGETS.items():
        paths[target] = folder / name
        run([KERF, "convert", paths["ONNX Runtime"], "-o", paths[target]])
    feeds = {"x": np.random.default_rng(1).standard_normal((steps, 1, WIDTH), np.float32)}
    runners = {name: load(path, feeds) for name, path in paths.items()}
    rounds = [[runner.run_ms() for runner in runners.values()] for _ in range(RUNS)]
    return dict(zip(runners, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def main() -> None:
    short, long = LENGTHS
    print_header("File", f"{short} steps (ms)", f"{long} steps (ms)", "Growth", "To ONNX Runtime")
    for is_dynamic in (False, True):
        with tempfile.TemporaryDirectory() as name:
            few, many = (times_ms(steps, is_dynamic, Path(name)) for steps in LENGTHS)
        for target in few:
            ratios = many[target] / few[target], many[target] / many["ONNX Runtime"]
            figures = (f"{x:.2f}" for x in (few[target], many[target], *ratios))
            print_row(f"{target}, {'dynamic' if is_dynamic else 'static'}", *figures)
    print(f"\nMedians of interleaved runs on one thread; {hardware()}.\n")


if __name__ == "__main__":
    main()
