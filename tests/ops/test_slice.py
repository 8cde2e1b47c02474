import itertools

import numpy as np
import pytest

from support import kerf, models
from support.check import check
from support.models import random
from support.nodes import build_node, check_node, shapes

INT64 = np.iinfo(np.int64)
BOUNDS = [INT64.min, -9, -5, -2, -1, 0, 1, 4, 5, 10**9, 2**31 - 1, INT64.max]


@pytest.mark.parametrize("step", [1, 2, -1, -3, INT64.max, -(2**40)])
@pytest.mark.parametrize("lengths", [[5], [5, 1, 2, 9]])
def test_every_pair_of_constant_bounds(step, lengths):
    """The slices are joined, so that one model tries them all."""
    pairs = list(itertools.product(range(len(BOUNDS)), repeat=2))
    nodes = " ".join(f"s{i}_{j} = Slice(x, b{i}, b{j}, axes, step)" for i, j in pairs)
    names = ", ".join(f"s{i}_{j}" for i, j in pairs)
    size = "N" if len(lengths) > 1 else lengths[0]
    model = models.build(
        f"(float[2,{size}] x) => (float[2,M] y) {{ {nodes} y = Concat<axis = 1>({names}) }}",
        {"axes": [1], "step": [step]} | {f"b{i}": [bound] for i, bound in enumerate(BOUNDS)},
    )
    check(model, [{"x": random(2, length)} for length in lengths])


@pytest.mark.parametrize("step", [[1], [-2], ([1], [-1], [3], [-2], [2])])
def test_run_time_bounds(step):
    pairs = np.random.default_rng(0).choice(BOUNDS, (2, 30, 1))
    check_node("Slice", random(2, 5), tuple(pairs[0]), tuple(pairs[1]), [-1], step)


@pytest.mark.parametrize("steps", [None, [-1, 2]])
def test_run_time_axes(steps):
    bounds = ([3, 1], [0, INT64.max]) if steps else ([1, -3], [3, INT64.max])
    check_node("Slice", random(4, 5, 6), *bounds, ([0, 1], [2, 0], [-2, -1]), steps)


def test_attributes():
    check_node("Slice", random(1, 4, 10, 20), axes=[3], starts=[2], ends=[INT64.max], opset=9)
    check_node("Slice", shapes((4, 5), (2, 3)), starts=[1, -2], ends=[3, 9], opset=9)


def test_unsorted_axes_of_a_high_rank():
    operands = [np.array(v, np.int32) for v in ([1, -1, 0], [3, 0, 3], [6, 0, 3], [1, -1, 2])]
    check_node("Slice", random(3, 2, 2, 3, 2, 2, 4), *operands)


@pytest.mark.parametrize(
    ("operands", "cause"),
    [
        ([[0], [1], [0], [0]], "step must not be 0"),
        ([[0, 0], [1, 1], [1, -1]], "listed twice"),
        ([[0, 0], [1]], "entries"),
        ([[0] * 3, [1] * 3], "only 2"),
    ],
)
def test_invalid_nodes(operands, cause):
    with pytest.raises(kerf.Refused, match=cause):
        kerf.convert(build_node("Slice", random(2, 5), *operands)[0])


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1])
def test_an_open_end_with_a_step_known_only_at_run_time(end):
    steps = (np.array([2]), np.array([-2]))
    check_node("Slice", random(3, 7), [3], [end], [1], steps)
