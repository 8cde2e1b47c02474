"""Running a converter on a case, and the facts that a script which calls it could depend on."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import Any, TypedDict

from common import PEERS, Command
from kerf.verification.runtimes.litert import LiteRT
from parity.cases import Case

ONNX2TF_TOOLS = PEERS / "onnx2tf" / "bin"
ONE_THREAD = ["OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"]
TIME_LIMIT_SECONDS = 900  # of processor time, so that a busy machine gives the same records


class Tensor(TypedDict):
    name: str
    shape: list[int]  # -1 where it is dynamic
    dtype: str


class Interface(TypedDict):
    inputs: list[Tensor]
    outputs: list[Tensor]
    allocates: bool


class Record(TypedDict):
    flags: list[str]
    status: int
    error: str
    files: list[str]
    models: dict[str, Interface]


def read_tensor(detail: dict[str, Any]) -> Tensor:
    dims = zip(detail["shape"], detail["shape_signature"], strict=False)
    shape = [-1 if declared < 0 else int(size) for size, declared in dims]
    return Tensor(name=detail["name"], shape=shape, dtype=detail["dtype"].__name__)


def read_interface(path: Path) -> Interface:
    """As a script sees it after allocating, which corrects a stale output shape."""
    interpreter = LiteRT(path, xnnpack=False).interpreter
    try:
        interpreter.allocate_tensors()
        allocates = True
    except RuntimeError:
        allocates = False
    return Interface(
        inputs=[read_tensor(detail) for detail in interpreter.get_input_details()],
        outputs=[read_tensor(detail) for detail in interpreter.get_output_details()],
        allocates=allocates,
    )


def first_error(log: str) -> str:
    """Of a chain of exceptions, the first has the cause."""
    log = re.sub("\x1b[^m]*m", "", log)  # colours
    match = re.search(r"^\S*error:.*", log, re.MULTILINE | re.IGNORECASE)
    return match[0] if match else log.strip().rpartition("\n")[2]


def convert(program: Command, case: Case, folder: Path) -> Record:
    """Leaves the files in folder/out."""
    shutil.copy(case.model, folder)  # onnx2tf overwrites its input
    case.write_files(folder)
    arguments = ["-i", case.model.name, "-o", "out", *case.flags]
    result = subprocess.run(
        ["prlimit", f"--cpu={TIME_LIMIT_SECONDS}", *program, *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    files = sorted(folder.glob("out/*"))
    return Record(
        flags=case.flags,
        status=result.returncode,
        error=first_error(result.stdout) if result.returncode else "",
        files=[path.name for path in files],
        models={path.name: read_interface(path) for path in files if path.suffix == ".tflite"},
    )


def onnx2tf_version() -> str:
    (info,) = ONNX2TF_TOOLS.parent.glob("lib/python3.??/site-packages/onnx2tf-*.dist-info")
    return info.stem.removeprefix("onnx2tf-")


def onnx2tf_record(case: Case, flag_set: str) -> Record:
    """Kept in .peers, since all the runs together take most of an hour."""
    key = zlib.crc32(" ".join(case.flags).encode(), zlib.crc32(case.model.read_bytes()))
    path = PEERS / "parity" / onnx2tf_version() / f"{case.model.stem}.{flag_set}.{key:08x}.json"
    if not path.exists():
        search = f"PATH={ONNX2TF_TOOLS}{os.pathsep}{os.environ['PATH']}"  # it runs onnxsim by name
        with tempfile.TemporaryDirectory() as folder:
            fresh = convert(["env", search, *ONE_THREAD, "onnx2tf"], case, Path(folder))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(fresh) + "\n")
    record: Record = json.loads(path.read_text())
    return record
