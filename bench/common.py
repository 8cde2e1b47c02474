"""What the benchmarks share: where things are, running commands, and printing tables."""

import os
import platform
import shutil
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KERF = Path(os.environ.get("KERF", ROOT / "build" / "kerf"))
CORPUS = ROOT / ".corpus"
PEERS = ROOT / ".peers"
TRAINED = ROOT / ".trained"

Command = list[str | Path]


def peer_output(peer: str, model: Path) -> Path:
    return PEERS / "out" / peer / f"{model.stem}.tflite"


def onnx2tf_command(model: Path, folder: Path, *flags: str | Path) -> Command:
    """It writes folder/out. It overwrites its input, so gets a copy, and runs onnxsim by name."""
    path = f"PATH={PEERS / 'onnx2tf' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    copy = shutil.copy(model, folder)
    return ["env", "-C", folder, path, "onnx2tf", "-i", copy, "-o", "out", "-n", *flags]


def run(command: Command) -> str:
    """What it printed, on either stream."""
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    return result.stdout + result.stderr


def elapsed_ms(command: Command, destination: Path) -> float:
    start = time.perf_counter()
    run(command)
    elapsed = time.perf_counter() - start
    # Left in place, the file would be freed, or written back, during the next timing.
    destination.unlink()
    return 1000 * elapsed


def peak_bytes(command: Command, folder: Path) -> int:
    """A child inherits its parent's peak, so the parent must be GNU time, not this process."""
    report = folder / "peak"
    run(["time", "--format=%M", f"--output={report}", *command])
    return 1024 * int(report.read_text())


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(first: str, *figures: str) -> None:
    print_row(first, *figures)
    print_row("---", *["---:"] * len(figures))
