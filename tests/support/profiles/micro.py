"""TensorFlow Lite Micro, on its own interpreter, and what CMSIS-NN would do otherwise."""

import numpy as np

from kerf.verification.runtimes.micro import Micro

from .. import cmsis_nn
from . import narrow_int64

FLAGS = ("--profile", "micro")
RUNNERS = ("micro",)
HAS_DYNAMIC_SHAPES = False
HAS_INT64 = False
narrow = narrow_int64
SCHEMES = ("int8", "int16x8")
REFUSALS = {
    "It refuses empty tensors": "a tensor is empty",
    "a slice whose step is computed": "cannot run this FLOOR_DIV: there is no such kernel",
    "other scatters": "has no scatter_nd",
    "a quantized input or output above rank 6": "has no (de)?quantize above rank 6",
}


def assert_accepted(file):
    Micro(file.content)
    faults = cmsis_nn.faults(file)
    assert not faults, f"with CMSIS-NN: {faults}"


def run(file, feeds, runner="micro"):
    return Micro(file.content).run([np.asarray(feeds[x.name], x.dtype) for x in file.inputs])
