"""The checking flags and their exit statuses. The file really differs where -me changes it."""

import numpy as np
import pytest
from scripted import attempt, convert, segmenter

from support.models import build

NORM = build("(float[3,5] x) => (y) { y = MeanVarianceNormalization<axes=[1]>(x) }")


def test_every_tensor_is_listed(tmp_path):
    result = convert(segmenter("N,3,H,W"), tmp_path, "-cotof", "-sh", "images:2,3,9,7")
    assert all(part in result.stdout for part in ("[2,3,9,7]", "tensor  features", "verdict match"))


@pytest.mark.parametrize(
    ("flags", "status", "verdict"),
    [
        ("-coto", 0, "mismatch"),
        pytest.param("-coto -cotoa 9", 0, "match", marks=pytest.mark.slow),
        ("-ewo -efot", 1, "mismatch"),
        ("-ewo -efot -eat 9 -dms", 0, "match"),
    ],
)
def test_a_mismatch_fails_only_on_request(tmp_path, flags, status, verdict):
    result = attempt(NORM, tmp_path, "-me", "1", *flags.split())
    assert result.status == status, result.stderr
    assert f"verdict {verdict}" in result.stdout


@pytest.mark.parametrize(("flags", "status"), [("-cotof", 0), ("-cotof -osd", 1), ("-ewo", 1)])
def test_a_check_that_cannot_run(tmp_path, monkeypatch, flags, status):
    monkeypatch.setenv("KERF_PYTHON", str(tmp_path / "absent"))
    result = attempt(NORM, tmp_path, *flags.split())
    assert result.status == status
    assert "pip install" in result.stderr
    assert result.file().outputs


def test_the_inputs_of_a_check(tmp_path, monkeypatch):
    """A stand-in for Python shows the arguments that verify would get."""
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\nshift\necho "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("KERF_PYTHON", str(python))
    monkeypatch.chdir(tmp_path)
    np.save("rgb.npy", np.zeros((2, 4, 5, 3), np.float32))
    model = build(
        """(float[1,3,4,5] a, float[1,3,4,1] b, float[1] c, float[1] d) => (y) {
            y = Sum(a, b, c, d)
        }"""
    )
    flags = "-n -ewo -ens 4 -ett float16 -tdnp rgb.npy -coton denorm -vh d:7 -cind c c.npy"
    words = convert(model, tmp_path, *flags.split()).stdout.split()
    expected = [
        "--runs=4",
        "--feed=a=rgb.npy",
        "--values=b=0..255",
        "--feed=c=c.npy",
        "--values=d=7",
    ]
    assert words[:5] == expected
    assert words[-1] == str(tmp_path / "out" / "net_float16.tflite")
