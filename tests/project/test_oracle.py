"""Every numeric test rests on assert_close, so it must be able to fail."""

import numpy as np
import pytest

from support.oracle import assert_close

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([0.0009, 10.0], [0.0, 10.0]),
        (100.009, 100.0),
        ([NAN, INF, -INF, 1.0], [NAN, INF, -INF, 1.0]),
        ([], []),
    ],
)
def test_accepts(actual, expected):
    assert_close(actual, expected)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        pytest.param([1000.0011, 1010.0], [1000.0, 1010.0], id="beyond the range's share"),
        pytest.param(100.011, 100.0, id="beyond the magnitude's share"),
        pytest.param([5.0, 1.0, INF], [0.0, 1.0, INF], id="beside an infinity"),
        pytest.param([NAN, 1.0], [0.0, 1.0], id="extra NaN"),
        pytest.param([0.0, 1.0], [NAN, 1.0], id="missing NaN"),
        pytest.param([INF], [-INF], id="other infinity"),
        pytest.param([1, 10**6], [0, 10**6], id="integer"),
        pytest.param([[1.0]], [1.0], id="shape"),
        pytest.param(np.float32(1), np.float64(1), id="dtype"),
    ],
)
def test_rejects(actual, expected):
    with pytest.raises(AssertionError):
        assert_close(actual, expected)
