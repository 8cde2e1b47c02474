"""SmolLM2-135M-Instruct on OpenVINO GenAI, beside optimum-intel's int8 folder. Run it with .genai
on PYTHONPATH; `make bench-language-models` does, and makes the source and the peer's folder.

Times are of one thread's CPU, and the folders take turns. KL is from the stateful model's logits at
the runtime's default precisions, on text that no calibration saw.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import openvino_genai as genai

from common import KERF, PEERS, hardware, print_header, print_row, run
from kerf.verification.runtimes import ort
from kerf.verification.settings import Array
from language_models import (
    LONG,
    REPLY,
    SCHEMES,
    SCORED,
    SHORT,
    TEXTS,
    cpu_ms,
    log_softmax,
    median_ratio,
    source_feeds,
)

BASELINE = "optimum-intel int8"
ONE_THREAD = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
BACKENDS = {"paged attention": "PA", "stateful": "SDPA"}


class Stopwatch(genai.StreamerBase):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.times = [time.process_time()]

    def write(self, _: Any) -> Any:
        self.times.append(time.process_time())
        return genai.StreamingStatus.RUNNING

    def end(self) -> None:
        pass


def time_turn(pipeline: Any, prompt: Array) -> tuple[float, float]:
    """Of the first token, and of each after it."""
    watch = Stopwatch()
    pipeline.generate(ov.Tensor(prompt), max_new_tokens=REPLY, ignore_eos=True, streamer=watch)
    first, *later = (1000 * (end - start) for start, end in pairwise(watch.times))
    return first, sum(later) / len(later)


def compare_speeds(folders: dict[str, Path], tokenizer: Any, backend: str, rounds: int) -> None:
    pipelines = {
        name: genai.LLMPipeline(
            folder, tokenizer, "CPU", ATTENTION_BACKEND=BACKENDS[backend], **ONE_THREAD
        )
        for name, folder in folders.items()
    }
    generator = np.random.default_rng(0)
    times = defaultdict(list)
    for _ in range(1 + rounds):  # the first is to warm up
        # New ones each time, since paged attention would remember a prompt.
        prompts = [generator.integers(100, 10000, (1, count)) for count in (LONG, SHORT)]
        for name, pipeline in pipelines.items():
            times[name].append([ms for prompt in prompts for ms in time_turn(pipeline, prompt)])
    print(f"\nOn OpenVINO GenAI, {backend}: ms, and the ratio to {BASELINE}\n")
    speeds = [f"{what} {n}" for n in (LONG, SHORT) for what in ("Prefill of", "Token after")]
    print_header("Folder", *speeds)
    for name in folders:
        columns = (np.array(times[each][1:]).T for each in (name, BASELINE))
        print_row(name, *map(median_ratio, *columns))


def compare_steps(folders: dict[str, Path], tokenizer: Any, rounds: int) -> None:
    """The folders take turns at every token, so that the machine's other work affects all alike."""
    config = genai.SchedulerConfig()
    pipelines = {
        name: genai.ContinuousBatchingPipeline(folder, tokenizer, config, "CPU", **ONE_THREAD)
        for name, folder in folders.items()
    }
    times: dict[str, dict[int, list[float]]] = {name: defaultdict(list) for name in folders}
    reply = genai.GenerationConfig(max_new_tokens=REPLY, ignore_eos=True)
    for request, count in enumerate([LONG, SHORT] * rounds):
        prompt = ov.Tensor(np.arange(100, 100 + count)[None])
        handles = [pipeline.add_request(request, prompt, reply) for pipeline in pipelines.values()]
        while pipelines[BASELINE].has_non_finished_requests():
            is_decoding = handles[0].can_read()
            for name, pipeline in pipelines.items():
                times[name][count] += [cpu_ms(pipeline.step)[0]] * is_decoding
    print(f"\nWith paged attention, a token at a time: ms, and the ratio to {BASELINE}\n")
    print_header("Folder", *(f"Token after {count}" for count in (LONG, SHORT)))
    for name in folders:
        print_row(name, *(median_ratio(times[name][n], times[BASELINE][n]) for n in (LONG, SHORT)))


def divergence(request: Any, tokens: Array, expected: Array) -> float:
    request.reset_state()
    feeds = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    feeds |= {"position_ids": np.arange(tokens.size)[None], "beam_idx": np.zeros(1, np.int32)}
    rows = zip(*(map(log_softmax, x) for x in (expected, request.infer(feeds)[0][0])), strict=True)
    return float(np.mean([np.exp(p) @ (p - q) for p, q in rows]))


def compare_accuracy(folders: dict[str, Path], tokenizer: Any, source: Path) -> None:
    encoded = (tokenizer.encode(" ".join(text.split())).input_ids for text in TEXTS.values())
    texts = [np.array(ids.data[:, :SCORED]) for ids in encoded]
    session = ort.start(source, optimized=True)
    expected = [session.run(["logits"], source_feeds(session, t[0], 0))[0][0] for t in texts]
    print_header("Folder", "MB", *(f"KL, {name}" for name in TEXTS))
    for name, folder in folders.items():
        model = ov.Core().compile_model(folder / "openvino_model.xml", "CPU", ONE_THREAD)
        request = model.create_infer_request()
        errors = (divergence(request, *pair) for pair in zip(texts, expected, strict=True))
        size = sum(path.stat().st_size for path in folder.glob("openvino_model.*"))
        print_row(name, f"{size / 1e6:.1f}", *(f"{error:.3f}" for error in errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    made = PEERS / "out" / "language-models"
    parser.add_argument("--source", type=Path, default=made / "source" / "model.onnx")
    parser.add_argument("--peer", type=Path, default=made / "optimum-intel")
    parser.add_argument("--keep", type=Path, help="a folder for kerf's; those in it are used")
    parser.add_argument("--schemes", nargs="+", choices=SCHEMES, default=SCHEMES)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    print(f"{hardware()}\n")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {BASELINE: args.peer}
        for scheme in args.schemes:
            folder = folders[f"kerf {scheme}"] = (args.keep or Path(scratch)) / f"genai-{scheme}"
            if not folder.exists():
                flags = ["--to=openvino-genai", f"--quantize={scheme}"]
                run([KERF, "convert", args.source, "-o", folder, *flags])
        tokenizer = genai.Tokenizer(args.peer)
        compare_accuracy(folders, tokenizer, args.source)
        for backend in BACKENDS:
            compare_speeds(folders, tokenizer, backend, args.rounds)
        compare_steps(folders, tokenizer, args.rounds)


if __name__ == "__main__":
    main()
