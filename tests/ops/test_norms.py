import numpy as np
import pytest

from support.models import random
from support.nodes import check_node, reference, shapes

IMAGES = shapes((2, 6, 3, 4), (1, 6, 5, 4))


def parameters(count, *shape):
    return [abs(random(*shape, seed=seed)) + 0.1 for seed in range(count)]


@pytest.mark.parametrize("x", [random(3, 6), random(2, 6, 5), IMAGES])
@pytest.mark.parametrize("fed", [1, 5])
def test_batch_norm(x, fed):
    check_node("BatchNormalization", x, *parameters(4, 6), epsilon=0.1, fed=fed)


def test_batch_norm_per_element():
    check_node("BatchNormalization", random(2, 3, 4), *parameters(4, 3, 4), spatial=0, opset=7)


@pytest.mark.parametrize(
    "options", [{"outputs": 3, "training_mode": 1, "momentum": 0.7}, {"outputs": 5, "opset": 9}]
)
def test_batch_norm_in_training(options):
    check_node("BatchNormalization", IMAGES[0] + 3, *parameters(4, 6), **options)


@pytest.mark.parametrize("x", [random(2, 6, 5), IMAGES])
def test_instance_norm(x):
    check_node("InstanceNormalization", x, *parameters(2, 6), epsilon=0.1)


@pytest.mark.parametrize(("opset", "size"), [(18, 2), (21, 6)])
def test_group_norm(opset, size):
    check_node("GroupNormalization", IMAGES, *parameters(2, size), num_groups=2, opset=opset)


@pytest.mark.parametrize(("axis", "shape"), [(-1, (4,)), (1, (6, 3, 4)), (2, (4,))])
@pytest.mark.parametrize("count", [1, 2])
def test_layer_norm(axis, shape, count):
    check_node("LayerNormalization", IMAGES[0], *parameters(count, *shape), axis=axis, outputs=3)


def test_rms_norm():
    check_node("RMSNormalization", IMAGES, *parameters(1, 4), epsilon=0.1, opset=23)


def test_half_precision_squares_do_not_overflow():
    x, scale = np.float16([[300, -400, 500]]), np.ones(3, np.float16)
    check_node("RMSNormalization", x, scale, opset=23, tolerance=1e-3)


@pytest.mark.parametrize("p", [1, 2])
def test_lp_norm(p):
    check_node("LpNormalization", [[3.0, -4.0], [0.0, 0.0]], p=p)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"axes": [1, -1]},
        {"opset": 8, "across_channels": 1},
        {"opset": 8, "normalize_variance": 0},
    ],
)
def test_mean_variance_norm(options):
    check_node("MeanVarianceNormalization", IMAGES, **options)


@pytest.mark.parametrize("size", [1, 3, 9])
def test_lrn(size):
    check_node("LRN", IMAGES, size=size, alpha=0.7, beta=0.6, bias=1.5)


def test_lrn_of_even_size():
    check_node("LRN", random(4, 4, 2, 2), size=2, alpha=0.7, expect=reference)
