"""--input, --output, --freeze and --batch on traced functions, against NumPy."""

import re

import numpy as np
import pytest

import kerf
from kerf import InputInfo
from support import litert, models, oracle
from support.traced import saved

WEIGHT = models.random(4, 6, seed=1)
X, GAIN = models.random(3, 4, seed=2), np.float32([1.5])
HIDDEN = np.maximum(X @ WEIGHT, 0)


def network(rows=3):
    def body(x, gain):
        hidden = kerf.relu(x @ WEIGHT)
        return {"y": kerf.tanh(hidden) * gain, "sums": kerf.sum(x, 1)}

    return kerf.compile(body, [InputInfo([rows, 4]), InputInfo([1])])


def results_of(function, op):
    """The names that the trace gives the results of the first such op."""
    line = next(line for line in function.trace().splitlines() if f" = {op}(" in line)
    return re.findall(r"\b(t\d+):", line.split(" = ")[0])


def assert_computes(function, feeds, expected, **options):
    """The file has exactly these inputs and outputs, in order."""
    file = saved(function, **options)
    assert [port.name for port in file.inputs] == list(feeds)
    assert [port.name for port in file.outputs] == list(expected)
    for actual, wanted in zip(litert.run(file, feeds), expected.values(), strict=True):
        oracle.assert_close(actual, wanted)
    return file


def test_outputs_come_as_given_and_idle_inputs_go():
    f = network()
    (hidden,) = results_of(f, "relu")
    assert_computes(f, {"x": X}, {"sums": X.sum(1), hidden: HIDDEN}, output=["sums", hidden])


@pytest.mark.parametrize(("rows", "declared"), [(3, 3), (("n", 1, 8), -1)])
def test_an_inner_tensor_becomes_an_input(rows, declared):
    f, given = network(rows), models.random(3, 6, seed=3)
    (hidden,) = results_of(f, "relu")
    feeds, expected = {hidden: given, "gain": GAIN}, {"y": np.tanh(given) * GAIN}
    file = assert_computes(f, feeds, expected, input=hidden, output="y")
    assert file.inputs[0].shape == (declared, 6)
    assert_computes(f, {hidden: given, "x": X} | feeds, expected | {"sums": X.sum(1)}, input=hidden)


def test_sizes_are_fixed_on_either_side_of_a_cut():
    f = network("n")
    (hidden,) = results_of(f, "relu")
    for shape in {"x": [3, 4]}, {hidden: [3, 6]}:
        file = saved(f, input=hidden, output="y", shape=shape)
        assert [port.shape for port in file.inputs] == [(3, 6), (1,)]


def test_one_of_the_results_of_an_op_is_cut():
    def body(x):
        left, right = kerf.split(x, 2, dim=1)
        return left - right

    f, given = kerf.compile(body, [InputInfo([3, 4])]), models.random(3, 2, seed=3)
    left, _ = results_of(f, "split")
    assert_computes(f, {left: given, "x": X}, {"output0": given - X[:, 2:]}, input=left)


def test_an_input_and_an_inner_tensor_are_frozen():
    f = network("n")
    assert_computes(f, {"x": X}, {"y": np.tanh(HIDDEN) * 2}, freeze="gain=2", output="y")
    (hidden,) = results_of(f, "relu")
    expected = {"y": np.tanh(np.full((3, 6), 0.5, np.float32)) * GAIN, "sums": X.sum(1)}
    assert_computes(f, {"x": X, "gain": GAIN}, expected, freeze=f"{hidden}=0.5")


def test_a_frozen_size_makes_shapes_static():
    f = kerf.compile(
        lambda x, rows: kerf.reshape(x, [rows * 2, -1]),
        [InputInfo([3, 4]), InputInfo([], kerf.int32)],
    )
    file = assert_computes(f, {"x": X}, {"output0": X.reshape(6, 2)}, freeze="rows=3")
    assert file.outputs[0].shape == (6, 2)


def test_integers_that_tracing_worked_out_follow_a_frozen_operand():
    f = kerf.compile(lambda x: x + (kerf.Tensor(np.int32([5])) + 1), [InputInfo([2], kerf.int32)])
    (five,), x = results_of(f, "constant"), np.int32([1, 2])
    assert_computes(f, {"x": x}, {"output0": x + 101}, freeze=f"{five}=100")


@pytest.mark.parametrize(("batch", "declared"), [(3, 3), ("N", -1)])
def test_the_batch_is_that_of_the_new_interface(batch, declared):
    def body(x, gain):
        hidden = kerf.relu(x @ WEIGHT)
        return (hidden - kerf.mean(hidden)) * gain

    f = kerf.compile(body, [InputInfo([1, 4]), InputInfo([1])])
    (hidden,) = results_of(f, "relu")
    expected = {"output0": (HIDDEN - HIDDEN.mean(1, keepdims=True)) * 2}
    file = assert_computes(
        f, {hidden: HIDDEN}, expected, input=hidden, freeze="gain=2", batch=batch
    )
    assert file.inputs[0].shape == (declared, 6)


def test_a_listed_name_stands_for_the_functions_own():
    f = network()
    (x,), (sums,) = results_of(f, "input"), results_of(f, "sum")
    assert_computes(f, {"x": X}, {"sums": X.sum(1)}, input=x, output=sums)


def test_sizes_that_must_be_equal_are_fixed_together():
    f = kerf.compile(lambda a, b: a @ b, [InputInfo([3, "k"]), InputInfo(["j", 6])])
    file = assert_computes(f, {"a": X, "b": WEIGHT}, {"output0": X @ WEIGHT}, dim="k=4")
    assert [port.shape for port in file.inputs] == [(3, 4), (4, 6)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "sum"}, 'the nearest name is "sums"'),
        ({"input": ["x", "t0"]}, '"x" twice'),
        ({"input": "gain", "output": "sums"}, "no output depends on it"),
        ({"input": "gain", "freeze": "t1=1"}, 'both name "gain"'),
        ({"freeze": "gain=1,2"}, r"the shape \[1\], but the value has \[2\]"),
        ({"input": "sums", "shape": {"sums": [5]}}, "was traced with a size of 3"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(kerf.UsageError, match=message):
        saved(network(), **options)
