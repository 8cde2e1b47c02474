"""Whatever stops a conversion, the older files survive, and never mix with the new."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import kerf, sanitized
from support.models import build, random
from support.sanitized import files_under

# Each output, and the file from which its readers start.
OUTPUTS = {
    "m.tflite": "m.tflite",
    "m.h": "m.h",
    "m.xml": "m.xml",
    "m.mlir": "m.mlir",
    "m.onnx": "m.onnx",
    "m.pb": "m.pb",
    "saved_model": "saved_model/saved_model.pb",
}


def convert(name, output):
    return ["convert", f"../{name}.onnx", "-o", output]


@pytest.fixture
def folder(tmp_path):
    for name, width in (("old", 8), ("new", 9)):
        model = build(
            "(float[1,8] x) => (y, z) { y = MatMul(x, w) z = Neg(y) }", {"w": random(8, width)}
        )
        onnx.save(model, tmp_path / f"{name}.onnx")
    np.save(tmp_path / "x.npy", random(1, 8))
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def outcomes(folder, command, older, fault):
    """With the fault at each call in turn: the process, and the files that it left."""
    for number in itertools.count(1):
        shutil.rmtree(folder)
        folder.mkdir()
        for name, content in sorted(older.items()):
            (folder / name).mkdir() if content is None else (folder / name).write_bytes(content)
        result = sanitized.run(folder, *command, **{fault: number})
        if "fault in" not in result.stderr:
            assert (result.returncode, number > 3) == (0, True), result.stderr
            return
        yield result, files_under(folder)


def written_by(folder, command):
    assert sanitized.run(folder, *command).returncode == 0
    return files_under(folder)


@pytest.mark.parametrize("has_older", [True, False])
@pytest.mark.parametrize("output", OUTPUTS)
def test_a_full_disk_changes_nothing(folder, output, has_older):
    older = written_by(folder, convert("old", output)) if has_older else {}
    for result, files in outcomes(folder, convert("new", output), older, "KERF_FAIL_AT"):
        assert (result.returncode, files) == (1, older), result.stderr
        assert "No space left" in result.stderr


def test_a_full_disk_changes_none_of_the_results_of_a_run(folder):
    old, new = (["run", f"../{m}.onnx", "--feed", "../x.npy", "-o", "out"] for m in ("old", "new"))
    older = written_by(folder, old)
    for result, files in outcomes(folder, new, older, "KERF_FAIL_AT"):
        assert (result.returncode, files) == (1, older), result.stderr


def test_a_report_that_cannot_be_written_is_an_error(folder):
    with Path("/dev/full").open("w") as full:
        command = [kerf.PROGRAM, "inspect", "../old.onnx", "--json"]
        result = subprocess.run(command, cwd=folder, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "No space left" in result.stderr


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_kill_loses_nothing_and_mixes_nothing(folder, output):
    older = written_by(folder, convert("old", output))
    for result, files in outcomes(folder, convert("new", output), older, "KERF_KILL_AT"):
        assert result.returncode == -9
        if "fault in pwrite" in result.stderr:
            assert files == older
        elif OUTPUTS[output] in files:
            assert older.items() <= files.items()
        else:
            assert set(older.values()) <= set(files.values())


SETS = {
    "xml": "convert ../{}.onnx -o m.xml",
    "run": "run ../{}.onnx --feed ../x.npy -o out",
    "report": "convert ../{}.onnx -o m.tflite --report m.html",
    "onnx2tf": "onnx2tf -i ../{}/m.onnx -o out",
}


@pytest.mark.parametrize("kind", SETS)
def test_two_jobs_at_once_leave_the_files_of_one(folder, kind):
    """One stops at each of its calls in turn, while the other goes as far as it can."""

    def results():
        files = files_under(folder)
        return files | {"m.html": b"new.onnx" in files.get("m.html", b"")}  # it tells the time

    def start(program, name, **variables):
        command = [program, *SETS[kind].format(name).split()]
        return subprocess.Popen(command, cwd=folder, env=os.environ | variables)

    wholes = []
    for name in ("old", "new"):
        (folder.parent / name).mkdir()
        shutil.copy(folder.parent / f"{name}.onnx", folder.parent / name / "m.onnx")
        assert start(kerf.PROGRAM, name).wait() == 0
        wholes.append(results())
    for number in itertools.count(1):
        first = start(sanitized.PROGRAM, "old", KERF_STOP_AT=str(number))
        state = os.waitid(os.P_PID, first.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if state.si_code != os.CLD_STOPPED:
            assert (first.wait(), number > 3) == (0, True)
            return
        second = start(kerf.PROGRAM, "new")
        with contextlib.suppress(subprocess.TimeoutExpired):
            second.wait(0.05)
        first.send_signal(signal.SIGCONT)
        assert (first.wait(), second.wait()) == (0, 0)
        assert results() in wholes, number


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_unwritable_folder_is_named(folder, output):
    older = written_by(folder, convert("old", output))
    for path in (folder, *folder.rglob("*/")):
        path.chmod(0o555)
    # Root may write anywhere, unless it gives that up.
    humble = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    command = [*humble, kerf.PROGRAM, *convert("new", output)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (result.returncode, files_under(folder)) == (1, older)
    assert f"cannot write {output}" in result.stderr
    assert "Permission denied" in result.stderr


@pytest.mark.parametrize(
    ("model", "data", "output"),
    [
        ("m.onnx", "w", "m.onnx"),
        ("m.onnx", "m.bin", "m.xml"),
        ("m.bin", "w", "m.xml"),
        ("saved_model.pb", "w", "./"),
        ("m.onnx", "fingerprint.pb", "./"),
    ],
)
def test_no_file_of_the_output_replaces_one_of_the_input(folder, model, data, output):
    source = onnx.load(folder / "../old.onnx")
    external = {"save_as_external_data": True, "location": data, "size_threshold": 0}
    onnx.save(source, folder / model, "protobuf", **external)
    before = files_under(folder)
    result = sanitized.run(folder, "convert", model, "-o", output)
    assert (result.returncode, files_under(folder)) == (2, before)
    assert "is part of the input" in result.stderr
