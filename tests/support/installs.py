"""What the tests of installing share. They run outside the checkout, as a user would."""

import os
import re
import subprocess

import numpy as np

from support import kerf, litert, models, oracle, tflite

BUILD = kerf.ROOT / "build"
DIGITS = kerf.ROOT / "examples" / "digits.onnx"


def attempt(*command, cwd=None, **variables):
    """An installation must find its own parts, so nothing points it to the checkout's."""
    pointers = ("PYTHONPATH", "LD_LIBRARY_PATH", "KERF_PYTHON")
    inherited = {k: v for k, v in os.environ.items() if k not in pointers}
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def call(*command, **settings):
    """All that a command prints. It must succeed."""
    result = attempt(*command, **settings)
    assert result.returncode == 0, result.stdout
    return result.stdout


def loaded_libraries(file):
    """The path of each library that a program or library loads, by name."""
    return dict(re.findall(r"(\S+) => (\S+)", call("ldd", file)))


def assert_is_digits(path):
    feeds = {"image": np.abs(models.random(3, 1, 8, 8))}
    actual = litert.run(tflite.describe(path.read_bytes()), feeds)
    oracle.assert_close(actual[0], oracle.run(models.load(DIGITS), feeds)[0])
