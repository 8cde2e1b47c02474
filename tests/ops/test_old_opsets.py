"""Opsets before 7, and the experimental operators that went with opset 10."""

import numpy as np
import pytest

from support.check import assert_refused, check
from support.models import random
from support.nodes import build_node, check_node, formula

IMAGE = random(2, 3, 4, 5)


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("Clip", [], {"min": -0.5, "opset": 6}),
        ("Affine", [], {"alpha": 2.0, "beta": 0.5}),
        ("Crop", [], {"border": [2, 1, 1, 0]}),
        ("Crop", [], {"border": [2, 1, 0, 0], "scale": [2, 3]}),
        ("DynamicSlice", [[1, -3], [3, 99], [1, 3]], {}),
        ("ImageScaler", [], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("ParametricSoftplus", [], {"alpha": 2.0, "beta": 0.5}),
        ("Scale", [], {"scale": 3.0}),
        ("ScaledTanh", [], {"alpha": 2.0, "beta": 0.5}),
    ],
)
def test_what_onnx_runtime_runs(op, operands, attributes):
    check_node(op, IMAGE, *operands, **{"opset": 9} | attributes)


def test_reshape_with_an_attribute():
    model, runs = build_node("Reshape", IMAGE, shape=[0, -1], opset=5)
    model.opset_import[0].version = 4
    check(model, runs)


CUBE, VECTOR = random(3, 3, 3), random(3)


@pytest.mark.parametrize(
    ("op", "attributes", "function"),
    [
        ("Sub", {"broadcast": 1}, lambda x: x - VECTOR),
        ("Mul", {"broadcast": 1, "axis": 0}, lambda x: x * VECTOR[:, None, None]),
        ("Greater", {"broadcast": 1, "axis": 1}, lambda x: x > VECTOR[:, None]),
        ("PRelu", {}, lambda x: np.where(x < 0, x * VECTOR[:, None], x)),
    ],
)
def test_broadcasting_from_an_axis(op, attributes, function):
    """ONNX Runtime has no kernels for these."""
    check_node(op, CUBE, VECTOR, opset=6, expect=formula(function), **attributes)


def test_form_that_is_not_read():
    assert_refused(build_node("Pad", VECTOR, paddings=[1, 1], opset=1)[0], "from opset 2 on")
