"""An error leads to the user's own lines, whenever it is found."""

import linecache
import re

import numpy as np
import pytest

import kerf
from support import models
from support.traced import saved


def assert_shows(error, lead, source):
    """That the message has this line of this file, under its right number."""
    found = re.search(rf"{re.escape(lead)} {re.escape(__file__)}:(\d+): (.*)", str(error.value))
    assert found, str(error.value)
    assert linecache.getline(__file__, int(found[1])).strip() == found[2] == source


def test_when_the_op_is_recorded():
    scores = kerf.ones((2, 3))
    counts = kerf.Tensor([1, 2, 3])
    with pytest.raises(kerf.InvalidModelError, match="nothing is promoted") as error:
        scores + counts
    assert_shows(error, "at", "scores + counts")
    assert_shows(error, "`input` is the float32[2,3] from", "scores = kerf.ones((2, 3))")
    assert_shows(error, "`other` is the int32[3] from", "counts = kerf.Tensor([1, 2, 3])")


def test_within_a_layer():
    layer = kerf.Linear(3, 2, bias=False)
    layer.weight = kerf.ones((2, 3))
    with pytest.raises(kerf.InvalidModelError) as error:
        layer(kerf.ones((1, 4)))
    assert_shows(error, "at", "layer(kerf.ones((1, 4)))")


def test_when_it_is_evaluated():
    places = kerf.Tensor(np.arange(1000))
    picked = kerf.ones([999])[places]
    with pytest.raises(kerf.InvalidModelError, match="999 is outside") as error:
        (picked + 1).eval()
    assert_shows(error, "at", "picked = kerf.ones([999])[places]")
    assert_shows(error, "int64[1000] from", "places = kerf.Tensor(np.arange(1000))")


def test_a_target_refuses_a_node_that_a_lowering_added():
    def enlarged(x):
        doubled = x * 2
        return kerf.resize(doubled, "linear", scales=[1, 1, 2, 2])

    function = kerf.compile(enlarged, [kerf.InputInfo([1, 1, 2, 2], kerf.int8)])
    with pytest.raises(kerf.UnsupportedError, match="needed to interpolate integers") as error:
        saved(function, avoid="ROUND")
    assert_shows(error, "at", 'return kerf.resize(doubled, "linear", scales=[1, 1, 2, 2])')
    assert_shows(error, "`input` is the int8[1,1,2,2] from", "doubled = x * 2")


def test_within_a_loaded_model():
    pick = kerf.load(models.build("(float[3] x, int64[N] i) => (float[N] y) { y = Gather(x, i) }"))
    picked = pick(kerf.ones([3]), np.arange(1000))
    with pytest.raises(kerf.InvalidModelError, match=r"\(Gather\).* 3 is outside") as error:
        picked.eval()
    assert_shows(error, "at", "picked = pick(kerf.ones([3]), np.arange(1000))")


@pytest.mark.parametrize(
    ("owner", "name", "suggestion"),
    [
        (kerf, "sofmax", "kerf.softmax"),
        (kerf, "cat", "kerf.concatenate"),
        (kerf, "Conv2d", "kerf.Conv"),
        (kerf.ones([1]), "reshape", "kerf.reshape"),
        (kerf.ones([1]), "astype", "kerf.cast"),
        (kerf.ones([1]), "shap", "shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_attribute_gets_a_suggestion(owner, name, suggestion):
    with pytest.raises(AttributeError, match=rf"did you mean {suggestion}\?"):
        getattr(owner, name)


def test_a_mistyped_op_gets_a_suggestion():
    with pytest.raises(kerf.UsageError, match='the nearest name is "softmax"'):
        kerf.tensor.apply("sofmax", 1.0)
