"""--input and --output."""

import numpy as np
import onnx
import pytest

from support import kerf, models, oracle, targets
from support.models import random
from support.surgery import EVERY_TARGET, assert_computes, assert_fails, inspect, tensors_of


def network(shape="2,3,8,8"):
    """The Reshape takes its batch from `x`, round any cut."""
    model = models.build(
        f"""(float[{shape}] x, float[1] gain) => (y, z) {{
            c = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)
            r = Relu(c)
            left, right = Split<axis=1, num_outputs=2>(r)
            m = Mul(left, right)
            batch = Shape<end=1>(x)
            sizes = Concat<axis=0>(batch, rest)
            flat = Reshape(m, sizes)
            y = Mul(flat, gain)
            z = Neg(c)
        }}""",
        {"w": random(4, 3, 3, 3), "rest": [-1]},
    )
    model.graph.node[1].name, model.graph.node[2].name = "relu", "split"
    return model


FEEDS = {"x": random(2, 3, 8, 8), "gain": np.float32([3])}
GAIN = {"gain": FEEDS["gain"]}


def with_unknown_op(declared=""):
    model = models.build(
        f"""(float[2,3] x, string[1] text) => (float[2,3] y) {declared} {{
            a = Abs(x)
            t = Add(a, a)
            y = Sigmoid(t)
        }}"""
    )
    model.graph.node[1].op_type, model.graph.node[1].input[1] = "Mystery", "text"
    return model


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_cuts_at_both_ends(target):
    r, *expected = tensors_of(network(), FEEDS, "r", "y", "m")
    flags = ["--input=r", "--output=y", "--output=m"]
    file = assert_computes(network(), flags, {"r": r} | GAIN, expected, target)
    assert [port.name for port in file.outputs] == ["y", "m"]


def test_outputs_come_in_the_order_given_and_idle_inputs_go():
    expected = tensors_of(network(), FEEDS, "right", "c", "x", "w")
    flags = ["--output=right", "--output=c", "--output=x", "--output=w"]
    assert_computes(network(), flags, {"x": FEEDS["x"]}, expected)


def test_an_input_that_is_still_needed_stays():
    left = random(2, 2, 4, 4)
    right, z = tensors_of(network(), FEEDS, "right", "z")
    y = (left * right).reshape(2, -1) * 3
    assert_computes(network(), ["--input=left"], {"left": left} | FEEDS, [y, z])


def test_cuts_at_a_constant_an_input_and_an_output():
    model = models.build("(float[2] x) => (y, z) { y = Mul(x, w) z = Neg(x) }", {"w": [1.0, 2.0]})
    w, x, z = (random(2, seed=seed) for seed in range(3))
    assert_computes(model, ["--input=w"], {"w": w, "x": x}, [x * w, -x])
    assert_computes(
        model, ["--input=x", "--input=z"], {"x": x, "z": z}, [x * np.float32([1, 2]), z]
    )


@pytest.mark.parametrize("target", ["litert", "onnx"])
def test_a_dynamic_size_is_read_from_the_new_input(target):
    model = network("N,3,H,W")
    r, y = tensors_of(model, FEEDS, "r", "y")
    file = assert_computes(model, ["--input=r", "--output=y"], {"r": r} | GAIN, [y], target)
    assert file.inputs[0].shape == (-1, 4, -1, -1)


def test_an_input_stays_for_a_size_that_nothing_else_has():
    model = models.build(
        "(float[N] x) => (y) { m = ReduceMax(x) sizes = Shape(x) y = Expand(m, sizes) }"
    )
    m = np.float32([7])
    assert_computes(model, ["--input=m"], {"m": m, "x": random(3)}, [m.repeat(3)])
    assert "stays only to tell its sizes" in inspect(model, "--input=m").stderr
    assert_computes(model, ["--input=m", "--dim=N=3"], {"m": m}, [m.repeat(3)])


def test_a_size_that_depends_on_data_goes_with_its_part():
    model = models.build(
        "(float[6] x) => (y) { at = NonZero(x) real = Cast<to=1>(at) y = Neg(real) }"
    )
    assert_computes(model, ["--input=real"], {"real": random(1, 4)}, [-random(1, 4)])


@pytest.mark.parametrize(
    "flags",
    [
        ["--shape=r=2,4,4,4"],
        ["--shape=x=2,3,8,8"],
        ["--dim=N=2", "--dim=r:2=4", "--dim=r:3=4"],
        ["--batch=2", "--dim=H=8", "--dim=W=8"],
    ],
)
def test_sizes_are_fixed_on_either_side_of_the_cut(flags):
    model = network("N,3,H,W")
    r, y = tensors_of(model, FEEDS, "r", "y")
    file = assert_computes(model, ["--input=r", "--output=y", *flags], {"r": r} | GAIN, [y])
    assert file.inputs[0].shape == (2, 4, 4, 4)


def test_equal_sizes_stay_one_symbol():
    report = inspect(network("N,3,H,W"), "--input=left", "--input=right", "--output=m").stdout
    assert report.count("float32[N,2,left:2,left:3]") == 3
    assert "nodes   1\n" in report


def test_layout_and_calibration_are_of_the_new_interface(tmp_path):
    data = random(8, 2, 4, 4, 4)
    np.save(tmp_path / "c.npy", data)
    flags = ["--input=c", "--output=r", "--channels-last=c,r", "--quantize=int8"]
    litert = targets.load("litert")
    file = litert.convert(network(), *flags, f"--calibration=c={tmp_path / 'c.npy'}")
    c = np.ascontiguousarray(np.moveaxis(data[0], 1, -1))
    (r,) = litert.run(file, {"c": c}, litert.RUNNERS[0])
    oracle.assert_close(r, np.maximum(c, 0), tolerance=2 / 255)


def test_what_is_cut_away_need_not_be_supported():
    x = random(2, 3)
    sigmoid = [1 / (1 + np.exp(-x))]
    with pytest.raises(kerf.Refused):
        kerf.convert(with_unknown_op())
    assert_computes(with_unknown_op(), ["--output=a"], {"x": x}, [abs(x)])
    assert_computes(with_unknown_op("<float[2,3] t>"), ["--input=t"], {"t": x}, sigmoid)
    assert_computes(with_unknown_op(), ["--input=t", "--shape=t=2,3"], {"t": x}, sigmoid)
    assert_fails(with_unknown_op(), ["--input=t"], 1, "--shape t=")


def test_a_problem_within_the_cut_is_listed_with_the_new_interface():
    model = network()
    model.graph.node[3].op_type = "Mystery"
    result = inspect(model, "--input=r", "--output=m")
    assert result.returncode == 1
    assert "(Mystery)" in result.stdout
    assert [line.split()[1] for line in result.stdout.splitlines() if line[:5] == "input"] == ["r"]


def test_inference_outranks_a_stale_declaration():
    model = network()
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("r", 1, [9, 9]))
    assert "float32[2,4,4,4]" in inspect(model, "--input=r").stdout


def test_a_node_stands_for_its_only_output():
    expected = tensors_of(network(), FEEDS, "r")
    file = assert_computes(network(), ["--output=relu"], {"x": FEEDS["x"]}, expected)
    assert file.outputs[0].name == "r"


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--input=relu"], "reads (c) or writes (r)"),
        (["--output=split"], "writes (left, right)"),
        (["--output=falt"], 'the nearest name is "flat"'),
        (["--output=y,z"], "repeat the option"),
        (["--output="], "the name is empty"),
        (["--output=r", "--output=relu"], "twice"),
        (["--input=m", "--output=r"], "no output depends on it"),
        (["--input=r", "--shape=r=1,2"], "has 4 axes"),
        (["--input=r", "--dim=N=1"], "no dynamic size"),
    ],
)
def test_bad_cuts(flags, phrase):
    assert_fails(network(), flags, 2, phrase)
