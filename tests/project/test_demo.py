"""The example that `make demo` converts."""

import re
import subprocess
import sys

from support import kerf
from support.check import check
from support.installs import DIGITS
from support.models import random_feeds

EXAMPLES = kerf.ROOT / "examples"


def test_one_file_takes_any_batch():
    file = check(DIGITS, [random_feeds(DIGITS, batch=size) for size in (1, 7)])
    assert file.outputs[0].shape == (-1, 10)


def test_batch_norm_bias_and_relu_are_fused():
    ops = check(DIGITS).ops
    assert (ops["CONV_2D"] + ops["DEPTHWISE_CONV_2D"], ops["FULLY_CONNECTED"]) == (2, 1)
    assert not ops.keys() & {"ADD", "SUB", "MUL", "DIV", "RELU"}


def test_the_script_reads_its_drawing(tmp_path):
    converted = tmp_path / "digits.tflite"
    converted.write_bytes(kerf.convert(DIGITS))
    script = [sys.executable, EXAMPLES / "classify_digits.py", converted]
    printed = subprocess.check_output(script, text=True)
    assert re.findall(r"(\d) \(\d+%\)", printed) == list("02478")
