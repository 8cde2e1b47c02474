import numpy as np
import pytest

from support import kerf
from support.models import random
from support.nodes import build_node, check_node, formula, shapes

IMAGES = shapes((2, 4, 5), (1, 6, 7))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
def test_concat(dtype):
    rest = random(2, 0, dtype=dtype), random(2, 4, dtype=dtype)
    check_node("Concat", shapes((2, 3), (2, 1), dtype=dtype), *rest, axis=-1)


def test_split():
    check_node("Split", shapes((2, 6), (3, 9)), axis=1, outputs=3, opset=13)
    check_node("Split", shapes((7, 2), (8, 2), (9, 2)), num_outputs=3, outputs=3)
    check_node("Split", random(6), split=[1, 0, 5], outputs=3, opset=11)
    check_node("Split", random(2, 6), ([1, 5], [4, 2]), axis=-1, outputs=2)


def test_split_sizes_must_cover_the_axis():
    with pytest.raises(kerf.Refused, match="sum of the parts"):
        kerf.convert(build_node("Split", random(6), [1, 2], outputs=2)[0])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [[0, 1, 2, 0, 3, 0], [0, -1, 2, 0, 1, -2]])
@pytest.mark.parametrize("fed", [1, 3])
def test_pad(mode, pads, fed):
    check_node("Pad", IMAGES, pads, 1.5, mode=mode, fed=fed)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_pad_by_more_than_the_size(mode):
    check_node(
        "Pad", random(3), [7, 5], mode=mode, expect=formula(lambda x: np.pad(x, (7, 5), mode))
    )


def test_pad_attributes_and_axes():
    check_node("Pad", IMAGES, pads=[0, 1, 0, 1, 0, 2], value=-3.0, opset=7)
    check_node("Pad", IMAGES, [1, 2, 3, 4], None, [-1, 0])
    check_node("Pad", random(2, 3, 4), [1, 2, 3, 4], None, ([-1, 0], [1, 2]))


@pytest.mark.parametrize("shape", [[5, 4], ([3, 8], [9, 2])])
def test_center_crop_pad(shape):
    check_node("CenterCropPad", IMAGES, shape, axes=[-1, 1])


@pytest.mark.parametrize("width", [8, 64])
def test_reflecting_a_dynamic_axis_takes_no_op_for_each_element(width):
    file = check_node("Pad", shapes((1, 70), (1, 99)), [0, width, 0, width], mode="reflect")
    assert file.ops.total() < 30
