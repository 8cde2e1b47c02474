import numpy as np
import pytest

from support import kerf, models
from support.check import check
from support.models import random
from support.nodes import build_node, check_node, shapes

IMAGES = shapes((1, 2, 7, 8), (2, 2, 10, 9), (1, 2, 6, 6))
WINDOWS = [
    {"kernel_shape": [3, 2], "pads": [2, 0, 1, 1]},
    {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1},
    {"kernel_shape": [3, 2], "strides": [3, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [2, 2], "strides": [2, 2], "dilations": [2, 3], "ceil_mode": 1},
    {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [3, 3], "strides": [2, 2], "auto_pad": "VALID", "ceil_mode": 1},
]
POOLS = [
    ("MaxPool", {}),
    ("MaxPool", {"outputs": 2}),
    ("AveragePool", {}),
    ("AveragePool", {"count_include_pad": 1}),
    ("LpPool", {"p": 3}),
]


@pytest.mark.parametrize(("op", "attributes"), POOLS)
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("x", [IMAGES[0], IMAGES], ids=["static", "dynamic"])
def test_windows(op, attributes, window, x):
    check_node(op, x, **window, **attributes)


@pytest.mark.parametrize(("op", "attributes"), POOLS)
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 4], "strides": [2, 3]},
        {"kernel_shape": [4, 2], "strides": [3, 3], "pads": [1, 0, 0, 0]},
    ],
)
def test_a_first_window_that_lacks_less_than_a_stride_is_pooled(op, attributes, window):
    images = shapes((1, 2, 7, 8), (1, 2, 2, 3), (1, 2, 1, 1), (1, 2, 2, 2), (1, 2, 5, 1))
    check_node(op, images, **window, **attributes)
    for x in images[1:]:
        check_node(op, x, **window, **attributes, opset=18)
    check_node(op, images, **window, **attributes, opset=18)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_strides_longer_than_the_window(auto_pad):
    window = {"kernel_shape": [1, 2], "strides": [5, 6], "auto_pad": auto_pad}
    check_node("AveragePool", IMAGES, **window)
    check_node("MaxPool", IMAGES, outputs=2, **window)


def test_dilation_with_same_padding_is_refused():
    window = {"kernel_shape": [3, 2], "dilations": [2, 1], "auto_pad": "SAME_UPPER"}
    with pytest.raises(kerf.Refused, match="explicit pads"):
        kerf.convert(build_node("MaxPool", IMAGES, **window)[0])


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("order", [0, 1])
def test_indices_of_ties(rank, order):
    x = np.sign(random(2, 2, *[5, 4, 3][:rank])) - 2
    window = {"kernel_shape": [2] * rank, "pads": [1] * 2 * rank}
    check_node("MaxPool", x, outputs=2, storage_order=order, **window)


@pytest.mark.parametrize("shape", [None, [1, 1, 5, 5]])
def test_max_unpool(shape):
    operands = random(1, 1, 2, 2), [[[[5, 7], [13, 15]]]], shape
    check_node("MaxUnpool", *operands, kernel_shape=[2, 2], strides=[2, 2], fed=2)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("x", [random(2, 3, 4), IMAGES])
def test_global_pools(op, x):
    check_node(op, x, opset=21)


def test_padding_loses_after_a_clip_whose_bounds_cross():
    text = """(float[1,1,4,4] x) => (y) {
        c = Clip(x, low, high) y = MaxPool<kernel_shape=[3,3], pads=[2,0,0,1]>(c) }"""
    check(models.build(text, {"low": 0.0, "high": -1.0}))
