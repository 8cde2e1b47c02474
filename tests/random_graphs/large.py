"""Blocks that the optimizer rewrites only from some size on. Most start from an input of their own,
and hand on a few scattered elements."""

from . import arithmetic
from .graph import require


def scattered(g, x):
    for axis, size in enumerate(x.shape):
        if isinstance(size, int) and size > 6:
            x = g.op("Gather", x, [size - 1, *g.random.sample(range(size), 4), 0], axis=axis)
    return x


def _conv(g, x, outputs, kernel, groups=1, **attributes):
    shape = [outputs, x.shape[1] // groups, *kernel]
    weights = g.tensor(shape, scale=(shape[1] * kernel[0] * kernel[1]) ** -0.5, fed=0)
    y = g.op("Conv", x, weights, g.one(None, g.tensor([outputs])), group=groups, **attributes)
    return scattered(g, arithmetic.activation(g, y) if g.chance(0.5) else y)


def _batch(g):
    return (1, 2, 1) if g.run_count > 1 else 1


def wide_conv(g, _):
    x = g.fed([_batch(g), g.one(48, 50), g.between(28, 34), g.between(28, 32)])
    pads = g.one([1] * 4, [g.between(0, 2) for _ in range(4)])
    return _conv(g, x, g.one(32, 35), [3, g.one(3, 3, 4)], pads=pads)


def dilated_conv(g, _):
    x = g.fed([_batch(g), 64, g.between(2, 9), g.between(2, 9)])
    dilations = [g.between(2, 8), g.between(2, 8)]
    pads = [dilation + g.one(0, 0, 0, -1, 1) for dilation in dilations * 2]
    strides = [g.one(1, 1, 2), g.one(1, 1, 3)]
    return _conv(g, x, 64, [3, g.one(2, 3)], dilations=dilations, pads=pads, strides=strides)


def large_depthwise_conv(g, _):
    sizes = [g.between(1, 12), (9, 1, 4) if g.run_count > 1 else g.between(1, 12)]
    x = g.fed([1, 3, *g.shuffled(sizes)])
    kernel = g.one([7, 7], [g.between(1, 9), g.between(3, 30)])
    before = [g.between(0, size - 1) for size in kernel]
    after = [size - 1 - pad + g.one(0, 1) for size, pad in zip(kernel, before, strict=True)]
    return _conv(g, x, 3, kernel, 3, pads=before + after, strides=[g.one(1, 2), g.one(1, 1, 3)])


def fused_projection(g, x):
    require(x.is_float and x.rank == 3)
    heads, width = g.one((2, 8), (4, 4), (3, 6))
    y = arithmetic.linear(g, x, 3 * heads * width)
    if g.chance(0.5):
        return g.split(y, 2, [heads * width] * 3)
    y = g.reshape(y, [*g.sizes_of(x, [0, 1]), 3, heads, width])
    return g.split(g.transpose(y, 2, 0, 3, 1, 4), 0, [1, 1, 1])


def long_attention(g, _):
    require(g.run_count == 1)
    heads, length = g.one((2, 1030), (5, 650))
    scores = g.op("MatMul", g.fed([1, heads, length, 2]), g.fed([1, g.one(1, heads), 2, length]))
    if g.chance(0.5):
        scores = g.op("Add", scores, g.tensor([g.one(1, heads), 1, length]))
    weights = g.op("Softmax", scores, axis=3)
    return scattered(g, g.op("MatMul", weights, g.fed([1, heads, length, 2], scale=10)))


STEPS = {
    wide_conv: 0.2,
    dilated_conv: 0.3,
    large_depthwise_conv: 0.5,
    fused_projection: 1,
    long_attention: 0.05,
}
