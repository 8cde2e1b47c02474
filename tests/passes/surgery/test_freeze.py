"""--freeze."""

import numpy as np
import pytest

from support import models, oracle
from support.models import random
from support.surgery import EVERY_TARGET, assert_computes, assert_fails

BRANCHING = models.build(
    """(float[2,3] x, bool training, float[2,3] noise) => (float[2,3] y) {
        y = If(training) <
            then_branch = noisy () => (float[2,3] sum) { sum = Add(x, noise) },
            else_branch = plain () => (float[2,3] same) { same = Tanh(x) }>
    }"""
)
X = {"x": random(2, 3)}


def masked(shape="2,3", mask=None):
    return models.build(
        f"""(float[{shape}] x, int32[{mask or shape}] mask) => (y) {{
            real = Cast<to=1>(mask)
            y = Mul(x, real)
        }}"""
    )


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_an_if_on_a_frozen_flag_vanishes(target):
    file = assert_computes(BRANCHING, ["--freeze=training=False"], X, [np.tanh(X["x"])], target)
    assert not any(op.lower().endswith(("if", "case")) for op in file.ops)


def test_the_other_branch_keeps_its_input():
    feeds = X | {"noise": random(2, 3, seed=1)}
    expected = oracle.run(BRANCHING, feeds | {"training": True})
    assert_computes(BRANCHING, ["--freeze=training=1"], feeds, expected)


@pytest.mark.parametrize(
    "text", ["1,2,3,4,5,6", "[[1, 2, 3], [4, 5, 6]]", "[[1 2 3]\n [4 5 6]]", " (1.0,2,3,4,5,6e0,) "]
)
def test_lists_as_users_write_them(text):
    expected = X["x"] * np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    assert_computes(masked(), [f"--freeze=mask={text}"], X, [expected])


@pytest.mark.parametrize("target", ["litert", "onnx"])
@pytest.mark.parametrize("name", ["mask", "real"])
def test_a_scalar_fills_a_dynamic_shape(name, target):
    file = assert_computes(masked("N,S"), [f"--freeze={name}=-2"], X, [X["x"] * -2], target)
    assert file.inputs[0].shape == (-1, -1)


@pytest.mark.parametrize("name", ["mask", "real"])
def test_a_file_fixes_the_symbols_in_its_shape(name, tmp_path):
    mask = np.asfortranarray(random(2, 3, dtype=np.int64))
    np.save(tmp_path / "a=b.npy", mask)
    flags = [f"--freeze={name}={tmp_path / 'a=b.npy'}"]
    file = assert_computes(masked("N,S"), flags, X, [X["x"] * mask.astype(np.float32)])
    assert file.inputs[0].shape == (2, 3)


def test_frozen_sizes_give_a_cut_its_shape():
    model = models.build(
        "(float[6] x, int64[K] sizes) => (float[?,?] y) { r = Reshape(x, sizes) y = Neg(r) }"
    )
    flags = ["--freeze=sizes=2,-1", "--input=r"]
    file = assert_computes(model, flags, {"r": X["x"]}, [-X["x"]])
    assert file.inputs[0].shape == (2, 3)


def test_a_weight_is_replaced_and_large_integers_are_exact():
    model = models.build("(int64[1] x) => (y) { y = Add(x, w) }", {"w": [1]})
    feeds = {"x": np.int64([2])}
    assert_computes(model, [f"--freeze=w={2**60 + 1}"], feeds, [np.int64([2**60 + 3])], "onnx")


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        ("mask", "the name is missing"),
        ("mask=", "must be a number"),
        ("mask=yes", "must be a number"),
        ("mask=[1,2", "must be a number"),
        ("mask=1,,2", "must be a number"),
        ("mask=1]", "must be a number"),
        ("mask=[[1,2],[3]]", "one length"),
        ("mask=" + "[" * 50, "too many axes"),
        ("mask=99999999999999999999", "too large"),
        ("mask=0.5", "int32, which cannot hold 0.5"),
        ("mask=3000000000", "cannot hold"),
        ("real=1e39", "float32, which cannot hold"),
        ("mask=1,2", "the shape [2,3], but the value has [2]"),
        ("mask=[]", "but the value has [0]"),
        ("mask=[[1,2],[3,4],[5,6]]", "but the value has [3,2]"),
        ("msak=1", 'the nearest name is "mask"'),
    ],
)
def test_bad_values(value, phrase):
    assert_fails(masked(), [f"--freeze={value}"], 2, phrase)


def test_other_mistakes(tmp_path):
    assert_fails(masked(), [f"--freeze=mask={tmp_path / 'absent.npy'}"], 1, "absent.npy")
    assert_fails(masked(), ["--freeze=mask=1", "--freeze=mask=2"], 2, "twice")
    assert_fails(masked(), ["--freeze=mask=1", "--input=mask"], 2, "both name")
    assert_fails(masked("2,3", "K,3"), ["--freeze=mask=1"], 2, 'its size "K"')
    assert_fails(BRANCHING, ["--freeze=sum=1"], 2, "inside a subgraph")
