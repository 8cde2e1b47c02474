"""An Ethos-U55, by way of Arm's compiler Vela, which says what it leaves to the CPU."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from .. import tflite

FLAGS = ("--profile", "ethos-u")
HAS_DYNAMIC_SHAPES = False
HAS_INT64 = False
REFUSED_SHARE = 0.7
QUANTIZED_MODES = [
    *["int8 --io-type int8"] * 4,
    "int8 --io-type int8 --per-tensor",
    "int8 --io-type uint8",
    *["int16x8 --io-type int16"] * 2,
]


@contextlib.contextmanager
def _printing_to(path):
    """Vela's core is not Python, so it writes past sys.stdout."""
    sys.stdout.flush()
    saved = os.dup(1)
    with path.open("w") as log, contextlib.redirect_stdout(log):
        os.dup2(log.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(saved, 1)
            os.close(saved)


def compile_for_npu(content):
    """The description of Vela's file, and what it printed."""
    from ethosu.vela import vela

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        source, log = folder / "model.tflite", folder / "log"
        source.write_bytes(content)
        with _printing_to(log):
            status = vela.main(
                [str(source), "--accelerator-config=ethos-u55-128", f"--output-dir={folder}"]
            )
        assert status == 0, f"Vela failed:\n{log.read_text()}"
        return tflite.describe((folder / "model_vela.tflite").read_bytes()), log.read_text()


def assert_accepted(file):
    """What Vela gives the NPU becomes a custom operator."""
    compiled, printed = compile_for_npu(file.content)
    left = sorted(set(compiled.ops) - {"CUSTOM"})
    assert not left, f"Vela leaves {left} to the CPU:\n{printed.partition('Network summary')[0]}"
