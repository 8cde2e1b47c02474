import pytest

from support.models import random
from support.nodes import check_node, shapes

IMAGES = shapes((1, 4, 7, 8), (2, 4, 10, 9))


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [0, 1, 2, 0], "dilations": [2, 1]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 3]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 1]},
        {"auto_pad": "VALID", "strides": [2, 2], "kernel_shape": [3, 2]},
    ],
)
@pytest.mark.parametrize("group", [1, 2, 4])
def test_conv(attributes, group):
    check_node("Conv", IMAGES, random(8, 4 // group, 3, 2), random(8), group=group, **attributes)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_strides_longer_than_the_filter(auto_pad):
    check_node("Conv", IMAGES, random(3, 4, 1, 1), auto_pad=auto_pad, strides=[4, 5])


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("fed", [1, 3])
def test_ranks_and_run_time_weights(op, rank, fed):
    x, weights = random(2, 3, *[5, 4, 6][:rank]), random(3, 3, *[3, 2, 1][:rank])
    check_node(op, x, weights, random(3), strides=[2] * rank, fed=fed)


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [0, 1, 2, 0], "dilations": [2, 1]},
        {"pads": [1, 0, 1, 0], "strides": [2, 3], "output_padding": [1, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 3]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 2], "output_padding": [1, 1]},
    ],
)
@pytest.mark.parametrize("group", [1, 2])
def test_conv_transpose(attributes, group):
    weights, bias = random(4, 3, 3, 2), random(3 * group)
    check_node("ConvTranspose", IMAGES, weights, bias, group=group, **attributes)


@pytest.mark.parametrize("shape", [[14, 15], [16, 16], [12, 13]])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER"])
def test_output_shape(shape, auto_pad):
    operands = IMAGES[0], random(4, 3, 3, 2), random(3)
    check_node("ConvTranspose", *operands, strides=[2, 2], output_shape=shape, auto_pad=auto_pad)


@pytest.mark.parametrize(
    ("filters", "attributes"),
    [
        (shapes((3, 4, 1, 1), (1, 4, 1, 1)), {}),
        (shapes((4, 2, 3, 2), (2, 2, 3, 2)), {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
        (shapes((2, 4, 3, 2), (2, 4, 1, 3)), {"dilations": [1, 2]}),
        (shapes((2, 4, 3, 2), (2, 4, 2, 1)), {"auto_pad": "SAME_LOWER", "strides": [2, 3]}),
    ],
)
def test_filter_of_dynamic_shape(filters, attributes):
    biases = tuple(random(len(each)) for each in filters)
    check_node("Conv", random(2, 4, 7, 6), filters, biases, **attributes)
