import numpy as np
import pytest
from onnx import TensorProto, helper

from support import models
from support.check import check
from support.nodes import check_node, formula, reference, shapes


@pytest.mark.parametrize(("source", "to"), [("f8", "i8"), ("f2", "u2"), ("u1", "i1"), ("f4", "u4")])
def test_bitcast(source, to):
    x, code = shapes((2, 3), (5, 1), dtype=source), helper.np_dtype_to_tensor_dtype(np.dtype(to))
    check_node("BitCast", x, to=code, opset=26, expect=formula(lambda x: x.view(to)))


def test_bitcast_sees_the_narrow_result_of_widened_arithmetic():
    graph = "(float16[8] x) => (y) { square = Mul(x, x) y = BitCast<to=5>(square) }"
    check(models.build(graph, opset=26), expect=formula(lambda x: (x * x).view(np.int16)))


@pytest.mark.parametrize(("radix", "size"), [(8, 1), (3, 5), (2, 31), (3, 39), (255, 7)])
@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
def test_pack_and_unpack(radix, size, word):
    graph = f"""(uint8[N,3] x) => (words, y) {{
        words = Pack<radix={radix}, group_size={size}, axis=0, output_type={word}>(x)
        shape = Shape(x)
        count = Gather(shape, zero)
        y = Unpack<radix={radix}, group_size={size}, axis=0>(words, count)
    }}"""
    rng = np.random.default_rng(0)
    feeds = [{"x": rng.integers(radix, size=(n, 3), dtype=np.uint8)} for n in (1, 100)]
    check(models.build(graph, {"zero": 0}, opset=29), feeds, expect=reference)
