"""Operators whose results have a size that depends on the data."""

import numpy as np
import pytest

from support import models
from support.check import check
from support.models import random
from support.nodes import check_node, formula, shapes


def check_nms(*operands, **options):
    check_node("NonMaxSuppression", *operands, **{"fed": 2} | options)


def test_nms_then_gather():
    graph = """(float[1,100,4] boxes, float[1,3,100] scores) => (picks, kept) {
        picks = NonMaxSuppression(boxes, scores, most, overlap, least)
        numbers = Gather<axis=1>(picks, two)
        kept = Gather<axis=1>(boxes, numbers)
    }"""
    constants = {"most": [20], "overlap": [0.3], "least": [0.5], "two": 2}
    check(models.build(graph, constants))


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize(
    "limits",
    [
        (),
        ([5],),
        ([2**63 - 1], [0.5]),
        (([4], [0]), ([0.2], [0.0]), ([0.0], [-1.0])),
        ([9], None, [9.0]),
    ],
)
def test_nms_of_any_size_with_tied_scores(centres, limits):
    scores = tuple(s.round() for s in shapes((2, 3, 40), (1, 20, 7)))
    check_nms(shapes((2, 40, 4), (1, 7, 4)), scores, *limits, center_point_box=centres)


@pytest.mark.parametrize("fed", [2, 4])
@pytest.mark.parametrize("part", [3, 9])
@pytest.mark.parametrize("below", [False, True])
def test_an_overlap_at_the_threshold_is_kept(fed, part, below):
    overlap = np.float32([part / 10])
    boxes = np.float32([[[0, 0, 1, 10], [0, 0, 1, part]]])
    check_nms(boxes, [[[1.0, 0.5]]], [2], np.nextafter(overlap, 0) if below else overlap, fed=fed)


def test_boxes_that_cannot_be_suppressed_are_kept_once():
    boxes = random(1, 30, 4).round()
    check_nms(boxes, random(1, 2, 30), ([30], [8], [30]), ([0.1], [0.1], [1.0]))


def test_nms_of_no_boxes():
    check_nms(shapes((1, 0, 4), (1, 9, 4)), shapes((1, 2, 0), (1, 2, 9)), [3], [0.5], [0.0])


@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -2}])
@pytest.mark.parametrize("ordered", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8])
def test_unique(axis, ordered, dtype):
    data = shapes((30, 2, 2), (2, 25, 2), (1, 1, 2), dtype=np.int64)
    data = tuple((x % 3 - 1).astype(dtype) for x in data)
    check_node("Unique", data, outputs=4, sorted=ordered, **axis)


@pytest.mark.parametrize(
    "x",
    [
        np.float32([np.nan, 1, np.inf, np.nan, -np.inf, 0, -0.0, np.inf]),
        np.int64([2**63 - 1, -(2**63), 2**63 - 2, 2**63 - 1]),
        random(9, dtype=bool),
        (random(0), random(3)),
    ],
)
def test_unique_edge_values(x):
    check_node("Unique", x, expect=formula(np.unique))
