import numpy as np
import pytest

from support import kerf, models, tflite
from support.check import check
from support.models import random
from support.nodes import build_node, check_node, reference, shapes

BATCHES = shapes((2, 3, 4), (1, 3, 4), (5, 3, 4))


@pytest.mark.parametrize(
    "bounds", [{}, {"start": -2}, {"start": -9, "end": 9}, {"start": 2, "end": 1}]
)
def test_shape(bounds):
    check_node("Shape", BATCHES, **bounds)


def test_size():
    check_node("Size", BATCHES)


@pytest.mark.parametrize("shape", [[-1], [0, -1], [-1, 0, 2, 2], [2, -1, 3], [0, 0, 0, 1]])
@pytest.mark.parametrize("fed", [1, 2])
def test_reshape(shape, fed):
    check_node("Reshape", BATCHES, shape, fed=fed)


def test_reshape_with_codes_that_move_at_run_time():
    check_node("Reshape", random(2, 3, 4), ([-1, 2, 2], [0, -1, 6], [4, 0, -1], [1, 24, 1]))


@pytest.mark.parametrize("fed", [1, 2])
def test_reshape_allows_zero(fed):
    check_node("Reshape", random(0, 3, 4), [3, 4, 0], allowzero=1, fed=fed)


def test_shape_arithmetic_keeps_static_sizes():
    model = models.build(
        """(float[N,3,4] x) => (y) {
            n = Shape<end = 1>(x)
            shape = Concat<axis = 0>(n, rest)
            y = Reshape(x, shape)
        }""",
        {"rest": [-1]},
    )
    file = check(model, [{"x": x} for x in BATCHES])
    assert file.outputs[0].shape == (-1, 12)


@pytest.mark.parametrize("axis", [-3, -1, 0, 2, 3])
def test_flatten(axis):
    check_node("Flatten", BATCHES, axis=axis)


def test_squeeze():
    check_node("Squeeze", random(1, 3, 1, 2))
    check_node("Squeeze", shapes((1, 3, 1), (1, 2, 1)), axes=[-1], opset=11)
    check_node("Squeeze", random(1, 3, 1, 2, 1), ([0, 2], [-1, 0], [4, 2]))


def test_squeeze_of_unknown_rank_is_refused():
    with pytest.raises(kerf.Refused, match="decides the result's rank"):
        kerf.convert(build_node("Squeeze", BATCHES)[0])


@pytest.mark.parametrize("declared", ["N,3", "3"])
def test_a_declared_rank_does_not_settle_a_squeeze(declared):
    """ONNX Runtime gives the other rank all the same."""
    text = f"(float[N,1,3] x) => (float[{declared}] y) {{ s = Squeeze(x) y = Neg(s) }}"
    with pytest.raises(kerf.Refused, match="decides the result's rank"):
        kerf.convert(models.build(text))


def test_squeeze_of_a_count_is_refused():
    """With one element found, the result is a scalar."""
    text = """(float[6] x) => (y) {
        mask = Greater(x, zero)
        places = NonZero(mask)
        list = Squeeze(places)
        y = Gather(x, list)
    }"""
    with pytest.raises(kerf.Refused, match="decides the result's rank"):
        kerf.convert(models.build(text, {"zero": 0.0}))


def test_squeeze_to_the_only_rank_that_runs():
    text = "(float[N,1,3] x) => (y) {{ s = Squeeze(x) y = Transpose<perm={}>(s) }}"
    check(models.build(text.format([1, 0])), [{"x": random(size, 1, 3)} for size in (2, 4)])
    file = tflite.describe(kerf.convert(models.build(text.format([0]))))
    assert [port.shape for port in file.inputs + file.outputs] == [(1, 1, 3), (3,)]


def test_unsqueeze():
    check_node("Unsqueeze", BATCHES, axes=[4, 0], opset=9)
    check_node("Unsqueeze", BATCHES, ([0, 1], [-1, 2], [3, 1]))


@pytest.mark.parametrize("perm", [{}, {"perm": [1, 0, 2]}])
def test_transpose(perm):
    check_node("Transpose", BATCHES, **perm)


@pytest.mark.parametrize("fed", [1, 2])
def test_expand_broadcasts_both_ways(fed):
    check_node("Expand", shapes((3, 1), (1, 1)), [2, 1, 4], fed=fed)


@pytest.mark.parametrize("repeats", [[2, 1, 3], [1, 0, 2], ([1, 2, 1], [3, 1, 2], [0, 1, 1])])
def test_tile(repeats):
    check_node("Tile", BATCHES, repeats)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_and_space(mode):
    check_node("DepthToSpace", shapes((2, 12, 5, 7), (1, 12, 2, 3)), blocksize=2, mode=mode)
    images = shapes((2, 2, 6, 9), (1, 2, 3, 6))
    check_node("SpaceToDepth", images, blocksize=3, mode=mode, opset=28, expect=reference)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "cause"),
    [
        ("Reshape", [[-1, -1]], {}, "only one size"),
        ("Reshape", [[5, -1]], {}, "different numbers of elements"),
        ("Reshape", [[1, 1, 1, 0]], {}, "no such axis"),
        ("Squeeze", [[0]], {}, "squeezed axis"),
        ("Unsqueeze", [[1, 1]], {}, "listed twice"),
        ("Transpose", [], {"perm": [0, 0, 1]}, "each of the 3 axes once"),
        ("Expand", [[5]], {}, "do not broadcast"),
        ("Tile", [[1, -1, 1]], {}, "negative"),
    ],
)
def test_invalid_nodes(op, operands, attributes, cause):
    with pytest.raises(kerf.Refused, match=cause):
        kerf.convert(build_node(op, np.zeros((2, 3, 4), np.float32), *operands, **attributes)[0])


def test_a_transpose_of_rank_7_that_no_merging_shortens():
    file = check_node("Transpose", random(2, 3, 2, 3, 2, 2, 3), perm=[4, 6, 2, 1, 5, 3, 0])
    assert file.ops["TRANSPOSE"] <= 3
