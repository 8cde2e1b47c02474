import numpy as np
import pytest

from support import kerf
from support.models import random
from support.nodes import build_node, check_node, formula, shapes


def check_einsum(equation, *operands, **options):
    expect = formula(lambda *arrays: np.einsum(equation, *arrays).astype(arrays[0].dtype))
    return check_node(
        "Einsum", *operands, equation=equation, fed=len(operands), expect=expect, **options
    )


@pytest.mark.parametrize(
    ("equation", "sizes"),
    [
        ("bA, aB", [(2, 3), (4, 5)]),
        ("...ij,j...->i...", [(2, 1, 3, 4), (4, 5)]),
        ("i...i,...", [(3, 2, 3), (4, 2)]),
        ("iji i->j", [(3, 2, 3, 3)]),
        ("ij,jk->ik", [(3, 1), (4, 5)]),
        (",i,->i", [(), (3,), ()]),
        ("ij,jk->ik", [(3, 0), (0, 2)]),
    ],
)
def test_forms(equation, sizes):
    check_einsum(equation, *(random(*shape, seed=i) for i, shape in enumerate(sizes)))


@pytest.mark.parametrize("seed", range(16))
def test_random_equations(seed):
    rng = np.random.default_rng(seed)
    sizes = [dict(zip("abcde", rng.integers(1, 5, 5), strict=True)) for _ in range(1 + seed % 2)]
    terms = ["".join(rng.choice(list("abcde"), rng.integers(1, 5))) for _ in range(1 + seed % 5)]
    output = "".join(rng.permutation(sorted(set("".join(terms))))[: rng.integers(1, 4)])
    dtype = np.int32 if seed % 3 == 0 else np.float32
    operands = [
        shapes(*([size[label] for label in term] for size in sizes), dtype=dtype, seed=i)
        for i, term in enumerate(terms)
    ]
    check_einsum(f"{','.join(terms)}->{output}", *operands)


def test_a_chain_makes_no_outer_product():
    file = check_einsum("ab,cd,bc->ad", *(random(6, 6, seed=i) for i in range(3)))
    assert max(np.prod(tensor.shape) for tensor in file.tensors[0]) == 36


@pytest.mark.parametrize(
    "equation", ["ij,jk", "ijk", "ij->k", "ij->ii", "i.j", "ii", "...i...", ""]
)
def test_bad_equations(equation):
    with pytest.raises(kerf.Refused, match=r"equation|label"):
        kerf.convert(build_node("Einsum", random(2, 3), equation=equation)[0])
