import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from support import models
from support.check import check
from support.models import random
from support.nodes import check_evaluation, check_node, shapes


@pytest.mark.parametrize("value", [np.float32([1.5]), np.int64([2**60 + 1]), np.bool_([True])])
def test_constant_of_shape(value):
    check_node("ConstantOfShape", ([2, 3], [4, 0]), value=numpy_helper.from_array(value))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
def test_range_at_run_time(dtype):
    runs = np.array([[0, 5, 1], [3, 10, 3], [10, 3, -2], [4, 4, 1], [5, 0, 2]], dtype)
    check_node("Range", *map(tuple, runs.T))


def test_range_beyond_32_bits():
    check_node("Range", 2**40, 2**41, 2**38 - 1, fed=3)


@pytest.mark.parametrize("limit", [0.3, 0.7, 1.0])
def test_range_length_is_not_rounded(limit):
    check_evaluation("Range", 0.0, limit, 0.1, fed=3)


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_range_over_a_size(dtype):
    to = numpy_helper.from_array(dtype(0)).data_type
    model = models.build(
        f"(float[N] x) => (y) {{ n = Size(x) m = Cast<to = {to}>(n) y = Range(one, m, two) }}",
        {"one": dtype(1), "two": dtype(2)},
    )
    check(model, [{"x": random(size)} for size in (1, 4, 7)])


@pytest.mark.parametrize("k", [-1, 0, 2, 9])
def test_eye_like(k):
    check_node("EyeLike", shapes((3, 4), (5, 2)), k=k, dtype=TensorProto.INT32)


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("k", [None, -1, 2**40, (1, -2, -(2**40))])
def test_trilu(upper, k):
    check_node("Trilu", shapes((2, 3, 4), (2, 5, 2)), k, upper=upper)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("depth", [4, (3, 6)])
def test_one_hot(axis, depth):
    check_node("OneHot", [[0, -1, 3], [5, -4, -9]], depth, [0.5, 2.0], axis=axis)
