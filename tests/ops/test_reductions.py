import numpy as np
import pytest

from support.models import random
from support.nodes import check_evaluation, check_node, formula, reference, shapes

KINDS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
DATA = tuple(abs(x) + 0.5 for x in shapes((2, 3, 4), (3, 1, 5)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("keepdims", [0, 1])
def test_reduce(kind, keepdims):
    check_node(f"Reduce{kind}", DATA, axes=[-1, 0], keepdims=keepdims, opset=11)
    check_node(f"Reduce{kind}", DATA, keepdims=keepdims)
    check_node(f"Reduce{kind}", DATA[0], ([0, 1], [-1, 0], [2, 1]), keepdims=keepdims)


@pytest.mark.parametrize("kind", KINDS)
def test_no_axes(kind):
    check_node(f"Reduce{kind}", DATA, np.int64([]), noop_with_empty_axes=1)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"Mean"}))
def test_empty_set(kind):
    check_node(f"Reduce{kind}", random(2, 0), [1])


@pytest.mark.parametrize("kind", ["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers(kind, dtype):
    check_node(f"Reduce{kind}", tuple(x - 6 for x in shapes((4, 3), (4, 5), dtype=dtype)), [1])


@pytest.mark.parametrize("kind", ["Max", "Min"])
def test_booleans(kind):
    check_node(f"Reduce{kind}", random(9, 2, dtype=bool), [1], expect=reference)


def test_wide_integer_intermediates():
    check_evaluation("ReduceMean", np.int32([2**31 - 1] * 2))
    check_node("ReduceL2", np.int32([300000, 400001]))
    check_node(
        "ReduceLogSumExp", np.int32([[0, -1, -1, -1, -1, -1], [-5, -5, -5, -5, -6, -7]]), [1]
    )


def test_log_sum_exp_does_not_overflow():
    x = [[1000.0, 999], [-1000, -1001], [-np.inf, -np.inf], [-np.inf, 0], [np.inf, 1]]
    check_evaluation("ReduceLogSumExp", x, [1])
    check_node("ReduceLogSumExp", x[:2], [1])


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_arg_ties(op, last):
    x = tuple(x % 3 for x in shapes((6, 4), (9, 4), dtype=np.int32))
    check_node(op, x, select_last_index=last, keepdims=last)


@pytest.mark.parametrize("axis", [-2, (0, 1, -1, 2)])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 1)])
def test_cumsum(axis, exclusive, reverse):
    check_node("CumSum", DATA, axis, exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}])
def test_softmax(op, opset, axis):
    check_node(op, DATA, opset=opset, **axis)


@pytest.mark.parametrize("kind", ["Mean", "Sum"])
@pytest.mark.parametrize(
    ("sizes", "axes"),
    [([(1, 500, 400, 4)], [1, 2]), ([(2, 3, 5), (700, 300, 4)], [0, 1]), ([(200_000, 4)], [0])],
)
def test_long_sums_stay_accurate(kind, sizes, axes):
    """Terms that are alike all round the same way, as those of a flat background do."""
    runs = tuple(np.broadcast_to(random(size[-1]), size) for size in sizes)
    exact = formula(lambda x: getattr(np, kind.lower())(x, tuple(axes), float).astype(x.dtype))
    check_node(f"Reduce{kind}", runs, axes, keepdims=0, expect=exact)


@pytest.mark.parametrize(
    ("size", "axes", "stages"),
    [((2, 768), [1], 1), ((2, 1024), [1], 1), ((2, 1280), [1], 2), ((2, 60, 49), [1, 2], 2)],
)
def test_only_long_means_are_staged(size, axes, stages):
    file = check_node("ReduceMean", random(*size), axes)
    assert file.ops["MEAN"] == stages


@pytest.mark.parametrize("noop", [0, 1])
def test_list_of_axes_of_dynamic_length(noop):
    axes = np.int64([-1]), np.int64([2, 0]), np.int64([])
    check_node("ReduceSum", random(2, 3, 4), axes, noop_with_empty_axes=noop)
