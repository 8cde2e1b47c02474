import numpy as np
import pytest

from support import kerf
from support.models import random
from support.nodes import build_node, check_node, reference, shapes


@pytest.mark.parametrize("lhs", [(4,), (3, 4), (2, 1, 3, 4)])
@pytest.mark.parametrize("rhs", [(4,), (4, 5), (3, 4, 5)])
@pytest.mark.parametrize("fed", [1, 2])
def test_matmul(lhs, rhs, fed):
    check_node("MatMul", random(*lhs), random(*rhs, seed=1), fed=fed)


def test_integer_matmul():
    check_node("MatMul", random(3, 4, dtype=np.int32), random(4, 2, dtype=np.int32))


@pytest.mark.parametrize("c", [None, (), (5,), (1, 1)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm(c, transposed):
    a, b = shapes((3, 4), (1, 4)), random(4, 5)
    if transposed:
        a, b = tuple(x.T for x in a), b.T
    c = None if c is None else random(*c)
    check_node("Gemm", a, b, c, alpha=0.5, beta=-2.0, transA=transposed, transB=transposed)


@pytest.mark.parametrize("shape", [(4,), (2, 4, 3)])
def test_gemm_of_any_rank(shape):
    check_node(
        "Gemm", random(*shape), random(4, 5), random(5), transA=1, opset=29, expect=reference
    )


def test_the_addend_cannot_enlarge_the_product():
    with pytest.raises(kerf.Refused, match="does not broadcast to"):
        kerf.convert(build_node("Gemm", random(1, 4), random(4, 5), random(3, 5))[0])
