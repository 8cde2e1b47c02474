"""A call that is cancelled stops soon, and leaves the older files."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import onnx
import pytest

import kerf
import kerf.onnx2tf
from kerf._library import CancelCallback, library
from kerf.conversion import new_job
from kerf.errors import CANCELLED
from support.installs import DIGITS
from support.models import build, random
from support.sanitized import files_under

PROMPT_SECONDS = 5  # on a busy machine
X = random(4, 64, 64)


def slow_model(steps=10**7):
    """As it stands, it runs for minutes."""
    text = """(float[1,64,64] x) => (y) {
        first = MatMul(x, w)
        y = Loop(steps, always, first) <body = step (int64 i, bool go, float[1,64,64] a)
                                                    => (bool on, float[1,64,64] c) {
            on = Identity(go)  b = MatMul(a, w)  c = Tanh(b)
        }>
    }"""
    return build(text, {"w": random(64, 64), "steps": steps, "always": True})


@contextmanager
def signalled_soon(number, handler):
    """From another process, since a thread would need the GIL."""
    usual = signal.signal(number, handler)
    sender = subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -{number:d} {os.getpid()}"])
    try:
        yield
    finally:
        sender.kill()
        sender.wait()
        signal.signal(number, usual)


CALLS = {
    "check": lambda: kerf.convert("m.onnx", "m.tflite", check=True),
    "report": lambda: kerf.convert("m.onnx", "m.tflite", report="m.html"),
    "calibration": lambda: kerf.convert("m.onnx", "m.tflite", quantize="int8", calibration=X),
    "onnx2tf": lambda: kerf.onnx2tf.convert(
        "m.onnx",
        output_integer_quantized_tflite=True,
        custom_input_op_name_np_data_path=[["x", "x.npy", 0, 1]],
    ),
    "save": lambda: kerf.load("m.onnx").save("m.tflite", check=True),
    "evaluation": lambda: kerf.load("m.onnx")(X[:1]).numpy(),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(slow_model(), "m.onnx")
    np.save("x.npy", X)
    (tmp_path / "m.tflite").write_text("older")
    return tmp_path


@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c(call, folder):
    older, start = files_under(folder), time.monotonic()
    with (
        signalled_soon(signal.SIGINT, signal.default_int_handler),
        pytest.raises(KeyboardInterrupt),
    ):
        CALLS[call]()
    assert time.monotonic() - start < PROMPT_SECONDS
    assert files_under(folder) == older


def test_ctrl_c_while_verifying(folder):
    kerf.convert("m.onnx", "m.tflite")
    start = time.monotonic()
    with (
        signalled_soon(signal.SIGINT, signal.default_int_handler),
        pytest.raises(KeyboardInterrupt),
    ):
        kerf.verify("m.onnx", "m.tflite")
    assert time.monotonic() - start < PROMPT_SECONDS


def test_any_handler_that_raises_stops_a_conversion(folder):
    def give_up(*_):
        raise TimeoutError

    with signalled_soon(signal.SIGUSR1, give_up), pytest.raises(TimeoutError):
        CALLS["check"]()
    assert (folder / "m.tflite").read_text() == "older"


@pytest.mark.slow
@pytest.mark.parametrize("call", ["check", "save"])
def test_a_handler_that_returns_stops_nothing(call, folder):
    onnx.save(slow_model(4000), "m.onnx")
    seen = []
    usual = signal.signal(signal.SIGALRM, lambda *_: seen.append(True))
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        CALLS[call]()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
    assert seen
    assert b"TFL3" in (folder / "m.tflite").read_bytes()


@pytest.mark.parametrize("name", ["m.tflite", "m.xml", "saved_model"])
def test_the_last_moment_to_cancel_is_when_all_is_written(name, tmp_path):
    kerf.convert(slow_model(), tmp_path / name)
    older, paths = files_under(tmp_path), (bytes(DIGITS), bytes(tmp_path / name))
    has_new_files = CancelCallback(lambda _: files_under(tmp_path) != older)
    with new_job() as job:
        library.kr_set_cancel(job, has_new_files, None)
        assert library.kr_convert(job, *paths) == CANCELLED
        assert (library.kr_job_error(job), files_under(tmp_path)) == (
            b"the call was cancelled\n",
            older,
        )
        library.kr_set_cancel(job, None, None)
        assert library.kr_convert(job, *paths) == 0
