import numpy as np
import pytest

from support import kerf, oracle
from support.models import random
from support.nodes import build_node, check_node, reference, shapes

DATA = shapes((3, 4, 5), (4, 6, 7))
REDUCTIONS = ["none", "add", "mul", "min", "max"]


@pytest.mark.parametrize("indices", [-1, 2, [0, 2], [[2, -3], [-1, 0]], np.int32([1, -2])])
@pytest.mark.parametrize("fed", [1, 2])
def test_gather(indices, fed):
    check_node("Gather", DATA, indices, axis=-2, fed=fed)


@pytest.mark.parametrize("index", [4, -5])
@pytest.mark.parametrize("fed", [1, 2])
def test_an_index_out_of_range_is_not_wrapped(index, fed):
    model, feeds = build_node("Gather", random(4), [index], fed=fed)
    with pytest.raises(kerf.Refused, match="outside"):
        kerf.evaluate(model, feeds[0])


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 3, 1)])
@pytest.mark.parametrize("fed", [1, 2])
def test_gather_elements(axis, shape, fed):
    check_node("GatherElements", DATA, random(*shape, dtype=np.int64) % 6 - 3, axis=axis, fed=fed)


@pytest.mark.parametrize(
    ("batch_dims", "shape"), [(0, (2, 2)), (0, (3,)), (1, (3, 2, 1)), (2, (3, 4, 1))]
)
@pytest.mark.parametrize("fed", [1, 2])
def test_gather_nd(batch_dims, shape, fed):
    indices = random(*shape, dtype=np.int64) % 6 - 3
    check_node("GatherND", shapes((3, 4, 5), (3, 4, 7)), indices, batch_dims=batch_dims, fed=fed)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("fed", [1, 3])
def test_scatter(reduction, fed):
    again = 2 if reduction == "none" else 0
    options = {"reduction": reduction, "fed": fed}
    check_node("ScatterND", DATA, [[0, 1], [-1, -2], [again, 1]], shapes((3, 5), (3, 7)), **options)
    check_node(
        "ScatterElements", DATA, [[[0, -1, again], [1, 3, 2]]], random(1, 2, 3), axis=2, **options
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_scatter_mean(dtype):
    x, updates = np.array([1, -2, 3], dtype), np.array([4, -7, 6], dtype)
    check_node(
        "ScatterElements", x, [0, 1, 0], updates, reduction="mean", opset=29, expect=reference
    )


def test_scatter_before_it_was_renamed():
    check_node("Scatter", random(3, 3), [[1, 0, 2]], random(1, 3), opset=9)


@pytest.mark.parametrize("dtype", [bool, np.float32, np.int64])
def test_non_zero(dtype):
    masks = (*shapes((2, 3, 4), (1, 3, 2), dtype=bool), np.zeros((2, 3, 2)))
    check_node("NonZero", tuple(mask.astype(dtype) for mask in masks))


@pytest.mark.parametrize("axis", [{}, {"axis": -2}])
@pytest.mark.parametrize("fed", [1, 2])
def test_compress(axis, fed):
    check_node("Compress", DATA, [True, False, True, True, False], fed=fed, **axis)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [[2], ([1], [3])])
def test_top_k(axis, largest, k):
    check_node("TopK", DATA, k, axis=axis, largest=largest, outputs=2)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_smallest_integers_and_ties(dtype):
    x = np.array([3, np.iinfo(dtype).max, 0, 3, np.iinfo(dtype).min, 0], dtype)
    check_node("TopK", x, [5], largest=0, outputs=2)


def test_unsorted_top_k_is_sorted():
    """ONNX leaves the order open."""

    def in_order(model, feeds):
        results = oracle.run(model, feeds)
        return [np.take_along_axis(y, np.argsort(-results[0], axis=1), 1) for y in results]

    check_node("TopK", DATA, [3], axis=-2, sorted=0, outputs=2, expect=in_order)


def test_top_k_attribute():
    check_node("TopK", random(3, 5), k=2, outputs=2, opset=9)


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence(time_axis):
    x = random(4, 4, 2)
    check_node(
        "ReverseSequence", x, [4, 1, 3, 0], time_axis=time_axis, batch_axis=1 - time_axis, fed=2
    )
