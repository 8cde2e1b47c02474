"""The steps by which a tile reaches the single-axis form."""

import re

import numpy as np
import pytest

from support import kerf, models, targets
from support.check import assert_refused, check

SINGLE_AXIS = ("--tile-form", "single-axis")


def tiling(shape, repeats):
    sizes = ",".join(map(str, shape))
    return models.build(f"(float[{sizes}] x) => (float[] y) {{ y = Tile(x, r) }}", {"r": repeats})


def graph_after(name, model, tmp_path):
    """Each op but the interface's, with its attributes."""
    path = kerf.on_disk(model, tmp_path)
    text = kerf.output("inspect", path, *SINGLE_AXIS, "--print-after", name)
    lines = re.findall(r"= (\w+) %\d+ (.*?)  #", text)
    return [f"{op} {attributes}" for op, attributes in lines]


def test_the_graph_after_each_pass(tmp_path):
    model = tiling((2, 3, 4), [2, 1, 3])
    wrap, unwrap = "reshape shape=[2,3,4,1]", "reshape shape=[4,3,12]"
    assert graph_after("simplify", model, tmp_path) == ["tile repeats=[2,1,3]"]
    assert graph_after("wrap-tiles", model, tmp_path) == [wrap, "tile repeats=[2,1,3,1]", unwrap]
    chain = ["tile repeats=[2,1,1,1]", "tile repeats=[1,1,3,1]"]
    assert graph_after("split-tiles", model, tmp_path) == [wrap, *chain, unwrap]
    chain = ["tile_axis axis=0 tiles=2", "tile_axis axis=2 tiles=3"]
    assert graph_after("lower-tiles", model, tmp_path) == [wrap, *chain, unwrap]


def test_a_tile_that_does_nothing_is_dropped(tmp_path):
    assert graph_after("split-tiles", tiling((2, 3, 4), [1, 1, 1]), tmp_path) == []


def test_the_passes_are_listed_in_order():
    names = re.findall(r"^middle +(\S+)", kerf.output("passes"), re.MULTILINE)
    first = names.index("wrap-tiles")
    assert names[first : first + 3] == ["wrap-tiles", "split-tiles", "lower-tiles"]
    assert "decompose" in names[first + 3 :]


def test_litert_needs_none_of_them():
    assert check(tiling((2, 3, 4), [2, 1, 3])).ops == {"TILE": 1}


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3, 2, 2, 2, 2, 2)])
def test_each_written_tile_has_one_axis_and_rank_4(shape):
    file = check(tiling(shape, [2, *[1] * (len(shape) - 2), 3]), flags=SINGLE_AXIS)
    tiles = [op for op in file.operators if op.name == "TILE"]
    assert len(tiles) == 2
    for op in tiles:
        assert len(op.outputs[0].shape) == 4
        assert np.not_equal(op.inputs[0].shape, op.outputs[0].shape).sum() == 1


@pytest.mark.parametrize(
    "target", [pytest.param(t, marks=[pytest.mark.slow] * (t != "onnx")) for t in targets.OTHERS]
)
def test_other_targets_take_the_form(target):
    check(tiling((2, 3, 4), [2, 1, 3]), flags=SINGLE_AXIS, target=target)


@pytest.mark.parametrize("repeats", [[2, 1, 3], [1, 7, 8], [1, 1, 103]])
def test_without_the_operator_it_is_a_concatenation(repeats):
    file = check(tiling((2, 3, 4), repeats), flags=["--avoid", "TILE"])
    assert set(file.ops) == {"CONCATENATION"}
    assert all(len(op.inputs) < 8 for op in file.operators)


def test_repeats_may_be_known_only_at_run_time():
    model = models.build("(float[N,3] x, int64[2] r) => (y) { y = Tile(x, r) }")
    feeds = [{"r": np.int64(repeats)} for repeats in ([2, 3], [1, 1], [3, 1])]
    assert "TILE" not in check(model, feeds, ["--avoid", "TILE"]).ops


def test_onnx_itself_does_not_align_the_repeats():
    model = tiling((2, 3), [2, 2])
    model.graph.initializer[0].CopyFrom(tiling((2,), [2]).graph.initializer[0])
    assert_refused(model, "one repeat for each of the 2 axes")
