"""Loops that stack their results are nested, so that no trip copies all the earlier rows."""

import numpy as np
import pytest

from support import kerf, tflite
from support.check import check
from support.models import build, random

TARGETS = ["litert", "openvino", "saved_model", "stablehlo", "onnx"]
WIDTH = 512


def scan(steps, body="t = Add(s, row) n = Tanh(t) o = Neg(n)"):
    return build(f"""(float[{WIDTH}] first, float[{steps},{WIDTH}] x) => (last, y) {{
        last, y = Scan<num_scan_inputs=1, body = step (float[{WIDTH}] s, float[{WIDTH}] row)
            => (float[{WIDTH}] n, float[{WIDTH}] o) {{ {body} }}>(first, x) }}""")


def loops(model, *flags):
    return tflite.describe(kerf.convert(model, *flags)).ops["WHILE"]


@pytest.mark.parametrize(("steps", "count"), [(40, 1), (70, 2), (3000, 3), ("n", 3)])
def test_a_longer_loop_has_more_levels(steps, count):
    assert loops(scan(steps)) == count
    assert loops(scan(steps), "--skip-pass=nest-loops") == 1


@pytest.mark.parametrize("target", TARGETS)
def test_a_scan_of_known_length(target):
    check(scan(97), target=target)


@pytest.mark.parametrize("target", ["litert", "saved_model", "onnx"])
def test_every_level_may_end_early_or_be_full(target):
    check(scan("n"), [{"x": random(n, WIDTH)} for n in (33, 1, 1024, 32, 1057)], target=target)


@pytest.mark.parametrize("target", ["litert", "saved_model", "onnx"])
def test_a_loop_that_ends_by_its_data(target):
    model = build(
        """(float[4] x, float most) => (last, y) { last, y = Loop("", go, x) <body = step (
            int64 i, bool c, float[4] s) => (bool d, float[4] n, float[4] o) {
                n = Add(s, one)  o = Neg(s)  m = ReduceMax<keepdims=0>(n)  d = Less(m, most)
            }> }""",
        {"go": True, "one": 1.0},
    )
    feeds = [{"x": np.float32([0, -1, -2, -3]), "most": np.float32(n)} for n in (70, 1, 1030)]
    check(model, feeds, target=target)
    assert loops(model) == 3


def test_a_stack_that_the_body_reads_is_left_alone():
    model = build(
        """(float[1,64] x, int64 trips) => (y) { y = Loop(trips, go, x) <body = step (
            int64 i, bool c, float[n,64] s) => (bool d, float[m,64] t) {
                d = Identity(c)  z = Size(s)  f = Cast<to=1>(z)  r = Mul(x, f)
                t = Concat<axis=0>(s, r) }> }""",
        {"go": True},
    )
    assert check(model, {"trips": np.int64(40)}).ops["WHILE"] == 1


@pytest.mark.parametrize("target", ["litert", "saved_model", "stablehlo"])
def test_a_long_bidirectional_lstm(target):
    text = """(float[150,2,8] x) => (y, h) {
        y, h = LSTM<hidden_size=64, direction="bidirectional">(x, w, r) }"""
    check(build(text, {"w": random(2, 256, 8), "r": random(2, 256, 64) / 16}), target=target)


@pytest.mark.parametrize(("width", "count"), [(8, 0), (256, 1)])
def test_large_weights_are_not_repeated_for_each_step(width, count):
    text = f"(float[20,1,8] x) => (y) {{ y = GRU<hidden_size={width}>(x, w, r) }}"
    weights = {"w": random(1, 3 * width, 8), "r": random(1, 3 * width, width) / 32}
    assert check(build(text, weights)).ops["WHILE"] == count
