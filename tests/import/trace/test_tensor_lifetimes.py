"""When tensors are computed, and how long they and their memory last."""

import copy
import gc
import itertools
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kerf
from support import models


def borrowed(array):
    """A tensor of an array that only it keeps, and a way to see whether that is gone."""
    array = np.array(array)
    return kerf.from_dlpack(array), weakref.ref(array)


def test_an_op_computes_nothing():
    huge = kerf.exp(kerf.ones((1 << 20, 1 << 20)))
    assert (huge.dtype, huge.rank, huge.shape) == (kerf.float32, 2, (1 << 20, 1 << 20))


@pytest.mark.parametrize("use", [kerf.Tensor.eval, repr, np.from_dlpack, kerf.Tensor.tolist])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_computed_tensor_lets_go_of_its_operands(use, dtype):
    x, source = borrowed(np.arange(3, dtype=dtype))
    y = x * 2 + 1
    del x
    assert source() is not None
    use(y)
    assert source() is None
    assert y.tolist() == [1, 3, 5]


def test_a_call_with_several_users_runs_once():
    double = kerf.compile(lambda x: x * 2, [kerf.InputInfo([3])])
    x, source = borrowed(np.arange(3, dtype=np.float32))
    y = double(x)
    del x
    assert (y + 1).tolist() == [1, 3, 5]
    assert source() is None
    assert (y - 1).tolist() == [-1, 1, 3]


def test_things_may_be_dropped_in_any_order():
    for order in itertools.permutations(range(4)):
        weight, source = borrowed(np.arange(100, dtype=np.float32))
        function = kerf.compile(lambda x, w: x + w, [kerf.InputInfo([100]), weight])
        parts = kerf.split(function(weight), 2)
        things, last = [weight, function, parts[0], parts], parts[1] + 1
        del weight, function, parts
        for index in order:
            things[index] = None
        view = last.numpy()
        del last
        assert source() is None
        np.testing.assert_array_equal(view, np.arange(50, 100) * 2 + 1)


def test_a_view_keeps_its_tensor():
    x, source = borrowed(np.arange(3))
    view = np.from_dlpack(x)
    del x
    gc.collect()
    assert np.shares_memory(view, source())
    del view
    assert source() is None


def test_a_long_chain_is_computed_and_freed():
    y = kerf.zeros([2])
    for _ in range(5000):
        y = y + 1
    assert (y + 0).tolist() == [5000, 5000]
    del y


def test_threads_share_tensors_and_functions():
    x = models.random(20, 20)
    shared = kerf.from_dlpack(x) * 2
    square = kerf.compile(lambda x: x * x, [kerf.InputInfo([None, None])])
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: (square(shared) + i).numpy(), range(100))
        for i, result in enumerate(results):
            np.testing.assert_allclose(result, 4 * x * x + i, rtol=1e-6)


def test_copies_and_pickles():
    layer = kerf.Linear(2, 1, dtype=kerf.bfloat16)
    layer.weight = kerf.Tensor([[1, 2]], kerf.bfloat16)
    for clone in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        with pytest.raises(ValueError, match="unloaded"):
            clone.bias + 1
        clone.bias = kerf.Tensor([3], kerf.bfloat16)
        assert clone(kerf.ones((1, 2), kerf.bfloat16)).tolist() == [[6]]
