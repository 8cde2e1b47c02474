"""Time kerf's own evaluator beside ONNX Runtime or NumPy on one core, and print the worst first.

Each family of ops is one node, called from Python on a small and on a large input. Each corpus
model is a whole `kerf run`, start-up included, against a session that is warm. The interfaces are
repeated calls of whole functions from C and from Python, and Python's single ops.
"""

import argparse
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import kerf
from common import CORPUS, KERF, ROOT, Command, hardware, print_header, print_row, run
from latency import load_sample
from runner import Array
from trials import Session, parse_chain

RUNS = 5
TURN_MS = 5  # what is quicker is repeated for so long, to be timed with warm caches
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


def repeated_ms(call: Callable[[], object]) -> float:
    start, calls = time.thread_time(), 0
    while not calls or 1000 * (time.thread_time() - start) < TURN_MS:
        call()
        calls += 1
    return 1000 * (time.thread_time() - start) / calls


def race(ours: Callable[[], float], theirs: Callable[[], object]) -> tuple[float, float]:
    ours()
    kerf_ms, peer_ms = zip(*((ours(), repeated_ms(theirs)) for _ in range(RUNS)), strict=True)
    return statistics.median(kerf_ms), statistics.median(peer_ms)


def session_call(model: Path, inputs: dict[str, Array]) -> Callable[[], object]:
    return partial(Session(model, inputs).session.run, None, inputs)


def race_python_call(model: Path, x: Array) -> tuple[float, float]:
    """Neither side copies the input."""
    function, tensor = kerf.load(model), kerf.from_dlpack(x)
    ours = partial(repeated_ms, lambda: function(tensor).eval())
    return race(ours, session_call(model, {function.input_names[0]: x}))


def race_c_call(model: Path, x: Array, calls: int) -> tuple[float, float]:
    command: Command = [KERF.with_name("time_calls"), model, str(calls), *map(str, x.shape)]
    inputs = {kerf.load(model).input_names[0]: x}
    return race(lambda: float(run(command)), session_call(model, inputs))


def race_family(body: str, side: int, folder: Path) -> tuple[float, float]:
    x = positive(2, CHANNELS, side, side)
    return race_python_call(one_node(body, x, folder / "node.onnx"), x)


def perceptron(width: int, path: Path) -> Path:
    nodes = " ".join(f"p{i} = MatMul(x{i}, w{i}) x{i + 1} = Relu(p{i})" for i in range(3))
    model = parse_chain(f"float[batch,{width}]", nodes, 3)
    weights = (
        onnx.numpy_helper.from_array(positive(width, width) / (width + i), f"w{i}")
        for i in range(3)
    )
    model.graph.initializer.extend(weights)
    onnx.save(model, path)
    return path


def race_interfaces(folder: Path) -> dict[str, tuple[float, float]]:
    wide = perceptron(2048, folder / "wide.onnx")
    functions = {
        "digits": (ROOT / "examples" / "digits.onnx", positive(1, 1, 8, 8), 2000),
        "a perceptron, 2048 wide": (wide, positive(1, 2048), 20),
        "the same on 64 rows": (wide, positive(64, 2048), 5),
        "mobilenet_v3_large": (CORPUS / "mobilenet_v3_large.onnx", positive(1, 3, 224, 224), 5),
    }
    races = {}
    for name, (model, x, calls) in functions.items():
        races[f"C, a call of {name}"] = race_c_call(model, x, calls)
        races[f"Python, a call of {name}"] = race_python_call(model, x)

    def race_numpy(
        ours: Callable[[kerf.Tensor], object], theirs: Callable[[Array], object], x: Array
    ) -> tuple[float, float]:
        return race(partial(repeated_ms, partial(ours, kerf.from_dlpack(x))), partial(theirs, x))

    for count in (16, 1 << 22):
        races[f"Python, one sum of {count:,} (NumPy)"] = race_numpy(
            lambda x: (x + x).eval(), lambda x: x + x, positive(count)
        )
    races["Python, the rows of a lazy tensor (NumPy)"] = race_numpy(
        lambda x: [row.eval() for row in kerf.exp(x)],
        lambda x: [row.copy() for row in np.exp(x)],
        positive(1000, 1000),
    )
    return races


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

    return race(command_ms, session_call(model, inputs))


def print_races(title: str, races: dict[str, tuple[float, float]]) -> None:
    ratios = {name: ours / theirs for name, (ours, theirs) in races.items()}
    print_header(title, "kerf (ms)", "Peer (ms)", "Ratio")
    for name in sorted(races, key=lambda name: -ratios[name]):
        print_row(name, *(f"{ms:.3g}" for ms in races[name]), f"{ratios[name]:.1f}")
    print(f"\nGeometric mean of {len(races)}: {statistics.geometric_mean(ratios.values()):.1f}.\n")


def main() -> None:
    parts = [*SIDES, "models", "interfaces"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in parser.parse_args().part or parts:
            if part == "models":
                models = sorted(CORPUS.glob("*.onnx"))
                print_races("Model", {model.stem: race_model(model, folder) for model in models})
            elif part == "interfaces":
                print_races("Interface", race_interfaces(folder))
            else:
                races = {k: race_family(body, SIDES[part], folder) for k, body in FAMILIES.items()}
                print_races(f"Family, {part} input", races)
    print(f"Medians of processor time; {hardware()}.\n")


if __name__ == "__main__":
    main()
