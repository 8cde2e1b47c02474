"""A trained model's data, the outputs of a file on it, and a cache of the peers' files."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from common import PEERS, ROOT, TRAINED
from kerf.verification.runtimes import openvino, ort
from runner import Array, Runner

Samples = list[dict[str, Array]]


class Session:
    """Like a Runner, for an .onnx file on ONNX Runtime."""

    def __init__(self, path: Path, inputs: dict[str, Array], threads: int = 1) -> None:
        # Without this, sums of uint8 times int8 saturate on x86 processors that lack VNNI.
        config = {"session.x64quantprecision": "1"}
        self.session = ort.start(path, optimized=True, threads=threads, config=config)
        self.run(inputs)

    def run(self, inputs: dict[str, Array]) -> list[Array]:
        self.feeds = inputs
        return list(self.session.run(None, inputs))

    def run_ms(self) -> float:
        start = time.thread_time()
        self.run(self.feeds)
        return 1000 * (time.thread_time() - start)


class Request:
    """Likewise, for an IR on OpenVINO's CPU plugin, with float32 where it is not integer."""

    def __init__(self, path: Path, inputs: dict[str, Array]) -> None:
        self.runtime = openvino.load(path)
        self.run(inputs)

    def run(self, inputs: dict[str, Array]) -> list[Array]:
        self.feeds = inputs
        return self.runtime.run([inputs[port.name] for port in self.runtime.inputs])

    def run_ms(self) -> float:
        start = time.process_time()
        self.run(self.feeds)
        return 1000 * (time.process_time() - start)


def load(path: Path, inputs: dict[str, Array]) -> Runner | Session | Request:
    if path.suffix == ".xml":
        return Request(path, inputs)
    return Session(path, inputs) if path.suffix == ".onnx" else Runner(path, inputs)


def parse_chain(kind: str, nodes: str, count: int) -> onnx.ModelProto:
    """From nodes in ONNX's text form, which lead from x0 to x{count}, both of one type."""
    header = '<ir_version: 9, opset_import: ["": 18]>'
    return onnx.parser.parse_model(f"{header} chain ({kind} x0) => ({kind} x{count}) {{ {nodes} }}")


def load_samples(path: Path) -> Samples:
    arrays = dict(np.load(path))
    count = len(next(iter(arrays.values())))
    return [{name: x[i : i + 1] for name, x in arrays.items()} for i in range(count)]


def calibration_flags(samples: Samples, folder: Path) -> list[str]:
    """Saves the samples in the folder, as kerf reads them."""
    for name in samples[0]:
        np.save(folder / f"{name}.npy", np.concatenate([sample[name] for sample in samples]))
    return [f"--calibration={name}={folder / name}.npy" for name in samples[0]]


def outputs(path: Path, samples: Samples) -> Array:
    """The model's one output, with a row for each sample."""
    runner = load(path, samples[0])
    return np.concatenate([runner.run(sample)[0] for sample in samples])


def refresh(folder: Path, sources: list[Path], fill: Callable[[], None]) -> None:
    """Empties and fills the folder, unless it was made from these very sources."""
    digest = hashlib.sha256()
    for source in sources:
        digest.update(source.read_bytes())
    stamp = folder / "digest"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == digest.hexdigest():
            return
        print(f"Making {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        fill()
        stamp.write_text(digest.hexdigest())


class Trial:
    def __init__(self, name: str) -> None:
        self.folder = TRAINED / name
        self.model = self.folder / "model.onnx"
        self.data = [self.folder / f"{part}.npz" for part in ("calibration", "held_out")]
        self.calibration, self.held_out = map(load_samples, self.data)
        self.is_classifier = "image" in self.held_out[0]
        self.float_held_out = self._references()

    def onnxruntime_files(self) -> dict[Path, Array]:
        return self._peer(
            "onnxruntime", ROOT / ".corpus-env", "quantize_onnxruntime", self.model, ".onnx"
        )

    def ai_edge_files(self, float_file: Path) -> dict[Path, Array]:
        name = "ai-edge-quantizer"
        return self._peer(name, PEERS / name, "quantize_ai_edge", float_file, ".tflite")

    def nncf_files(self) -> dict[Path, Array]:
        return self._peer("nncf", PEERS / "nncf", "quantize_nncf", self.model, ".xml")

    def _references(self) -> Array:
        path = self.folder / "float" / "outputs.npy"

        def fill() -> None:
            np.save(path, outputs(self.model, self.held_out))

        refresh(path.parent, [self.model, *self.data], fill)
        references: Array = np.load(path)
        return references

    def _peer(
        self, name: str, environment: Path, module: str, model: Path, suffix: str
    ) -> dict[Path, Array]:
        """Each file that the peer makes and that runs, with its outputs on the held-out samples."""
        folder = self.folder / name
        script = ROOT / "bench" / f"{module}.py"

        def fill() -> None:
            command = [environment / "bin" / "python", script, model, self.data[0], folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            for file in list(folder.glob(f"*{suffix}")):
                try:
                    np.save(file.with_suffix(".npy"), outputs(file, self.held_out))
                except (ValueError, RuntimeError) as error:
                    print(f"{file} does not run: {error}", file=sys.stderr)

        refresh(folder, [environment / "digest", script, model, *self.data], fill)
        return {x.with_suffix(suffix): np.load(x) for x in sorted(folder.glob("*.npy"))}
