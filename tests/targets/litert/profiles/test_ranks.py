"""--max-rank covers every tensor, on every target."""

import numpy as np
import onnx
import pytest

from support import kerf, models, targets
from support.check import check


def inside(shape, body, **constants):
    """A model that has `x` in this shape only between a flat input and a flat output."""
    text = f"""(float[{np.prod(shape)}] flat) => (out)
        {{ x = Reshape(flat, shape) {body} out = Reshape(y, any) }}"""
    return models.build(text, {"shape": list(shape), "any": [-1], **constants})


def check_within(rank, model):
    file = check(model, flags=["--max-rank", rank])
    assert max(len(tensor.shape) for tensors in file.tensors for tensor in tensors) <= rank
    return file


def transposing(shape, perm):
    return inside(shape, f"y = Transpose<perm = {list(map(int, perm))}>(x)")


@pytest.mark.parametrize("rank", [3, 4, 5])
def test_any_transpose_becomes_a_short_chain(rank):
    generator = np.random.default_rng(rank)
    for axes in (5, 6, 6, 7, 8):
        model = transposing(generator.integers(2, 4, axes), generator.permutation(axes))
        assert check_within(rank, model).ops["TRANSPOSE"] < axes


@pytest.mark.parametrize(
    ("shape", "perm", "transposes"),
    [
        pytest.param((2, 3, 7, 4, 7, 8), (0, 1, 3, 2, 4, 5), 1, id="windows"),
        pytest.param((1, 9, 3, 4, 8), (2, 0, 3, 1, 4), 1, id="heads"),
        pytest.param((1, 3, 2, 2, 5, 7), (0, 1, 4, 2, 5, 3), 2, id="pixel shuffle"),
    ],
)
def test_common_transposes_take_the_fewest_steps(shape, perm, transposes):
    assert check_within(4, transposing(shape, perm)).ops["TRANSPOSE"] == transposes


SHAPE = (2, 3, 4, 2, 3, 5)
OPS = {
    "slice": ("y = Slice(x, a, b, c, d)", {"a": [1, 0], "b": [3, 5], "c": [1, 5], "d": [1, 2]}),
    "scattered slice": ("y = Slice(x, a, b, c)", {"a": [1] * 3, "b": [9] * 3, "c": [0, 2, 4]}),
    "pad": ("y = Pad(x, a)", {"a": [1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 1]}),
    "reduce": ("y = ReduceMean(x, a)", {"a": [1, 2, 5]}),
    "tile": ("y = Tile(x, a)", {"a": [2, 1, 1, 1, 1, 3]}),
    "expand": ("m = ReduceMax(x, a) y = Expand(m, shape)", {"a": [0, 2, 4]}),
    "broadcasting": ("y = Sub(x, a)", {"a": models.random(2, 1, 4, 1, 3, 1)}),
    "concat": ("r = Relu(x) y = Concat<axis = 2>(x, r)", {}),
    "gather": ("y = Gather<axis = 2>(x, a)", {"a": [[3, 0], [1, 1]]}),
    "softmax": ("y = Softmax<axis = 2>(x)", {}),
    "matmul": ("y = MatMul(x, a)", {"a": models.random(3, 1, 2, 5, 4)}),
    "norm": ("y = LayerNormalization<axis = 4>(x, a)", {"a": models.random(3, 5)}),
}


@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize("name", OPS)
def test_ops_of_high_rank(name, rank):
    body, constants = OPS[name]
    check_within(rank, inside(SHAPE, body, **constants))


def test_a_slice_of_few_runs_stays_one_op():
    body, constants = OPS["slice"]
    assert check_within(4, inside(SHAPE, body, **constants)).ops["STRIDED_SLICE"] == 1


def everything():
    body = """t = Transpose<perm = [0, 4, 2, 5, 1, 3]>(x) s = Softmax<axis = 2>(t)
        m = ReduceMax(s, a) d = Sub(s, m) y = Tile(d, b)"""
    return inside(SHAPE, body, a=[1, 3], b=[1, 2, 1, 1, 3, 1])


def test_onnx_keeps_the_rank_too():
    path, _folder = targets.write(everything(), "model.onnx", "--max-rank", "4")
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    assert len(graph.value_info) >= len(graph.node) - 1
    assert max(len(models.declared_shape(value)) for value in graph.value_info) <= 4


@pytest.mark.slow
@pytest.mark.parametrize("target", targets.OTHERS)
def test_other_targets_keep_the_values(target):
    check(everything(), flags=["--max-rank", "4"], target=target)


@pytest.mark.parametrize("name", ["model.tflite", "model.onnx"])
def test_an_interface_of_high_rank_is_refused(name):
    model = models.build("(float[2,3,2,3,2] x) => (y) { y = Tanh(x) }")
    with pytest.raises(kerf.Refused) as refusal:
        targets.write(model, name, "--max-rank", "4")
    assert 'the input "x" is float32[2,3,2,3,2]' in str(refusal.value)
    assert 'the output "y"' in str(refusal.value)
    assert "reshape" not in str(refusal.value)


def test_an_op_that_needs_its_rank_is_refused():
    model = inside((1, 2, 5, 5), "y = Conv(x, w)", w=models.random(3, 2, 3, 3))
    with pytest.raises(kerf.Refused, match=r"\(Conv\).* above rank 3"):
        kerf.convert(model, "--max-rank", "3")
