"""Print what LiteRT's kernels take for each unit of work, in nanoseconds, as a Markdown table.

These give the rates in src/passes/quantize/latency.c. Each is the difference between a long and a
short chain of one op, or a least-squares fit to such differences, on one thread.
"""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from common import KERF, hardware, print_header, print_row, run
from runner import Runner
from trials import parse_chain

SHORT, LONG = 2, 6
RUNS = 15
INTEGER = ["--integer-only", "--min-snr=0", "--io-type"]
SCHEMES = {
    "float": [],
    "16 bits": ["--quantize=int16x8", *INTEGER, "int16"],
    "8 bits": ["--quantize=int8", *INTEGER, "int8"],
}
MAPS = [(112, 16), (56, 32), (28, 96), (14, 240), (7, 576), (1, 1024)]  # side, channels
# XNNPACK joins a chain of 8-bit functions into one table, so a product comes between them.
ELEMENTWISE = {
    "sum": "{y} = Add({x}, x0)",
    "multiplication": "{y} = Mul({x}, x0)",
    "function and multiplication": "{y}s = Sigmoid({x}) {y} = Mul({y}s, x0)",
}


def chain_ns(step: str, count: int, side: int, filters: tuple[int, ...], flags: list[str]) -> float:
    rng = np.random.default_rng(0)
    shape = 1, filters[0], side, side
    steps = " ".join(step.format(x=f"x{i}", y=f"x{i + 1}", w=f"w{i}") for i in range(count))
    kind = f"float{list(shape)}"
    model = parse_chain(kind, steps, count)
    for i in range(count):
        weights = rng.standard_normal(filters, np.float32) / np.float32(np.prod(filters[1:]) ** 0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{i}"))
    x = rng.standard_normal(shape, np.float32)
    with tempfile.TemporaryDirectory() as name:
        source, data, path = (Path(name, file) for file in ("m.onnx", "x.npy", "m.tflite"))
        onnx.save(model, source)
        np.save(data, x)
        flags = [*flags, f"--calibration={data}"] if flags else []
        run(
            [
                KERF,
                "convert",
                source,
                "-o",
                path,
                "--channels-last=x0",
                f"--channels-last=x{count}",
                *flags,
            ]
        )
        runner = Runner(path, {"x0": x})
        return 1e6 * statistics.median(runner.run_ms() for _ in range(RUNS))


def step_ns(step: str, side: int, filters: tuple[int, ...], flags: list[str]) -> float:
    long, short = (chain_ns(step, count, side, filters, flags) for count in (LONG, SHORT))
    return (long - short) / (LONG - SHORT)


def fit(work: list[list[int]], times: list[float]) -> NDArray[np.float64]:
    """The rates that give the least relative errors."""
    shares = np.array(work) / np.array(times)[:, None]
    return np.asarray(np.linalg.lstsq(shares, np.ones(len(times)))[0], np.float64)


def rates(flags: list[str]) -> list[float]:
    layer = "{y} = Conv({x}, {w})"
    pointwise = fit(
        [[side**2 * c * c, c * c, side**2 * c] for side, c in MAPS],
        [step_ns(layer, side, (c, c, 1, 1), flags) for side, c in MAPS],
    )
    windows = [(side, c, size) for side, c in MAPS[1:4] for size in (3, 5)]
    depthwise = fit(
        [[side**2 * c * size**2, side**2 * c] for side, c, size in windows],
        [
            step_ns(
                f"{{y}} = Conv<group={c}, pads={[size // 2] * 4}>({{x}}, {{w}})",
                side,
                (c, 1, size, size),
                flags,
            )
            for side, c, size in windows
        ],
    )
    side, c = MAPS[2]
    others = [step_ns(step, side, (c,), flags) / (side**2 * c) for step in ELEMENTWISE.values()]
    return [*pointwise, *depthwise, *others]


def main() -> None:
    print_header("Kernels", "product", "weight", "result", "tap", "depthwise result", *ELEMENTWISE)
    for name, flags in SCHEMES.items():
        print_row(name, *(f"{rate:.2g}" for rate in rates(flags)))
    print(f"\n{hardware()}.\n")


if __name__ == "__main__":
    main()
