"""Time kerf's own evaluator beside ONNX Runtime on one thread, and print the worst first.

Each family of ops is one node, called from Python on a small and on a large input. Each corpus
model is a whole `kerf run`, start-up included, against a session that is warm.
"""

import argparse
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import kerf
from common import CORPUS, KERF, hardware, print_header, print_row, run
from latency import load_sample
from runner import Array
from trials import Session

RUNS = 5
SIDES = {"small": 8, "large": 128}
CHANNELS = 64

# Each takes an image x, of the shape [2, CHANNELS, side, side].
FAMILIES = {
    "arithmetic": "y = Add(x, x)",
    "broadcast arithmetic": "y = Mul(x, scales)",
    "comparison and select": "m = Less(x, scales) y = Where(m, x, scales)",
    "cast": "y = Cast<to=6>(x)",
    "clamp": "y = Relu(x)",
    "abs": "y = Abs(x)",
    "square root": "y = Sqrt(x)",
    "exp": "y = Exp(x)",
    "log": "y = Log(x)",
    "sine": "y = Sin(x)",
    "tanh": "y = Tanh(x)",
    "erf": "y = Erf(x)",
    "power": "y = Pow(x, scales)",
    "sum along rows": "y = ReduceSum(x, last)",
    "sum across rows": "y = ReduceSum(x, second)",
    "maximum": "y = ReduceMax(x, last)",
    "arg-max along rows": "y = ArgMax<axis=-1>(x)",
    "arg-max across rows": "y = ArgMax<axis=1>(x)",
    "running sum": "y = CumSum(x, three)",
    "top-k": "f = Flatten(x) y, i = TopK(f, five)",
    "softmax along rows": "y = Softmax(x)",
    "softmax across rows": "y = Softmax<axis=1>(x)",
    "log-softmax": "y = LogSoftmax(x)",
    "norm": "y = InstanceNormalization(x, vector, vector)",
    "matrix product": "y = MatMul(x, x)",
    "convolution": "y = Conv<pads=[1,1,1,1]>(x, filter)",
    "depthwise convolution": f"y = Conv<group={CHANNELS}, pads=[3,3,3,3]>(x, taps)",
    "transposed convolution": "y = ConvTranspose<strides=[2,2]>(x, filter)",
    "max pool": "y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x)",
    "average pool": "y = AveragePool<kernel_shape=[3,3], strides=[2,2]>(x)",
    "nearest resize": "y = Resize(x, , twice)",
    "linear resize": 'y = Resize<mode="linear">(x, , twice)',
    "transpose": "y = Transpose<perm=[0,2,3,1]>(x)",
    "concatenation": "y = Concat<axis=1>(x, x)",
    "pad": "y = Pad(x, margins)",
    "gather": "y = Gather<axis=1>(x, channels)",
}


def positive(*shape: int) -> Array:
    return np.random.default_rng(0).uniform(0.1, 2, shape).astype(np.float32)


CONSTANTS = {
    "scales": positive(CHANNELS, 1, 1),
    "vector": positive(CHANNELS),
    "filter": positive(CHANNELS, CHANNELS, 3, 3),
    "taps": positive(CHANNELS, 1, 7, 7),
    "twice": np.array([1, 1, 2, 2], np.float32),
    "last": np.array([3]),
    "second": np.array([1]),
    "three": np.array(3),
    "five": np.array([5]),
    "margins": np.array([0, 0, 1, 1] * 2),
    "channels": np.arange(CHANNELS)[::-1],
}


def one_node(body: str, x: Array, path: Path) -> Path:
    header = '<ir_version: 9, opset_import: ["": 18]>'
    model = onnx.parser.parse_model(f"{header} g (float{list(x.shape)} x) => (y) {{ {body} }}")
    model.graph.output[0].ClearField("type")
    used = (name for name in CONSTANTS if name in body.partition("(")[2])
    model.graph.initializer.extend(onnx.numpy_helper.from_array(CONSTANTS[n], n) for n in used)
    onnx.save(model, path)
    return path


def race(ours: Callable[[], float], theirs: Session) -> tuple[float, float]:
    ours()
    kerf_ms, peer_ms = zip(*((ours(), theirs.run_ms()) for _ in range(RUNS)), strict=True)
    return statistics.median(kerf_ms), statistics.median(peer_ms)


def race_family(body: str, side: int, folder: Path) -> tuple[float, float]:
    x = positive(2, CHANNELS, side, side)
    path = one_node(body, x, folder / "node.onnx")
    function = kerf.load(path)

    def call_ms() -> float:
        start = time.thread_time()
        function(x).eval()
        return 1000 * (time.thread_time() - start)

    return race(call_ms, Session(path, {"x": x}))


def children_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)


def race_model(model: Path, folder: Path) -> tuple[float, float]:
    inputs = load_sample(model).inputs
    for index, x in enumerate(inputs.values()):
        np.save(folder / f"{index}.npy", x)
    feeds = [f"--feed={name}={folder / str(index)}.npy" for index, name in enumerate(inputs)]

    def command_ms() -> float:
        start = children_ms()
        run([KERF, "run", model, "-o", folder / "outputs", *feeds])
        return children_ms() - start

    return race(command_ms, Session(model, inputs))


def print_races(title: str, races: dict[str, tuple[float, float]]) -> None:
    ratios = {name: ours / theirs for name, (ours, theirs) in races.items()}
    print_header(title, "kerf (ms)", "ONNX Runtime (ms)", "Ratio")
    for name in sorted(races, key=lambda name: -ratios[name]):
        print_row(name, *(f"{ms:.3g}" for ms in races[name]), f"{ratios[name]:.1f}")
    print(f"\nGeometric mean of {len(races)}: {statistics.geometric_mean(ratios.values()):.1f}.\n")


def main() -> None:
    parts = [*SIDES, "models"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in parser.parse_args().part or parts:
            if part == "models":
                models = sorted(CORPUS.glob("*.onnx"))
                print_races("Model", {model.stem: race_model(model, folder) for model in models})
            else:
                races = {k: race_family(body, SIDES[part], folder) for k, body in FAMILIES.items()}
                print_races(f"Family, {part} input", races)
    print(f"Medians of processor time; {hardware()}.\n")


if __name__ == "__main__":
    main()
