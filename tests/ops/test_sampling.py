"""Operators that read images at computed positions."""

import numpy as np
import pytest

from support.models import random
from support.nodes import check_node, reference, shapes

IMAGES = shapes((2, 4, 7, 8), (3, 4, 10, 5))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(mode, padding, aligned):
    grids = tuple(2 * grid for grid in shapes((2, 5, 6, 2), (3, 4, 9, 2)))
    check_node("GridSample", IMAGES, grids, mode=mode, padding_mode=padding, align_corners=aligned)


@pytest.mark.parametrize("size", [(5,), (3, 1, 4)])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_grid_sample_of_other_ranks(size, mode):
    grid = random(1, *[2] * len(size), len(size))
    check_node("GridSample", random(1, 2, *size), grid, mode=mode, expect=reference)


@pytest.mark.parametrize("aligned", [0, 1])
def test_nearest_ties_go_to_even(aligned):
    grid = np.linspace(-2, 2, 66, endpoint=False).round(1).astype(np.float32) // 0.125 / 8
    x = random(1, 1, 4 + aligned, 4 + aligned)
    check_node(
        "GridSample", x, grid.reshape(1, 3, 11, 2), fed=2, mode="nearest", align_corners=aligned
    )


def test_zero_padding_hides_an_edge_that_is_not_a_number():
    x = random(1, 1, 4, 4)
    x[..., 0] = np.nan
    check_node("GridSample", x, np.float32([[[[-3, 0], [0.5, 0.5], [1e9, -1e9]]]]), fed=2)


@pytest.mark.parametrize(
    "sizes", [[(2, 3, 1, 4), (2, 1, 5, 3)], [(2, 1, 3, 1, 2), (2, 1, 1, 4, 1)]]
)
@pytest.mark.parametrize("aligned", [0, 1])
def test_affine_grid(sizes, aligned):
    rank = len(sizes[0]) - 2
    check_node("AffineGrid", random(2, rank, rank + 1), tuple(sizes), align_corners=aligned)


def regions(count):
    """Some are reversed, some lie partly or wholly outside, and some divide evenly into bins."""
    boxes = random(count, 4) * 5 + np.float32([2, 2, 10, 10])
    boxes[::2] = boxes[::2].round()
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] - 1)
    return boxes


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2, 5])
@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, ratio, transformation):
    check_node(
        "RoiAlign",
        IMAGES,
        (regions(20), regions(1)),
        (np.arange(20) % 2, [2]),
        mode=mode,
        sampling_ratio=ratio,
        coordinate_transformation_mode=transformation,
        output_height=3,
        output_width=2,
        spatial_scale=0.5,
        opset=16,
    )


@pytest.mark.parametrize(("opset", "fed"), [(10, 1), (16, 3)])
def test_bins_of_whole_pixels_get_no_extra_sample(opset, fed):
    boxes = np.float32([[0, 0, 7 * n, 7 * n] for n in range(1, 8)])
    x, numbers = random(1, 2, 50, 50), np.zeros(7, np.int64)
    check_node("RoiAlign", x, boxes, numbers, output_height=7, output_width=7, opset=opset, fed=fed)


def test_no_regions():
    check_node(
        "RoiAlign", random(1, 2, 9, 9), (regions(0), regions(1)), (np.int64([]), [0]), opset=16
    )


@pytest.mark.parametrize("pooled", [[1, 1], [3, 7]])
def test_max_roi_pool(pooled):
    boxes = tuple(np.insert(regions(n), 0, np.arange(n) % 2, axis=1) for n in (40, 3))
    check_node("MaxRoiPool", IMAGES, boxes, pooled_shape=pooled, spatial_scale=0.5, opset=21)


def random_window(rng, rank):
    """Its size, its attributes, and a function that gives the number of stops along each axis."""
    kernel, strides, dilations = rng.integers(1, [[4], [3], [3]], (3, rank))
    pads = rng.integers(3, size=2 * rank)
    attributes = {"strides": strides, "dilations": dilations, "pads": pads}
    margin = pads[:rank] + pads[rank:] - dilations * (kernel - 1) - 1
    return kernel, attributes, lambda size: (size + margin) // strides + 1


@pytest.mark.parametrize("seed", range(6))
def test_deform_conv(seed):
    rng = np.random.default_rng(seed)
    kernel, attributes, stops = random_window(rng, 2)
    groups, offset_groups = 2 ** rng.integers(3, size=2)
    images = IMAGES[: 1 + seed % 2]
    offsets, masks = (
        shapes(
            *((len(x), depth * offset_groups * kernel.prod(), *stops(x.shape[2:])) for x in images)
        )
        for depth in (2, 1)
    )
    operands = [images, random(8, 4 // groups, *kernel), offsets, random(8), masks][: 3 + seed % 3]
    check_node("DeformConv", *operands, group=groups, offset_group=offset_groups, **attributes)


@pytest.mark.parametrize("seed", range(6))
def test_col2im(seed):
    rng = np.random.default_rng(seed)
    kernel, attributes, stops = random_window(rng, 1 + seed % 3)
    sizes = rng.integers(5, 9, (2, len(kernel)))
    columns = shapes(*((2, 3 * kernel.prod(), stops(size).prod()) for size in sizes))
    operands = (columns, tuple(sizes)) if seed % 2 else (columns[0], sizes[0])
    # ONNX Runtime misplaces the second image of a batch if the window is dilated and not 2-D.
    check_node("Col2Im", *operands, kernel, expect=reference, **attributes)
