"""TensorFlow Lite Micro, on its own interpreter."""

import numpy as np
from tflite_micro import runtime

from . import narrow_int64

FLAGS = ("--profile", "micro")
RUNNERS = ("micro",)
HAS_DYNAMIC_SHAPES = False
HAS_INT64 = False
narrow = narrow_int64
SCHEMES = ("int8", "int16x8")
REFUSED_SHARE = 0.25  # nearly all for an empty tensor


def _load(file):
    """The arena has room for every tensor at once, and for the kernels' scratch."""
    elements = sum(int(np.prod(tensor.shape)) for tensors in file.tensors for tensor in tensors)
    arena_size = 8 * elements + 4096 * (len(file.operators) + 16)
    return runtime.Interpreter.from_bytes(file.content, arena_size=arena_size)


def assert_accepted(file):
    _load(file)


def run(file, feeds, runner="micro"):
    interpreter = _load(file)
    for index, tensor in enumerate(file.inputs):
        if np.size(feeds[tensor.name]):  # an empty tensor has no buffer
            interpreter.set_input(np.asarray(feeds[tensor.name], tensor.dtype, order="C"), index)
    interpreter.invoke()
    return [
        np.asarray(interpreter.get_output(index))
        if all(tensor.shape)
        else np.empty(tensor.shape, tensor.dtype)
        for index, tensor in enumerate(file.outputs)
    ]
