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
STAYS_FLOAT = "this ({}) would stay float, since it has no integer kernel".format
REFUSALS = {
    "other divisions and square roots": "has no (div|sqrt)|" + STAYS_FLOAT("div"),
    "comparisons, selects and casts": (
        r"(EQUAL|LESS|LOGICAL_\w+|SELECT_V2|CAST|REDUCE_ANY|REDUCE_ALL): it has no such operator|"
        + STAYS_FLOAT("equal|not_equal|less|less_equal|cast")
    ),
    "arithmetic on plain integers": (
        "it works on plain numbers|FLOOR_MOD: it has no such operator"
        r"|of u?int\d+\[.*has no arg_min"
    ),
    "tensors that are empty or have no axes": "a tensor (is empty|has no axes)",
    "in 16 bits, GELU, PRelu, ArgMax and products of two computed matrices": STAYS_FLOAT(
        "gelu|gelu_tanh|prelu|arg_max|matmul"
    ),
    "a logarithm or an inverse root over too wide a range": "16-bit table is too coarse",
    "other gathers, and scatters": (
        "has no gather|SEGMENT_(SUM|PROD): it has no such operator|" + STAYS_FLOAT("scatter_nd")
    ),
    "Elu, Floor, Sin and TopK": STAYS_FLOAT("elu|floor|sin|cos|top_k"),
    "convolutions whose weights are computed": "since its weights are computed",
    "16-bit sums that may overflow": "since its sums may overflow",
    "clamps to unusual bounds": "no 16-bit kernel for these bounds",
    "sums over more than 65,536": "SUM: an axis has over 65,536",
    "infinities and NaN": "since it meets infinities or NaN",
}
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
