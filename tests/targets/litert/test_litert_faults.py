"""Valid forms that LiteRT gets wrong, and that kerf therefore writes in another way."""

import numpy as np
import pytest

from support import kerf, litert, models, oracle, tflite
from support.check import check

random = models.random


@pytest.mark.parametrize("op", ["Add(b, w)", "Sub(w, b)", "Mul(b, w)", "Div(b, w)", "Softmax(b)"])
@pytest.mark.parametrize("made", ["Add(n, x)", "Softmax(n)"])
def test_writing_in_place_spares_the_other_readers_of_a_reshaped_tensor(made, op):
    text = f"""(float[4,6] x, float[3,8] w) => (y) {{
        n = Tanh(x) a = {made} b = Reshape(a, there) c = {op}
        d = Reshape(c, back) y = Max(a, d) }}"""
    check(models.build(text, {"there": [3, 8], "back": [4, 6]}))


@pytest.mark.parametrize("kernels", [*litert.KERNELS, "compiled"])
@pytest.mark.parametrize("op", ["Softmax(t)", "CumSum(t, one)"])
def test_a_shape_that_comes_as_data_may_change_from_run_to_run(op, kernels):
    text = f"""(float[2,6] x, int64[2] shape) => (float[12] y) {{
        r = Relu(x) t = Reshape(r, shape) u = {op} y = Reshape(u, flat) }}"""
    model = models.build(text, {"flat": [12]} | ({"one": 1} if "one" in op else {}))
    runtime = litert.load(tflite.describe(kerf.convert(model)), kernels)
    for shape in ([2, 6], [3, 4], [3, 4], [-1, 2], [2, 6]):
        feeds = {"x": random(2, 6), "shape": np.int64(shape)}
        oracle.assert_close(runtime.run([*feeds.values()])[0], oracle.run(model, feeds)[0])


def test_an_empty_slice_of_a_dynamic_tensor():
    text = "(float[2,N] x) => (float[] y, float[] z) { y, z = Split(x, sizes) }"
    check(models.build(text, {"sizes": [0, 2]}), [{"x": random(2, n)} for n in (1, 3)])


def test_reversing_rows_that_turn_out_empty():
    text = "(float[600,N] x) => (float[] y) { y = Slice(x, minus_one, end, zero, minus_one) }"
    model = models.build(text, {"minus_one": [-1], "end": [-1000], "zero": [0]})
    check(model, [{"x": random(600, n)} for n in (2, 0, 1)])


@pytest.mark.parametrize("product", ["y = Gemm(x, w, b)", "p = MatMul(x, w) y = Add(p, b)"])
def test_a_product_of_no_columns_is_its_bias(product):
    model = models.build(
        f"(float[N,0] x) => (y) {{ {product} }}", {"w": random(0, 4), "b": random(4)}
    )
    check(model, [{"x": random(n, 0)} for n in (1, 3)])


@pytest.mark.parametrize("fill", [0.0, 0.5])
@pytest.mark.parametrize("bias", ["fixed", "fed"])
def test_a_nan_guard_does_not_rely_on_sums_of_infinities(bias, fill):
    text = f"""(float[3,3] x, float[3] fed, bool[3,3] keep) => (y) {{
        s = MatMul(x, x) mask = Where(keep, zero, lowest) t = Add(s, {bias}) m = Add(t, mask)
        p = Softmax(m) n = IsNaN(p) y = Where(n, fill, p) }}"""
    model = models.build(text, {"fixed": random(3), "zero": 0.0, "lowest": -np.inf, "fill": fill})
    check(model, {"keep": np.tril(np.ones((3, 3), bool), -1)})


def test_prelu_of_data_that_its_slope_stretches():
    text = "(float[4,1] x) => (y) { t = Tile(x, repeats) y = PRelu(t, slope) }"
    check(models.build(text, {"repeats": [1, 3], "slope": random(3)}))


def test_sizes_as_a_tensor_of_high_rank():
    model = models.build(
        "(float[N,M] x) => (y) { s = Shape(x) y = Reshape(s, deep) }",
        {"deep": [1, 1, 1, 2, 1, 1, 1]},
    )
    check(model)
