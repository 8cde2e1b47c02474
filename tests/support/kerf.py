"""Run the kerf program: $KERF, or build/kerf. A model is a ModelProto or the path of a file."""

import hashlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("KERF", ROOT / "build" / "kerf")).resolve()
TIMEOUT_SECONDS = 600

# Where the tests leave their small models, from which the fuzzers start.
SEEDS = Path(os.environ["KERF_SEEDS"]).resolve() if os.environ.get("KERF_SEEDS") else None
MAX_SEED_SIZE = 8192


class Refused(Exception):
    """kerf turned the model or a file down, with this message."""


def run(*args):
    """The finished process, whatever its exit status."""
    # Sanitizers exit with 1 by default, which would pass for a refusal.
    options = {
        name: f"{os.environ.get(name, '')}:exitcode=99"
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")
    }
    return subprocess.run(
        [str(arg) for arg in (PROGRAM, *args)],
        capture_output=True,
        text=True,
        errors="backslashreplace",
        env=os.environ | options,
        timeout=TIMEOUT_SECONDS,
    )


def output(*args):
    """What a command prints. Raises Refused on exit status 1, and fails on any other but 0."""
    result = run(*args)
    if result.returncode == 1:
        raise Refused(result.stderr.strip())
    if result.returncode != 0:
        code = result.returncode
        ending = f"died of signal {-code}" if code < 0 else f"exited with status {code}"
        raise AssertionError(f"{shlex.join(result.args)} {ending}\n{result.stderr}")
    return result.stdout


def on_disk(model, folder):
    """The model's path, after saving it in the folder if it has none."""
    if not isinstance(model, onnx.ModelProto):
        return model
    path = Path(folder) / "model.onnx"
    onnx.save(model, path)
    if SEEDS and path.stat().st_size <= MAX_SEED_SIZE:
        content = path.read_bytes()
        SEEDS.mkdir(parents=True, exist_ok=True)
        (SEEDS / hashlib.sha1(content).hexdigest()).write_bytes(content)
    return path


def convert(model, *flags):
    """The bytes of the .tflite file."""
    with tempfile.TemporaryDirectory() as folder:
        converted = Path(folder) / "model.tflite"
        output("convert", on_disk(model, folder), "-o", converted, "--verify-passes", *flags)
        return converted.read_bytes()


def evaluate(model, feeds, *flags):
    """The outputs of `kerf run`, in order."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [*flags, "-o", Path(folder) / "outputs"]
        for index, (name, value) in enumerate(feeds.items()):
            path = Path(folder) / f"feed{index}.npy"
            np.save(path, np.asarray(value, order="C"))
            flags += ["--feed", f"{name}={path}"]
        lines = output("run", on_disk(model, folder), *flags).splitlines()
        return [np.load(line.rpartition(" -> ")[2]) for line in lines]
