"""Small graphs, each standing for a kind of fault that users have reported in other converters."""

import time

import numpy as np
import pytest

from support import kerf, models, oracle
from support.check import check

random = models.random
INT64 = np.iinfo(np.int64)


def build(text, opset=13, **constants):
    return models.build(text, constants, opset)


def at_sizes(model, symbol, *sizes):
    return [models.random_feeds(model, **{symbol: size}) for size in sizes]


@pytest.mark.parametrize("flags", [(), ("--channels-last",)])
def test_equal_dimensions(flags):
    text = "(float[1,64,20,20] x) => (y) { c = Conv(x, w) y = Reshape(c, shape) }"
    check(build(text, w=random(20, 64, 1, 1), shape=[1, 800, 10]), flags=flags)


def test_what_is_not_an_image_is_not_transposed():
    text = """(float[12,8,16,128] cache, bool[1,1,32] mask) => (kept, wider) {
        kept = Slice(cache, starts, ends, axes) wider = Unsqueeze(mask, one) }"""
    file = check(build(text, starts=[2, 0], ends=[3, 64], axes=[0, 3], one=[1]))
    assert [tensor.shape for tensor in file.inputs] == [(12, 8, 16, 128), (1, 1, 32)]
    assert file.ops["TRANSPOSE"] == 0


@pytest.mark.parametrize("end", [INT64.min, INT64.max])
def test_slice_backwards(end):
    text = "(float[2,5] x) => (float[] y) { y = Slice(x, minus_one, end, one, minus_one) }"
    model = build(text, minus_one=[-1], end=[end], one=[1])
    check(model)
    check(model, expect=lambda _, feeds: [feeds["x"][:, ::-1]])


def test_slice_of_opset_9_is_clamped_against_its_own_axis():
    text = (
        f"(float[1,4,10,20] x) => (y) {{ y = Slice<axes=[3], starts=[2], ends=[{INT64.max}]>(x) }}"
    )
    assert check(build(text, opset=9)).outputs[0].shape == (1, 4, 10, 18)


def test_slice_chain_whose_first_link_has_a_second_user():
    text = """(float[2,21] x) => (y, z) {
        first = Slice(x, one, end, one, two) y = Slice(first, one, end, one, two)
        z = Relu(first) }"""
    model = build(text, one=[1], two=[2], end=[INT64.max])
    assert [tensor.shape for tensor in check(model).outputs] == [(2, 5), (2, 10)]


def test_tile_of_rank_6_converts_at_once():
    text = "(float[1,1,1,64,64,2] x) => (y) { y = Tile(x, repeats) }"
    model = build(text, repeats=[1, 10, 1, 1, 1, 1])
    start = time.monotonic()
    kerf.convert(model)
    assert time.monotonic() - start < 5
    assert len(check(model).operators) <= 3


def test_tile_of_a_constant_is_not_stored():
    """The result is 1.2 GB, so the values are checked on fewer repeats."""

    def tiled(rows, columns):
        text = f"(float[1,{rows},{columns},1280] x) => (y) {{ t = Tile(c, repeats) y = Add(t, x) }}"
        return build(text, c=random(1, 1, 1, 1280), repeats=[1, rows, columns, 1])

    assert len(kerf.convert(tiled(320, 720))) < 1_000_000
    assert len(check(tiled(32, 12)).content) < 1_000_000


def test_pixel_shuffle_needs_only_builtin_ops():
    text = '(float[2,12,5,7] x) => (y) { y = DepthToSpace<blocksize=2, mode="CRD">(x) }'
    assert set(check(build(text)).ops) <= {"RESHAPE", "TRANSPOSE", "DEPTH_TO_SPACE"}


def test_dynamic_batch():
    text = """(float[N,3,8,8] x) => (y) {
        c = Conv(x, w) shape = Shape(x) batch = Slice(shape, zero, one)
        flat = Concat<axis=0>(batch, rest) y = Reshape(c, flat) }"""
    model = build(text, w=random(4, 3, 3, 3), zero=[0], one=[1], rest=[-1])
    assert check(model, at_sizes(model, "N", 1, 2)).outputs[0].shape == (-1, 144)


def test_dynamic_length_of_positions():
    text = """(int64[1,T] ids) => (y) {
        shape = Shape(ids) length = Gather(shape, one)
        positions = Range(zero, length, one) y = Gather(table, positions) }"""
    model = build(text, table=random(32, 4), zero=0, one=1)
    check(model, at_sizes(model, "T", 1, 7, 32))


def test_dynamic_height_and_width_of_a_pool():
    text = "(float[1,1,H,W] x) => (y) { y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) }"
    check(build(text), [{"x": random(1, 1, *size)} for size in [(2, 2), (5, 8), (9, 3)]])


def test_interface_keeps_its_names_and_their_order():
    text = """(float[2,3] "/m/z:0", float[2,3] "/m/a:0") => ("/m/out:1", "/m/out:0") {
        "/m/out:1" = Sub("/m/z:0", "/m/a:0") "/m/out:0" = Mul("/m/z:0", "/m/a:0") }"""
    file = check(build(text))
    assert [tensor.name for tensor in file.inputs] == ["/m/z:0", "/m/a:0"]
    assert [tensor.name for tensor in file.outputs] == ["/m/out:1", "/m/out:0"]


def test_qdq_convolution():
    text = """(float[1,4,8,8] x) => (y) {
        q = QuantizeLinear(x, xs, xz)
        d = DequantizeLinear(q, xs, xz)
        f = DequantizeLinear<axis=0>(w, ws)
        c = Conv<pads=[1,1,1,1]>(d, f)
        r = Relu(c)
        p = QuantizeLinear(r, ys, yz)
        y = DequantizeLinear(p, ys, yz)
    }"""
    xs, ws, ys = np.float32(0.03), np.float32([0.001, 0.002, 0.003, 0.004]), np.float32(0.05)
    w = (random(4, 4, 3, 3) * 40).clip(-127, 127).astype(np.int8)
    model = build(text, xs=xs, xz=np.int8(-7), w=w, ws=ws, ys=ys, yz=np.int8(0))
    feeds = models.random_feeds(model)
    one_step = 1.001 * ys / np.ptp(oracle.run(model, feeds)[0])
    check(model, feeds, tolerance=one_step)
    file = check(model, feeds, ["--channels-last"], one_step)
    clamp = ["MUL", "MUL"]  # since QUANTIZE would wrap on a great input
    assert [op.name for op in file.operators] == [*clamp, "QUANTIZE", "CONV_2D", "DEQUANTIZE"]
    data, filter, _ = file.operators[3].inputs
    assert (data.dtype, data.scales, data.zeros) == (np.int8, (xs,), (-7,))
    assert (filter.dtype, filter.scales, filter.is_constant) == (np.int8, tuple(ws), True)
    assert file.operators[3].outputs[0].scales == (ys,)
