"""Runtimes fuse elementwise ops into the layer before, and may then take the wrong axis for the
channels. All sizes are equal here, so that only the values can show it."""

import itertools

import numpy as np
import pytest

from support import targets
from support.check import check
from support.models import build, random

TAILS = ("PRelu(a, s)", "Mul(a, s)", "Add(t, s)")


def layers(rank):
    yield from ("MatMul(x, w)", "MatMul(x, z)", "LayerNormalization(x, g)", "Softmax(x)")
    yield from (f"ReduceSum(x, axis{axis})" for axis in range(rank))
    yield from ("ReduceL2(x, axis0)", "ReduceMean<keepdims=0>(more, axis1)")
    if rank > 2:
        window = f"kernel_shape={[2] * (rank - 2)}, pads={[1] * (rank - 2) + [0] * (rank - 2)}"
        yield from ("Conv(x, k)", "ConvTranspose(x, k)", "InstanceNormalization(x, g, g)")
        yield from (f"AveragePool<{window}>(x)", f"MaxPool<{window}>(x)")


def check_tails(target, rank, size, layer):
    shape = ",".join([str(size)] * rank)
    inputs = f"float[{shape}] x, float[{size},{size}] z, float[{shape},{size}] more"
    constants = {
        "w": random(size, size),
        "k": random(size, size, *[1] * (rank - 2)),
        "g": random(size),
        **{f"axis{axis}": [axis] for axis in range(rank)},
    }
    for tail, axis in itertools.product(TAILS, range(rank)):
        if f"(x, axis{axis})" not in layer:
            along = np.moveaxis(random(size, *[1] * (rank - 1), seed=5), 0, axis)
            text = f"({inputs}) => (y) {{ a = {layer} t = Tanh(a) y = {tail} }}"
            check(build(text, constants | {"s": along}), target=target)


@pytest.mark.parametrize(("rank", "layer"), [(3, "ReduceSum(x, axis0)"), (4, "MatMul(x, w)")])
def test_those_that_openvino_would_fuse_wrongly(rank, layer):
    check_tails("openvino", rank, 3, layer)


@pytest.mark.slow
@pytest.mark.parametrize(("rank", "size"), [(2, 3), (3, 3), (4, 3), (5, 3), (3, 16), (4, 16)])
@pytest.mark.parametrize("target", [targets.DEFAULT, "onnx", "openvino", "saved_model"])
def test_a_constant_along_each_axis_after_each_layer(target, rank, size):
    for layer in layers(rank):
        check_tails(target, rank, size, layer)
