"""Arrays, numbers, lists and sizes as tensors, and tensors as arrays."""

import ml_dtypes
import numpy as np
import pytest

import kerf
from support import models, targets
from support.traced import check_function

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
ARRAYS = {
    "transposed": GRID.T,
    "strided": GRID[::-1, 1::2],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "unaligned": np.frombuffer(b"." + GRID.tobytes(), np.float32, offset=1),
    "big-endian": GRID.astype(">f4"),
    "scalar": np.array(2.5, np.float32),
    "empty": np.zeros((2, 0, 3), np.int64),
    **{str(dtype): GRID.astype(str(dtype)) for dtype in kerf.DType if dtype != kerf.bfloat16},
}


@pytest.mark.parametrize("make", [kerf.Tensor, kerf.from_dlpack])
@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_arrays_go_there_and_back(array, make):
    tensor = make(array)
    for back in tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor):
        assert (back.dtype.name, back.shape) == (array.dtype.name, array.shape)
        assert not back.flags.writeable
        np.testing.assert_array_equal(back, array)


def test_only_from_dlpack_shares_memory():
    assert np.shares_memory(kerf.from_dlpack(GRID).numpy(), GRID)
    assert not np.shares_memory(kerf.Tensor(GRID).numpy(), GRID)
    assert np.array(kerf.Tensor(GRID)).flags.writeable


def test_old_dlpack_cannot_be_given_the_tensors_own_memory():
    tensor = kerf.Tensor(GRID)
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__(copy=False)
    assert np.shares_memory(np.from_dlpack(tensor, copy=False), tensor.numpy())


def test_any_byte_but_zero_is_true():
    truths = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert kerf.cast(kerf.from_dlpack(truths), kerf.int32).tolist() == [0, 1, 1, 1]


def test_bfloat16_passes_through_dlpack():
    tensor = kerf.from_dlpack(kerf.Tensor(GRID.astype(ml_dtypes.bfloat16)) * 2)
    assert (tensor.dtype, tensor.tolist()) == (kerf.bfloat16, (GRID * 2).tolist())


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, bool, ml_dtypes.bfloat16])
@pytest.mark.parametrize("library", ["jax", "tensorflow"])
def test_other_libraries_produce_and_consume(library, dtype):
    array = GRID.astype(dtype)
    if library == "jax":
        import jax.numpy as jnp

        back = jnp.from_dlpack(kerf.flip(kerf.from_dlpack(jnp.asarray(array)), 0))
    else:
        tf = targets.load("saved_model").tf  # which must be the first to set it up
        flipped = kerf.flip(kerf.from_dlpack(tf.constant(array)), 0)
        back = tf.experimental.dlpack.from_dlpack(flipped.__dlpack__())
    np.testing.assert_array_equal(np.asarray(back), array[::-1], strict=True)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        ([[1, 2]], "int32"),
        ([True], "bool"),
        (range(3), "int32"),
        (np.int64(1 << 40), "int64"),
        ([np.array([1 << 40]), np.array([1])], "int64"),
        ([np.ones(2, np.uint8), [3, 4]], "uint8"),
    ],
)
def test_only_pythons_numbers_get_a_default_dtype(data, dtype):
    np.testing.assert_array_equal(kerf.Tensor(data).numpy(), np.array(data, dtype), strict=True)


@pytest.mark.parametrize("data", [None, "1", [1, None], 1 << 40])
def test_other_data_is_refused(data):
    with pytest.raises((TypeError, OverflowError)):
        kerf.Tensor(data)


@pytest.mark.parametrize("number", [2, True, [1, 2, 3], (1, 2, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8"])
def test_numbers_and_lists_take_the_tensors_dtype(dtype, number):
    x = np.array([1, 2, 4], dtype)
    other = np.array(number, dtype)
    np.testing.assert_array_equal((number * kerf.Tensor(x)).numpy(), other * x, strict=True)
    np.testing.assert_array_equal((kerf.Tensor(x) == number).numpy(), x == other, strict=True)


@pytest.mark.parametrize(
    ("dtype", "number"),
    [("int32", 0.5), ("int32", [0.5]), ("bool", 1), ("bool", [1]), ("uint8", -1)],
)
def test_a_number_does_not_change_its_kind(dtype, number):
    with pytest.raises(kerf.InvalidModelError):
        _ = kerf.ones([1], dtype) == number


def test_an_array_on_the_left_gives_a_tensor():
    difference = GRID - kerf.ones([6])
    assert isinstance(difference, kerf.Tensor)
    np.testing.assert_array_equal(difference.numpy(), GRID - 1)
    assert f"{difference[0, 0]:.2f}" == "-1.00"


@pytest.mark.parametrize("index", [range(1, 4), [], [3, -1], (0, range(0, 5, 2)), np.int8(2)])
def test_sequences_index_as_in_numpy(index):
    np.testing.assert_array_equal(kerf.Tensor(GRID)[index].numpy(), GRID[index], strict=True)


@pytest.mark.parametrize(
    "index", [True, np.True_, [True, False, True, True], GRID > 3, (0, False), "...", 1.0]
)
def test_truths_are_no_indices(index):
    with pytest.raises((kerf.InvalidModelError, TypeError)):
        kerf.Tensor(GRID)[index]


@pytest.mark.parametrize("shape", [(4, 6), (7, 3)])
def test_sizes_are_values(shape):
    def crop(x):
        height, width = x.shape
        top = x[: height // 2, 1 : width - 1]
        area = kerf.cast(height * width, kerf.float32)
        return kerf.reshape(top, [-1]) / area, kerf.Tensor([width, height, 3])

    x, (height, width) = models.random(*shape), shape
    expected = x[: height // 2, 1:-1].ravel() / np.float32(x.size), np.int32([width, height, 3])
    for declared in shape, [(2, 9), (3, 9)]:
        check_function(kerf.compile(crop, [kerf.InputInfo(declared)]), [x], expected)
