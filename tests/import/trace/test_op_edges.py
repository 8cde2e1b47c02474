"""What random cases seldom meet: values at the edges, and bad arguments."""

import math
import re

import numpy as np
import pytest
from op_running import run_saved

import kerf

INF = math.inf
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
IMAGE = np.zeros((1, 2, 4, 4), np.float32)


def assert_gives(expected, function, *arrays):
    """At once, and on LiteRT with all the arrays as inputs."""
    compiled = kerf.compile(function, [kerf.InputInfo(x.shape, x.dtype) for x in arrays])
    saved = [y for (y,) in run_saved(compiled, arrays).values()]
    for y in [function(*map(kerf.Tensor, arrays)).numpy(), *saved]:
        np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_floor_division_of_floats_agrees_with_the_remainder(dtype):
    x = np.array([1, -1, 6, 0.9, 1, -1, -6], dtype)
    y = np.array([0.1, 0.1, 0.2, 0.3, INF, INF, 3], dtype)
    assert_gives(x // y, lambda x, y: x // y, x, y)


def test_floor_division_of_floats_by_zero():
    assert (kerf.Tensor([1.0, -1.0]) // 0).tolist() == [INF, -INF]


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_division_that_overflows_wraps(dtype):
    least = np.iinfo(dtype).min
    x, y = np.array(least, dtype), np.array(-1, dtype)
    assert_gives(x, lambda x, y: x // y, x, y)
    assert_gives(x * 0, lambda x, y: x % y, x, y)


def test_negative_powers_of_integers_are_truncated():
    x, y = np.int32([2, 1, -1, -1]), np.int32([-1, -2, -3, -4])
    assert_gives(np.int32([0, 1, -1, 1]), lambda x, y: x**y, x, y)


@pytest.mark.parametrize(
    ("dtype", "bounds"),
    [
        ("int32", (2**30, 2**30 + 3, 1)),
        ("int32", (0, 10**9, 10**8)),
        ("int32", (2**31 - 1, -(2**31), -(2**30))),
        ("int64", (2**40, 2**40 + 3, 1)),
        ("int64", (-(2**60), 2**60, 2**59 + 1)),
    ],
)
def test_ranges_between_large_bounds(dtype, bounds):
    expected = np.array(range(*bounds), dtype)
    np.testing.assert_array_equal(kerf.arange(*bounds, dtype).numpy(), expected, strict=True)
    arrays = [np.array(bound, dtype) for bound in bounds]
    assert_gives(expected, lambda *bounds: kerf.arange(*bounds, dtype), *arrays)


@pytest.mark.parametrize("bounds", [(0, 1, 0.1), (1, 1.3, 0.1), (1, 0, 0.5), (0.5, 9000, 0.1)])
def test_ranges_of_floats_do_not_drift(bounds):
    np.testing.assert_allclose(kerf.arange(*bounds).numpy(), np.arange(*bounds), 2**-22)


@pytest.mark.parametrize("far", [-(2**63), -(2**31), 2**31 - 1, 2**32 + 1, 2**63 - 1])
def test_places_far_beyond_an_axis(far):
    at, near = np.array(far), 9 if far > 0 else -9
    for step in (1, -1):
        assert_gives(MATRIX[far::step], lambda x, at, step=step: x[at::step], MATRIX, at)
        assert_gives(MATRIX[:far:step], lambda x, at, step=step: x[:at:step], MATRIX, at)
    assert_gives(MATRIX[::far], lambda x: x[::far], MATRIX)
    assert_gives(np.tril(MATRIX, near), kerf.tril, MATRIX, at)
    assert_gives(np.triu(MATRIX, near), lambda x: kerf.triu(x, far), MATRIX)


def test_sizes_stack_as_integers_whether_or_not_they_are_known():
    for shape in ([2, 3], ["rows", 3]):
        sizes = kerf.compile(lambda x: kerf.stack(x.shape), [kerf.InputInfo(shape)])
        np.testing.assert_array_equal(sizes(MATRIX).numpy(), np.int32([2, 3]), strict=True)


def test_sums_of_float16_are_not_rounded_at_each_step():
    x = np.ones(5000, np.float16)
    assert_gives(np.float16(5000), kerf.sum, x)
    assert_gives(np.float16(100), kerf.mean, x * 100)
    assert_gives(np.float16(5000), lambda x: kerf.cumsum(x, 0)[-1], x)


def test_the_mean_of_nothing_is_nan():
    assert_gives(np.full(3, np.nan, np.float32), lambda x: kerf.mean(x, 0), MATRIX[:0])


def test_numbers_may_be_rounded_to_fit():
    assert kerf.full([], -3.4028235e38).item() == np.finfo(np.float32).min
    assert kerf.full([], -INF, kerf.float16).item() == -INF


REFUSALS = [
    (lambda x: kerf.cast(x, "float16") + 1e9, "a value that float16 holds"),
    (lambda x: kerf.cast(x, "float16") + 70000, "a value that float16 holds"),
    (lambda x: x * 1e39, "a value that float32 holds"),
    (lambda x: kerf.cast(x, "int8") == 300, "a value that int8 holds"),
    (lambda x: kerf.cast(x, "int32") * 0.5, "a value that int32 holds"),
    (lambda x: kerf.cast(x, "int32") // 0, "divided by zero"),
    (lambda x: x + kerf.cast(x, "float16"), "nothing is promoted"),
    (lambda x: x + x[:, :2], "broadcast"),
    (lambda x: x @ x, "3.*2"),
    (lambda x: x[2], "out of range"),
    (lambda x: x[0, -4], "out of range"),
    (lambda x: x[0, 0, 0], "more indices"),
    (lambda x: x[..., ...], "more than one ellipsis"),
    (lambda x: x[::0], "must not be 0"),
    (lambda x: x[0.5], "must be an integer"),
    (lambda x: x[x > 0], "int32 or int64"),
    (lambda x: x[[0], [1]], "only one index"),
    (lambda x: kerf.gather(x, 0, np.full(99, 2)).eval(), "the index 2"),
    (lambda x: kerf.zeros([-1]), "negative"),
    (lambda x: kerf.zeros([kerf.Tensor(2**62, "int64")]), "32 bits"),
    (lambda x: kerf.zeros([2**31 - 1] * 4), "too many elements"),
    (lambda x: kerf.zeros([1] * 20), "rank"),
    (lambda x: kerf.arange(0, 3, 0), "must not be 0"),
    (lambda x: kerf.arange(0, math.nan), "no end"),
    (lambda x: kerf.arange(0, 1, INF), "no end"),
    (lambda x: kerf.arange(2**50), "too long"),
    (lambda x: kerf.arange(2**40, 2**40 + 1, dtype="int32"), "`start` must be within"),
    (lambda x: kerf.arange(2.5, dtype="int32"), "whole bounds"),
    (lambda x: kerf.sum(x, 2), "out of range for rank 2"),
    (lambda x: kerf.sum(x, (0, -2)), "twice"),
    (lambda x: kerf.sum(x, [None]), "missing"),
    (lambda x: kerf.max(x[:0], 0), "empty axis"),
    (lambda x: kerf.argmin(x[:0]), "empty axis"),
    (lambda x: kerf.topk(x, 4), "only 3 elements"),
    (lambda x: kerf.reshape(x, [-1, 4]), "different numbers of elements"),
    (lambda x: kerf.reshape(x, [-1, -1]), "one size may be -1"),
    (lambda x: kerf.flatten(x, 1, 0), "comes after"),
    (lambda x: kerf.squeeze(x, 0), "squeezed axis"),
    (lambda x: kerf.expand(x, [4, 3]), "does not broadcast"),
    (lambda x: kerf.permute(x, [0]), "all the input's axes"),
    (lambda x: kerf.concatenate(x), "a list"),
    (lambda x: kerf.stack([]), "one or more"),
    (lambda x: kerf.split(x, 2, 1), "equal parts"),
    (lambda x: kerf.split(x, 0), "parts"),
    (lambda x: kerf.repeat(x, -1, 0), "negative"),
    (lambda x: kerf.tile(x, [-1, -1]), "negative"),
    (lambda x: kerf.pad(x, [(1, 1)]), "2 pairs"),
    (lambda x: kerf.pad(x, [(0, 0), (0, -1)]), "a pair of sizes"),
    (lambda x: kerf.pad(x, [(0, 0)] * 2, "reflect"), '"constant"'),
    (lambda x: kerf.tril(x[0]), "two axes"),
    (lambda x: kerf.maxpool(x, 2), "spatial axes"),
    (lambda x: kerf.maxpool(IMAGE, [2, None]), "missing"),
    (lambda x: kerf.maxpool(IMAGE, 0), "positive"),
    (lambda x: kerf.maxpool(IMAGE, 2, padding=[(2, 0)] * 2), "less than the window"),
    (lambda x: kerf.avgpool(IMAGE, 5), "larger than the padded input"),
    (lambda x: kerf.avgpool(IMAGE, 2, [1, 0]), "positive"),
    (lambda x: kerf.resize(x, "area", [2, 2]), '"nearest", "linear" or "cubic"'),
    (lambda x: kerf.resize(x, "nearest", [2, 2], align_corners=True), "only for linear"),
    (lambda x: kerf.resize(x, "linear"), "one of"),
    (lambda x: kerf.resize(x, "linear", [2, 2], [1, 1]), "one of"),
    (lambda x: kerf.resize(x, "linear", scales=[2]), "every axis"),
    (lambda x: kerf.resize(x, "linear", scales=[1, 0]), "positive"),
    (lambda x: kerf.resize(x, "linear", scales=[1, None]), "positive"),
    (lambda x: kerf.resize(x, "linear", scales=[1, 1e30]), "32 bits"),
    (lambda x: kerf.resize(x[:0], "linear", [2, 3]), "empty axis"),
    (lambda x: kerf.quantize(x, 0), "positive"),
    (lambda x: kerf.quantize(x, x[0], dim=0), "number of scales"),
    (lambda x: kerf.quantize(x, 1, "uint8"), "must be int8"),
]


@pytest.mark.parametrize(("use", "message"), REFUSALS)
def test_bad_arguments_are_refused(use, message):
    with pytest.raises((kerf.InvalidModelError, kerf.UnsupportedError)) as refusal:
        use(kerf.Tensor(MATRIX))
    first_line = str(refusal.value).splitlines()[0]  # the others quote this file
    assert re.search(message, first_line.partition(": ")[2] or first_line)
