"""SmolLM2-135M-Instruct on LiteRT-LM, beside litert-torch's files; and as a plain .tflite file,
beside ONNX Runtime. `make bench-language-models` makes the source and the peer's files.

Times are of one thread's CPU, and the files take turns. KL is from the logits of the files
themselves, on text that no calibration saw. With --billion, it instead converts a model of a
billion seeded parameters, for the memory that this takes.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.options import CpuOptions, Options
from onnx import TensorProto

from common import KERF, PEERS, hardware, peak_bytes, print_header, print_row
from decoders import synthetic
from kerf.verification.runtimes import ort
from kerf.verification.runtimes.litert_lm import LiteRTLM, tflite_of
from kerf.verification.settings import Array

CONTEXT, LONG, SHORT, REPLY, PLAIN_CONTEXT, SCORED = 1024, 400, 30, 32, 512, 512
SCHEMES = ["dynamic", "int4"]
BASELINE = "dynamic_wi8_afp32"
TEXTS = {
    "Python's manual": topics["types"],
    "the GPL": Path("/usr/share/common-licenses/GPL-3").read_text()[400:],
}


def convert(source: Path, path: Path, scheme: str, *flags: str) -> None:
    start = time.perf_counter()
    peak = peak_bytes(
        [KERF, "convert", source, "-o", path, "--quantize", scheme, *flags], path.parent
    )
    seconds = time.perf_counter() - start
    print_row(path.name, f"{seconds:.1f}", f"{peak / 1e6:.0f}", f"{path.stat().st_size / 1e6:.1f}")


def write_billion(folder: Path) -> Path:
    """With the widths and the vocabulary of Llama 3.2 1B."""
    with (folder / "model.data").open("wb") as data:

        def store(array: Array, name: str) -> TensorProto:
            tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=array.shape)
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": "model.data", "offset": data.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            data.write(np.ascontiguousarray(array).data)
            return tensor

        model = synthetic.build(21, heads=32, kv_heads=8, width=64, tokens=128_256, store=store)
    return synthetic.save(folder, model)


def cpu_ms(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return 1000 * (time.process_time() - start), result


def median_ratio(times: Sequence[float], baseline: Sequence[float]) -> str:
    """Each is divided by the baseline's of the same round."""
    ratio = statistics.median(a / b for a, b in zip(times, baseline, strict=True))
    return f"{statistics.median(times):.1f} ({ratio:.2f})"


# ---- Accuracy ----


def first_tokens(runtime: LiteRTLM, text: str, count: int) -> list[int]:
    return runtime.encode(" ".join(text.split()))[:count]


def source_feeds(session: Any, tokens: Sequence[int], past: int) -> dict[str, Array]:
    """For Optimum's export, with a cache of zeros."""
    feeds = {
        value.name: np.zeros((1, value.shape[1], past, value.shape[3]), np.float32)
        for value in session.get_inputs()
        if len(value.shape) == 4
    }
    total = past + len(tokens)
    return feeds | {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(past, total)[None],
    }


class Decode:
    """A file's signature `decode`, called as LiteRT-LM calls it, which shows no logits."""

    def __init__(self, path: Path) -> None:
        options = Options(cpu_options=CpuOptions(num_threads=1))
        self._model = model = CompiledModel.from_buffer(bytes(tflite_of(path)), options=options)
        self._details = model.get_input_tensor_details("decode")
        self._given = {n: model.create_input_buffer_by_name("decode", n) for n in self._details}
        outputs = model.get_output_tensor_details("decode")
        self._taken = {n: model.create_output_buffer_by_name("decode", n) for n in outputs}
        self._vocabulary = outputs["logits"]["shape"][-1]
        for name in self._given:
            self._write(name, 0)

    def _write(self, name: str, values: Any) -> None:
        details = self._details[name]
        array = np.broadcast_to(values, details["shape"]).astype(details["dtype"])
        self._given[name].write(array.reshape(-1).view(np.uint8))

    def __call__(self, token: int, position: int) -> Array:
        self._write("tokens", token)
        self._write("input_pos", position)
        if mask := self._details.get("mask"):
            seen = np.arange(mask["shape"][-1]) <= position
            self._write("mask", seen if mask["dtype"] == "bool" else np.where(seen, 0, -1e30))
        self._model.run_by_name("decode", self._given, self._taken)
        for name in self._given.keys() & self._taken.keys():
            self._given[name], self._taken[name] = self._taken[name], self._given[name]
        return np.array(self._taken["logits"].read(self._vocabulary, np.float32))


def log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def divergence(decode: Decode, tokens: Sequence[int], expected: Array) -> float:
    total = 0.0
    for position, token in enumerate(tokens):
        p, q = log_softmax(expected[position]), log_softmax(decode(token, position))
        total += np.exp(p) @ (p - q)
    return total / len(tokens)


# ---- Speed ----


def time_turn(runtime: LiteRTLM, text: str) -> tuple[float, float]:
    """Of the prefill, and of each token after it."""
    with runtime.session(REPLY) as session:
        prefill, _ = cpu_ms(lambda: session.run_prefill([text]))
        decode, pieces = cpu_ms(lambda: list(session.run_decode_async()))
    if len(pieces) < REPLY // 2:
        raise RuntimeError(f"a reply of {len(pieces)} tokens is too short to time")
    return prefill, decode / min(len(pieces) + 1, REPLY)  # a stop token has no text


def compare_chats(session: Any, files: dict[str, Path], rounds: int) -> None:
    runtimes = {name: LiteRTLM(path) for name, path in files.items()}
    first = runtimes[BASELINE]
    prompts = [first.decode(first_tokens(first, TEXTS["the GPL"], n)) for n in (LONG, SHORT)]
    times: dict[str, list[list[float]]] = defaultdict(list)
    for _ in range(1 + rounds):  # the first is to warm up
        for name, runtime in runtimes.items():
            times[name].append([ms for text in prompts for ms in time_turn(runtime, text)])
    texts = [first_tokens(first, text, SCORED) for text in TEXTS.values()]
    del runtimes, first
    expected = [session.run(["logits"], source_feeds(session, t, 0))[0][0] for t in texts]

    print(f"\nOn LiteRT-LM, with a context of {CONTEXT}: ms, and the ratio to {BASELINE}\n")
    speeds = [f"{what} {n}" for n in (LONG, SHORT) for what in ("Prefill of", "Token after")]
    print_header("File", "MB", *(f"KL, {name}" for name in TEXTS), *speeds)
    for name, path in files.items():
        decode = Decode(path)
        errors = [divergence(decode, *pair) for pair in zip(texts, expected, strict=True)]
        columns = (np.array(times[each][1:]).T for each in (name, BASELINE))
        print_row(
            name,
            f"{path.stat().st_size / 1e6:.1f}",
            *(f"{error:.3f}" for error in errors),
            *map(median_ratio, *columns),
        )


def compare_plain(session: Any, path: Path, rounds: int) -> None:
    """The cache is copied in and out, as the source's interface has it."""
    feeds = source_feeds(session, [1], PLAIN_CONTEXT)
    runner = Interpreter(str(path), num_threads=1).get_signature_runner()
    calls = {
        "ONNX Runtime, float": partial(session.run, None, feeds),
        "kerf dynamic": partial(runner, **feeds),
    }
    times = defaultdict(list)
    for _ in range(1 + 4 * rounds):
        for name, call in calls.items():
            times[name].append(cpu_ms(call)[0])
    print(f"\nA plain file, for a token after {PLAIN_CONTEXT}\n")
    print_header("File", "ms")
    for name in calls:
        print_row(name, median_ratio(times[name][1:], times["ONNX Runtime, float"][1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    made = PEERS / "out" / "language-models"
    parser.add_argument("--source", type=Path, default=made / "source" / "model.onnx")
    parser.add_argument("--peer", type=Path, default=made, help="has RECIPE.litertlm")
    parser.add_argument("--keep", type=Path, help="a folder for kerf's files; those in it are used")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--billion", nargs="+", choices=SCHEMES, metavar="SCHEME")
    args = parser.parse_args()
    print(f"{hardware()}\n")
    print_header("Conversion", "s", "Peak MB", "MB")
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        if args.billion:
            source = write_billion(Path(scratch))
            for scheme in args.billion:
                convert(
                    source, folder / f"billion-{scheme}.litertlm", scheme, f"--context={CONTEXT}"
                )
            return
        ours = {scheme: folder / f"{scheme}.litertlm" for scheme in SCHEMES}
        for scheme, path in ours.items():
            if not path.exists():
                convert(args.source, path, scheme, f"--context={CONTEXT}")
        if not (plain := folder / "dynamic.tflite").exists():
            convert(args.source, plain, "dynamic")
        files = {BASELINE: args.peer / f"{BASELINE}.litertlm"}
        files |= {path.stem: path for path in sorted(args.peer.glob("*.litertlm"))}
        files |= {f"kerf {scheme}": path for scheme, path in ours.items()}
        session = ort.start(args.source, optimized=True)
        compare_chats(session, files, args.rounds)
        compare_plain(session, plain, args.rounds)


if __name__ == "__main__":
    main()
