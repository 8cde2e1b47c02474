"""Infinities, NaN and empty tensors, where LiteRT's kernels would lose them unaided."""

import numpy as np
import pytest

from support import models
from support.check import check
from support.nodes import check_node

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -3, 1, 8])
CAUSAL = np.triu(np.full((3, 3), -np.inf, np.float32))


def test_clip_keeps_nan():
    check_node("Clip", SPECIAL, -2.0, 3.0)


def test_inverse_root_of_zero_is_not_nan():
    text = "(float[3] x) => (y) { r = Pow(x, power) y = Min(r, cap) }"
    check(models.build(text, {"power": -0.5, "cap": 9.0}), {"x": np.float32([0, 1, 4])})


def test_a_returned_mask_stays_infinite():
    check_node("Add", models.random(2, 3, 3), CAUSAL)


def test_rows_that_are_all_masked_are_found():
    text = """(float[2,3] x, bool[2,3] keep) => (y) {
        mask = Where(keep, zero, never)
        scores = Add(x, mask)
        weights = Softmax(scores)
        lost = IsNaN(weights)
        y = Where(lost, zero, weights)
    }"""
    keep = np.array([[0, 0, 0], [1, 0, 1]], bool)
    check(models.build(text, {"zero": 0.0, "never": -np.inf}), {"keep": keep})


def test_a_mask_that_only_feeds_a_softmax_costs_nothing():
    text = "(float[3,3] x) => (y) { scores = Add(x, mask) y = Softmax(scores) }"
    file = check(models.build(text, {"mask": np.triu(CAUSAL, 1)}))
    assert file.ops == {"ADD": 1, "SOFTMAX": 1}


ON_EMPTY = {
    "Relu": "y = Relu(x)",
    "Add": "y = Add(x, row)",
    "Cast": "y = Cast<to=7>(x)",
    "Transpose": "y = Transpose(x)",
    "Concat": "y = Concat<axis=0>(x, row)",
    "Pad": "y = Pad(x, pads)",
    "Tile": "y = Tile(x, twice)",
    "Slice": "y = Slice(x, first, second, second)",
    "Gather": "y = Gather<axis=1>(x, second)",
    "Where": "m = Less(x, row) y = Where(m, x, row)",
    "Softmax": "y = Softmax(x)",
    "MatMul": "t = Transpose(row) y = MatMul(x, t)",
    "MatMul over nothing": "t = Transpose(x) y = MatMul(t, x)",
    "ReduceSum": "y = ReduceSum(x, first)",
    "ReduceProd": "y = ReduceProd(x, first)",
    "ReduceMax": "y = ReduceMax(x, first)",
    "ReduceMin across": "y = ReduceMin(x, second)",
    "ArgMax": "y = ArgMax<axis=1>(x)",
    "CumSum": "y = CumSum(x, axis)",
    "TopK": "y, places = TopK(x, second)",
}


@pytest.mark.parametrize("rows", ["0", "N"])
@pytest.mark.parametrize("op", ON_EMPTY)
def test_empty_operand(op, rows):
    constants = {"row": models.random(1, 3), "pads": [1, 0, 1, 0], "twice": [2, 2], "axis": 0}
    constants |= {"first": [0], "second": [1]}
    model = models.build(f"(float[{rows},3] x) => (y) {{ {ON_EMPTY[op]} }}", constants)
    check(model, {"x": models.random(0, 3)})
