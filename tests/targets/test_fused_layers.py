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


@pytest.mark.parametrize(
    "tail",
    [
        "y = Gelu(p)",
        "y = HardSwish(p)",
        "y = Mish(p)",
        "s = Sigmoid(p) y = Mul(p, s)",
        "y = Abs(p)",
    ],
)
def test_an_activation_stays_after_a_pool(tail):
    text = f"""(float[1,3,8,8] x) => (y) {{
        c = Conv(x, w, b) p = MaxPool<kernel_shape=[2,2]>(c) {tail} }}"""
    check(build(text, {"w": random(4, 3, 3, 3), "b": random(4)}, 20), target="openvino")


@pytest.mark.parametrize("last", [[0, 1, 3, 2], [0, 2, 1, 3]])
def test_attention_with_as_many_heads_as_tokens(last):
    heads = " ".join(
        f"{n}0 = MatMul(x, w{n}) {n}1 = Reshape({n}0, split) {n} = Transpose<perm={perm}>({n}1)"
        for n, perm in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
    )
    text = f"""(float[8,2,6] x) => (y) {{ {heads}
        s = MatMul(q, k) p = Softmax(s) o = MatMul(p, v) y = Transpose<perm={last}>(o) }}"""
    weights = {f"w{name}": random(6, 8, seed=seed) for seed, name in enumerate("qkv")}
    check(build(text, weights | {"split": [8, 2, 2, 4]}), target="openvino")


@pytest.mark.parametrize("op", ["Mul", "Div"])
@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 1, 1, 1)])
def test_a_factor_that_would_fit_the_filter(op, shape):
    text = f"(float[3,3,3,3] x) => (y) {{ s = {op}(x, f) y = Conv<pads=[1,1,1,1]>(s, w) }}"
    check(build(text, {"f": random(*shape) + 4, "w": random(3, 3, 3, 3)}), target="openvino")
