"""Determinants, running totals and losses."""

import numpy as np
import pytest

from support.models import random
from support.nodes import check_node, formula, reference, shapes


@pytest.mark.parametrize("x", [random(2, 3, 5, 5), random(4, 20, 20), shapes((3, 1, 1), (2, 6, 6))])
def test_det(x):
    check_node("Det", x)


def test_det_of_permutations_and_singular_matrices():
    rng = np.random.default_rng(0)
    singular = [np.zeros((5, 5)), np.ones((5, 5)), np.diag([1, 2, 0, 3, 4])]
    check_node("Det", np.float32([rng.permutation(np.eye(5)) for _ in range(20)] + singular))


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize(("axis", "dtype"), [(1, np.float32), ((0, -1), np.int64)])
def test_cumprod(exclusive, reverse, axis, dtype):
    x = shapes((3, 9), (1, 17), (4, 1), dtype=dtype)
    check_node("CumProd", x, axis, exclusive=exclusive, reverse=reverse, opset=26, expect=reference)


@pytest.mark.parametrize("x", [[1e-30, 1e30, 1e30, 1e-30, 2e29], [3.0, 0.0] + [-10.0] * 300])
def test_cumprod_overflows_only_where_a_prefix_does(x):
    check_node("CumProd", x, 0, opset=26, expect=formula(np.cumprod))


@pytest.mark.parametrize(
    "x",
    [
        shapes((1, 3), (33, 2)),
        [-np.inf, -np.inf, -200.0, -200.0, 0.0, 300.0, np.inf, np.inf, np.nan, 1.0],
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_log_cumsum_exp(x):
    check_node("LogCumSumExp", x, opset=29, expect=formula(np.logaddexp.accumulate))


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(op, reduction):
    labels = tuple(np.where(x < 3, -100, x) for x in shapes((2, 3, 4), (5, 1, 4), dtype=np.int64))
    scores, weights = shapes((2, 10, 3, 4), (5, 10, 1, 4)), abs(random(10))
    check_node(op, scores, labels, weights, ignore_index=-100, reduction=reduction)
