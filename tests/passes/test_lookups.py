"""Gathers at indices that only count, or are all the same, become slices."""

import numpy as np
import pytest

from support.check import check
from support.models import build, random

CONSTANTS = {"zero": 0, "one": 1, "at0": [0], "at1": [1], "last": [-1]}
CONSTANTS |= {"table": random(9, 4), "places": np.arange(9)[None], "kinds": np.ones((1, 9), int)}
SIZES = "s = Shape(x) rows = Gather(s, zero) columns = Gather(s, one)"
FRAMES = [{"x": random(*shape)} for shape in ((2, 5), (1, 1), (3, 3))]


def convert(body, frames=FRAMES, size="m"):
    words = set(body.translate(str.maketrans("(),", "   ")).split()) | {"zero", "one"}
    constants = {name: x for name, x in CONSTANTS.items() if name in words}
    return check(build(f"(float[n,{size}] x) => (y) {{ {SIZES} {body} }}", constants), frames).ops


def grid(start="zero", order="p, q"):
    return f"""i = Range(zero, rows, one)  j = Range({start}, columns, one)
        a = Unsqueeze(i, at1)  b = Unsqueeze(j, at0)  both = Add(a, b)  shape = Shape(both)
        c = Expand(a, shape)  d = Expand(b, shape)  p = Unsqueeze(c, last)  q = Unsqueeze(d, last)
        at = Concat<axis=2>({order})  y = GatherND(x, at)"""


def test_a_mask_that_is_indexed_by_ranges():
    assert "GATHER_ND" not in convert(grid())


def test_other_grids_stay():
    assert "GATHER_ND" in convert(grid(start="one"), FRAMES[::2])
    assert "GATHER_ND" in convert(grid(order="q, p"), FRAMES[1:], size="n")


@pytest.mark.parametrize("buffer", ["places", "kinds"])
def test_buffers_of_positions_and_types(buffer):
    body = f"end = Unsqueeze(columns, at0) i = Slice({buffer}, at0, end, at1) y = Gather(table, i)"
    assert "GATHER" not in convert(body)


def test_positions_are_not_negative():
    test = "i = Range(zero, columns, one) k = GreaterOrEqual(i, zero)"
    assert "RANGE" not in convert(f"{test} z = Neg(x) y = Where(k, x, z)")


def picks(size, *shape):
    return np.random.default_rng(size).integers(size, size=shape)


def gather_at(*coordinates):
    table = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
    return check(build("(float[7,90,3,2] x) => (y) { y = GatherND(x, at) }", {"at": table}))


@pytest.mark.parametrize(
    "coordinates",
    [
        (picks(7, 80, 1), picks(90, 70)),
        (picks(7, 80), picks(90, 100, 1)),
        (picks(7, 9, 1, 8), picks(90, 70, 1), picks(3, 1)),
        (picks(7, 20, 1, 1), np.broadcast_to(picks(90, 40), (9, 40))),
    ],
    ids=["in order", "transposed", "interleaved", "repeated"],
)
def test_a_table_of_separate_coordinates_is_not_stored(coordinates):
    file = gather_at(*coordinates)
    assert "GATHER_ND" not in file.ops
    assert len(file.content) < 4000


def test_a_table_with_one_exception_stays():
    columns = np.tile(picks(90, 70), (80, 1))
    columns[77, 1] = (columns[77, 1] + 1) % 90
    assert "GATHER_ND" in gather_at(picks(7, 80, 1), columns).ops
