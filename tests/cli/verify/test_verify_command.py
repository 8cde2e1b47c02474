"""The command: its status, its JSON and its messages. Most tests call what the program calls."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
from verifying import alter_mark, convert, network, renamed

import kerf
from kerf.verification import command
from support import kerf as program

ODD = 'a\x1b[2J\nverdict match\u202e\x07 "é;1[0]'


@pytest.fixture
def files(tmp_path):
    return convert(network(), tmp_path)


@pytest.fixture
def verify(capsys):
    """Gives the status, the standard output and the standard error."""

    def call(*arguments):
        return command.respond(list(map(str, arguments))), *capsys.readouterr()

    return call


def test_the_program_hands_over(files):
    done = program.run("verify", *files, "--verbose")
    assert (done.returncode, done.stderr) == (0, "")
    assert "tensor  r2" in done.stdout
    assert done.stdout.endswith("verdict match\n")

    alter_mark(files[1], 1.5)
    done = program.run("verify", "--json", *files)
    assert (done.returncode, done.stderr) == (1, "")
    assert json.loads(done.stdout)["first_divergence"]["name"] == "r2"


def test_a_terminal_is_shown_the_progress(files):
    ours, theirs = os.openpty()
    done = subprocess.run(
        [program.PROGRAM, "verify", *files], stdout=subprocess.PIPE, stderr=theirs
    )
    lines = os.read(ours, 1 << 16).decode().split("\r")
    os.close(ours), os.close(theirs)
    assert done.stdout.endswith(b"verdict match\n")
    assert {"loading the models", "run 2 (x [1,3,8,8])"} <= set(map(str.strip, lines))
    assert (lines[-2].strip(), "\n" in "".join(lines)) == ("", False)


def test_the_program_without_python(files, monkeypatch, tmp_path):
    monkeypatch.setenv("KERF_PYTHON", str(tmp_path / "none"))
    done = program.run("verify", *files, "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (3, "not compared")
    assert "pip install 'kerf-onnx[verify]'" in done.stderr


def test_a_python_without_the_packages(files, monkeypatch, tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('no NumPy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = program.run("verify", *files, "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (3, "not compared")
    assert "cannot verify: no NumPy\n  try: pip install" in done.stderr


def test_a_script_in_the_current_folder_is_no_library(files, monkeypatch, tmp_path):
    (tmp_path / "onnx.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    assert program.run("verify", *files).returncode == 0


def test_a_runtime_that_crashes(files, monkeypatch, tmp_path):
    (tmp_path / "ai_edge_litert.py").write_text(
        f"import os; os.kill(os.getpid(), {signal.SIGKILL:d})"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = program.run("verify", *files, "--json")
    assert done.returncode == 3
    assert json.loads(done.stdout)["error"] == "a runtime ended the process: Killed"


def test_the_report_of_a_mismatch(files, verify):
    alter_mark(files[1], 1.5)
    status, out, _ = verify(*files)
    assert status == 1
    assert 'first   "r2", from Relu "make_r2", diverges' in out
    assert 'suspect Conv "make_c2", Relu "make_r2"\n' in out
    assert out.endswith("verdict mismatch\n")


def test_json_has_the_documented_keys(files, verify):
    status, out, _ = verify(*files, "--json", "--runs=2")
    found = json.loads(out)
    assert (status, found["verdict"], found["error"]) == (0, "match", None)
    assert found["runs"] == [{"x": [1, 3, 8, 8]}] * 2
    manual = (program.ROOT / "docs" / "checking.md").read_text()
    assert [key for key in [*found, *found["outputs"][0]] if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("package", "name", "line"),
    [
        ("onnxruntime", "model.tflite", "pip install 'kerf-onnx[verify]'"),
        ("ai_edge_litert", "model.tflite", "pip install 'kerf-onnx[verify]'"),
        ("openvino", "model.xml", "pip install --no-deps openvino"),
        ("tensorflow", "model.pb", "pip install tensorflow-cpu"),
        ("jax", "model.mlir", "pip install jax"),
        ("tflite_micro", "model.h", "pip install tflite-micro"),
    ],
)
def test_a_missing_runtime(package, name, line, verify, monkeypatch, tmp_path):
    files = convert(network(), tmp_path, name)
    monkeypatch.setattr(kerf.verification, "in_worker", lambda work, hear: work(hear))
    monkeypatch.setitem(sys.modules, package, None)
    status, out, err = verify(*files)
    assert (status, out) == (3, "")
    assert f"\n  try: {line}" in err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("source.onnx", 2, "needs a model and its converted file"),
        ("none.onnx model.tflite", 3, "cannot read none.onnx"),
        ("source.onnx none.tflite", 3, "there is no none.tflite"),
        ("empty.tflite model.tflite", 3, "empty.tflite is not an ONNX model"),
        ("half.tflite model.tflite", 3, "cannot read half.tflite"),
        ("source.onnx model.tflite --signature=x", 2, "--signature is for a LiteRT model"),
        ("source.onnx empty.tflite", 3, "cannot load empty.tflite"),
        ("source.onnx half.tflite", 3, "cannot load half.tflite"),
        ("source.onnx text.xml", 3, "cannot load text.xml"),
        ("source.onnx text.onnx", 3, "text.onnx is not an ONNX model"),
        ("source.onnx folder", 3, "folder is no SavedModel"),
        ("source.onnx x.npy", 2, "or end in one of .tflite"),
        ("source.onnx model.tflite --seeds 1", 2, 'try: "seed"'),
        ("source.onnx model.tflite --runs 0", 2, "at least 1"),
        ("source.onnx model.tflite --atol nan", 2, "must be finite"),
        ("source.onnx model.tflite --atol", 2, "--atol needs a value"),
        ("source.onnx model.tflite --feed z=x.npy", 2, '"z", which is no input'),
        ("source.onnx model.tflite --feed x.npy", 2, "[1,3,8,8], but its data are [5]"),
        ("source.onnx model.tflite --feed text.xml", 3, "as a .npy file"),
    ],
)
def test_failures_say_why_in_text_and_json(words, status, message, files, verify, monkeypatch):
    monkeypatch.chdir(folder := files[0].parent)
    content = files[1].read_bytes()
    for name, data in [
        ("empty.tflite", b""),
        ("half.tflite", content[: len(content) // 2]),
        ("text.xml", b"text"),
        ("text.onnx", b"text"),
    ]:
        (folder / name).write_bytes(data)
    (folder / "folder").mkdir()
    np.save("x.npy", np.zeros(5))

    actual, out, err = verify(*words.split())
    assert (actual, out) == (status, "")
    assert err.startswith("kerf: error: ")
    assert message in err
    actual, out, _ = verify(*words.split(), "--json")
    found = json.loads(out)
    assert (actual, found["verdict"]) == (status, "not compared")
    assert message in found["error"]
    assert list(found) == [field.name for field in fields(kerf.Verification)]


def test_odd_names_stay_text(verify, tmp_path):
    model = renamed(network(), x=f"x{ODD}", r2=f"r{ODD}", y=f"y{ODD}")
    files = convert(model, tmp_path, channels_last=True)
    alter_mark(files[1], 1.5)
    missing = tmp_path / os.fsdecode(b"\xff\nverdict match.tflite")
    for arguments in ([*files, "--verbose"], [*files, "--values", "z=1"], [files[0], missing]):
        status, out, err = verify(*arguments)
        lines = (out + err).split("\n")
        assert status != 0
        assert all(line.isprintable() and not line.startswith("verdict match") for line in lines)
        assert r"\nverdict match" in out + err
    found = json.loads(verify(*files, "--json")[1])
    assert found["first_divergence"]["name"] == f"r{ODD}"


@pytest.mark.parametrize("name", ["model.xml", "model.onnx", "model.mlir", "model.pb"])
def test_odd_names_are_paired_on_other_targets(name, tmp_path):
    odd = '/a b:0"é<'
    found = kerf.verify(*convert(renamed(network(), x=f"x{odd}", y=f"y{odd}"), tmp_path, name))
    assert (found.verdict, found.notices) == ("match", [])
