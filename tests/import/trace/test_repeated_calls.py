"""A function keeps its plans between calls, and a lazy tensor what is read of it again."""

import gc
import os
import time

import numpy as np
import onnx
import pytest

import kerf
from kerf import InputInfo
from support.models import build, random

SETTLING_SECONDS = 0.05  # after which a file's time of change can be trusted


def scaling(factor):
    return build("(float[n,20] x) => (y) { y = Mul(x, w) }", {"w": np.full(20, factor, np.float32)})


def test_more_shapes_than_there_are_plans():
    w = random(20, 30)
    f = kerf.compile(lambda x: kerf.tanh(x @ w), [InputInfo(["n", 20])])
    inputs = [random(n, 20, seed=seed) for seed in range(3) for n in (1, 1, 2, 0, 5, 5, 9, 3, 4)]
    results = [f(x).eval() for x in inputs]
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_allclose(y.numpy(), np.tanh(x @ w), atol=1e-5)


def test_a_tensor_may_be_given_twice_and_be_captured_too():
    x, other = kerf.Tensor(random(20)), random(20, seed=1)
    f = kerf.compile(lambda a, b: a - 2 * b + x, [InputInfo([20]), InputInfo([20])])
    np.testing.assert_allclose(f(x, x).numpy(), 0, atol=1e-6)
    np.testing.assert_allclose(f(other, x).numpy(), other - x.numpy(), atol=1e-6)


def test_outputs_may_be_one_another_or_an_input():
    def outputs(x):
        y = x * 2
        return y, y, kerf.reshape(y, (20,)), x

    f = kerf.compile(outputs, [InputInfo([4, 5])])
    for seed in range(3):
        x = random(4, 5, seed=seed)
        for actual, expected in zip(f(x), (2 * x, 2 * x, 2 * x.ravel(), x), strict=True):
            np.testing.assert_array_equal(actual.numpy(), expected)


def test_a_plan_holds_the_elements_that_it_reads():
    w = random(300, 300)
    turned = kerf.permute(kerf.Tensor(w), (1, 0))
    f = kerf.compile(lambda x: x + turned, [InputInfo([300, 300])])
    pending = f(np.zeros_like(w))
    turned.eval()  # which lets go of its operand
    gc.collect()
    litter = [kerf.Tensor(np.ones_like(w)) for _ in range(4)]
    np.testing.assert_array_equal(pending.numpy(), w.T)
    np.testing.assert_array_equal(f(litter[0]).numpy(), w.T + 1)


def test_stored_sizes_stay_known_through_a_call():
    f = kerf.compile(lambda n: kerf.ones((n, 2)), [InputInfo([], kerf.int32)])
    assert [f(kerf.Tensor(n)).shape for n in (3, 4, 3)] == [(3, 2), (4, 2), (3, 2)]


def test_a_failure_names_its_own_line_and_spoils_no_later_call():
    model = build("(int64[20] i) => (y) { y = Gather(w, i) }", {"w": np.float32([5, 6, 7])})
    f, good = kerf.load(model), np.ones(20, np.int64)
    for _ in range(3):
        assert f(good).tolist() == [6] * 20
        with pytest.raises(kerf.Error, match=r"f\(good \* 3\)"):
            f(good * 3).eval()


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_file_that_changes_between_calls_is_noticed(tmp_path, is_nested):
    onnx.save(scaling(2), path := tmp_path / "m.onnx")
    time.sleep(SETTLING_SECONDS)
    f, x = kerf.load(path), random(1, 20)
    f = kerf.compile(f, [InputInfo([1, 20])]) if is_nested else f
    for _ in range(3):
        np.testing.assert_array_equal(f(x).numpy(), 2 * x)
    before = path.stat()
    onnx.save(scaling(3), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(kerf.FileError, match="has changed since it was loaded"):
        f(x).eval()


def test_the_rows_of_a_lazy_tensor_stop_reading_its_operand():
    """To change a borrowed array is forbidden, and shows here whether it is still read."""
    x = random(6, 20)
    expected, rows = x * 2, []
    for index, row in enumerate(kerf.from_dlpack(x) * 2):
        rows.append(row.numpy())
        if index == 1:
            x[:] = 0
    np.testing.assert_array_equal(rows, expected)
